"""Rendered scenes in which something that is no object could be taken for one."""

import json

import pandas as pd
import pytest

import trackjax
from trackjax.cli.main import main

pytestmark = [
    pytest.mark.slow,
    pytest.mark.scores,
    pytest.mark.filterwarnings("ignore::UserWarning"),
]


@pytest.fixture(scope="module")
def faults(shared_data):
    return shared_data / "faults"


def test_a_colony_is_tracked_cell_by_cell(faults):
    tracks = trackjax.track(faults / "colony/cells.tif", divide=True)
    assert (len(tracks), (tracks.lineage["parent"] > 0).sum()) == (31, 30)


def test_a_food_spot_and_a_label_are_no_tracks(faults):
    assert len(trackjax.track(faults / "dish/empty.mp4")) == 0


def test_the_one_object_of_a_dish_is_the_animal(faults, tmp_path):
    flags = ["--one_detector", "--objects=1", f"--out={tmp_path}"]
    assert main(["track", str(faults / "dish"), *flags]) == 0
    summary = pd.read_csv(tmp_path / "summary.csv")
    assert summary.set_index("sequence").loc["dish", "distance_px"] == pytest.approx(230, rel=0.05)
    # Where the spot is all that there is, it may be tracked, but never in silence.
    empty = json.loads((tmp_path / "empty/run.json").read_text())
    assert not empty["tracks"] or any(
        "Nothing that was tracked moves" in d for d in empty["doubts"]
    )


def test_a_food_spot_beside_an_animal_is_no_track(faults):
    summary = trackjax.track(faults / "dish/dish.mp4").summary
    assert summary["distance_px"].tolist() == pytest.approx([230], rel=0.05)


@pytest.mark.xfail(raises=AssertionError, reason="the clip is tracked as a second, small animal")
def test_the_clip_on_a_tether_is_no_animal(faults):
    tracks = trackjax.track(faults / "tether/video.mp4")
    assert tracks.summary["distance_px"].tolist() == pytest.approx([292], rel=0.05)


@pytest.mark.xfail(raises=AssertionError, reason="the glove is tracked as the mouse from frame 5")
def test_a_glove_is_not_the_mouse(faults):
    summary = trackjax.track(faults / "hand/video.mp4", objects=1).summary
    assert summary["first_frame"].item() == pytest.approx(12, abs=1)
    assert summary["distance_px"].item() == pytest.approx(238, rel=0.05)


def test_a_jump_of_the_stage_is_no_travel_or_is_named(faults):
    tracks = trackjax.track(faults / "stage-jump/cells.tif")
    truth = pd.read_csv(faults / "stage-jump/truth.csv")
    jump = truth.groupby("frame")["x"].mean().diff().abs().idxmax()
    named = any(f"frame {jump}" in doubt for doubt in tracks.info["doubts"])
    assert named or tracks.summary["distance_px"].max() < 20
