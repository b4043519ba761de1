"""Local means and gradients of images."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from trackjax.branching import stored


def box_mean(image: Float[Array, "height width"], radius: int) -> Float[Array, "height width"]:
    """The mean within `radius` of each pixel, counting zeros beyond the border."""
    side, (height, width), edged = 2 * radius + 1, image.shape, stored(jnp.pad(image, radius))
    # Sums of slices are vectorised on a CPU, and `reduce_window` is not.
    across = stored(sum((edged[:, at : at + width] for at in range(1, side)), edged[:, :width]))
    return sum((across[at : at + height] for at in range(1, side)), across[:height]) / side**2


def pool(image: Float[Array, "*batch height width"], cell: int) -> Float[Array, "*batch _ _"]:
    """The mean of each square cell, counting zeros beyond the border."""
    spare = [(0, -side % cell) for side in image.shape[-2:]]
    image = jnp.pad(image, [(0, 0)] * (image.ndim - 2) + spare)
    # Sums of slices, since a strided `reduce_window` makes whatever it is fused with slow on a CPU.
    rows = stored(sum((image[..., at::cell, :] for at in range(1, cell)), image[..., ::cell, :]))
    return stored(sum((rows[..., at::cell] for at in range(1, cell)), rows[..., ::cell]) / cell**2)


def gradients(image: Float[Array, "height width"]) -> tuple[Array, Array]:
    """Central differences along x and y, zero on the border."""
    along_x = jnp.pad(image[:, 2:] - image[:, :-2], [(0, 0), (1, 1)])[:, : image.shape[1]]
    along_y = jnp.pad(image[2:] - image[:-2], [(1, 1), (0, 0)])[: image.shape[0]]
    return along_x / 2, along_y / 2
