"""Maps that are held in some square blocks of a frame alone, as in SBNet (Ren and others, 2018).

Such maps have the axes (block, row, column, ...). Beyond the chosen blocks they count as padding,
which is what the detector saw beyond its training scenes.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Shaped

from trackjax.geometry.slopes import correlate

SIDE = 16
"""In pixels. It is one cell of the network's coarsest map."""

Blocked = Shaped[Array, "blocks side side *channels"]


def grid_of(shape: tuple[int, ...]) -> tuple[int, int]:
    """The rows and columns of blocks that cover a frame."""
    return -(-shape[0] // SIDE), -(-shape[1] // SIDE)


class Blocks(NamedTuple):
    """A choice of a frame's blocks."""

    row: Int[Array, " blocks"]
    column: Int[Array, " blocks"]
    place: Int[Array, "rows columns"]
    """Where each of the frame's blocks is among the chosen, or their number if it is not."""

    @classmethod
    def every(cls, grid: tuple[int, int]) -> Self:
        place = jnp.arange(grid[0] * grid[1])
        return cls(*jnp.divmod(place, grid[1]), place.reshape(grid))

    @classmethod
    def highest(cls, priority: Float[Array, "rows columns"], count: int) -> Self:
        """The `count` blocks of the highest priority, in reading order."""
        chosen = jnp.sort(jax.lax.top_k(priority.ravel(), count)[1])
        row, column = jnp.divmod(chosen, priority.shape[1])
        place = jnp.full(priority.shape, count).at[row, column].set(jnp.arange(count))
        return cls(row, column, place)

    def pixels(self, stride: int = 1) -> tuple[Array, Array]:
        """The x and y of the middle of each cell of `stride` pixels. They broadcast to a map."""
        within = (jnp.arange(SIDE // stride) + 0.5) * stride
        x, y = (SIDE * each[:, None] + within for each in (self.column, self.row))
        return x[:, None], y[..., None]

    def cut(self, plane: Shaped[Array, "height width"]) -> Blocked:
        """The chosen blocks of a frame, which has zeros beyond its edges."""
        rows, columns = self.place.shape
        plane = jnp.pad(plane, [(0, -side % SIDE) for side in plane.shape])
        return _take(plane.reshape(rows, SIDE, columns, SIDE), (self.row, slice(None), self.column))

    def paste(self, maps: Blocked, shape: tuple[int, ...]) -> Shaped[Array, "height width"]:
        """A frame that has zeros outside the chosen blocks."""
        whole = _take(_with_spare(maps, 0), self.place).swapaxes(1, 2)
        return whole.reshape(len(whole) * SIDE, -1)[: shape[0], : shape[1]]

    def surround(
        self, maps: Blocked, margins: tuple[int, int] = (1, 1), fill: float = 0
    ) -> Blocked:
        """Each block with so many of its neighbours' cells before and after it, on both axes."""
        side, edged = maps.shape[1], jnp.pad(self.place, 1, constant_values=len(maps))
        down, across = np.indices((3, 3))
        near = _take(edged, (self.row[:, None, None] + down, self.column[:, None, None] + across))
        step, within = np.divmod(np.arange(side - margins[0], 2 * side + margins[1]), side)
        cell = (near[:, step][..., step] * side + within[:, None]) * side + within
        return _take(_with_spare(maps, fill).reshape(-1, *maps.shape[3:]), cell)

    def correlate(self, maps: Blocked, kernel: Array, stride: int) -> Blocked:
        """A convolution with "SAME" padding."""
        if (extra := len(kernel) - stride) == 0:
            return maps @ kernel[0, 0]
        if spare := -maps.shape[-1] % 8:  # whole vectors are gathered faster
            maps = jnp.pad(maps, [(0, 0)] * 3 + [(0, spare)])
            kernel = jnp.pad(kernel, [(0, 0), (0, 0), (0, spare), (0, 0)])
        edged = self.surround(maps, (extra // 2, extra - extra // 2))
        return correlate(edged, kernel, stride, ((0, 0), (0, 0)))


def _with_spare(maps: Blocked, fill: float) -> Blocked:
    return jnp.pad(maps, [(0, 1)] + [(0, 0)] * (maps.ndim - 1), constant_values=fill)


def _take(values: Array, index: Array | tuple) -> Array:
    return jnp.asarray(values).at[index].get(mode="clip", wrap_negative_indices=False)
