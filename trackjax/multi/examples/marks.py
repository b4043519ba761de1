"""What a user's marks say: which outline each one means, and which others are like it."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from trackjax.errors import InputError
from trackjax.multi.examples.boxes import box_example
from trackjax.multi.examples.choice import MOST_EXAMPLES, choose
from trackjax.multi.examples.context import likeness
from trackjax.multi.examples.cues import Looks, Table
from trackjax.multi.examples.example import Example
from trackjax.multi.scene.background import Background

_FITTING, _CHANCE_WEIGHT = 0.5, 0.25
"""A box means an outline with at least the first IoU. Its chance counts by the second."""
_LENIENCE = 0.4
"""The power of the likeness to a mark, by which a proposal's chance is multiplied."""
_ALIKE = 0.5
"""What is this like an `other` mark, and more like it than like any `object`, is no object."""


class Mark(NamedTuple):
    sample: int
    box: Float[np.ndarray, "4"]
    """Left, top, right and bottom, in the samples' pixels. A click's has no size."""
    wanted: bool
    name: str
    """As a message would call it."""

    @property
    def area(self) -> float:
        return float(np.prod(self.box[2:] - self.box[:2]))


def meant_by(
    mark: Mark, background: Background, outlines: list[Example], chances: np.ndarray
) -> Example:
    """The outline that a mark means, among some with these chances of being whole objects."""
    bounds = np.array([each.bounds for each in outlines]).reshape(-1, 4)
    sides = np.minimum(bounds[:, 2:], mark.box[2:]) - np.maximum(bounds[:, :2], mark.box[:2])
    if mark.area:
        shared = sides.clip(0).prod(1)
        overlap = shared / ((bounds[:, 2:] - bounds[:, :2]).prod(1) + mark.area - shared)
        merit = (overlap + _CHANCE_WEIGHT * chances) * (overlap > _FITTING)
        drawn = box_example(
            background, mark.sample, np.r_[mark.box[:2], mark.box[2:] - mark.box[:2]]
        )
    else:
        merit, drawn = (chances + 1e-6) * (sides >= 0).all(1), None
    outline = outlines[merit.argmax()] if merit.any() else drawn
    if outline is None or not _shows(background, outline):
        raise InputError(f"{mark.name} is on nothing: no outline there differs from the ground")
    return outline


def _shows(background: Background, outline: Example) -> bool:
    """Whether it is steadily brighter or darker than the ground, or in part clearly different."""
    standing = background.standing(background.samples[outline.sample])[outline.window][outline.mask]
    moves = background.differences[outline.sample][outline.window][outline.mask]
    clearest = np.quantile(np.maximum(np.abs(standing), moves), 0.9)
    return bool(abs(standing.mean()) > background.noise or clearest > 3 * background.noise)


def is_other(looks: Looks, wanted: Looks, others: Looks) -> np.ndarray:
    """Which proposals are the same kind of thing as something that was marked `other`."""
    like_other, like_object = (
        likeness(looks, each)[-1].max(1, initial=0) for each in (others, wanted)
    )
    return like_other > np.maximum(like_object, _ALIKE)


def choose_like(table: Table, chance: np.ndarray, wanted: Looks) -> Int[np.ndarray, " examples"]:
    """The best proposals of each mark's size and shape, so that every marked kind has its share."""
    kernels = likeness(table.looks, wanted)[1].T ** _LENIENCE
    ranked = [choose(table, chance * kernel, doubtless=True) for kernel in kernels]
    place = np.concatenate([np.arange(len(each)) for each in ranked])
    in_turn = np.concatenate(ranked)[place.argsort(kind="stable")]
    return np.array(list(dict.fromkeys(in_turn))[:MOST_EXAMPLES], int)
