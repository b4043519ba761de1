"""Choosing the examples among the proposals, and what else is known of the samples."""

import numpy as np
from jaxtyping import Float, Int

from trackjax.multi.examples.context import likeness
from trackjax.multi.examples.cues import Table
from trackjax.multi.examples.example import Example

MOST_EXAMPLES, _LEADERS = 48, 5
_NEAR_LEADERS = 0.5, 0.7
"""An example has a share of the chance of the middle one of the best few. That share is the chance
itself, within these bounds, so that a doubtful video still has enough..."""
_LEAST_CHANCE = 0.15
"""...and at least this chance."""
_SIZE_POWER, _WIDEST = 0.85, 8
"""The chance of a wider reading of an example is multiplied by this power of its area. One with
over so many times the example's area is a group, however little chance that would need."""
_SIZE_SIGMA = 0.2
"""Examples are of one size within about this much of its log."""
_TWIN, _MANY = 0.85, 3
"""So many things of this likeness are no chance marks."""
_OVERLAP = 0.2
"""Two examples share less than this of the smaller."""


def choose(
    table: Table, chance: Float[np.ndarray, " proposals"], doubtless: bool = False
) -> Int[np.ndarray, " examples"]:
    """The most probable proposals that do not overlap, best first.

    If it is `doubtless` that some are objects, any chance above 0 may be enough.
    """
    smaller = np.minimum(table.area[table.first], table.area[table.second])
    clash = table.shared > _OVERLAP * smaller
    first, second = table.first[clash], table.second[clash]
    free, chosen = chance > (0 if doubtless else _LEAST_CHANCE), list[int]()
    for index in np.argsort(-chance, kind="stable"):
        if free[index] and len(chosen) < MOST_EXAMPLES:
            chosen.append(index)
            free[second[first == index]] = False
    best = np.array(chosen, int)
    if not chosen:
        return best
    leading = np.median(chance[best[:_LEADERS]])
    return best[chance[best] >= leading * np.clip(leading, *_NEAR_LEADERS)]


def widen(table: Table, chance: np.ndarray, chosen: np.ndarray) -> Int[np.ndarray, " examples"]:
    """In place of each example, an outline round it that is nearly as probable, if there is one.

    The wing or the roof that an example lacks would become an object of its own.
    """
    merit, wider = chance * table.area**_SIZE_POWER, []
    holds = table.shared > (1 - _OVERLAP) * table.area[table.first]
    holds &= table.area[table.second] < _WIDEST * table.area[table.first]
    for index in chosen:
        readings = np.r_[index, table.second[holds & (table.first == index)]]
        wider.append(readings[merit[readings].argmax()])
    return np.array(list(dict.fromkeys(wider)), int)


def balance(examples: list[Example], count: int) -> list[Example]:
    """So many of the examples, with those of a rare size repeated, or a bus would be three cars."""
    sizes = np.log([example.area for example in examples]) / 2
    density = np.exp(-(((sizes[:, None] - sizes) / _SIZE_SIGMA) ** 2) / 2).sum(1)
    edges = np.cumsum(density**-0.7)
    return [examples[at] for at in edges.searchsorted((np.arange(count) + 0.5) / count * edges[-1])]


def look_alikes(table: Table, chance: np.ndarray) -> Int[np.ndarray, " examples"]:
    """The best proposals, however improbable, if one frame holds many of a kind.

    Where nothing moves, a spot is like an object in all but that.
    """
    if not len(best := choose(table, chance, doubtless=True)):
        return best
    alike = likeness(table.looks, table.looks[best[:1]])[-1, :, 0] > _TWIN
    best = choose(table, np.sqrt(chance) * alike, doubtless=True)
    return best if np.bincount(table.sample[best]).max() >= _MANY else best[:0]
