"""Convolutions: `lax.conv`, or on a CPU a quicker form that equals it up to rounding."""

from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.nn.initializers import Initializer, he_normal
from jaxtyping import Array, Float

from trackjax.geometry.slopes import correlate_plainly

Maps = Float[Array, "batch height width channels"]
Kernel = Float[Array, "size size channels features"]

_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)


class Conv(nn.Module):
    """A square convolution with a bias."""

    features: int
    size: int
    stride: int = 1
    padding: int | None = None
    """Zeros added on every side; half the kernel if not given."""
    kernel_init: Initializer = he_normal()

    @nn.compact
    def __call__(self, maps: Maps) -> Maps:
        shape = (self.size, self.size, maps.shape[-1], self.features)
        kernel = self.param("kernel", self.kernel_init, shape)
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        padding = self.size // 2 if self.padding is None else self.padding
        return convolve(maps, kernel, self.stride, padding) + bias


def convolve(maps: Maps, kernel: Kernel, stride: int, padding: int) -> Maps:
    """Cross-correlates zero-padded maps with a kernel."""

    def plainly(maps: Maps, kernel: Kernel) -> Maps:
        return correlate_plainly(maps, kernel, stride, ((padding, padding),) * 2)

    def by_patches(maps: Maps, kernel: Kernel) -> Maps:
        return patches(maps, size, stride, padding) @ kernel.reshape(-1, kernel.shape[-1])

    size, side = len(kernel), maps.shape[1]
    if stride == 1 and size == 2 * padding + 1 and side == maps.shape[2] <= 5:
        # These are the layers that learn online, and lax.conv's gradient is very slow in a loop.
        quick = _winograd if size == 3 else by_patches
    elif len(maps) * (side // stride) ** 2 <= 100:  # lax.conv is slow to rearrange the kernel
        quick = by_patches
    else:
        return plainly(maps, kernel)
    return lax.platform_dependent(maps, kernel, cpu=quick, default=plainly)


def patches(maps: Maps, size: int, stride: int, padding: int) -> Maps:
    """The window under each output of a convolution, flattened in the order of its kernel."""
    maps = jnp.pad(maps, ((0, 0), (padding, padding), (padding, padding), (0, 0)))
    rows, columns = maps.shape[1] - size + 1, maps.shape[2] - size + 1
    shifts = np.ndindex(size, size)
    return jnp.concatenate(
        [maps[:, i : i + rows : stride, j : j + columns : stride] for i, j in shifts], -1
    )


def max_pool(maps: Maps) -> Maps:
    """3x3 maxima at stride 2, an axis at a time."""
    for axis in (1, 2):
        last = maps.shape[axis] - 2
        first, second, third = (lax.slice_in_dim(maps, i, last + i, 2, axis) for i in range(3))
        maps = jnp.maximum(jnp.maximum(first, second), third)
    return maps


def _winograd(maps: Maps, kernel: Kernel) -> Maps:
    """A 3x3 convolution of a 5x5 map in 49 products instead of 225 (Lavin and Gray, 2016)."""
    batch, side, _, channels = maps.shape
    for_maps, for_kernel, back = _winograd_matrices(side)
    pixels = maps.transpose(1, 2, 0, 3).reshape(side * side, -1)
    points = jnp.matmul(for_maps, pixels).reshape(-1, batch, channels)
    if batch < 64 and kernel.size > 10**6:  # so the kernel's transform is most of the work
        products = _in_turn(points, kernel)
    else:
        products = points @ (for_kernel @ kernel.reshape(9, -1)).reshape(-1, *kernel.shape[2:])
    result = back @ products.reshape(len(products), -1)
    return result.reshape(side, side, batch, -1).transpose(2, 0, 1, 3)


def _in_turn(points: Array, kernel: Kernel) -> Array:
    """Winograd's products a point at a time, so that the transformed kernel stays in the cache."""
    count = round(len(points) ** 0.5)
    powers = jnp.vander(jnp.array(_POINTS[:count]), 3)

    def along(then: Callable[[Array, Array], Array]) -> Callable[[Array, Array], Array]:
        return lambda points, taps: lax.map(
            lambda at: then(at[0], at[1][0] * taps[0] + at[1][1] * taps[1] + taps[2]),
            (points, powers),
        )

    products = along(along(jnp.matmul))(points.reshape(count, count, *points.shape[1:]), kernel)
    return products.reshape(len(points), *products.shape[2:])


def _winograd_matrices(side: int) -> list[np.ndarray]:
    """Convolving is multiplying polynomials: evaluate both at some points, then interpolate."""
    powers = np.vander(_POINTS[: side + 2], increasing=True)
    matrices = powers[:, :side], powers[:, 2::-1], np.linalg.inv(powers)[1:-1]
    return [np.kron(matrix, matrix).astype(np.float32) for matrix in matrices]
