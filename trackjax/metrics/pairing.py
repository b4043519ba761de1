"""Which result boxes overlap which true boxes, frame by frame. Every metric starts from this."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely
from jaxtyping import Float, Int
from scipy.optimize import linear_sum_assignment

from trackjax.columns import BOX
from trackjax.io.runs.results import upright

ROUNDING = 1e-12
"""An overlap this near to a threshold is taken to be on it."""
_DISTRACTOR_IOU = 0.5  # MOTChallenge's, whatever the threshold being scored


class Overlaps(NamedTuple):
    """One frame. Boxes are numbered by their place in a `Pairing`."""

    truth: Int[np.ndarray, " truths"]
    result: Int[np.ndarray, " results"]
    iou: Float[np.ndarray, "truths results"]


class Pairing(NamedTuple):
    """The scored boxes of one sequence, with identities renumbered from 0."""

    truth_id: Int[np.ndarray, " all_truths"]
    truth_label: np.ndarray
    result_id: Int[np.ndarray, " all_results"]
    frames: list[Overlaps]
    """Only the frames with boxes on both sides, in order."""
    has_identities: bool
    """If a side has none, each of its boxes is an identity of its own."""


def box_iou(
    first: Float[np.ndarray, "n 5"], second: Float[np.ndarray, "m 5"]
) -> Float[np.ndarray, "n m"]:
    """Intersection over union of oriented boxes. A box with no area overlaps nothing."""
    (low, high), (other_low, other_high) = _bounds(first), _bounds(second)
    sides = np.minimum(high[:, None], other_high) - np.maximum(low[:, None], other_low)
    shared = np.maximum(sides, 0).prod(-1)
    # Bounds are exact for upright boxes, and spare most tilted pairs the polygon clipping.
    rows, columns = np.nonzero((shared > 0) & ((first[:, None, 4] != 0) | (second[:, 4] != 0)))
    if len(rows):
        common = shapely.intersection(_polygons(first[rows]), _polygons(second[columns]))
        shared[rows, columns] = shapely.area(common)
    union = first[:, None, 2:4].prod(-1) + second[:, 2:4].prod(-1) - shared
    return np.divide(shared, union, out=np.zeros_like(shared), where=shared > 0)


def assign(score: Float[np.ndarray, "n m"]) -> tuple[np.ndarray, np.ndarray]:
    """Rows and columns of the one-to-one pairs with the greatest total, without pairs of 0."""
    rows, columns = linear_sum_assignment(score, maximize=True)
    useful = score[rows, columns] > 0
    return rows[useful], columns[useful]


def pair(result: pd.DataFrame, truth: pd.DataFrame) -> Pairing:
    """Overlaps two tables of boxes, less ignored truth and the results that cover distractors.

    Against upright truth, a tilted result counts as the box that tracks.txt would hold for it.
    """
    if result["angle_deg"].any() and not truth["angle_deg"].any():
        result = upright(result)
    result_boxes, truth_boxes = result[BOX].to_numpy(float), truth[BOX].to_numpy(float)
    scored = _optional(truth, "scored", True)
    distractor = _optional(truth, "distractor", False)
    kept = np.ones(len(result), bool)
    results_in, truths_in = result.groupby("frame").indices, truth.groupby("frame").indices
    frames = []
    for frame in sorted(results_in.keys() & truths_in.keys()):
        rows, columns = truths_in[frame], results_in[frame]
        iou = box_iou(truth_boxes[rows], result_boxes[columns])
        if distractor[rows].any():
            found, finders = assign(iou * (iou >= _DISTRACTOR_IOU - ROUNDING))
            kept[columns[finders[distractor[rows[found]]]]] = False
        iou = iou[scored[rows]][:, kept[columns]]
        if iou.size:
            frames.append(Overlaps(rows[scored[rows]], columns[kept[columns]], iou))

    truth_place, result_place = np.cumsum(scored) - 1, np.cumsum(kept) - 1
    return Pairing(
        truth_id=_identities(truth, scored),
        truth_label=_optional(truth, "label", "")[scored],
        result_id=_identities(result, kept),
        frames=[Overlaps(truth_place[f.truth], result_place[f.result], f.iou) for f in frames],
        has_identities=not _is_anonymous(truth) and not _is_anonymous(result),
    )


def _optional(table: pd.DataFrame, name: str, default: bool | str) -> np.ndarray:
    return table[name].to_numpy(type(default)) if name in table else np.full(len(table), default)


def _is_anonymous(table: pd.DataFrame) -> bool:
    return len(table) > 0 and bool((table["id"] == -1).all())


def _identities(table: pd.DataFrame, kept: np.ndarray) -> Int[np.ndarray, " kept"]:
    if _is_anonymous(table):
        return np.arange(kept.sum())
    return np.unique(table["id"].to_numpy()[kept], return_inverse=True)[1]


def _bounds(boxes: Float[np.ndarray, "n 5"]) -> tuple[np.ndarray, np.ndarray]:
    size, angle = boxes[:, 2:4], np.radians(boxes[:, 4:])
    half = (size * abs(np.cos(angle)) + size[:, ::-1] * abs(np.sin(angle))) / 2
    half *= (size > 0).all(1, keepdims=True)
    return boxes[:, :2] - half, boxes[:, :2] + half


def _polygons(boxes: Float[np.ndarray, "n 5"]) -> np.ndarray:
    cx, cy, width, height, angle = boxes.T[:, :, None]
    offsets = (width * [-1, 1, 1, -1] + 1j * height * [-1, -1, 1, 1]) / 2
    corners = cx + 1j * cy + offsets * np.exp(1j * np.radians(angle))
    return shapely.polygons(np.stack([corners.real, corners.imag], -1))
