"""Objects that never leave their place, and so are in the median: look-alikes, and marked ones."""

import cv2
import numpy as np
from jaxtyping import Bool, Float

from trackjax.multi.calibrate.background import Background, difference, paint_out
from trackjax.multi.calibrate.examples import box_windows
from trackjax.multi.calibrate.material import Example, cut_example

Looks = Float[np.ndarray, "examples 6"]
"""The logs of the two sigmas in source pixels, the fill, and the colour less the ground's."""

_SHAPE, _COLOUR, _FILL = 0.25, 0.35, 0.85
"""A look-alike's log sigmas are this near an example's, its colour is within this share of that
one's contrast, and it has this share of its fill."""
_LEAST_ALIKE = 0.2
"""It is that near to this share of the examples."""


def describe_examples(background: Background, examples: list[Example], scale: float) -> Looks:
    ground = background.ground
    looks = [_describe(background.samples[each.sample], ground, each, scale) for each in examples]
    return np.array(looks, np.float32)


def without_look_alikes(background: Background, looks: Looks, scale: float) -> Background:
    """On plain ground, paints out whatever has the examples' shape and colour."""
    if not (background.plain and len(looks)):
        return background
    ground, strength = background.ground, np.abs(looks[:, 3:]).mean(1)
    standing = difference(background.image, ground) * ~background.ignored
    least_area = 2 * np.pi * np.exp(looks[:, :2].sum(1).min()) * scale**2
    found = np.zeros(standing.shape, bool)
    for share in (0.3, 0.5, 0.7):
        level = max(share * np.median(strength), background.limit)
        _, labels, stats, _ = cv2.connectedComponentsWithStats((standing > level).view(np.uint8))
        for label in 1 + np.flatnonzero(stats[1:, 4] > least_area / 2):
            x, y, width, height, _ = stats[label].tolist()
            part = cut_example(0, labels[y : y + height, x : x + width] == label, (x, y))
            own = _describe(background.image, ground, part, scale)
            alike = (np.abs(looks - own)[:, :2].max(1) < _SHAPE) & (own[2] > _FILL * looks[:, 2])
            alike &= np.abs(looks - own)[:, 3:].mean(1) < _COLOUR * strength
            found[part.window] |= part.mask & (alike.mean() > _LEAST_ALIKE)
    return paint_out(background, found) if found.any() else background


def without_marked(background: Background, boxes: np.ndarray, sample: int) -> Background:
    """Paints out the boxes whose objects, as that sample shows them, are in the background."""
    mask = np.zeros(background.ignored.shape, bool)
    for window in box_windows(boxes, mask.shape):
        mask[window] |= background.foreground[sample][window].mean() < 0.25
    return paint_out(background, mask) if mask.any() else background


def unmoved(background: Background, boxes: np.ndarray) -> Bool[np.ndarray, " boxes"]:
    """Which boxes hold the same in the first sample and the last."""
    changed = difference(background.samples[0], background.samples[-1]) > background.limit
    return np.array([changed[at].mean() < 0.25 for at in box_windows(boxes, changed.shape)], bool)


def _describe(image: np.ndarray, ground: np.ndarray, example: Example, scale: float) -> np.ndarray:
    tint = (image[example.window].astype(float) - ground[example.window])[example.mask].mean(0)
    sigmas = np.sqrt(np.linalg.eigvalsh(example.moments()[1])) / scale
    return np.r_[np.log(sigmas), example.fill, tint]
