"""`track` on a user's own detections, through the library and the command."""

import cv2
import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import trackjax
from trackjax.cli.main import main
from trackjax.errors import InputError
from trackjax.io.encoding import write_video
from trackjax.multi.evidence import flow

pytestmark = pytest.mark.xdist_group("given")

GROUND = 128 + 300 * cv2.GaussianBlur(np.random.default_rng(0).normal(size=(200, 300)), None, 3)
VIDEO = np.stack([np.dstack([GROUND[:64, :96].clip(0, 255).astype(np.uint8)] * 3)] * 24)
POINTS = pd.DataFrame(
    [(t, x, y) for t in range(24) for x, y in [(10 + 3 * t, 20), (85 - 3 * t, 44)]],
    columns=["frame", "x", "y"],
)
BOXES = POINTS.assign(x=POINTS["x"] - 5, y=POINTS["y"] - 4, width=10, height=8)


def dividing_cells():
    """Label images with shuffled numbers: a cell that divides in frame 12, another, and a speck."""
    images, random = np.zeros((24, 64, 96), np.uint16), np.random.default_rng(0)
    for t, image in enumerate(images):
        cells = [(30, 9)] if t < 12 else [(35 - t, 6), (25 + t, 6)]
        cells += [(75, 7), *[(90, 0)] * (t == 5)]
        for (x, radius), label in zip(cells, random.permutation(900) + 1, strict=False):
            cv2.circle(image, (x, 32), radius, int(label), cv2.FILLED)
    return images


@pytest.mark.parametrize("causal", [False, True])
def test_masks_come_back_with_identities_and_otherwise_unchanged(causal):
    masks = dividing_cells()
    tracks = trackjax.track(VIDEO, detections=masks, divide=True, causal=causal)
    rows = tracks.to_dataframe()
    for frame, mask in enumerate(masks):
        pairs = np.unique([mask.ravel(), tracks.labels[frame].ravel()], axis=1)
        assert_array_equal(tracks.labels[frame] > 0, mask > 0)
        assert pairs.shape[1] == len(set(pairs[0])) == len(set(pairs[1]))
    mother, left, right = (tracks.labels[t][32, x] for t, x in [(0, 30), (23, 12), (23, 48)])
    parents = rows.groupby("id")["parent"].first()
    assert parents[parents > 0].to_dict() == {left: mother, right: mother}
    assert len(tracks) == 5


def test_boxes_without_scores_and_points_are_linked_as_they_are():
    rows = trackjax.track(VIDEO, detections=BOXES).to_dataframe()
    assert list(rows)[8:11] == ["confidence", "filled", "speed_px_s"]  # boxes have no shape
    assert rows["id"].tolist() == [1, 2] * 24
    assert_allclose(rows[["cx", "cy", "width", "height"]], POINTS.assign(w=10, h=8).iloc[:, 1:])
    rows = trackjax.track(VIDEO, detections=POINTS, object_size=6).to_dataframe()
    assert_allclose(rows[["id", "width"]], [[1, 6], [2, 6]] * 24)


def test_a_detector_whose_scores_are_all_low_is_followed_and_keeps_them():
    scores = np.tile([0.2, 0.18], 24)
    rows = trackjax.track(VIDEO, detections=BOXES.assign(score=scores)).to_dataframe()
    assert_allclose(rows["confidence"], scores, atol=1e-3)


def test_the_command_counts_objects_in_regions(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "video.mp4", VIDEO, 10)
    BOXES.to_csv("boxes.csv", index=False)
    regions = np.full((64, 96), 255, np.uint8)
    regions[31:33] = 0
    cv2.imwrite("wells.png", regions)
    flags = ["--detections=boxes.csv", "--regions=wells.png", "--objects_per_region=1", "--out=run"]
    assert not main(["track", "video.mp4", *flags])
    rows = pd.read_csv("run/tracks.csv")
    assert list(rows)[9:12] == ["filled", "region", "reassigned"]
    assert (rows["region"] == 1 + (rows["cy"] > 32)).all()
    assert rows.groupby("region")["id"].nunique().tolist() == [1, 1]
    assert (rows.groupby("id")["region"].nunique() == 1).all()
    assert (tmp_path / "run/crossings.csv").exists()


def test_detections_are_swept_like_any_setting(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "video.mp4", VIDEO, 10)
    BOXES.to_csv("both.csv", index=False)
    BOXES[::2].to_csv("one.csv", index=False)
    assert not main(
        ["sweep", "track", "video.mp4", "--vary=detections=both.csv,one.csv", "--out=s"]
    )
    assert pd.read_csv("s/results.csv").set_index("detections")["tracks"].to_dict() == {
        "both.csv": 2,
        "one.csv": 1,
    }


def test_the_stated_rate_changes_only_the_times():
    slow, fast = (
        trackjax.track(
            VIDEO, detections=BOXES.assign(score=np.linspace(0.5, 1, 48)), fps=fps
        ).to_dataframe()
        for fps in (1, 1000)
    )
    assert_allclose(slow.pop("time_s"), 1000 * fast.pop("time_s"))
    assert_allclose(1000 * slow.pop("speed_px_s"), fast.pop("speed_px_s"))
    pd.testing.assert_frame_equal(slow, fast)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"objects_per_region": 1}, "needs --regions"),
        ({"objects": 2, "divide": True}, "fixes the number"),
        ({"objects": 2, "objects_per_region": 1}, "not both"),
        ({"regions": np.ones((9, 9))}, "is 9x9, but the frames are 96x64"),
        ({"detections": BOXES, "detector": "file"}, "takes the place of a detector"),
        ({"detections": np.ones((24, 9, 9), int)}, "9x9"),
        ({"detections": BOXES.assign(frame=99)}, "frame"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(InputError, match=message):
        trackjax.track(VIDEO, **options)


def test_a_camera_that_jolts_turns_and_zooms_is_measured_and_a_still_one_is_left_still():
    shape, random = (120, 180), np.random.default_rng(1)

    @jax.jit
    def motion(*images):
        views = (flow.thumbnail(each[..., None], 0 * each) for each in images)
        return flow.camera_motion(*views, shape)

    def view(move):
        crop = move[:, :2], move[:, 2] + (move[:, :2] @ [-39.5, -39.5]) - 0.5
        return cv2.warpAffine(GROUND, np.column_stack(crop), shape[::-1]) + random.normal(
            0, 2, shape
        )

    still, moved = np.eye(2, 3), np.array([[1.02, -0.01, 14], [0.01, 1.02, -9]])
    assert_array_equal(motion(view(still), view(still)), still)
    corners = np.array([[0, 0, 1], [180, 120, 1]]).T
    assert_allclose(motion(view(still), view(moved)) @ corners, moved @ corners, atol=0.5)
