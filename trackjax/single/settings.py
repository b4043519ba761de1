"""The default preset's settings."""

import dataclasses
from collections.abc import Callable
from typing import Annotated, NamedTuple

from jaxtyping import Array

from trackjax.errors import InputError
from trackjax.settings import Amount, Share


def squared_error(scores: Array, labels: Array) -> Array:
    return (scores - labels) ** 2


@dataclasses.dataclass(frozen=True)
class Spec:
    """Settings that fix shapes or choose stages."""

    patch_size: Annotated[int, (49, 513)] = 129
    """The side in pixels to which the search region is resampled; 1 more than a multiple of 16."""
    fast_search: bool = True
    """Between remembered frames, first try a small region and the early layers alone."""
    fast_search_size: Annotated[int, (49, 513)] = 81
    """That region's side; 1 more than a multiple of 16."""
    location_bins: Annotated[int, (1, 12)] = 4
    """The location head reads a grid of this many bins a side."""
    box_bins: Annotated[int, (2, 12)] = 6
    memory_size: Annotated[int, (1, 100)] = 8
    """Later frames that are remembered, besides the first."""
    first_rounds: Annotated[int, (1, 1000)] = 25
    """Rounds of conjugate gradients on the first frame."""
    gate: bool = False
    """Add the pre-trained gate from layer 2 to layer 3."""
    mmd: bool = False
    """Hold the heads near their start with an MMD term."""
    refine: bool = True
    """Follow changes of scale and aspect."""
    recover: bool = True
    """Notice a loss, stop learning and search more widely."""
    loss: Callable[[Array, Array], Array] = squared_error
    """Maps (scores, labels from 0 to 1) to each box's loss. It must be convex and smooth."""

    def __post_init__(self) -> None:
        for name in ("patch_size", "fast_search_size"):
            if (size := getattr(self, name)) % 16 != 1:
                raise InputError(f"{name} must be 1 more than a multiple of 16, not {size}")


class Hparams(NamedTuple):
    """Settings that are traced, and so can be swept without compiling again."""

    target_size: Annotated[float, (8, 256)] = 30.0
    """The target's size in the patch: the root of its area, in pixels."""
    stretch: Share = 0.3
    """How far the patch is stretched towards making the target square, from 0 to 1."""
    colour_gain: Amount = 1.0
    """The strength of the colour channel, beside features of unit length."""
    colour_rate: Share = 0.04
    """Each remembered frame's share in the colour histograms."""
    augmentation_angle: Annotated[float, (0, 180)] = 50.0
    """The most that an augmentation of the first frame is rotated, in degrees."""
    location_context: Annotated[float, (0.5, 4)] = 1.2
    """The location head's bins cover this many times the box."""
    location_ridge: Share = 1e-3
    location_anchor: Share = 0.3
    """The first frame's share of the location head's loss."""
    label_sigma: Annotated[float, (0.001, 1000)] = 0.14
    """The width of the Gaussian that the location head learns, in boxes."""
    label_boost: Amount = 5.0
    """An error at the target weighs this much more than one on the background."""
    easy_weight: Share = 0.2
    """The weight of background that already scores below 0."""
    window_sigma: Annotated[float, (0.001, 1000)] = 2.0
    """The width of the preference for small moves, in target sizes."""
    fast_search_reach: Share = 0.4
    """A fast search is accepted only this near its centre, in target sizes..."""
    fast_search_likeness: Share = 0.6
    """...and only if it scores this share of what the last full search did."""
    box_context: Annotated[float, (0.5, 4)] = 1.5
    box_ridge: Share = 1e-4
    box_anchor: Share = 0.5
    box_temperature: Annotated[float, (0.001, 1000)] = 0.02
    """Of the softmax over predicted overlaps."""
    scale_gain: Share = 0.6
    """The share of a predicted change of scale that is made in one frame."""
    aspect_gain: Share = 0.3
    memory_interval: Annotated[int, (1, 10**6)] = 4
    """Frames between those that get a full search and are remembered."""
    location_interval: Annotated[int, (1, 10**6)] = 4
    """Frames between the location head's rounds of learning."""
    box_interval: Annotated[int, (1, 10**6)] = 16
    memory_decay: Share = 0.93
    """Each remembered frame multiplies the weight of the older ones by this."""
    mmd_weight: Amount = 1.0
    """Lambda, if `mmd` is on."""
    found_score: Share = 0.15
    """Below this peak score the target is lost."""
    jump_cost: Share = 0.16
    """That score rises by this for each target size that the peak is from where it was expected."""
    learn_score: Share = 0.2
    """Below this one the box keeps its size, and the frame is not learned from."""
    colour_trust: Share = 0.06
    """A lost target's box follows its colours while they stand out by this much."""
    changing_score: Share = 0.35
    """Below this one the target is changing, and every frame is remembered."""
    regain_score: Share = 0.25
    """A lost target is found again above this score, near where it was last seen."""
    distant_score: Share = 0.4
    """The same anywhere else."""
    widening: Amount = 0.15
    """How fast the search spreads while the target is lost, in target sizes a frame."""
