"""3x3 convolutions by Winograd's F(3x3, 3x3) (Lavin and Gray, 2016): 25 products in place of 81.

It pays only on a CPU, and most if a frozen layer's kernel goes through `transform` beforehand.
"""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from trackjax.geometry.slopes import correlate
from trackjax.networks.convolution import Kernel, Maps

_TILE, _SPAN = 3, 5
# Convolving is multiplying polynomials. These evaluate one at 0, 1, -1, 2 and infinity.
_EVALUATE = np.array([[1, 0, 0], [1, 1, 1], [1, -1, 1], [1, 2, 4], [0, 0, 1]])
_FOR_MAPS = np.array(
    [[2, -1, -2, 1, 0], [0, 2, 1, -1, 0], [0, -2, 3, -1, 0], [0, -1, 0, 1, 0], [0, 2, -1, -2, 1]]
)
_SCALED = _EVALUATE / np.array([2, 2, 6, 6, 1])[:, None]
_FOR_KERNELS = np.einsum("bj,ai->baij", _SCALED, _SCALED).reshape(_SPAN**2, 9).astype(np.float32)


class TiledConv(nn.Module):
    """A 3x3 convolution that keeps a map's size. Its kernel may be plain or transformed."""

    features: int

    @nn.compact
    def __call__(self, maps: Maps) -> Maps:
        if self.is_initializing():
            self.param("kernel", nn.initializers.he_normal(), (3, 3, maps.shape[-1], self.features))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        return convolve(maps, self.get_variable("params", "kernel")) + bias


def transform(kernel: Kernel) -> Float[Array, "25 channels features"]:
    """A 3x3 kernel's values at the 5x5 points. A NumPy array stays one."""
    return (_FOR_KERNELS @ kernel.reshape(9, -1)).reshape(-1, *kernel.shape[2:])


def restore(kernel: Float[Array, "25 channels features"]) -> Kernel:
    """Undoes `transform`."""
    taps: Any = np.linalg.pinv(_FOR_KERNELS) @ kernel.reshape(len(kernel), -1)
    return taps.reshape(3, 3, *kernel.shape[1:])


def is_transformed(kernel: Array) -> bool:
    """Whether an array is what `transform` gives."""
    return kernel.ndim == 3 and len(kernel) == _SPAN**2


def convolve(maps: Maps, kernel: Array) -> Maps:
    """Cross-correlates zero-padded maps with a 3x3 kernel, or with its `transform`."""
    if is_transformed(kernel):
        return _by_tiles(maps, kernel)
    return lax.platform_dependent(
        maps,
        kernel,
        cpu=lambda maps, kernel: _by_tiles(maps, transform(kernel)),
        default=lambda maps, kernel: correlate(maps, kernel, 1, ((1, 1), (1, 1))),
    )


def _by_tiles(maps: Maps, kernel: Array) -> Maps:
    batch, height, width, channels = maps.shape
    rows, columns = -(-height // _TILE), -(-width // _TILE)
    margins = [(1, 1 + -side % _TILE) for side in (height, width)]
    values = jnp.pad(maps, [(0, 0), *margins, (0, 0)])
    for axis, count in ((-3, rows), (-2, columns)):
        ends = [(start, start + _TILE * (count - 1) + 1) for start in range(_SPAN)]
        lines = [lax.slice_in_dim(values, *each, _TILE, axis) for each in ends]
        values = jnp.stack(_mix(_FOR_MAPS, lines))
    values = jnp.matmul(values.reshape(_SPAN**2, -1, channels), kernel)
    values = values.reshape(_SPAN, _SPAN, batch, rows, columns, -1)
    for axis in (4, 2):
        values = jnp.stack(_mix(_EVALUATE.T, list(values)), axis)
    return values.reshape(batch, _TILE * rows, _TILE * columns, -1)[:, :height, :width]


def _mix(matrix: np.ndarray, terms: list[Array]) -> list[Array]:
    """A matrix times a list of arrays, as sums, which on a CPU beat so small a product."""
    scaled = [
        [w * term for w, term in zip(row, terms, strict=True) if w] for row in matrix.tolist()
    ]
    return [sum(rest, first) for first, *rest in scaled]
