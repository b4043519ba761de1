"""Undoing changes of light, over the whole frame or a part of it."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from trackjax.branching import stored, when
from trackjax.geometry.pooling import pool
from trackjax.multi.evidence.packed import Packed, colours, from_planes, to_planes

_CELLS, _WINDOW = 52, 13
"""Cells along a square canvas's side, and along that of the window of the median."""
_LEAST_CELL = 4
"""In pixels, so that an object fills under half of the window, and is not taken for light."""
BLACK = 8.0
"""Grey levels added before dividing, so that a dark ground's noise is not taken for light."""
_SLIGHT_GAIN = 0.04
"""A log gain so small that it may be the objects' own doing."""

Gains = Float[Array, "3 rows columns"]
"""The log of the gain in each cell."""


def measure_gains(
    image: Packed,
    background: Packed,
    hidden: Bool[Array, "rows columns"],
    last: Gains,
    size: Int[Array, "2"],
) -> Gains:
    """The local median of the gain that brings the image to the background's light.

    Where the ground is `hidden` the light cannot be measured, so the `last` gains stand in. Only
    the width and height of `size` show the scene.
    """
    cell = _cell(image.shape)
    seen, expected = (_cell_means(to_planes(each), cell) + BLACK for each in (image, background))
    gains = jnp.where(hidden, last, jnp.log(expected / seen))
    columns, rows = jnp.maximum(size // cell, 1)
    return _running_median(_running_median(gains, 2, columns), 1, rows)


def relight(image: Packed, gains: Gains) -> Packed:
    """The image under the background's light."""

    def undo() -> Packed:
        factors = jnp.exp(without_slight(gains))
        for axis in (2, 1):
            factors = _enlarge(stored(factors), axis, image.shape[axis - 1], _cell(image.shape))
        pairs = zip(colours(image), stored(factors), strict=True)
        return from_planes([(colour + BLACK) * factor - BLACK for colour, factor in pairs])

    return when((jnp.abs(gains) > _SLIGHT_GAIN).any(), undo, image)


def without_slight(gains: Any) -> Any:
    """Log gains, in JAX or NumPy, with those that may be no change of light faded to 0."""
    return gains * (abs(gains) / _SLIGHT_GAIN - 1).clip(0, 1)


def hidden_by(foreground: Float[Array, "height width"]) -> Bool[Array, "rows columns"]:
    """The cells in which objects hide the ground."""
    return _cell_means(foreground, _cell(foreground.shape)) > 0.2


def even_light(shape: tuple[int, ...]) -> Gains:
    return jnp.zeros((3, *(side // _cell(shape) for side in shape)))


def _cell(shape: tuple[int, ...]) -> int:
    return max(round((shape[0] * shape[1]) ** 0.5 / _CELLS), _LEAST_CELL)


def _cell_means(planes: Array, cell: int) -> Array:
    """Of the whole cells."""
    height, width = (side - side % cell for side in planes.shape[-2:])
    return pool(planes[..., :height, :width], cell)


def _running_median(values: Gains, axis: int, count: Array) -> Gains:
    """Along an axis of which only the first `count` cells show the scene."""
    length, reach = values.shape[axis], _WINDOW // 2
    place = jnp.arange(-reach, length + reach)
    # Only every other cell is mirrored, or an object at the edge would count twice.
    mirrored = jnp.where(place < 0, -2 * place - 1, jnp.minimum(place, 3 * count - 2 * place - 2))
    spread = place % _WINDOW * count // _WINDOW  # for a frame that is smaller than the window
    source = jnp.where(count < _WINDOW, spread, mirrored.clip(0))
    padded = stored(jnp.take(stored(values), source, axis, mode="clip"))
    windows = [padded[*[slice(None)] * axis, at : at + length] for at in range(_WINDOW)]
    return _median(windows)


def _median(values: list[Array]) -> Array:
    """Of an odd number of arrays, with no sort.

    The least and the greatest of more than half of them cannot be the median, so both are dropped.
    """
    held, waiting = values[: len(values) // 2 + 1], values[len(values) // 2 + 1 :]
    for newcomer in waiting:
        low, high, between = jnp.minimum(held[0], newcomer), jnp.maximum(held[0], newcomer), []
        for value in held[1:]:
            between.append(jnp.clip(value, low, high))
            low, high = jnp.minimum(low, value), jnp.maximum(high, value)
        held = between
    return held[0]


def _enlarge(values: Array, axis: int, length: int, cell: int) -> Array:
    """From cells to `length` pixels along an axis, linearly."""
    last = values.shape[axis] - 1
    place = jnp.clip((jnp.arange(length) + 0.5) / cell - 0.5, 0, last)
    index = place.astype(int)
    low, high = (jnp.take(values, at, axis, mode="clip") for at in (index, index + 1))
    return low + jnp.expand_dims(place - index, range(1, values.ndim - axis)) * (high - low)
