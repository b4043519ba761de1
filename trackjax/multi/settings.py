"""The default preset's settings.

Times are in seconds. Lengths are in standard deviations of the subtracker's own ellipse, and masses
in objects of the smallest kind, so that one setting serves every size and frame rate.
"""

import dataclasses
from collections.abc import Callable
from typing import Annotated, NamedTuple

from jaxtyping import Array

from trackjax.filters.bank import FilterBank, respond
from trackjax.settings import Amount, Part, Positive, auto

MOST_SLOTS = 4096
SURVEYED = (
    "noise_threshold",
    "contrast_threshold",
    "shadow_depth",
    "shadow_contrast",
    "tint_weight",
    "vote",
    "ghost_ratio",
)


@dataclasses.dataclass(frozen=True)
class Spec:
    """What fixes shapes and stages. Calibration chooses those that are "auto"."""

    slots: Annotated[int, (1, MOST_SLOTS)] = auto(int)
    """Subtrackers to start with. The runner enlarges the array when it fills."""
    cell: Annotated[int, (1, 32)] = auto(int)
    """Side in pixels of the cells on which births, ghosts and texture are found."""
    moving_camera: bool = auto(bool)
    """Whether to align each frame with the background."""
    lattice: Annotated[int, (4, 64)] = 16
    """Each subtracker samples this many points squared, whatever its size."""
    rivals: Annotated[int, (1, 32)] = 3
    """The nearest other subtrackers that each one competes with."""
    rounds: Annotated[int, (1, 32)] = 3
    """Rounds of competition and measurement in a frame."""
    features: Callable[[FilterBank, Array, int], Array] = respond
    """Maps (bank, image, stride) to feature maps of shape (rows, columns, features)."""


class Hparams(NamedTuple):
    """Traced numbers."""

    noise_threshold: Amount = 4.0
    """Foreground differs from the background by this many times the pixel's noise..."""
    contrast_threshold: Amount = 0.12
    """...combined with this share of the objects' typical contrast."""
    shadow_depth: Amount = 0.25
    """A shadow may take away this share of the light..."""
    shadow_contrast: Amount = 0.16
    """...but no more than this share of the objects' contrast."""
    tint_weight: Amount = 2.5
    """A change of tint counts this many times as much as a change of brightness."""
    vote: Part = 0.4
    """Share of a pixel's neighbours that must differ for it to be foreground."""
    background_time: Positive = 15.0
    """How long the background takes to follow a change of light."""
    ghost_ratio: Amount = 2.0
    """Foreground is a ghost if its outline is this much sharper in the background..."""
    ghost_time: Positive = 0.4
    """...for this long."""

    gate: Amount = 2.6
    """How far a subtracker's claim reaches."""
    search: Amount = 1.0
    """Doubt about a new subtracker's next position."""
    hidden_weight: Amount = 0.5
    """Weight of the parts of a subtracker that a rival owns, and so may hide."""
    outside_weight: Amount = 0.1
    """Weight of the parts of a subtracker that are beyond the frame."""
    colour_weight: Amount = 1.3
    """Power of the colour likelihood in a claim."""
    texture_weight: Amount = 0.3
    """Power of the learned filters' likelihood in a claim."""
    appearance_time: Positive = 2.0
    """How long a lone subtracker takes to learn a new look."""

    overlap_doubt: Positive = 0.5
    """A measurement is half trusted when rivals own this share of the subtracker..."""
    extent_doubt: Positive = 0.5
    """...or when its extent is wrong by this share."""
    colour_doubt: Positive = 1.2
    """Confidence is halved when its mean colours are this many bins from the learned ones."""
    velocity_time: Positive = 0.3
    """How long a trusted subtracker takes to learn a new velocity."""
    size_time: Positive = 0.2
    """How long it takes to learn a new size."""
    turn_gain: Amount = 0.7
    """Share of a trusted change of direction that is accepted in a frame."""
    size_pull: Part = 0.2
    """Weight of the kind's size beside the measured one."""
    size_range: Annotated[float, (1, 1000)] = 1.17
    """Sizes stay within this factor of their kind's."""
    box_freshness: Amount = 0.7
    """Weight of this frame's measured shape in a lone object's box."""
    box_margin: Positive = 1.07
    """A box is this much larger than its object's usual outline."""

    birth_mass: Positive = 0.22
    """Unexplained foreground of this mass starts a subtracker."""
    confirm_time: Positive = 0.2
    """A subtracker is reported once it has been seen for this long, and for three frames."""
    visible_mass: Positive = 0.28
    """A subtracker is seen while this share of its own expected mass is there."""
    coast_time: Positive = 1.5
    """An unseen subtracker keeps moving and competing for this long."""
    memory_time: Positive = 4.0
    """A newcomer can take over a lost identity for this long."""
    own_share: Amount = 0.2
    """A subtracker that owns less than this share of its support..."""
    crowded_time: Positive = 2.0
    """...for this long is a duplicate, and is lost."""
    likeness: Amount = 0.35
    """The least Bhattacharyya overlap between a newcomer and the identity that it takes."""
    split_area: Amount = 0.9
    """A subtracker splits if two ellipses cover its foreground with this share of its area."""
    split_prior: Amount = 0.15
    """How much that share rises when the parts look more like known kinds than the whole."""
    split_mass: Positive = 0.4
    """The least mass of each part."""
    split_length: Amount = 0.65
    """The least length of each part, as a share of its kind's."""
    split_strength: Amount = 0.3
    """The fainter part needs this share of the other's strong contrast, so a wing is no fly."""
    merge_area: Amount = 0.9
    """Two subtrackers merge if one ellipse covers both with this share of their area."""
    same_kind: Amount = 0.1
    """A region is one object if its size is within this squared log distance of a kind's."""
