"""Score regressions of the default preset, on real clips and rendered scenes."""

import json

import numpy as np
import pytest

import trackjax
from trackjax.cli.main import main
from trackjax.io.annotations import read_objects
from trackjax.io.frames import open_frames
from trackjax.io.results import upright
from trackjax.io.scenes import mixed_size_scene
from trackjax.metrics.many import score_many
from trackjax.multi.calibrate.plan import Hints
from trackjax.multi.calibrate.sampling import survey_ahead, warm_up


@pytest.mark.parametrize(
    ("name", "count", "mota", "idf1"),
    [("PETS09-S2L1", 795, 0.78, 0.83), ("TUD-Campus", 71, 0.35, 0.5), ("flies-3", 128, 0.55, 0.75)],
)
def test_real_clips(shared_data, name, count, mota, idf1):
    rows = trackjax.track(shared_data / "mot" / name).to_dataframe()
    scores = score_many(upright(rows), read_objects(shared_data / "mot" / name / "gt" / "gt.txt"))
    assert rows["frame"].max() == count - 1
    assert scores["mota"] > mota
    assert scores["idf1"] > idf1


def test_flicker_and_twitches_are_not_taken_for_objects_while_flies_sit_still(shared_data):
    source = open_frames(shared_data / "mot" / "flies-2" / "video.mp4")
    spec, hparams, _ = trackjax.tracker.load_preset()
    assert survey_ahead(source, slice(200), spec, hparams, Hints()).blobs.empty
    plan, untracked, _ = warm_up(source.read(slice(0, None, 5)), spec, hparams, Hints())
    lengths = 4 * np.exp(plan.scene.sizes.kinds[:, 0]) / plan.scale
    assert 1000 < 5 * untracked < 1400 and lengths == pytest.approx(47, abs=4)


def test_a_fast_camera_is_refused(shared_data):
    with pytest.raises(trackjax.InputError, match="camera moves too fast"):
        trackjax.track(shared_data / "sot" / "train" / "bmx-trees" / "video.mp4")


@pytest.mark.xdist_group("streets")
@pytest.mark.slow
def test_objects_that_differ_fivefold_get_one_track_each():
    scene = mixed_size_scene(0)
    tracks, truth = trackjax.track(list(scene.frames()), fps=scene.fps), scene.truth()
    assert len(tracks) == truth["id"].nunique()
    assert score_many(tracks.to_dataframe(), truth)["idf1"] > 0.9


@pytest.mark.xdist_group("streets")
def test_the_demo_tracks_its_scene_and_says_that_it_is_synthetic(tmp_path, capsys):
    assert main(["demo", f"--out={tmp_path}"]) == 0
    assert "SYNTHETIC" in capsys.readouterr().out
    assert (tmp_path / "overlay.mp4").is_file()
    assert main(["score", str(tmp_path), str(tmp_path / "synthetic-street-0"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["idf1"] > 0.9
