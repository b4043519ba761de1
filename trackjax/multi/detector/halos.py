"""Finding halos: the bright rims and gaps round dark objects, or dark ones round bright objects.

They differ from the background as much as objects do. Unless it is shown otherwise, a detector
shares out the gaps in a colony among the cells.
"""

import numpy as np
from jaxtyping import Bool
from numpy.typing import ArrayLike

from trackjax.multi.detector.network import OBJECT_SIZE
from trackjax.multi.detector.pasting import Tiles
from trackjax.multi.examples.example import Example, without_thin_parts
from trackjax.multi.scene.background import Background

_CLEAR = 0.15
"""The share of the contrast by which a pixel is clearly brighter or darker."""
_MIXED = 0.08
"""Examples are all dark, or all bright, if under this share of their pixels is clearly not."""


def polarity_of(background: Background, examples: list[Example], contrast: float) -> float:
    """1 if the examples are brighter than the background, -1 if darker, and 0 if they are both."""
    lifts = []
    for each in examples:
        lift = _lift(background.samples[each.sample][each.window], background.image[each.window])
        lifts.append(lift[each.mask])
    sign = np.sign(np.concatenate(lifts).mean())
    contrary = np.mean([np.mean(sign * lift < -_CLEAR * contrast) for lift in lifts])
    return float(sign) if contrary < _MIXED else 0.0


def find_halos(
    tiles: Tiles, polarity: float, contrast: float
) -> Bool[np.ndarray, "tiles side side"]:
    """What differs against the polarity, and is too thin to be an object of another colour."""
    if not polarity:
        return np.zeros(np.shape(tiles.image)[:-1], bool)
    contrary = polarity * _lift(tiles.image, tiles.background) < -_CLEAR * contrast
    return np.stack([each & ~without_thin_parts(each, OBJECT_SIZE / 3) for each in contrary])


def _lift(image: ArrayLike, background: ArrayLike) -> np.ndarray:
    return np.subtract(image, background, dtype=np.float32) @ np.full(3, 1 / 3, np.float32)
