"""Score regressions of the default preset, on real clips and rendered scenes."""

import functools
import json

import numpy as np
import pytest

import trackjax
from experiments.held_out import settings_without
from trackjax.cli.main import main
from trackjax.io.scenes import mixed_size_scene
from trackjax.metrics.many import score_many

DIVIDING = ("HeLa-01", "SIM-02", "bacteria-colony")


def short(reason):
    return pytest.mark.xfail(raises=AssertionError, reason=reason)


@functools.cache
def scores_of(sequence):
    """At default settings, with a classifier that never saw the sequence's source."""
    fold = settings_without(sequence.name)
    assert fold["classifier"]
    tracks = trackjax.track(sequence, divide=sequence.name in DIVIDING, changes=fold)
    return trackjax.score(tracks, sequence)


@pytest.mark.parametrize(
    ("name", "hota", "deta"),
    [
        pytest.param("mot/flies-3", 0.72, 0.71, marks=short("wings' tips are left out: .71")),
        pytest.param("mot-more/larvae-07", 0.7, 0.68, marks=short("HOTA is from .62 to .73")),
        pytest.param("mot-more/U373-02", 0.59, 0.63, marks=short("DetA is from .62 to .67")),
    ],
)
@pytest.mark.slow
@pytest.mark.scores
@pytest.mark.xdist_group("the twenty")
def test_what_is_learned_at_default_settings_tracks_real_clips(shared_data, name, hota, deta):
    scores = scores_of(shared_data / name)
    assert scores["hota"] > hota and scores["deta"] > deta


@pytest.mark.slow
@pytest.mark.scores
@pytest.mark.xdist_group("the twenty")
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_mean_scores_of_the_twenty_and_of_the_thirteen(shared_data):
    """Each floor is 0.03 under the score in docs/methods/results.md."""
    hota = {
        name: [scores_of(each.parent)["hota"] for each in shared_data.glob(f"{name}/*/seqinfo.ini")]
        for name in ("mot", "mot-more", "mot-third")
    }
    thirteen, seven = hota["mot"] + hota["mot-more"], hota["mot-third"]
    assert (len(thirteen), len(seven)) == (13, 7)
    assert np.mean(thirteen) > 0.62 and np.mean(thirteen + seven) > 0.56


def test_a_fast_camera_is_refused(shared_data):
    with pytest.raises(trackjax.InputError, match=r"camera travels.*--detections"):
        trackjax.track(shared_data / "sot" / "train" / "bmx-trees" / "video.mp4")


@pytest.mark.slow
def test_objects_that_differ_fivefold_get_one_track_each():
    scene = mixed_size_scene(0)
    tracks, truth = trackjax.track(list(scene.frames()), fps=scene.fps), scene.truth()
    assert len(tracks) == truth["id"].nunique()
    assert score_many(tracks.to_dataframe(), truth)["idf1"] > 0.9


def test_the_demo_tracks_its_scene_and_says_that_it_is_synthetic(tmp_path, capsys):
    assert main(["demo", f"--out={tmp_path}"]) == 0
    assert "SYNTHETIC" in capsys.readouterr().out
    assert (tmp_path / "overlay.mp4").is_file()
    assert main(["score", str(tmp_path), str(tmp_path / "synthetic-street-0"), "--json"]) == 0
    idf1 = json.loads(capsys.readouterr().out)["idf1"]
    assert idf1 > 0.9
