"""Asking the video which way a table is meant, where its columns can be read in several."""

from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Float

from trackjax.io.frames import FrameSource

Boxes = Float[np.ndarray, "boxes 4"]
"""Left, top, right and bottom."""

_SAMPLED_FRAMES = 16
_SAMPLED_SPAN = 500  # frames, within which a sample's indices are exact
_LEAST_LEAD = 2.0  # grey levels
_LEAST_WINS = 0.75
_SIGMAS = 3


def best_reading(video: FrameSource, frames: np.ndarray, readings: Sequence[Boxes]) -> int | None:
    """The reading whose boxes clearly lie on things that stand out, if only one's do."""
    first = int(frames.min())
    span = slice(first, min(int(frames.max()) + 1, first + _SAMPLED_SPAN))
    contrasts = [np.zeros((len(readings), 0))]
    for frame in video.sample(_SAMPLED_FRAMES, span):
        sums = np.atleast_3d(cv2.integral(frame.image, sdepth=cv2.CV_64F))
        here = frames == frame.index
        contrasts.append(np.array([_contrast(sums, boxes[here]) for boxes in readings]))
    contrast = np.hstack(contrasts)
    for index, own in enumerate(contrast):
        if all(_beats(own, other) for other in np.delete(contrast, index, axis=0)):
            return index
    return None


def _beats(own: np.ndarray, other: np.ndarray) -> bool:
    """A sign test over the boxes on which two readings differ."""
    wins, losses = (own > other + _LEAST_LEAD).sum(), (other > own + _LEAST_LEAD).sum()
    decided = wins + losses
    return bool(wins > _LEAST_WINS * decided and wins - losses > _SIGMAS * np.sqrt(decided))


def _contrast(sums: np.ndarray, boxes: Boxes) -> np.ndarray:
    """How far the mean colour of each box's middle is from that of its surroundings."""
    middle, middle_area = _total(sums, boxes, 0.5)
    box, box_area = _total(sums, boxes, 1.0)
    wider, wider_area = _total(sums, boxes, 1.5)
    inside = middle / np.maximum(middle_area, 1)
    outside = (wider - box) / np.maximum(wider_area - box_area, 1)
    seen = (middle_area > 0) & (wider_area > box_area)
    return (np.abs(inside - outside) * seen).max(1)


def _total(sums: np.ndarray, boxes: Boxes, factor: float) -> tuple[np.ndarray, np.ndarray]:
    """The sum and the number of the pixels in each box, once its sides are multiplied."""
    centres, halves = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 2
    edges = np.c_[np.floor(centres - factor * halves), np.ceil(centres + factor * halves)]
    limits = [sums.shape[1] - 1, sums.shape[0] - 1] * 2
    left, top, right, bottom = np.clip(edges, 0, limits).astype(int).T
    total = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
    return total, ((right - left) * (bottom - top))[:, None]
