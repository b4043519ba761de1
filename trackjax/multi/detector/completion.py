"""Completing examples that are parts, such as a coat or a leg, with the pre-trained detector.

SAM seldom outlines a whole person in a crowd, whereas the detector has seen many rendered ones.
"""

import cv2
import numpy as np

from trackjax.io.frames import resize
from trackjax.multi.detector.files import PRETRAINED, load_detector
from trackjax.multi.detector.material import contrasts, tile_window, usual_contrast
from trackjax.multi.detector.pasting import DOUBTFUL, Tiles
from trackjax.multi.detector.survey import survey_all
from trackjax.multi.examples.example import Example, cut_example, shared_pixels
from trackjax.multi.scene.background import Background, Stack, difference
from trackjax.multi.settings import Hparams, Spec

_PART = 0.7
"""A part has this share of its pixels in the whole, and at most this share of the whole's area."""


def complete(
    background: Background, examples: list[Example], samples: Stack, zoom: float
) -> list[Example]:
    """The examples, with a sure detection in place of each that is only a part of it.

    The detector sees these `samples`, which are the background's at `zoom` times their size.
    """
    contrast = np.float32(usual_contrast(background, contrasts(background, examples)))
    weights = load_detector(PRETRAINED).weights._replace(contrast=contrast)
    empty = resize(background.image, zoom)
    middles = [(each.moments()[0][::-1] * zoom).astype(int) for each in examples]
    windows = [tile_window(middle, empty.shape[:2]) for middle in middles]
    placed = list(zip(examples, windows, strict=True))
    images = np.stack([samples[each.sample][window] for each, window in placed])
    grounds = np.stack([empty[window] for window in windows])
    apart = np.stack(list(map(difference, images, grounds)))
    tiles = Tiles._make([images, grounds, np.full_like(apart, DOUBTFUL)])
    targets = survey_all(Spec(), 0, Hparams().sure_score, weights, tiles, apart).targets
    return [
        _whole(each, window, labels, empty.shape[:2], background.image.shape)
        for (each, window), labels in zip(placed, np.asarray(targets), strict=True)
    ]


def _whole(
    example: Example, window: tuple, labels: np.ndarray, working: tuple, shape: tuple
) -> Example:
    """`labels` are of a `window` in a `working` frame. The example's frame has that `shape`."""
    rows, columns = np.broadcast_arrays(*window)
    left, top, right, bottom = np.array(example.bounds) * (working[1] / shape[1])
    near = (columns > left - 2) & (columns < right + 1) & (rows > top - 2) & (rows < bottom + 1)
    for label in np.setdiff1d(labels[near], [0, DOUBTFUL]):
        mask = np.zeros(working, np.uint8)
        mask[rows[labels == label], columns[labels == label]] = 255
        whole = cut_example(example.sample, cv2.resize(mask, shape[1::-1]) > 127)
        inside = shared_pixels(example, whole) > _PART * example.area
        if inside and example.area < _PART * whole.area:
            return whole
    return example
