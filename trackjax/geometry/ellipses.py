"""Ellipses, as Gaussians, and lattices that are laid along them."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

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
