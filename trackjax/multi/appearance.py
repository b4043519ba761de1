"""What a subtracker looks like: colour and learned texture, in bands along its body."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from trackjax.cactus.detection import bhattacharyya, with_floor
from trackjax.geometry.moments import normalise
from trackjax.multi.settings import Hparams

BANDS = 3
_BAND_EDGE = 0.6
_BRIGHTNESSES, _TINTS = 8, 5
_TINT_STEP = 0.07
COLOURS = _BRIGHTNESSES * _TINTS**2
TEXTURES = 32
_FLOOR = 0.1


class Appearance(NamedTuple):
    colour: Float[Array, "bands colours"]
    texture: Float[Array, "bands textures"]


def colour_bins(image: Float[Array, "3 height width"], levels: Array) -> Int[Array, "height width"]:
    """Bins brightness and two opponent tints, relative to the range of the scene's objects."""
    red, green, blue = (image - levels[0]) / (levels[1] - levels[0])
    number = jnp.clip((red + green + blue) * (_BRIGHTNESSES / 3), 0, _BRIGHTNESSES - 1).astype(int)
    for tint in (red - green, (red + green) / 2 - blue):
        number = number * _TINTS + jnp.clip(tint / _TINT_STEP + _TINTS / 2, 0, _TINTS - 1).astype(
            int
        )
    return number


def texture_bins(responses: Float[Array, "rows columns features"]) -> Int[Array, "rows columns"]:
    """The filter that responds most strongly. Larger banks share bins."""
    # The strength's bits order as it does, so one maximum carries the index along: argmax is slow.
    strength = jax.lax.bitcast_convert_type(jnp.abs(responses), jnp.int32) & -TEXTURES
    return (strength | jnp.arange(responses.shape[-1]) % TEXTURES).max(-1) & (TEXTURES - 1)


def band(along: Array) -> Array:
    """Which band a point is in, from its place along the body."""
    return (along > -_BAND_EDGE).astype(int) + (along > _BAND_EDGE)


def blank() -> Appearance:
    """An appearance that prefers nothing."""
    return Appearance(*(normalise(jnp.ones((BANDS, bins)), -1) for bins in (COLOURS, TEXTURES)))


def describe(colour: Array, texture: Array, along: Array, weights: Array) -> Appearance:
    """The masked histograms (Eq. 1) of sampled points."""
    counts = (
        jnp.zeros((BANDS, size)).at[band(along), bins].add(weights)
        for size, bins in [(COLOURS, colour), (TEXTURES, texture)]
    )
    return Appearance(*(normalise(each, -1) for each in counts))


def log_tables(hparams: Hparams, appearance: Appearance) -> Appearance:
    """Each bin's weighted log likelihood."""
    return Appearance(
        hparams.colour_weight * jnp.log(with_floor(appearance.colour, _FLOOR)),
        hparams.texture_weight * jnp.log(with_floor(appearance.texture, _FLOOR)),
    )


def likeness(hparams: Hparams, first: Appearance, second: Appearance) -> Float[Array, ""]:
    """The weighted Bhattacharyya overlap (Eq. 4), whichever way the bodies point."""

    def overlap(order: slice) -> Array:
        colour, texture = (
            bhattacharyya(p, q[order]).mean() for p, q in zip(first, second, strict=True)
        )
        return colour**hparams.colour_weight * texture**hparams.texture_weight

    return jnp.maximum(overlap(slice(None)), overlap(slice(None, None, -1)))


def familiarity(hparams: Hparams, learned: Appearance, measured: Appearance) -> Float[Array, ""]:
    """Near 1 while the measured colours are the learned ones, and near 0 on another object."""
    change = ((signature(learned) - signature(measured)) ** 2).mean()
    return 1 / (1 + (change / hparams.colour_doubt**2) ** 2)


def signature(appearance: Appearance) -> Float[Array, "bands 3"]:
    """Each band's mean brightness and tints, in bins: a summary small enough for every row."""
    bins = jnp.indices((_BRIGHTNESSES, _TINTS, _TINTS)).reshape(3, -1)
    return (appearance.colour[:, None] * bins).sum(-1)
