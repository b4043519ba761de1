"""The default preset's state."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from trackjax.geometry.boxes import Box
from trackjax.single.colour import Histograms
from trackjax.single.distractors import Distractors
from trackjax.single.fitting import Reference
from trackjax.single.heads import Filters
from trackjax.single.learning import Fit
from trackjax.single.memory import Memory
from trackjax.single.motion import Motion
from trackjax.single.template import Template


class Detection(NamedTuple):
    """What a search made of one frame."""

    box: Box
    """In the image's pixels."""
    score: Float[Array, ""]
    found: Bool[Array, ""]
    reliable: Bool[Array, ""]
    """Whether the target is clear enough to be measured and learned from."""
    gain: Float[Array, ""]
    """How far the box is believed, from 0 if it is only a prediction to 1 if it is clear."""
    familiarity: Float[Array, ""]
    """The long-term filters' score, as a share of what they usually give: from 0 to 1."""


def given_box(box: Box, known: Bool[Array, ""]) -> Detection:
    """Stands in for a search that was not made. The box is `known` only in the first frame."""
    one = jnp.float32(1)
    return Detection(box, one, known, known, gain=jnp.float32(0), familiarity=one)


class State(NamedTuple):
    """One target's state."""

    box: Box
    first_size: Float[Array, "2"]
    last_found: Box
    """Where the thickened box last was, at its usual size: one that is being hidden shrinks."""
    frame_size: Float[Array, "2"]
    motion: Motion
    distractors: Distractors
    colours: Float[Array, "2 2 colours"]
    """The first frame's histograms, and the recent ones."""
    template: Template
    """From the last full search in which the target was clear."""
    memory: Memory
    location: Fit
    long_term: Filters
    """A running mean of the location head's filters, which hardly moves while the target is unlike
    itself. So it still knows the target after the head has learned an occluder."""
    reference: Reference | None
    """For the extent network, unless the box keeps its size."""
    frames_lost: Int[Array, ""]
    last_full_search: Detection
    last_full_index: Int[Array, ""]
    usual_score: Float[Array, ""]
    """A running mean of the full searches' scores, which is 0 before the first."""
    just_remembered: Bool[Array, ""]
    """Whether the last frame went into the memory."""

    def histograms(self) -> Histograms:
        """The colours by which the target is sought: half the first frame's, and half recent."""
        return self.colours.mean(0)
