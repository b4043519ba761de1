"""The default preset's settings."""

import dataclasses
from typing import NamedTuple

from trackjax.errors import InputError
from trackjax.gated.limits import require_within


@dataclasses.dataclass(frozen=True)
class Spec:
    """Settings that fix shapes or choose stages."""

    patch_size: int = 129
    """The side in pixels to which the search region is resampled; 1 more than a multiple of 16."""
    location_bins: int = 4
    """The location head reads a grid of this many bins a side."""
    box_bins: int = 6
    memory_size: int = 10
    """Later frames that are remembered, besides the first."""
    first_rounds: int = 25
    """Rounds of conjugate gradients on the first frame."""
    gate: bool = False
    """Add the pre-trained gate from layer 2 to layer 3."""
    mmd: bool = False
    """Hold the heads near their start with an MMD term."""
    refine: bool = True
    """Follow changes of scale and aspect."""
    recover: bool = True
    """Notice a loss, stop learning and search more widely."""

    def __post_init__(self) -> None:
        require_within(self, patch_size=(49, 513), location_bins=(1, 12), box_bins=(2, 12))
        require_within(self, memory_size=(1, 100), first_rounds=(1, 1000))
        if self.patch_size % 16 != 1:
            raise InputError(
                f"patch_size must be 1 more than a multiple of 16, not {self.patch_size}"
            )


class Hparams(NamedTuple):
    """Settings that are traced, and so can be swept without compiling again."""

    target_size: float = 30.0
    """The target's size in the patch: the root of its area, in pixels."""
    stretch: float = 0.3
    """How far the patch is stretched towards making the target square, from 0 to 1."""
    colour_gain: float = 0.4
    """The strength of the colour channel, beside features of unit length."""
    colour_rate: float = 0.02
    """Each trusted frame's share in the colour histograms."""
    view_turn: float = 25.0
    """The most that a view of the first frame is turned, in degrees."""
    location_context: float = 1.2
    """The location head's bins cover this many times the box."""
    location_ridge: float = 1e-3
    location_anchor: float = 0.3
    """The first frame's share of the location head's loss."""
    label_sigma: float = 0.14
    """The width of the Gaussian that the location head learns, in boxes."""
    label_boost: float = 5.0
    """An error at the target weighs this much more than one on the background."""
    easy_weight: float = 0.2
    """The weight of background that already scores below 0."""
    window_sigma: float = 3.0
    """The width of the preference for small moves, in target sizes."""
    box_context: float = 1.5
    box_ridge: float = 1e-4
    box_anchor: float = 0.5
    box_temperature: float = 0.02
    """Of the softmax over predicted overlaps."""
    scale_gain: float = 0.6
    """The share of a predicted change of scale that is made in one frame."""
    aspect_gain: float = 0.3
    memory_interval: int = 3
    """Frames between those that are remembered."""
    memory_decay: float = 0.93
    """Each remembered frame multiplies the weight of the older ones by this."""
    mmd_weight: float = 1.0
    """Lambda, if `mmd` is on."""
    found_score: float = 0.15
    """Below this peak score the target is lost."""
    learn_score: float = 0.25
    """Below this one the box keeps its size, and the frame is not learned from."""
    regain_score: float = 0.25
    """A lost target is found again above this score, near where it was last seen."""
    distant_score: float = 0.4
    """The same anywhere else."""
    widening: float = 0.15
    """How fast the search spreads while the target is lost, in target sizes a frame."""

    def check(self) -> None:
        """Refuses values that make no sense. Most are shares."""
        limits = {
            **dict.fromkeys(self._fields, (0.0, 1.0)),
            **dict.fromkeys(["colour_gain", "label_boost", "mmd_weight", "widening"], (0, 1000)),
            **dict.fromkeys(["location_context", "box_context"], (0.5, 4)),
            **dict.fromkeys(["label_sigma", "window_sigma", "box_temperature"], (1e-3, 1000)),
        }
        limits |= {"target_size": (8, 256), "view_turn": (0, 180), "memory_interval": (1, 10**6)}
        require_within(self, **limits)
