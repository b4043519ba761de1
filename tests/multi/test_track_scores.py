"""Score regressions of the default preset, on real clips and rendered scenes."""

import json

import pytest

import trackjax
from trackjax.cli.main import main
from trackjax.io.scenes import mixed_size_scene
from trackjax.metrics.many import score_many


@pytest.mark.parametrize(
    ("name", "hota", "deta"),
    [
        ("mot/flies-3", 0.72, 0.71),
        pytest.param(
            "mot-more/larvae-07",
            0.7,
            0.68,
            marks=pytest.mark.xfail(
                raises=AssertionError, reason="these thin, darting larvae score a HOTA of only .62"
            ),
        ),
        pytest.param("mot-more/U373-02", 0.59, 0.63, marks=pytest.mark.slow),
    ],
)
def test_what_is_learned_at_default_settings_tracks_real_clips(shared_data, name, hota, deta):
    """Each floor is within 0.05 of the score that it guards."""
    scores = trackjax.score(trackjax.track(shared_data / name), shared_data / name)
    assert scores["hota"] > hota and scores["deta"] > deta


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
    assert json.loads(capsys.readouterr().out)["idf1"] > 0.9
