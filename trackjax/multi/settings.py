"""The default tracker's settings.

Lengths are in an object's own size, and times in frames, so that no setting depends on the
resolution or on a stated frame rate. An object's size is the diameter of the disc with its spread.
"""

import dataclasses
from typing import Annotated, NamedTuple

from trackjax.settings import Amount, Part, Positive, Share

MOST_SLOTS = 4096


@dataclasses.dataclass(frozen=True)
class Spec:
    """What fixes shapes and stages."""

    slots: Annotated[int, (1, MOST_SLOTS)] = 32
    """Subtrackers to start with. The runner enlarges the array when it fills."""
    lattice: Annotated[int, (4, 64)] = 16
    """Masks and appearances are sampled at this many points squared, whatever an object's size."""
    rounds: Annotated[int, (1, 32)] = 4
    """Rounds of competition in a frame, for detections and then for pixels."""
    sharers: Annotated[int, (0, 256)] = 8
    """How many subtrackers at once may compete for the pixels of detections that cover several."""
    divisions: bool = False
    """Whether objects may divide. `--divide` sets it."""


class Hparams(NamedTuple):
    """Traced numbers."""

    gate: Amount = 2.6
    """How far a claim reaches, in the object's size plus the sigma of its predicted place."""
    search: Positive = 0.35
    """The sigma of a newborn's speed, on top of the speeds seen so far."""
    least_sigma: Positive = 0.05
    """The least sigma of a measured centre. Each subtracker learns its own from its innovations."""
    wander: Amount = 0.7
    """The sigma of a frame's random step, over that of a measured centre."""
    acceleration: Amount = 0.25
    """The sigma of a frame's change of velocity, in the same unit."""
    tails: Positive = 4.0
    """Degrees of freedom of the Student t likelihoods. Fewer forgive more darting."""
    shape_sigma: Positive = 0.2
    """The sigma of the log of an object's extent, from one frame to the next."""
    appearance_weight: Amount = 2.0
    """The power of the appearance likelihood in a claim."""
    size_time: Positive = 2.0
    """Frames that a subtracker takes to learn a new size and shape."""
    appearance_time: Positive = 8.0
    """Frames that it takes to learn a new appearance, mask and sigma."""
    scene_time: Positive = 200.0
    """Detections over which the population learns its usual speed and sigmas."""

    clutter: Positive = 1e-3
    """The density of claims below which a subtracker is rather unseen, and a detection new."""
    newborn_weight: Share = 0.3
    """The weight of an unconfirmed subtracker's claims."""
    birth_score: Share = 0.35
    """A detection with a lower score may continue a track, but starts none."""
    confirm_score: Amount = 2.0
    """A subtracker gets an identity once its detections' scores add up to this."""
    memory: Amount = 40.0
    """Frames for which an unseen subtracker keeps moving and competing."""
    share_area: Amount = 0.5
    """A detection is shared if, beyond its largest object, it has this share of the rest's area."""
    certainty: Part = 0.95
    """A tracklet ends where its next detection is less probable than this..."""
    contact: Amount = 1.0
    """...or where another object appears or vanishes within this distance."""
    daughter_area: Share = 0.75
    """In a causal run, a division leaves two objects with at most this share of the area each."""
