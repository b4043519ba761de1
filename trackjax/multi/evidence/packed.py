"""Images with a pixel's colours in one integer, over which a pass reads a third of the values."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Shaped, UInt8

Packed = Int[Array, "*pixels"]
"""Red is in the lowest byte, then green, then blue."""


def pack(image: UInt8[Array | np.ndarray, "*pixels 3"]) -> Packed:
    return _join(*(jnp.asarray(image[..., colour], jnp.int32) for colour in range(3)))


def unpack(pixels: Packed) -> UInt8[Array, "*pixels 3"]:
    return jnp.stack(colours(pixels), -1).astype(jnp.uint8)


def colours(pixels: Packed) -> list[Array]:
    """Red, green and blue, from 0 to 255."""
    return [(pixels >> 8 * colour) & 255 for colour in range(3)]


def to_planes(pixels: Packed) -> Float[Array, "3 *pixels"]:
    shifts = jnp.expand_dims(8 * jnp.arange(3), range(1, pixels.ndim + 1))
    return ((pixels >> shifts) & 255).astype(jnp.float32)


def from_planes(planes: Shaped[Array, "3 *pixels"] | list[Array]) -> Packed:
    """Rounds and clips."""
    return _join(*(jnp.clip(plane + 0.5, 0, 255).astype(jnp.int32) for plane in planes))


def grey(pixels: Packed) -> Float[Array, "*pixels"]:
    red, green, blue = colours(pixels)
    return (red + green + blue) / 3


def difference(first: Packed, second: Packed) -> Int[Array, "*pixels"]:
    """The sum of the colours' absolute differences."""
    red, green, blue = (abs(a - b) for a, b in zip(colours(first), colours(second), strict=True))
    return red + green + blue


def _join(red: Array, green: Array, blue: Array) -> Packed:
    return red | green << 8 | blue << 16
