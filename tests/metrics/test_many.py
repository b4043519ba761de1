from pathlib import Path

import motmetrics
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from shapely import affinity, box

from tests.reference.toolkits import spoil, trackeval_scores
from trackjax.columns import BOX
from trackjax.io.annotations import read_objects
from trackjax.metrics.many import score_many
from trackjax.metrics.pairing import box_iou
from trackjax.metrics.paper import motionless_grid, score_paper

SAMPLES = Path(motmetrics.__file__).parent / "data"


def table(*rows, **columns):
    """Boxes of 10 x 10 from (frame, id, cx)."""
    boxes = [(*row, 0, 10, 10, 0) for row in rows]
    return pd.DataFrame(boxes, columns=["frame", "id", *BOX]).assign(**columns)


def assert_equals_trackeval(folder, result, truth, benchmark, iou):
    ours = score_many(read_objects(result), read_objects(truth), iou)
    length = int(read_objects(truth)["frame"].max()) + 1
    theirs = trackeval_scores(folder, {"s": (result, truth, length)}, benchmark, iou)["s"]
    assert {name: ours[name] for name in theirs} == pytest.approx(theirs, abs=1e-9)


def test_known_values_of_tud_campus():
    scores = score_many(*(read_objects(SAMPLES / "TUD-Campus" / n) for n in ["test.txt", "gt.txt"]))
    known = {"mota": 0.5265, "motp": 0.7228, "idf1": 0.5577, "id_switches": 7, "hota": 0.3914}
    assert {name: round(scores[name], 4) for name in known} == known


@pytest.mark.parametrize("name", ["TUD-Campus", "TUD-Stadtmitte"])
def test_a_real_tracker_equals_trackeval(tmp_path, name):
    folder = SAMPLES / name
    assert_equals_trackeval(tmp_path, folder / "test.txt", folder / "gt.txt", "MOT15", 0.5)


@pytest.mark.parametrize(
    ("folder", "benchmark", "iou"),
    [
        ("mot/PETS09-S2L1", "MOT15", 0.5),
        ("mot/flies-3", "MOT15", 0.2),
        ("formats/mot/mot15/KITTI-17", "MOT15", 0.5),
        ("formats/mot/mot17/MOT17-02-FRCNN", "MOT17", 0.5),
        ("formats/mot/mot17/MOT17-13-FRCNN", "MOT17", 0.7),
    ],
)
def test_ignored_rows_and_distractors_equal_trackeval(
    shared_data, tmp_path, folder, benchmark, iou
):
    truth = shared_data / folder / "gt" / "gt.txt"
    assert_equals_trackeval(tmp_path, spoil(truth, tmp_path / "r.txt", 0), truth, benchmark, iou)


@pytest.mark.parametrize(("benchmark", "false_positives"), [("MOT17", 1), ("MOT20", 0)])
def test_only_mot20_forgives_a_box_on_a_pram(tmp_path, benchmark, false_positives):
    truth = tmp_path / f"{benchmark}-01.txt"
    truth.write_text("1,1,5,5,9,9,1,1,1\n1,2,50,5,9,9,0,6,1\n")
    result = table((0, 1, 53.5), cy=8.5)
    assert score_many(result, read_objects(truth))["false_positives"] == false_positives


def test_an_empty_result_scores_zero():
    scores = score_many(table(), table((0, 1, 0)))
    assert {name for name, value in scores.items() if value != 0} == {"misses", "truth_boxes"}
    assert score_paper(table(), table((0, 1, 0)))["motp"] == [0] * 6


def test_truth_with_no_identities_gives_no_identity_scores():
    scores = score_many(table((0, 1, 0)), table((0, -1, 0), (0, -1, 50)))
    assert (scores["recall"], scores["precision"], scores["motp"]) == (0.5, 1, 1)
    assert {scores[name] for name in ["hota", "mota", "idf1", "id_switches", "id_recall"]} == {None}


boxes = st.tuples(*[st.integers(-9, 9)] * 2, *[st.integers(1, 30)] * 2, st.integers(-90, 90))


@given(boxes, boxes)
def test_oriented_overlap_equals_rotated_polygons(first, second):
    a, b = (
        affinity.rotate(box(x - w / 2, y - h / 2, x + w / 2, y + h / 2), angle)
        for x, y, w, h, angle in (first, second)
    )
    iou = box_iou(np.array([first], float), np.array([second], float))
    assert iou.item() == pytest.approx((a & b).area / (a | b).area, abs=1e-9)


def test_overlap_by_hand():
    square = np.array([[0, 0, 2, 2, 0.0]])
    others = np.array([[0, 0, 2, 2, 45], [1, 0, 2, 2, 0], [0, 0, 0, 2, 9], [0, 0, -2, -2, 0]])
    np.testing.assert_allclose(box_iou(square, others), [[0.5**0.5, 1 / 3, 0, 0]])


def test_paper_curves_by_hand():
    # The car overlaps by exactly 0.5, and the person by 0.25 under a new name, or only touches.
    truth = table((0, 1, 0), (0, 2, 50), (1, 2, 50), (2, 2, 50), label=["Car", *["Person"] * 3])
    result = table((0, 1, 0), (0, 2, 56), (1, 3, 56), (2, 3, 60), width=[20, 10, 10, 10])
    scores = score_paper(result, truth)
    assert scores["recall"] == [0.75, 0.75, 0.75, 0.25, 0.25, 0]
    assert scores["id_recall"] == [0.5, 0.5, 0.5, 0.25, 0.25, 0]
    assert scores["motp"] == pytest.approx([1 / 3] * 3 + [0.5, 0.5, 0])
    assert (scores["recall_auc"], scores["motp_auc"]) == pytest.approx((2.75, 2))
    assert scores["classes"]["Car"]["recall_auc"] == 5
    assert scores["classes"]["Person"]["recall"] == pytest.approx([2 / 3] * 3 + [0] * 3)


def test_the_grid_tiles_the_frame_with_the_median_scored_box():
    truth = table((0, 1, 0), (3, 1, 0), (3, 2, 0), width=[4, 8, 99], scored=[True, True, False])
    grid = motionless_grid(truth, (140, 160))
    assert grid.groupby("frame")["id"].nunique().to_dict() == {0: 112, 3: 112}
    assert grid[BOX].agg(["min", "max"]).to_numpy().tolist() == [
        [5, 10, 6, 10, 0],
        [135, 150, 6, 10, 0],
    ]
