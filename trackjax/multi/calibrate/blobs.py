"""Examples straight from the foreground: its connected blobs, and their typical size."""

import cv2
import numpy as np

from trackjax.multi.calibrate.background import Background
from trackjax.multi.calibrate.material import Example

_LEAST_AREA, _MOST_BLOBS, _LEAST_KIND = 9, 300, 8
_LEAST_FILL = 0.3
"""Of a blob's ellipse. Less is the rim of a dish that was moved, or a swaying branch."""


def find_blobs(background: Background, clear: float = 0.4) -> list[Example]:
    """The compact blobs that differ in places by a `clear` share of the contrast, largest first."""
    blobs = []
    level = max(clear * background.contrast, 1.5 * background.limit)
    for sample, mask in enumerate(background.foreground.view(np.uint8)):
        mask = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
        count, labels, stats, _ = cv2.connectedComponentsWithStats(mask)
        strong = np.bincount(labels[background.differences[sample] > level], minlength=count)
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


def other_kinds(background: Background, blobs: list[Example], size: float) -> list[list[Example]]:
    """The blobs far below the typical `size`, and far above it, where they are whole objects.

    Small ones must be bold, travel and keep clear of larger ones, unlike specks, leaves and limbs.
    Large ones must be solid, unlike a group of walkers. On plain ground, a clump of cells is too.
    """
    usual = [blob for blob in blobs if blob.area >= size**2 / 4]
    near = np.zeros(background.foreground.shape, bool)
    for blob in usual:
        near[blob.sample][blob.surroundings(int(size / 4), near.shape[1:])[0]] = True
    dwell = background.foreground.mean(0, dtype=np.float32)

    def is_small_object(blob: Example) -> bool:
        if (
            not max(size / 8, 5) ** 2 < blob.area < size**2 / 4
            or near[blob.sample][blob.window].any()
        ):
            return False
        bold = (
            background.differences[blob.sample][blob.window][blob.mask].mean() / background.contrast
        )
        return bold > 0.5 and dwell[blob.window][blob.mask].mean() < 0.3 and blob.fill > 0.75

    inside = [blob for blob in blobs if blob.is_inside(dwell.shape)]
    small = list(filter(is_small_object, inside))
    large = [blob for blob in inside if blob.area > 3 * size**2 and blob.fill > 0.9]
    kinds = [(small, len(usual) / 4), (large * (not background.plain), len(usual) / 16)]
    return [kind for kind, enough in kinds if len(kind) >= max(enough, _LEAST_KIND)]
