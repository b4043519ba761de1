"""Means, covariances and the oriented boxes that they define."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from trackjax.geometry.slopes import ratio, root

TINY = 1e-30


def normalise(mass: Float[Array, "..."], axis: int | tuple[int, ...] | None = None) -> Array:
    """Scales to a sum of 1. Nothing at all becomes uniform."""
    mass = mass + TINY
    return ratio(mass, mass.sum(axis, keepdims=True))


def power(mass: Float[Array, "..."], exponent: float | Float[Array, ""]) -> Float[Array, "..."]:
    """`mass ** exponent` for mass that is not negative, in a form that a CPU vectorises."""
    return jnp.exp(exponent * jnp.log(mass + TINY))


def offsets(size: int) -> Float[Array, " size"]:
    """Each cell's distance from the middle cell, which is number `size // 2`."""
    return jnp.arange(size, dtype=jnp.float32) - size // 2


def moments(
    weights: Float[Array, "height width"], x: Float[Array, " width"], y: Float[Array, " height"]
) -> tuple[Float[Array, ""], Float[Array, "2"], Float[Array, "2 2"]]:
    """The mass, mean and covariance of weights on a grid of points."""
    columns, rows, row_x = weights.sum(0), weights.sum(1), (weights * x).sum(1)
    mass = rows.sum()
    total = jnp.maximum(mass, TINY)
    mean_x, mean_y = (columns * x).sum() / total, (rows * y).sum() / total
    xx = (columns * (x - mean_x) ** 2).sum() / total
    yy = (rows * (y - mean_y) ** 2).sum() / total
    xy = (row_x * (y - mean_y)).sum() / total
    return mass, jnp.stack([mean_x, mean_y]), jnp.array([[xx, xy], [xy, yy]])


def principal_axes(
    covariance: Float[Array, "2 2"],
) -> tuple[Float[Array, "2"], Float[Array, ""]]:
    """Major and minor standard deviations, and the major axis's angle from +x towards +y."""
    xx, xy, yy = covariance[0, 0], covariance[0, 1], covariance[1, 1]
    radius = jnp.hypot((xx - yy) / 2, xy)
    variances = (xx + yy) / 2 + jnp.stack([radius, -radius])
    is_round = radius < 1e-12  # its angle would have no finite slope
    return root(variances), jnp.arctan2(2 * xy, jnp.where(is_round, 1, xx - yy)) / 2


def covariance_of(sigmas: Float[Array, "2"], angle: Float[Array, ""]) -> Float[Array, "2 2"]:
    """The inverse of `principal_axes`."""
    cos, sin, (major, minor) = jnp.cos(angle), jnp.sin(angle), sigmas**2
    xy = (major - minor) * cos * sin
    return jnp.array([[major * cos**2 + minor * sin**2, xy], [xy, major * sin**2 + minor * cos**2]])


def oriented_box(
    mean: Float[Array, "2"], covariance: Float[Array, "2 2"], sigmas: float | Float[Array, ""]
) -> Float[Array, "5"]:
    """(cx, cy, width, height, degrees) reaching `sigmas` deviations to each side of the mean.

    The width lies along the axis nearer the horizontal, so the angle is within 45 degrees of 0.
    """
    deviations, angle = principal_axes(covariance)
    quarter_turns = jnp.floor(angle / (jnp.pi / 2) + 0.5)
    size = 2 * sigmas * jnp.where(quarter_turns == 0, deviations, deviations[::-1])
    return jnp.concatenate([mean, size, (jnp.degrees(angle) - 90 * quarter_turns)[None]])
