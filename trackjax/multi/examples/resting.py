"""Taking the objects that have stayed in one place out of the background."""

import numpy as np

from trackjax.multi.examples import proposals
from trackjax.multi.examples.classifier import Classifier, judge, resting_cues
from trackjax.multi.examples.context import likeness
from trackjax.multi.examples.cues import Looks, tabulate
from trackjax.multi.examples.example import Example, paint
from trackjax.multi.scene.background import Background, paint_out

_TWIN = 0.6
"""A blob with this mean likeness to the examples is one of their kind."""


def without_resting(classifier: Classifier, background: Background, looks: Looks) -> Background:
    """Paints out the blobs of the background that are objects, given the examples' `looks`."""
    if not len(looks) or not (blobs := proposals.propose_resting(background)):
        return background
    table = tabulate(background, blobs)
    chances = judge(classifier.resting, resting_cues(table, looks))[:, 0]
    # Nothing but its looks can give away one that never moves while others do.
    twins = likeness(table.looks, looks)[-1].mean(1) > _TWIN
    chances[twins] = len(blobs)  # which outweighs all the others
    # A faint blob may hold both an animal and its bedding, of which smaller blobs know better.
    total, count = np.zeros((2, *background.image.shape[:2]), np.float32)
    for (blob, *_), chance in zip(blobs, chances, strict=True):
        total[blob.window] += chance * blob.mask
        count[blob.window] += blob.mask
    return paint_out(background, 2 * total > count)


def without_examples(background: Background, examples: list[Example]) -> Background:
    """Paints out the examples that are in the background too."""
    stayed = [each._replace(sample=0) for each in examples if not differs(background, each)]
    return paint_out(background, paint((1, *background.image.shape[:2]), stayed)[0])


def differs(background: Background, outline: Example) -> bool:
    """Whether most of an outline is foreground."""
    return background.foreground[outline.sample][outline.window][outline.mask].mean() > 0.5
