"""The default preset's state."""

from typing import NamedTuple

from jaxtyping import Array, Bool, Float, Int

from trackjax.geometry.boxes import Box
from trackjax.single.colour import Histograms
from trackjax.single.features import Pyramid
from trackjax.single.fitting import Reference
from trackjax.single.learning import Fit
from trackjax.single.memory import Memory


class Detection(NamedTuple):
    """The best box in one search region."""

    box: Box
    """In the image's pixels."""
    score: Float[Array, ""]
    early_score: Float[Array, ""]
    """What layer 2 added to the score of the last full search, as the fast search's reference."""
    found: Bool[Array, ""]
    reliable: Bool[Array, ""]
    """Whether the target is clear enough to be measured and learned from."""


class Example(NamedTuple):
    """A training example from a full search."""

    pyramid: Pyramid
    box: Box
    """In the patch's pixels."""
    colours: Histograms


class State(NamedTuple):
    """One target's state."""

    box: Box
    first_size: Float[Array, "2"]
    last_found: Box
    """Where the thickened box last was, at its usual size: one that is being hidden shrinks."""
    frame_size: Float[Array, "2"]
    colours: Float[Array, "2 2 colours"]
    """The first frame's histograms, and the recent ones."""
    memory: Memory
    location: Fit
    shape: Fit
    """The box head."""
    reference: Reference | None
    """For the extent network, if the weights have one."""
    frames_lost: Int[Array, ""]
    last_full_search: Detection
    move: Float[Array, "2"]
    """From the frame before, in the image's pixels."""
