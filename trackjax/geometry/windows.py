"""Square windows on a grid of cells. A window of `size` has its centre at index `size // 2`."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Shaped


def pad(image: Shaped[Array, "... height width"], size: int) -> Shaped[Array, "... _ _"]:
    """Adds the zeros that let `cut` centre a window on any cell."""
    margin = (size // 2, size - size // 2)
    return jnp.pad(image, [(0, 0)] * (image.ndim - 2) + [margin, margin])


def cut(
    padded: Shaped[Array, "... _ _"], centre: Int[Array, "2"], size: int
) -> Shaped[Array, "... size size"]:
    """The window round cell `centre` (x, y) of an image that went through `pad`."""
    start = (0,) * (padded.ndim - 2) + (centre[1], centre[0])
    shape = (*padded.shape[:-2], size, size)
    return jax.lax.dynamic_slice(padded, start, shape, allow_negative_indices=False)


def sum_over_windows(
    windows: Float[Array, "count size size"], centres: Int[Array, "count 2"], grid: tuple[int, int]
) -> Float[Array, "count size size"]:
    """For each cell of each window, the sum of all the windows that cover it."""
    size = windows.shape[-1]
    layout = jax.lax.ScatterDimensionNumbers((1, 2), (), (0, 1))
    canvas = jnp.zeros((grid[0] + size, grid[1] + size), windows.dtype)
    canvas = jax.lax.scatter_add(canvas, centres[:, ::-1], windows, layout, mode="clip")
    return jax.vmap(cut, (None, 0, None))(canvas, centres, size)


def recentre(
    window: Float[Array, "size size"], offset: Int[Array, "2"]
) -> Float[Array, "size size"]:
    """The window moved so that the cell at `offset` (x, y) from its centre is the new centre."""
    size = window.shape[-1]
    return cut(pad(window, size), offset + size // 2, size)
