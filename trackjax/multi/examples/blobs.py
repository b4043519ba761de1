"""Outlines that need no network: the connected patches of a map, at every level."""

from collections.abc import Iterator

import cv2
import numpy as np

from trackjax.io.threads import in_parallel
from trackjax.multi.examples.example import Example
from trackjax.multi.scene.background import Background

LEAST_AREA, MOST_SHARE = 9, 0.4
"""An outline has at least so many pixels, and at most this share of the frame's."""
_LADDER = 1.6
"""Each level is this many times the last."""


def find_blobs(sample: int, mask: np.ndarray, weights: np.ndarray, most: int) -> list[Example]:
    """The mask's connected patches. Of too many, `most` are drawn by their sums of `weights`."""
    count, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    areas = stats[:, cv2.CC_STAT_AREA]
    mass = np.bincount(labels[mask], weights[mask], count)
    fitting = np.flatnonzero((mass > 0) & (areas >= LEAST_AREA) & (areas < MOST_SHARE * mask.size))
    luck = np.random.default_rng(count).exponential(size=len(fitting))
    blobs = []
    for label in fitting[np.argsort(luck / mass[fitting])[:most]]:
        x, y, width, height, _ = stats[label].tolist()
        blobs.append(Example(sample, (x, y), labels[y : y + height, x : x + width] == label))
    return blobs


def at_every_level(
    background: Background, sample: int, heights: np.ndarray, weights: np.ndarray, most: int
) -> Iterator[Example]:
    """The blobs of a map, from just over the noise to its top."""
    level, top = 3 * background.noise + 2, heights.max()
    while level < top:
        yield from find_blobs(sample, heights > level, weights, most)
        level *= _LADDER


def count_moving(background: Background) -> np.ndarray:
    """How many patches differ clearly from the background, in each sample."""
    least = int(2 * background.limit)

    def count(differences: np.ndarray) -> int:
        stats = cv2.connectedComponentsWithStats((differences > least).view(np.uint8))[2]
        return int((stats[1:, cv2.CC_STAT_AREA] >= LEAST_AREA).sum())

    return np.array(list(in_parallel(count, background.differences)))
