"""A bank of first-layer filters, and its response to an image."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, UInt8

from trackjax.errors import InputError
from trackjax.filters.whitening import LUMA, preprocess
from trackjax.geometry import slopes
from trackjax.shapes import require_shape

MAX_SIZE, MAX_COUNT = 64, 1024
"""The largest filter, and the most filters, that a bank on disk may have."""


class FilterBank(NamedTuple):
    """Square filters, grey (one channel) or RGB (three). Smaller ones are padded with zeros."""

    filters: Float[Array, "count size size channels"]


@functools.partial(jax.jit, static_argnames="stride")
def respond(
    bank: FilterBank, image: UInt8[Array, "height width 3"], stride: int = 1
) -> Float[Array, "rows columns count"]:
    """The feature maps `Z`: each filter's correlation with the pre-processed image.

    `image` is RGB, from 0 to 255, and `stride` is the pixels between one sample and the next.
    There are `ceil(height / stride)` rows. Cell (i, j) is centred, to within half a pixel, on the
    block of `stride` pixels a side that starts at (i stride, j stride). Borders are mirrored.
    """
    require_shape("a bank's filters", bank.filters, "count", "size", "size", (1, 3))
    return correlate(bank.filters, preprocess(image, bank.filters.shape[-1]), stride)


def correlate(
    filters: Float[Array, "count size size channels"],
    image: Float[Array, "height width channels"],
    stride: int = 1,
) -> Float[Array, "rows columns count"]:
    """`respond`, for an image that is already pre-processed."""
    require_shape("a bank's filters", filters, "count", "size", "size", "channels")
    require_shape("the image for this bank", image, "height", "width", filters.shape[-1])
    if stride < 1:
        raise InputError(f"stride must be at least 1, not {stride}")
    size = filters.shape[1]
    rows, columns = (-(-side // stride) for side in image.shape[:2])
    start = size - (size - stride) // 2
    padded = jnp.pad(image, ((size, size + stride), (size, size + stride), (0, 0)), "symmetric")
    padded = padded[start:, start:][: (rows - 1) * stride + size, : (columns - 1) * stride + size]
    # On a CPU this layout beats channels first, space-to-depth, patches times a matrix and FFTs,
    # and 32 filters are quicker than 24.
    kernels = jnp.pad(filters.transpose(1, 2, 3, 0), [(0, 0)] * 3 + [(0, -len(filters) % 16)])
    return slopes.correlate(padded[None], kernels, stride, ((0, 0),) * 2)[0, ..., : len(filters)]


def correlate_at(
    filters: Float[Array, "count size size channels"],
    image: Float[Array, "height width channels"],
    pixels: Int[Array, "points 2"],
) -> Float[Array, "points count"]:
    """`correlate` at stride 1, only at some pixels (x, y) of the image."""
    size = filters.shape[1]
    margin = ((size - 1) // 2, size // 2)
    padded = jnp.pad(image, (margin, margin, (0, 0)), "symmetric")
    windows = jax.vmap(lambda x, y: lax.dynamic_slice(padded, (y, x, 0), filters.shape[1:]))
    return jnp.einsum("pyxc,kyxc->pk", windows(*pixels.T), filters)


def unit_norm(bank: FilterBank) -> FilterBank:
    """The bank with each filter scaled to a sum of squares of 1."""
    norms = jnp.sqrt((bank.filters**2).sum((1, 2, 3), keepdims=True))
    return FilterBank(bank.filters / jnp.where(norms > 0, norms, 1))


def to_grey(bank: FilterBank) -> FilterBank:
    """The bank with each RGB filter converted to grey as an image would be."""
    if bank.filters.shape[-1] == 1:
        return bank
    return FilterBank((bank.filters * jnp.array(LUMA)).sum(-1, keepdims=True))


def join(filters: Sequence[Float[np.ndarray, "_ _ channels"]]) -> FilterBank:
    """One bank of filters of any sizes, each centred in zeros to the size of the largest."""
    size = max(map(len, filters))
    margins = [((size - len(each)) // 2, (size - len(each) + 1) // 2) for each in filters]
    padded = [np.pad(each, (m, m, (0, 0))) for each, m in zip(filters, margins, strict=True)]
    return FilterBank(jnp.asarray(np.stack(padded), jnp.float32))


def split(bank: FilterBank) -> list[Float[np.ndarray, "_ _ channels"]]:
    """Each filter without its padding: the inverse of `join`."""
    return [_unpad(each) for each in np.asarray(bank.filters)]


def _unpad(padded: np.ndarray) -> np.ndarray:
    for size in range(1, len(padded)):
        start = (len(padded) - size) // 2
        inner = padded[start : start + size, start : start + size]
        if np.count_nonzero(inner) == np.count_nonzero(padded):
            return inner
    return padded
