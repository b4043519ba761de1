"""An object's place and shape, as a mask's moments and bounds give them."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from trackjax.geometry.moments import oriented_box

PIXEL_VARIANCE = 1 / 12
"""Of one pixel along an axis. It keeps a line of pixels from having no width."""


class Body(NamedTuple):
    centre: Float[Array, "*batch 2"]
    covariance: Float[Array, "*batch 2 2"]
    area: Float[Array, "*batch"]
    bounds: Float[Array, "*batch 4"]
    """Left, top, right and bottom."""

    @property
    def size(self) -> Float[Array, "*batch"]:
        """The diameter of the disc with the same spread."""
        return jnp.sqrt(8 * (self.covariance[..., 0, 0] + self.covariance[..., 1, 1]))

    def moved(self, step: Float[Array, "*batch 2"]) -> "Body":
        return self._replace(centre=self.centre + step, bounds=self.bounds + jnp.tile(step, 2))


def from_box(box: Float[Array, "4"]) -> Body:
    """The ellipse in an upright box of x, y, width and height."""
    corner, sides = box[:2], box[2:]
    bounds = jnp.concatenate([corner, corner + sides])
    return Body(corner + sides / 2, jnp.diag((sides / 4) ** 2), jnp.pi / 4 * sides.prod(), bounds)


def to_box(body: Body) -> Float[Array, "5"]:
    """The oriented box of the ellipse that has the body's bounds and its correlation."""
    low, high = body.bounds[:2], body.bounds[2:]
    stretch = (high - low) / 2 / jnp.sqrt(jnp.diagonal(body.covariance))
    return oriented_box((low + high) / 2, body.covariance * stretch * stretch[:, None], 1.0)


def determinant(matrix: Float[Array, "... 2 2"]) -> Float[Array, "..."]:
    return matrix[..., 0, 0] * matrix[..., 1, 1] - matrix[..., 0, 1] ** 2


def mahalanobis(covariance: Float[Array, "... 2 2"], x: Array, y: Array) -> Array:
    """The squared length of the offsets (x, y), in standard deviations."""
    xx, xy, yy = covariance[..., 0, 0], covariance[..., 0, 1], covariance[..., 1, 1]
    return (yy * x**2 - 2 * xy * x * y + xx * y**2) / determinant(covariance)


def look_up(image: Array, x: Array, y: Array) -> Array:
    """The pixels under some points, or the nearest at the edge."""
    row = jnp.clip(y, 0, image.shape[0] - 1).astype(int)
    column = jnp.clip(x, 0, image.shape[1] - 1).astype(int)
    return image.at[row, column].get(mode="promise_in_bounds")
