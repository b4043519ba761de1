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
    """Between remembered frames, first try matching the target's pixels without the network."""
    camera: bool = True
    """Measure the camera's motion, and take it out."""
    distractors: Annotated[int, (0, 16)] = 3
    """How many look-alikes are tracked beside the target."""
    location_bins: Annotated[int, (1, 12)] = 4
    """The location head reads a grid of this many bins a side."""
    memory_size: Annotated[int, (1, 100)] = 8
    """Later frames that are remembered, besides the first."""
    first_rounds: Annotated[int, (1, 1000)] = 20
    """Rounds of conjugate gradients on the first frame."""
    gate: bool = False
    """Add the pre-trained gate from layer 2 to layer 3."""
    mmd: bool = False
    """Hold the location head near its start with an MMD term."""
    refine: bool = True
    """Follow changes of scale and aspect, with the extent network."""
    recover: bool = True
    """Notice a loss, stop learning and search more widely."""
    loss: Callable[[Array, Array], Array] = squared_error
    """Maps (scores, labels from 0 to 1) to each box's loss. It must be convex and smooth."""

    def __post_init__(self) -> None:
        if self.patch_size % 16 != 1:
            raise InputError(
                f"patch_size must be 1 more than a multiple of 16, not {self.patch_size}"
            )


class Hparams(NamedTuple):
    """Settings that are traced, and so can be swept without compiling again."""

    target_size: Annotated[float, (8, 256)] = 30.0
    """The target's size in the patch: the root of its area, in pixels."""
    most_zoom: Annotated[float, (1, 100)] = 3.0
    """A tiny target is enlarged at most this many times, or to 0.6 of `target_size`."""
    stretch: Share = 0.5
    """How far the patch is stretched towards making the target square, from 0 to 1."""
    colour_gain: Amount = 1.0
    """The strength of the colour channel, beside features of unit length."""
    colour_rate: Share = 0.04
    """Each remembered frame's share in the colour histograms."""
    augmentation_angle: Annotated[float, (0, 180)] = 90.0
    """The most that an augmentation of the first frame is rotated, in degrees."""
    location_context: Annotated[float, (0.5, 4)] = 1.2
    """The location head's bins cover this many times the box."""
    location_ridge: Share = 1e-3
    location_anchor: Share = 0.45
    """The first frame's share of the location head's loss."""
    label_sigma: Annotated[float, (0.001, 1000)] = 0.14
    """The width of the Gaussian that the location head learns, in boxes."""
    label_boost: Amount = 5.0
    """An error at the target weighs this much more than one on the background."""
    easy_weight: Share = 0.2
    """The weight of background that already scores below 0."""
    window_sigma: Annotated[float, (0.001, 1000)] = 3.0
    """The width of the preference for small moves, in target sizes."""
    fast_search_likeness: Share = 0.8
    """A fast search is accepted if its pixels are this like the last full search's, from 0 to 1."""
    velocity_gain: Share = 0.25
    """The least share of an error in the predicted place that is added to the velocity."""
    coasting: Share = 0.9
    """The share of its velocity that a lost target keeps from one frame to the next."""
    sigma_rate: Share = 0.15
    """Each frame's share in the running mean of that error's square."""
    sigma_weight: Amount = 1.2
    """The target's path is widened by this many times that error."""
    halt_share: Share = 0.7
    """A peak where the target would be if it had stopped is spared this share of `jump_cost`."""
    distractor_score: Share = 0.08
    """Any other peak above this score is tracked as a distractor."""
    distractor_margin: Share = 0.05
    """A peak that beats the target's by more than this is not taken for a new distractor."""
    distractor_decay: Share = 0.85
    """The share of its score that a distractor keeps after a search that gives it no peak."""
    distractor_weight: Amount = 1.0
    """A peak that a distractor claims loses this many times the distractor's score."""
    claim_sigma: Annotated[float, (0.001, 1000)] = 0.3
    """How far from its predicted place the target or a distractor claims a peak, in boxes."""
    scale_gain: Share = 1.0
    """The share of each measured change of scale that is made; 0 fixes the scale."""
    aspect_gain: Share = 1.0
    """The same for the aspect."""
    extent_gain: Share = 1.0
    """The share of the extent network's correction of a side that is made, if it is sure..."""
    extent_doubt: Annotated[float, (0.001, 1000)] = 0.4
    """...and the error, in the box's size, that it must expect for that share to be halved."""
    memory_interval: Annotated[int, (1, 10**6)] = 6
    """Frames between those that get a full search and are remembered."""
    location_interval: Annotated[int, (1, 10**6)] = 6
    """The most frames between the location head's rounds. One follows each remembered frame."""
    memory_decay: Share = 0.93
    """Each remembered frame multiplies the weight of the older ones by this."""
    mmd_weight: Amount = 1.0
    """Lambda, if `mmd` is on."""
    found_score: Share = 0.15
    """Below this evidence, which is a peak's score less its costs, the target is lost."""
    jump_cost: Share = 0.18
    """The score that a peak loses for being off the target's path..."""
    jump_sigma: Annotated[float, (0.001, 1000)] = 0.45
    """...whose width is this many target sizes."""
    learn_score: Share = 0.21
    """Below this one the frame is not learned from, and no fast search follows."""
    hunch_score: Share = 0.1
    """Above this one a lost target's box still follows the peak."""
    regain_score: Share = 0.23
    """A lost target is found again above this one."""
    widening: Amount = 0.15
    """How fast the search spreads while the target is lost, in target sizes a frame."""
    frame_widening: Share = 0.01
    """It also spreads by this share of the frame's length, since tiny targets are often fast."""
    size_rate: Share = 0.05
    """Each reliable frame's share in the usual size, at which a lost target is sought."""
    least_visible: Share = 0.45
    """Under this share of its usual area the target is reported as lost, though still followed."""
    score_rate: Share = 0.05
    """Each full search's share in the usual score. A peak's clarity is its score over that one."""
    found_clarity: Share = 0.52
    """Below this clarity the target is lost, whatever its score..."""
    learn_clarity: Share = 0.68
    """...and below this one the frame is not learned from."""
    changing_score: Share = 0.33
    """While a familiar target scores below this, every clear full search is learned from."""
    long_term_rate: Share = 0.12
    """The location head's share in the long-term filters, at each remembered frame that they
    know well..."""
    least_long_term_rate: Share = 0.01
    """...and what is added to that share at any remembered frame."""
    long_term_weight: Share = 0.5
    """Their share in the score by which the peaks are ranked."""
