"""Ellipses, as Gaussians: their lattices, distances and the cells that they cover."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from trackjax.geometry.moments import covariance_of, principal_axes


class Ellipse(NamedTuple):
    centre: Float[Array, "2"]
    sigmas: Float[Array, "2"]
    """Standard deviations along the body and across it."""
    angle: Float[Array, ""]
    """Direction of the body, in radians from +x towards +y."""

    @property
    def covariance(self) -> Float[Array, "2 2"]:
        return covariance_of(self.sigmas, self.angle)

    @property
    def extent(self) -> Float[Array, "2"]:
        """Standard deviations along x and y."""
        return jnp.sqrt(jnp.diagonal(self.covariance))


def from_moments(
    centre: Float[Array, "2"], covariance: Float[Array, "2 2"], near: float | Float[Array, ""] = 0.0
) -> Ellipse:
    """The ellipse of a covariance, pointing whichever way is nearer to the angle `near`."""
    sigmas, angle = principal_axes(covariance)
    return Ellipse(centre, sigmas, angle - jnp.pi * jnp.round((angle - near) / jnp.pi))


def to_image(ellipse: Ellipse, along: Array, across: Array) -> tuple[Array, Array]:
    """The (x, y) of points given in standard deviations along and across the ellipse."""
    cos, sin = jnp.cos(ellipse.angle), jnp.sin(ellipse.angle)
    along, across = along * ellipse.sigmas[0], across * ellipse.sigmas[1]
    x, y = ellipse.centre
    return x + cos * along - sin * across, y + sin * along + cos * across


def to_body(ellipse: Ellipse, x: Array, y: Array) -> tuple[Array, Array]:
    """The inverse of `to_image`."""
    cos, sin = jnp.cos(ellipse.angle), jnp.sin(ellipse.angle)
    x, y = x - ellipse.centre[0], y - ellipse.centre[1]
    return (cos * x + sin * y) / ellipse.sigmas[0], (cos * y - sin * x) / ellipse.sigmas[1]


def covered(
    centres: Float[Array, "count 2"],
    covariances: Float[Array, "count 2 2"],
    present: Bool[Array, " count"],
    grid: tuple[int, int],
) -> Bool[Array, "rows columns"]:
    """The cells whose middles are within one standard deviation of a present ellipse.

    Each ellipse marks where it starts and ends on a row, so the cost is not cells times ellipses.
    """
    rows, columns = grid
    xx, xy, yy = (covariances[:, i, j, None] for i, j in [(0, 0), (0, 1), (1, 1)])
    down = jnp.arange(rows) + 0.5 - centres[:, 1:]
    middle = centres[:, :1] + down * xy / yy - 0.5
    half = jnp.sqrt(jnp.maximum((xx - xy**2 / yy) * (1 - down**2 / yy), 0)) * present[:, None]
    start, end = (
        jnp.clip(jnp.ceil(middle + side), 0, columns).astype(int) for side in (-half, half)
    )
    row = jnp.arange(rows)
    marks = jnp.zeros((rows, columns + 1), int).at[row, start].add(1).at[row, end].add(-1)
    return marks.cumsum(1)[:, :-1] > 0
