"""Examples straight from the foreground: its connected blobs, and their typical size."""

import cv2
import numpy as np

from trackjax.multi.calibrate.background import Background
from trackjax.multi.calibrate.material import Example

_LEAST_AREA, _MOST_BLOBS = 9, 300
_LEAST_FILL = 0.3
"""Of a blob's ellipse. Less is the rim of a dish that was moved, or a swaying branch."""


def find_blobs(background: Background) -> list[Example]:
    """The compact blobs that hold some clear difference, the largest of each sample first."""
    blobs = []
    clear = max(0.4 * background.contrast, 1.5 * background.limit)
    for sample, mask in enumerate(background.foreground.view(np.uint8)):
        mask = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
        count, labels, stats, _ = cv2.connectedComponentsWithStats(mask)
        strong = np.bincount(labels[background.differences[sample] > clear], minlength=count)
        areas = stats[:, 4] * (strong > 0.05 * stats[:, 4]) * (np.arange(count) > 0)
        for label in np.argsort(-areas, kind="stable")[:_MOST_BLOBS]:
            x, y, width, height, _ = stats[label].tolist()
            if _LEAST_AREA <= areas[label] < mask.size / 4:
                blob = Example(sample, (x, y), labels[y : y + height, x : x + width] == label)
                blobs += [blob] if blob.fill > _LEAST_FILL else []
    return blobs


def typical_size(examples: list[Example]) -> float:
    """The median root area, less the specks that are dwarfed by what holds most of the area."""
    sizes = np.sqrt([example.area for example in examples])
    heavy = np.quantile(sizes, 0.5, weights=sizes**2, method="inverted_cdf")
    return float(np.median(sizes[sizes > heavy / 3]))
