"""The settings of CACTuS-FL and of its parts."""

import dataclasses
from collections.abc import Callable
from typing import Annotated, NamedTuple

from jaxtyping import Array

from trackjax.errors import InputError
from trackjax.filters.bank import FilterBank, respond
from trackjax.settings import Amount, Auto, Part, Positive, Share, auto

MOST_SUBTRACKERS = 4096
USUAL_STRIDE, MOST_STRIDE = 4, 32
AS_WRITTEN = {
    "mask_lead": 0.0,
    "ratio_saturation": 0.0,
    "target_tempering": 0.0,
    "evidence_offset": 0.0,
    "evidence_power": 1.0,
}
"""The settings that restore Eqs. 1, 3 and 5, and take the detection map itself as the evidence."""


@dataclasses.dataclass(frozen=True)
class Spec:
    """What fixes the shapes of arrays. Lengths are in cells, which are `stride` pixels wide."""

    columns: Annotated[int, (1, 4096)] = 14
    """Subtrackers across the first frame."""
    rows: Annotated[int, (1, 4096)] = 8
    """Subtrackers down the first frame."""
    stride: Annotated[int, (1, MOST_STRIDE)] = auto(int)
    """Pixels between the samples of a feature map. Calibration fits it to the objects' size."""
    max_speed: Annotated[int, (1, 32)] = 4
    """The furthest that a subtracker moves in a frame."""
    shape_radius: Annotated[int, (4, 64)] = 11
    """The furthest that a shape reaches from its centre."""
    bins: Annotated[int, (4, 64)] = 16
    """Bins in each feature's histogram."""
    soft_bins: bool = False
    """Whether a response is shared between two bins. It is slower, and makes gradients exact."""
    chosen_features: Annotated[int, (1, 256)] = 6
    """How many features make up a detection map."""
    features: Callable[[FilterBank, Array, int], Array] = respond
    """Maps (bank, image, stride) to feature maps of shape (rows, columns, features)."""

    def __post_init__(self) -> None:
        if self.columns * self.rows > MOST_SUBTRACKERS:
            raise InputError(
                f"columns times rows is past the limit of {MOST_SUBTRACKERS} subtrackers"
            )

    @property
    def cell(self) -> int:
        """`stride`, which has its usual value without a calibration."""
        return USUAL_STRIDE if isinstance(self.stride, Auto) else self.stride

    @property
    def window(self) -> int:
        """The side of the patch that one subtracker sees."""
        return 2 * (self.shape_radius + self.max_speed) + 1


class Hparams(NamedTuple):
    """Traced numbers, none of which the paper gives. docs/methods/cactus.md explains them."""

    bin_knee: Amount = 1.0
    """Half of the bins lie within this many standard deviations of a feature's mean."""
    histogram_floor: Annotated[float, (1e-06, 0.999)] = 0.01
    """Share of each histogram that is spread evenly."""
    target_memory: Part = 0.9
    """Power of the past in the learned target distribution."""
    first_shape_sigma: Positive = 5.0
    """Size of the round shape that every subtracker starts with."""
    acceleration_sigma: Positive = 0.5
    """The prior on change of velocity, A_0."""
    deformation_sigma: Positive = 0.6
    """The prior on change of shape, R_0."""
    unclaimed: Annotated[float, (1e-12, 1)] = 4e-5
    """The claim on each cell that belongs to no subtracker."""
    position_sharpness: Amount = 10.0
    """Power of the measured position."""
    velocity_floor: Annotated[float, (1e-06, 0.999)] = 0.001
    """Share of the velocity distribution that is spread evenly."""
    shape_memory: Amount = 0.76
    """Power of the predicted shape in the posterior."""
    shape_gain: Amount = 0.3
    """Power of the measured shape in the posterior."""
    shape_floor: Positive = 0.2
    """Added to the measured shape, whose peak is 1."""
    box_threshold: Part = 0.3
    """Boxes come from the part of a shape above this share of its peak."""
    box_sigmas: Positive = 2.0
    """A box reaches this many standard deviations to each side."""
    mask_lead: Share = 1.0
    """Eq. 1's mask is the last frame's image at 0, as written, and the predicted image at 1."""
    ratio_saturation: Share = 1.0
    """Eq. 3's maps are F / B over its greatest at 0, as written, and F / (F + B) at 1."""
    target_tempering: Share = 1.0
    """Eq. 5 is a plain product at 0, as written, and has the powers of `target_memory` at 1."""
    evidence_offset: Share = 1.0
    """The share of the window's mean that is taken off the detection map."""
    evidence_power: Annotated[float, (1, 8)] = 2.0
    """Power of what is left, which is the evidence."""
