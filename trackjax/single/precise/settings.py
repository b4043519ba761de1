"""The precise preset's settings."""

import dataclasses
from typing import Annotated, NamedTuple

from trackjax.errors import InputError
from trackjax.networks.sam.memory import MOST_MEMORIES
from trackjax.settings import Amount, Share

LogOdds = Annotated[float, (-100, 100)]


@dataclasses.dataclass(frozen=True)
class Spec:
    """Settings that fix shapes or choose stages."""

    crop_size: Annotated[int, (64, 1024)] = 256
    """The side in pixels to which SAM's crop is resampled; a multiple of 32."""
    memories: Annotated[int, (2, MOST_MEMORIES)] = 4
    """The frames whose maps SAM attends to, with the first."""
    bfloat16: bool = True
    """Multiply SAM's dense layers in bfloat16, which is quicker on a processor that has it."""

    def __post_init__(self) -> None:
        if self.crop_size % 32:
            raise InputError(f"crop_size must be a multiple of 32, not {self.crop_size}")


class Hparams(NamedTuple):
    """Settings that are traced, and so can be swept without compiling again."""

    context: Annotated[float, (1, 20)] = 3.5
    """The crop's side in target sizes, unless that is more than the frame's shorter side."""
    least_context: Annotated[float, (1, 20)] = 1.6
    """Its least side, in the target's longer sides..."""
    least_crop: Amount = 72.0
    """...and in the image's pixels."""
    overlap_weight: Amount = 0.5
    """Masks are ranked by predicted IoU, plus this times their overlap with the locator's box."""
    margin_share: Share = 0.5
    """How much is kept of the first box's margins round the first mask."""
    mask_share: Share = 0.65
    """The mask's share in the box, beside the locator's, if the first mask filled the first box."""
    teaching: Share = 0.1
    """How far the locator's own box is then moved towards the joined one."""
    changing_score: Share = 0.35
    """While the location head scores below this, it learns from every frame with a clear mask."""
    agreeing_overlap: Share = 0.4
    """The mask and the locator agree if their boxes overlap by this much."""
    sure_score: Share = 0.3
    """Above this score the location head overrules a mask that is missing or disagrees, and at
    any score one that alone has left the last box..."""
    rival_share: Share = 0.6
    """...unless it gives the mask's place this share of that score."""
    sure_regain_score: Share = 0.4
    """Takes the place of `sure_score` while the target is lost."""
    found_presence: LogOdds = 0.0
    """Below this occlusion score SAM has lost the target."""
    clear_presence: LogOdds = 2.5
    """Only above this one, and `clear_iou`, is a frame remembered or a lost target regained."""
    clear_iou: Share = 0.5
    """Of the IoU that SAM predicts for its mask."""
    most_growth: Annotated[float, (1, 100)] = 1.6
    """A mask's box with this many times the last area, and the usual one, is not clear either."""
