"""What a frame says about objects, whether a network or the user found them."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, UInt8


class Detections(NamedTuple):
    """Candidate objects, best first, in the pixels of the evidence's maps."""

    score: Float[Array, " detections"]
    """From 0 to 1. It is 0 in the padding after the last."""
    bounds: Float[Array, "detections 4"]
    """Left, top, right and bottom."""
    centroid: Float[Array, "detections 2"]
    covariance: Float[Array, "detections 2 2"]
    area: Float[Array, " detections"]


class Alignment(NamedTuple):
    """How a frame was laid on the background."""

    pose: Float[Array, "3"]
    """The x, y and radians that take the scene, as the first frame showed it, to this frame."""
    gains: Float[Array, "3 rows columns"]
    """The log of the gain that undid the light's change, in each cell."""
    canvas: Int[Array, "2"]
    """The height and width about whose middle the pose turns."""


class Evidence(NamedTuple):
    """One frame at the working resolution."""

    image: UInt8[Array, "height width 3"]
    foreground: Float[Array, "height width"]
    """The probability that a pixel belongs to some object."""
    labels: Int[Array, "height width"]
    """1 more than the index of the detection that a pixel votes for, or 0."""
    detections: Detections
    motion: Float[Array, "2 3"]
    """The affine map of the camera's own move, from the last frame's pixels to this one's."""
    usable: Bool[Array, ""]
    """False for a frame that is black or disturbed. It has no detections, and ages no track."""
    change: Float[Array, ""] | float = 0.0
    """How much the frame differs from the background, beyond what the faintest object would..."""
    unexplained: Float[Array, ""] | float = 0.0
    """...and how much of that is away from every detection."""
    size: Int[Array, "2"] | None = None
    """The frame's width and height, if the maps are padded beyond them."""
    alignment: Alignment | None = None
    """If there is a background. `motion` is then left to be found from successive poses."""
    wholes: Int[Array, " labels"] | None = None
    """The label that each of the `labels` stands for, once parts have been joined."""

    @property
    def frame_size(self) -> Float[Array, "2"]:
        """The width and height, without any padding."""
        return jnp.asarray(self.labels.shape[::-1] if self.size is None else self.size, jnp.float32)
