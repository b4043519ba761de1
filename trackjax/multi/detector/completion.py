"""Completing examples that are parts, such as a coat or a leg, with the pre-trained detector.

SAM seldom outlines a whole person in a crowd, whereas the detector has seen many rendered ones.
"""

import cv2
import numpy as np

from trackjax.io.frames import resize
from trackjax.multi.detector.files import PRETRAINED, load_detector
from trackjax.multi.detector.material import tile_window, usual_contrast
from trackjax.multi.detector.network import Weights
from trackjax.multi.detector.pasting import DOUBTFUL, Tiles
from trackjax.multi.detector.survey import SURVEYED, survey, tile_spec
from trackjax.multi.examples.example import Example, cut_example, shared_pixels
from trackjax.multi.scene.background import Background, difference
from trackjax.multi.settings import Hparams, Spec

_PART = 0.7
"""A part has this share of its pixels in the whole, and at most this share of the whole's area."""


def complete(background: Background, examples: list[Example], zoom: float) -> list[Example]:
    """The examples, with a sure detection in place of each that is only a part of it.

    The detector sees the samples at `zoom` times their size.
    """
    contrast = np.float32(usual_contrast(background, examples))
    weights = load_detector(PRETRAINED).weights._replace(contrast=contrast)
    empty, completed = resize(background.image, zoom), []
    for start in range(0, len(examples), SURVEYED):
        batch = examples[start : start + SURVEYED]
        middles = [(each.moments()[0][::-1] * zoom).astype(int) for each in batch]
        windows = [tile_window(middle, empty.shape[:2]) for middle in middles]
        pairs = [
            (resize(background.samples[each.sample], zoom)[window], empty[window])
            for each, window in zip(batch, windows, strict=True)
        ]
        for each, window, labels in zip(batch, windows, _sure(weights, pairs), strict=False):
            completed.append(_whole(each, window, labels, empty.shape[:2], background.image.shape))
    return completed


def _sure(weights: Weights, pairs: list[tuple]) -> np.ndarray:
    """The labels of the sure detections in each image over its background, padded to `SURVEYED`."""
    images, grounds = map(np.stack, zip(*(pairs * SURVEYED)[:SURVEYED], strict=True))
    apart = np.stack(list(map(difference, images, grounds)))
    tiles = Tiles._make([images, grounds, np.full_like(apart, DOUBTFUL)])
    found = survey(tile_spec(Spec()), np.float32(0), Hparams().sure_score, weights, tiles, apart)
    return np.where(np.asarray(found.targets) == DOUBTFUL, 0, found.targets)


def _whole(
    example: Example, window: tuple, labels: np.ndarray, working: tuple, shape: tuple
) -> Example:
    """`labels` are of a `window` in a `working` frame. The example's frame has that `shape`."""
    rows, columns = np.broadcast_arrays(*window)
    for label in np.unique(labels[labels > 0]):
        mask = np.zeros(working, np.uint8)
        mask[rows[labels == label], columns[labels == label]] = 255
        whole = cut_example(example.sample, cv2.resize(mask, shape[1::-1]) > 127)
        inside = shared_pixels(example, whole) > _PART * example.area
        if inside and example.area < _PART * whole.area:
            return whole
    return example
