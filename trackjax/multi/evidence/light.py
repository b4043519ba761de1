"""Undoing changes of light, over the whole frame or a part of it."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from trackjax.branching import when
from trackjax.geometry.pooling import pool

_CELLS, _WINDOW = 48, 13
"""Cells along a square frame's side, and along that of the window of the median."""
BLACK = 8.0
"""Grey levels added before dividing, so that a dark ground's noise is not taken for light."""
SLIGHT_GAIN = 0.04
"""A log gain so small that it may be the objects' own doing."""

Planes = Float[Array, "3 height width"]
Gains = Float[Array, "3 rows columns"]
"""The log of the gain in each cell."""


def relight(
    image: Planes, background: Planes, foreground: Float[Array, "height width"], last: Gains
) -> tuple[Planes, Gains]:
    """The image under the background's lighting, by a gain that is a local median.

    Under the `foreground` the light cannot be measured, so the `last` gains stand in.
    """
    height, width = foreground.shape
    cell = _cell(foreground.shape)
    hidden = pool(foreground, cell) > 0.2

    def measure(seen: Array, expected: Array, last: Array) -> Array:
        measured = jnp.log(pool(expected + BLACK, cell) / pool(seen + BLACK, cell))
        return _running_median(_running_median(jnp.where(hidden, last, measured)).T).T

    def undo() -> Planes:
        gain = jnp.exp(gains * jnp.clip(jnp.abs(gains) / SLIGHT_GAIN - 1, 0, 1))
        gain = jax.image.resize(gain, (3, *(cell * side for side in hidden.shape)), "linear")
        return jnp.clip((image + BLACK) * gain[:, :height, :width] - BLACK, 0, 255)

    gains = jax.vmap(measure)(image, background, last)
    return when((jnp.abs(gains) > SLIGHT_GAIN).any(), undo, image), gains


def even_light(shape: tuple[int, ...]) -> Gains:
    return jnp.zeros((3, *(-(-side // _cell(shape)) for side in shape)))


def _cell(shape: tuple[int, ...]) -> int:
    return max(round((shape[0] * shape[1]) ** 0.5 / _CELLS), 1)


def _running_median(values: Float[Array, "rows columns"]) -> Float[Array, "rows columns"]:
    """Down each column. It is the largest value that at most half exceed: no sort is needed."""
    padded = jnp.pad(values, [(_WINDOW // 2, _WINDOW // 2), (0, 0)], "symmetric")
    windows = jnp.stack([padded[start : start + len(values)] for start in range(_WINDOW)])
    below = (windows[:, None] > windows).sum(1)
    return jnp.where(below <= _WINDOW // 2, windows, -jnp.inf).max(0)
