"""From samples to examples: proposing, classifying and choosing, under the user's hints."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trackjax.io.weights.sam import load_sam
from trackjax.multi.examples import proposals
from trackjax.multi.examples.blobs import count_moving
from trackjax.multi.examples.choice import choose, look_alikes, widen
from trackjax.multi.examples.classifier import classify, load_classifier
from trackjax.multi.examples.cues import describe, tabulate
from trackjax.multi.examples.example import Example, paint
from trackjax.multi.examples.marks import Mark, choose_like, is_other, meant_by
from trackjax.multi.examples.resting import differs
from trackjax.multi.scene.background import Background
from trackjax.multi.settings import Spec

_LENGTHS = 0.6, 1.5
"""If the user gives a length, an example's is within these shares of it."""
_REJECTED = 0.15
"""What has less than this chance of lying on objects is taught as background."""


class Discovery(NamedTuple):
    examples: list[Example]
    chance: float = 0.0
    """The classifier's mean chance that an example is a whole object, or 1 if the user said so."""
    rejected: np.ndarray | None = None
    """The samples' pixels that are surely no object's, however they differ from the background."""
    others: Sequence[Example] = ()
    """What the user marked as no object."""
    boxed: Sequence[tuple[Example, float]] = ()
    """The objects in the user's boxes that are clear of the frame's edge, and each box's area."""


def discover(
    spec: Spec,
    background: Background,
    seed: int,
    allowed: np.ndarray,
    length: float | None = None,
    marks: Sequence[Mark] = (),
) -> Discovery:
    """Examples that lie where they are `allowed`, have about that `length`, and suit the marks."""
    if not (marks or np.ptp(background.samples[:, ::2, ::2])):
        return Discovery([])
    sam = load_sam() if spec.outlines == "sam" else None
    groups = [proposals.propose(background, sam, spec.crops, seed, length)]
    groups += [proposals.propose_at(background, sam, mark.sample, mark.box) for mark in marks]
    outlines = [each.outline for group in groups for each in group]
    if not outlines:
        drawn = [meant_by(mark, background, [], np.zeros(0)) for mark in marks if mark.wanted]
        return Discovery(drawn, float(bool(drawn)))
    table = tabulate(background, [each for group in groups for each in group])
    whole, material = classify(load_classifier(spec.classifier), table).T
    ends = np.cumsum([len(group) for group in groups])
    meant = [
        (mark, meant_by(mark, background, outlines[start:end], whole[start:end]))
        for mark, start, end in zip(marks, ends, ends[1:], strict=False)
    ]
    wanted = [outline for mark, outline in meant if mark.wanted]
    others = [outline for mark, outline in meant if not mark.wanted]
    unwanted = is_other(table.looks, describe(background, wanted), describe(background, others))
    whole *= _suitability(outlines, allowed, length) * ~unwanted
    if wanted:
        chosen = choose_like(table, whole, describe(background, wanted))
    else:  # if the user gives a length then there are objects, so the best of that length will do
        chosen = widen(table, whole, choose(table, whole, doubtless=bool(length)))
        if not count_moving(background).any():
            chosen = max(chosen, look_alikes(table, whole), key=len)
    examples = with_given([outlines[at] for at in chosen], wanted)
    return Discovery(
        examples,
        1.0 if wanted else float(whole[chosen].sum() / max(len(chosen), 1)),
        _rejected(background, outlines, material, unwanted)
        & ~paint(background.foreground.shape, examples),
        others,
        [
            (outline, mark.area)
            for mark, outline in meant
            if mark.wanted and mark.area and outline.is_inside(allowed.shape)
        ],
    )


def with_given(found: list[Example], given: list[Example]) -> list[Example]:
    """The user's own examples are repeated, to make about a third of all."""
    return given * (len(found) // (2 * len(given) + 1) + 1) + found


def _suitability(outlines: list[Example], allowed: np.ndarray, length: float | None) -> np.ndarray:
    fits = np.array([allowed[each.window][each.mask].mean() > 0.5 for each in outlines])
    if length:
        fits &= [_LENGTHS[0] < each.length / length < _LENGTHS[1] for each in outlines]
    # What the frame's edge cuts may be all that shows of an object, but is a poor example.
    return fits * np.where([each.is_inside(allowed.shape) for each in outlines], 1, 0.5)


def _rejected(
    background: Background, outlines: list[Example], material: np.ndarray, unwanted: np.ndarray
) -> np.ndarray:
    shape, rated = background.foreground.shape, list(zip(outlines, material, strict=True))
    # An outline that is mostly ground says nothing of the objects within it.
    unlike = [each for each, chance in rated if chance < _REJECTED and differs(background, each)]
    like = [each for each, chance in rated if chance > 0.5]
    return paint(shape, unlike) & ~paint(shape, like) | paint(
        shape, list(itertools.compress(outlines, unwanted))
    )
