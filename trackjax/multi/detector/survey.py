"""What a detector makes of real tiles: labels to train on, and how well its outlines fit."""

import functools
import operator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt8

from trackjax.interface import LEAN
from trackjax.multi.detector.network import Weights
from trackjax.multi.detector.pasting import DOUBTFUL, LABELLED, Tiles
from trackjax.multi.evidence.observe import detect
from trackjax.multi.evidence.record import Detections
from trackjax.multi.settings import Hparams, Spec

SURVEYED = 16
"""Tiles are surveyed so many at a time, so that one program serves every use."""
_STATIC, _CLEAR = 0.08, 0.3
"""A detection that differs from the background by under the first share of the contrast is false.
What differs by the second, and is not thin, may be an object that was missed."""
_THIN = 2
"""Pixels from the middle of a thin part to its edge."""

Mask = Bool[Array, "side side"]


class Survey(NamedTuple):
    """Of each tile."""

    labels: Int[Array, "tiles side side"]
    bounds: Float[Array, "tiles detections 4"]
    targets: UInt8[Array, "tiles side side"]
    """As `Tiles.labels`: the confident objects, with the doubtful ones left out."""
    fall: Float[Array, " tiles"]
    """How much the difference from the background falls across the outlines, in all..."""
    length: Int[Array, " tiles"]
    """...and their length."""


def tile_spec(spec: Spec) -> Spec:
    """The `spec` to survey under, which has nothing that would compile it again in vain."""
    return Spec(detections=4 * LABELLED, skips=spec.skips, network=spec.network)


@functools.partial(jax.jit, static_argnums=0, compiler_options=LEAN)
def survey(
    spec: Spec,
    trim: Any,
    sure_score: Any,
    weights: Weights,
    tiles: Tiles,
    differences: UInt8[Array, "tiles side side"],
) -> Survey:
    """Runs the detector on each tile. `differences` are those of the tiles from their grounds."""

    def of_tile(tile: tuple[Tiles, Array]) -> Survey:
        (image, background, given), difference = tile
        foreground, labels, found = detect(spec, Hparams(trim=trim), weights, image, background)
        targets = _targets(sure_score, weights.contrast, foreground, labels, found, difference)
        targets = jnp.where(given == 0, 0, targets)
        return Survey(labels, found.bounds, targets, *_fall(image, background, labels))

    return jax.lax.map(of_tile, (tiles, differences))


def survey_all(
    spec: Spec, trim: float, sure_score: float, weights: Weights, tiles: Tiles, differences: Any
) -> Survey:
    """`survey` on the host, for any number of tiles but none."""
    count, parts = len(differences), []
    for start in range(0, count, SURVEYED):
        rows = np.minimum(start + np.arange(SURVEYED), count - 1)  # the last one fills a batch
        batch = jax.tree.map(operator.itemgetter(rows), (tiles, differences))
        parts.append(survey(tile_spec(spec), np.float32(trim), sure_score, weights, *batch))
    return jax.tree.map(lambda *each: np.concatenate(each)[:count], *parts)


def _targets(
    sure_score: Array,
    contrast: Array | np.float32,
    foreground: Array,
    labels: Array,
    found: Detections,
    difference: Array,
) -> UInt8[Array, "side side"]:
    # The background is taken to be empty, so what does not differ from it is a mistake.
    apart = jnp.zeros(len(found.score) + 1).at[labels].add(difference.astype(float))
    static = apart[1:] < _STATIC * contrast * found.area
    sure = jnp.append(False, (found.score > sure_score) & ~static)
    numbers = (sure.cumsum() * sure)[labels]
    unsure = (foreground > 0.5) & ~jnp.append(False, static)[labels] & (numbers == 0)
    missed = (difference > _CLEAR * contrast) & ~_dilate(numbers > 0, _disc(1.5))
    doubtful = _dilate(unsure | (numbers > LABELLED) | without_thin_parts(missed), _disc(1.5))
    doubtful &= (numbers == 0) | (numbers > LABELLED)
    return jnp.where(doubtful, DOUBTFUL, numbers).astype(jnp.uint8)


def _fall(image: Array, background: Array, labels: Array) -> tuple[Array, Array]:
    apart = jnp.abs(image.astype(float) - background).mean(-1)
    inside = (labels > 0).astype(int)
    down, across = (jnp.diff(inside, axis=axis) for axis in (0, 1))
    fall = (jnp.diff(apart, axis=0) * down).sum() + (jnp.diff(apart, axis=1) * across).sum()
    return fall, jnp.abs(down).sum() + jnp.abs(across).sum()


def without_thin_parts(mask: Mask) -> Mask:
    """The mask's opening by a disc."""
    core = ~_dilate(~mask, _disc(_THIN), beyond=True)
    return mask & _dilate(core, _disc(_THIN + 1))


def _disc(radius: float) -> Bool[np.ndarray, "width width"]:
    y, x = np.indices((2 * int(radius) + 1,) * 2) - int(radius)
    return np.hypot(x, y) <= radius


def _dilate(mask: Mask, element: np.ndarray, beyond: bool = False) -> Mask:
    (height, width), padded = mask.shape, jnp.pad(mask, len(element) // 2, constant_values=beyond)
    shifted = [padded[y : y + height, x : x + width] for y, x in np.argwhere(element)]
    return functools.reduce(jnp.logical_or, shifted)
