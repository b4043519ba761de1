"""What every tracker's `step` gives."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int


class Output(NamedTuple):
    """One frame's result, with a slot for each object. A tracker leaves out what it lacks."""

    box: Float[Array, "*slots 5"]
    """cx, cy, width, height and degrees, in the pixels of `Frame.image`."""
    confidence: Float[Array, "*slots"]
    """From 0 to 1."""
    seen: Bool[Array, "*slots"]
    """Whether the slot's object was found in this frame."""
    identity: Int[Array, "*slots"]
    """From 1, or 0 until the object is confirmed."""
    tracklet: Int[Array, "*slots"] | None = None
    """The tracklet id, from 1, if linking may change identities. Otherwise it is `identity`."""
    parent: Int[Array, "*slots"] | None = None
    """The identity that the object divided from, or 0."""
    mask: Float[Array, "*slots side side"] | None = None
    """Each object's learned shape, from 0 to 1, round its own centre."""
    labels: Int[Array, "rows columns"] | None = None
    """A label image over the whole of `Frame.image`, at any resolution: slot + 1, or 0."""
    pose: Float[Array, "2 3"] | None = None
    """The camera's pose: an affine map from (x, y, 1) in the frame to (x, y) in the scene."""
    full: Bool[Array, ""] | None = None
    """True if there may have been no slot for a new object. Enlarge the state, and step again."""
    info: dict[str, Array] | None = None
    """The tracker's own values for linking: scalars for the frame, or a row for each slot."""

    @property
    def tracklets(self) -> Int[Array, "*slots"]:
        """The tracklet ids, whether or not they differ from the identities."""
        return self.identity if self.tracklet is None else self.tracklet


def one_object(box: Array, confidence: Array, seen: Array | bool = True) -> Output:
    """One slot, to be stacked by `vmap` and then `numbered`. A box of four numbers is upright."""
    return Output(jnp.pad(box, (0, 5 - len(box))), confidence, jnp.bool_(seen), jnp.int32(1))


def numbered(output: Output) -> Output:
    """For a tracker whose slots never change hands: each one's identity is its place, from 1."""
    return output._replace(identity=jnp.arange(len(output.box), dtype=jnp.int32) + 1)
