"""Maps that are held in some square blocks of a frame alone, as in SBNet (Ren and others, 2018).

Such maps have the axes (block, row, column, ...). Beyond the chosen blocks they count as padding,
which is what the detector saw beyond its training scenes.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Shaped

from trackjax.branching import stored
from trackjax.geometry.slopes import correlate

SIDE = 16
"""In pixels. It is one cell of the network's coarsest map."""

Blocked = Shaped[Array, "blocks side side *channels"]
Size = Int[Array, "2"]
"""The width and height of a frame, without the padding that fills its canvas."""


def round_up(count: int, steps: int) -> int:
    """The next number of a short list, which has so many `steps` from each power of 2 to the next.

    Shapes come from such lists, so that similar videos share their compiled programs.
    """
    step = max(2 ** (max(count, 1).bit_length() - 1) // steps, 1)
    return -(-count // step) * step


def canvas_of(shape: tuple[int, ...]) -> tuple[int, int]:
    """The height and width that frames of a shape are padded to."""
    rows, columns = (round_up(count + count % 2, 4) for count in grid_of(shape))
    return rows * SIDE, columns * SIDE


def to_canvas(image: np.ndarray) -> np.ndarray:
    """The image with zeros below it and to its right."""
    canvas = np.zeros((*canvas_of(image.shape), *image.shape[2:]), image.dtype)
    canvas[: image.shape[0], : image.shape[1]] = image
    return canvas


def grid_of(shape: tuple[int, ...]) -> tuple[int, int]:
    """The rows and columns of blocks that cover a frame."""
    return -(-shape[0] // SIDE), -(-shape[1] // SIDE)


def shown(shape: tuple[int, ...], size: Size, cell: int = 1) -> Bool[Array, "rows columns"]:
    """Which of a canvas's pixels, or of its cells of that side, have some of the frame."""
    return (cell * jnp.arange(shape[0])[:, None] < size[1]) & (
        cell * jnp.arange(shape[1]) < size[0]
    )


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

    def within(self, size: Size) -> Self:
        """The same choice, in which blocks that lie wholly beyond the frame count as padding."""
        inside = shown(self.place.shape, size, SIDE)
        return self._replace(place=jnp.where(inside, self.place, len(self.row)))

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

    def paste(self, maps: Blocked, shape: tuple[int, ...] | None = None) -> Array:
        """A frame of that `shape`, or of whole blocks, that has zeros outside the chosen ones."""
        rows = self.place[:, None] * SIDE + jnp.arange(SIDE)[:, None]
        whole = _take(_with_spare(maps, 0).reshape(-1, SIDE), rows).reshape(SIDE * len(rows), -1)
        return whole[: shape[0], : shape[1]] if shape else whole

    def surround(
        self, maps: Blocked, margins: tuple[int, int] = (1, 1), fill: float = 0
    ) -> Blocked:
        """Each block with so many of its neighbours' cells before and after it, on both axes."""
        return _take_cells(maps, self._cells_round(maps.shape[1], margins), fill)

    def correlate(self, maps: Blocked, kernel: Array, stride: int) -> Blocked:
        """A convolution with "SAME" padding."""
        if (extra := len(kernel) - stride) == 0:
            return maps @ kernel[0, 0]
        if spare := -maps.shape[-1] % 8:  # whole vectors are gathered faster
            maps = stored(jnp.pad(maps, [(0, 0)] * 3 + [(0, spare)]))
            kernel = jnp.pad(kernel, [(0, 0), (0, 0), (0, spare), (0, 0)])
        margins, side = (extra // 2, extra - extra // 2), maps.shape[1] // stride
        if side > 2:
            return correlate(self.surround(maps, margins), kernel, stride, ((0, 0), (0, 0)))
        # On so few cells, a matrix product of each one's window is quicker.
        window = stride * np.arange(side)[:, None] + np.arange(len(kernel))
        cells = stored(self._cells_round(maps.shape[1], margins))
        patches = _take_cells(maps, cells[:, window[:, None, :, None], window[:, None]], 0)
        return patches.reshape(len(maps), side, side, -1) @ kernel.reshape(-1, kernel.shape[-1])

    def _cells_round(self, side: int, margins: tuple[int, int]) -> Int[Array, "blocks _ _"]:
        """Where the cells of `surround` are among all the blocks' cells."""
        edged = jnp.pad(self.place, 1, constant_values=len(self.row))
        down, across = np.indices((3, 3))
        near = _take(edged, (self.row[:, None, None] + down, self.column[:, None, None] + across))
        step, within = np.divmod(np.arange(side - margins[0], 2 * side + margins[1]), side)
        return (stored(near[..., step])[:, step] * side + within[:, None]) * side + within


def _take_cells(maps: Blocked, cells: Array, fill: float) -> Array:
    return _take(_with_spare(maps, fill).reshape(-1, *maps.shape[3:]), stored(cells))


def _with_spare(maps: Blocked, fill: float) -> Blocked:
    return jnp.pad(maps, [(0, 1)] + [(0, 0)] * (maps.ndim - 1), constant_values=fill)


def _take(values: Array, index: Array | tuple) -> Array:
    return stored(
        stored(jnp.asarray(values)).at[index].get(mode="clip", wrap_negative_indices=False)
    )
