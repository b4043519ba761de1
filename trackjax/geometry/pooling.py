"""Local means and gradients of images."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def box_mean(image: Float[Array, "height width"], radius: int) -> Float[Array, "height width"]:
    """The mean within `radius` of each pixel, counting zeros beyond the border."""
    side, width, edged = 2 * radius + 1, image.shape[1], jnp.pad(image, radius)
    # Along the rows, a sum of slices is vectorised, and `reduce_window` is not.
    across = sum((edged[:, at : at + width] for at in range(1, side)), edged[:, :width])
    return jax.lax.reduce_window(across, 0.0, jax.lax.add, (side, 1)) / side**2


def pool(image: Float[Array, "height width"], cell: int) -> Float[Array, "rows columns"]:
    """The mean of each square cell, counting zeros beyond the border."""
    image = jnp.pad(image, [(0, -side % cell) for side in image.shape])
    # Sums of slices, since a strided `reduce_window` makes whatever it is fused with slow on a CPU.
    rows = sum((image[row::cell] for row in range(1, cell)), image[::cell])
    return sum((rows[:, column::cell] for column in range(1, cell)), rows[:, ::cell]) / cell**2


def gradients(image: Float[Array, "height width"]) -> tuple[Array, Array]:
    """Central differences along x and y, zero on the border."""
    along_x = jnp.pad(image[:, 2:] - image[:, :-2], [(0, 0), (1, 1)])[:, : image.shape[1]]
    along_y = jnp.pad(image[2:] - image[:-2], [(1, 1), (0, 0)])[: image.shape[0]]
    return along_x / 2, along_y / 2
