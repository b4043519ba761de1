"""Ordinary scenes that trackers get wrong, at default settings. Most learn their own detector."""

import functools

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linear_sum_assignment

import trackjax
from experiments.held_out import settings_without
from trackjax.io.frames import open_frames
from trackjax.io.given.masks import read_regions

pytestmark = [
    pytest.mark.slow,
    pytest.mark.scores,
    pytest.mark.filterwarnings("ignore::trackjax.errors.InputNote"),
]


@pytest.fixture(scope="module")
def awkward(shared_data):
    return shared_data / "awkward"


@pytest.fixture(scope="module")
def track(awkward):
    """These are made from the flies and from PETS, which the classifier must not have seen."""

    @functools.cache
    def run(name, **options):
        fold = settings_without("PETS09-S2L1" if name.startswith("lighting") else "flies-3")
        return trackjax.track(awkward / name, changes=fold, **options)

    return run


def assert_follows(tracks, truth, count):
    """Each track is on its own object, to within 10 px, in most of the frames that show it."""
    assert len(tracks) == count
    truth = truth[truth["x"].between(0, tracks.info["width"])]
    pairs = truth.merge(tracks.to_dataframe(), on="frame")
    near = np.hypot(pairs["x"] - pairs["cx"], pairs["y"] - pairs["cy"]) < 10
    hits = near.groupby([pairs["k"], pairs["id"]]).sum().unstack(fill_value=0)
    shares = hits.div(truth.groupby("k").size(), axis=0).fillna(0).to_numpy()
    matched = shares[linear_sum_assignment(shares, maximize=True)]
    assert len(matched) == count and matched.min() > 0.8


A_HAND = pytest.mark.xfail(raises=AssertionError, reason="under one seed, IDF1 falls by .105")


@pytest.mark.parametrize(
    "name", ["black", "dimmed", "half-dimmed", pytest.param("hand", marks=A_HAND)]
)
def test_walkers_are_tracked_through_a_change_of_light(awkward, track, name):
    runs = [track(f"lighting/{each}.mp4") for each in (name, "unaltered")]
    truth = awkward / "lighting/gt.txt"
    changed, usual = (trackjax.score(run, truth, frames=slice(20, None)) for run in runs)
    assert 7 <= len(runs[0]) <= 11
    assert usual["idf1"] > 0.6 and changed["idf1"] > usual["idf1"] - 0.1
    if name == "black":
        assert any(note.startswith("20 frames") for note in runs[0].info["notes"])


@pytest.mark.parametrize(
    ("name", "options"),
    [("lamp", {}), ("nudged", {}), ("clock", {}), ("clock", {"objects": 3}), ("time-lapse", {})],
    ids=str,
)
def test_the_three_flies_are_tracked_and_nothing_else(awkward, track, name, options):
    tracks = track(f"{name}/video.mp4", **options)
    assert len(tracks) == 3
    assert trackjax.score(tracks, awkward / name / "gt.txt")["idf1"] > 0.85


@pytest.mark.parametrize(
    ("name", "options", "count"),
    [
        ("fastmix", {}, 2),
        ("dart", {}, 1),
        ("faint", {}, 2),
        ("brief", {}, 5),
        ("raresmall", {}, 1),
        ("still", {"objects": 3}, 3),
        ("exact", {"frames": slice(None, None, 10)}, 3),
    ],
    ids=str,
)
def test_each_object_gets_one_track_however_it_moves(awkward, name, options, count):
    tracks = trackjax.track(awkward / f"motion/{name}.mp4", **options)
    truth = pd.read_csv(awkward / f"motion/{name}.truth.csv")
    assert_follows(tracks, truth[truth["frame"].isin(range(*tracks.info["frames"]))], count)
    if name == "dart":
        assert tracks.summary["distance_px"].item() == pytest.approx(852, rel=0.05)


def test_an_object_beyond_the_count_is_dropped_with_a_note(awkward, track):
    tracks = track("motion/exact.mp4", objects=2)
    assert_follows(tracks, pd.read_csv(awkward / "motion/exact.truth.csv"), 2)
    assert any("dropped; the longest was in 200 of the 200" in n for n in tracks.info["notes"])


def test_no_fly_leaves_its_chamber(awkward, track):
    mask = awkward / "chambers/mask.png"
    tracks = track("chambers/video.mp4", regions=mask)
    rows, regions = tracks.to_dataframe(), read_regions(mask, 256, 256)
    assert (regions[rows["cy"].astype(int), rows["cx"].astype(int)] == rows["region"]).all()
    assert set(rows.groupby("id")["region"].nunique()) == {1}
    tracks = track("chambers/video.mp4", regions=mask, objects_per_region=1)  # two hide for long
    assert sorted(tracks.to_dataframe().groupby("id")["region"].first()) == [1, 2, 3, 4]


def test_each_chambers_fly_matches_its_true_box(awkward, track):
    tracks = track(
        "chambers/video.mp4", regions=awkward / "chambers/mask.png", objects_per_region=1
    )
    assert trackjax.score(tracks, awkward / "chambers/gt.txt")["idf1"] > 0.85


def test_the_stated_rate_changes_only_the_times(track):
    usual, slow = (track("time-lapse/video.mp4", **o).to_dataframe() for o in ({}, {"fps": 1}))
    timed = {"time_s": usual["frame"] * 1.0, "speed_px_s": slow["speed_px_s"]}
    pd.testing.assert_frame_equal(slow, usual.assign(**timed))


def test_a_warm_up_is_counted_in_frames(awkward, track):
    tracks = track("time-lapse/fast.mp4", causal=True)
    assert tracks.info["warm_up_frames"] < 64
    scores = trackjax.score(tracks, awkward / "time-lapse/gt.txt", frames=slice(64, None))
    assert scores["recall"] > 0.8


@pytest.mark.parametrize("mask", ["black-on-clear", "white-on-clear", "opaque"])
def test_a_masks_shape_may_be_in_its_alpha(awkward, track, mask):
    assert len(track("mask-alpha/video.mp4", mask=awkward / f"mask-alpha/{mask}.png")) == 3


def barred(images):
    return np.pad(images, [(0, 0), (0, 0), (0, 400), (0, 0)])


def dark_at_first(images):
    return np.concatenate([images[:25] // 20, images[25:]])


@pytest.mark.parametrize("change", [barred, dark_at_first])
def test_flies_are_tracked_beside_a_black_bar_and_after_a_dark_start(shared_data, change):
    flies = shared_data / "mot/flies-3"
    images = np.stack([frame.image for frame in open_frames(flies / "video.mp4").read()])
    tracks = trackjax.track(change(images), changes=settings_without("flies-3"))
    assert len(tracks) == 3
    assert trackjax.score(tracks, flies / "gt/gt.txt", frames=slice(25, None))["idf1"] > 0.85
