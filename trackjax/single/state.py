"""What the default preset carries from frame to frame."""

from typing import NamedTuple

from jaxtyping import Array, Bool, Float, Int

from trackjax.geometry.boxes import Box
from trackjax.single.colour import Histograms
from trackjax.single.features import Pyramid
from trackjax.single.learning import Fit
from trackjax.single.memory import Memory


class Sighting(NamedTuple):
    """The best guess at the target in one search region."""

    box: Box
    """In the image's pixels."""
    score: Float[Array, ""]
    early_score: Float[Array, ""]
    """What layer 2 added to the score of the last full look, for glances to be measured against."""
    found: Bool[Array, ""]
    trusted: Bool[Array, ""]
    """Whether the target is clear enough to be measured and learned from."""


class Example(NamedTuple):
    """What a full look offers to learn from."""

    pyramid: Pyramid
    box: Box
    """In the patch's pixels."""
    colours: Histograms


class State(NamedTuple):
    """What the tracker knows of its target."""

    box: Box
    first_size: Float[Array, "2"]
    frame_size: Float[Array, "2"]
    colours: Histograms
    memory: Memory
    location: Fit
    shape: Fit
    """The box head."""
    frames_lost: Int[Array, ""]
    last_look: Sighting
    move: Float[Array, "2"]
    """From the frame before, in the image's pixels."""
