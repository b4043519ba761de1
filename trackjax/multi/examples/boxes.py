"""Examples straight from a user's boxes, of x, y, width and height."""

import numpy as np
from jaxtyping import Bool

from trackjax.multi.examples.example import Example, cut_example
from trackjax.multi.scene.background import Background, difference, paint_out

_SOME = 0.25
"""A box holds something if this share of it differs, by this share of the most."""


def box_example(background: Background, sample: int, box: np.ndarray) -> Example:
    """What differs from the background in a box, or else the oval in it."""
    ((rows, columns),) = _windows(box[None], background.image.shape)
    apart = without_marked(background, box[None], sample).differences[sample][rows, columns]
    mask = apart > max(_SOME * apart.max(), background.noise)
    if mask.mean() < _SOME:
        y, x = ((np.arange(side) + 0.5) * 2 / side - 1 for side in mask.shape)
        mask = np.hypot(y[:, None], x) < 1
    return cut_example(sample % len(background.samples), mask, (columns.start, rows.start))


def without_marked(background: Background, boxes: np.ndarray, sample: int) -> Background:
    """Paints out the boxes whose objects, as that sample shows them, are in the background."""
    mask = np.zeros(background.image.shape[:2], bool)
    for window in _windows(boxes, mask.shape):
        mask[window] |= background.foreground[sample][window].mean() < _SOME
    return paint_out(background, mask)


def unmoved(background: Background, boxes: np.ndarray) -> Bool[np.ndarray, " boxes"]:
    """Which boxes hold the same in the first sample and the last."""
    changed = difference(background.samples[0], background.samples[-1]) > background.limit
    return np.array([changed[at].mean() < _SOME for at in _windows(boxes, changed.shape)], bool)


def _windows(boxes: np.ndarray, shape: tuple[int, ...]) -> list[tuple[slice, slice]]:
    """The pixels under each x, y, width and height: at least one."""
    starts = np.clip(np.floor(boxes[:, 1::-1]), 0, np.subtract(shape[:2], 1)).astype(int)
    stops = np.clip(np.ceil(boxes[:, 1::-1] + boxes[:, :1:-1]), starts + 1, shape[:2]).astype(int)
    return [np.s_[top:bottom, left:right] for top, left, bottom, right in np.c_[starts, stops]]
