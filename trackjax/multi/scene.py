"""What a survey learns about a video before tracking starts."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from trackjax.geometry.ellipses import Ellipse

SOLID_FILL = 4 * math.pi
"""A solid ellipse's area over the product of its standard deviations. A rectangle has 12."""
SOLID = 0.92 * SOLID_FILL
"""Foreground with at least this fill is convex enough to be one object."""
OVAL = 0.97 * SOLID_FILL
"""And with this, it is one object whatever its size."""
KINDS = 4
"""The most kinds of object, by size, that a scene describes."""


class Sizes(NamedTuple):
    """The sizes of a scene's objects, which may grow towards the bottom of the frame."""

    kinds: Float[Array, "kinds 2"]
    """Log standard deviations along and across each kind at row 0, the smallest kind first."""
    slope: Float[Array, ""]
    """Growth of the log size with each row that an object's feet go down."""
    rows: Float[Array, "2"]
    """The range of rows over which that growth was seen."""
    fill: Float[Array, ""]
    """An object's foreground area over the product of its standard deviations."""
    reach: Float[Array, "2"]
    """Standard deviations from centre to edge, along and across: 2 for a solid ellipse."""
    upright: Bool[Array, ""]
    """Whether objects stand upright, as people do, and so never turn."""

    def at(self, ellipse: Ellipse) -> Float[Array, "kinds 2"]:
        """The kinds' log sizes for an object that stands where the ellipse does."""
        feet = ellipse.centre[1] + 2 * ellipse.sigmas[0]
        return self.kinds + self.slope * jnp.clip(feet, *self.rows)

    def unit_mass(self, ellipse: Ellipse) -> Float[Array, ""]:
        """The foreground area of the smallest kind there."""
        return self.fill * jnp.exp(self.at(ellipse)[0].sum())

    def nearest(self, ellipse: Ellipse) -> tuple[Float[Array, "2"], Float[Array, ""]]:
        """The log size of the kind most like the ellipse, and the squared log distance to it."""
        kinds = self.at(ellipse)
        distances = ((kinds - jnp.log(ellipse.sigmas)) ** 2).sum(-1)
        return kinds[distances.argmin()], distances.min()


class Scene(NamedTuple):
    """The constants of one video, in working pixels and grey levels."""

    sizes: Sizes
    contrast: Float[Array, ""]
    """How much a typical object differs from the background."""
    noise: Float[Array, ""]
    """How much a typical background pixel varies."""
    levels: Float[Array, "2"]
    """The darkest and brightest that objects are."""
    interval: Float[Array, ""]
    """Seconds between frames, or NaN if unknown."""
    region: Bool[Array, "height width"]
    """The pixels of interest."""


def one_kind(length: float) -> Sizes:
    """A guess for want of a survey: solid ellipses half as wide as they are long."""
    fill, reach = jnp.float32(SOLID_FILL), jnp.full(2, 2.0, jnp.float32)
    kinds = jnp.tile(jnp.log(jnp.array([length / 4, length / 8])), (KINDS, 1))
    return Sizes(kinds, jnp.float32(0), jnp.zeros(2), fill, reach, jnp.bool_(False))


def pace(scene: Scene) -> Float[Array, ""]:
    """The seconds that a frame counts for.

    Time-lapse and high-speed cameras are set to suit their subjects, so their rates are clipped.
    """
    return jnp.clip(jnp.nan_to_num(scene.interval, nan=1 / 15), 1 / 60, 1 / 4)
