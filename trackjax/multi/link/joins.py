"""Deciding which tracklets are one object, which are daughters and which are false."""

from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Bool, Int

from trackjax.multi.link import costs
from trackjax.multi.link.costs import Model, Rates, Traits
from trackjax.multi.link.matching import Edges, margins, match
from trackjax.multi.link.pieces import End, Pieces, concatenate, merge, take

NONE = -1
PRIOR_TRAITS = np.full((4, 2), [0.4, 0.25])
"""Imagined links, which are counted with the real ones."""


class Solution(NamedTuple):
    earlier: Int[np.ndarray, " links"]
    later: Int[np.ndarray, " links"]
    margin: np.ndarray
    traits: Traits
    mother: Int[np.ndarray, " pieces"]
    false: Bool[np.ndarray, " pieces"]


class Tracks(NamedTuple):
    pieces: Pieces
    track: Int[np.ndarray, " tracklets"]
    """The piece that each tracklet is in."""
    mother: Int[np.ndarray, " pieces"]
    false: Bool[np.ndarray, " pieces"]
    rates: Rates


def join(model: Model, tracklets: Pieces, frames: int, divide: bool) -> Tracks:
    """Solves the assignment over and over, fixing the surest links each time.

    So a doubtful link is decided last, between long pieces whose motion and appearance are well
    known, and by rates of birth and death that were counted in the last solution.
    """
    linking, pieces, track = model.linking, tracklets, np.arange(len(tracklets.region))
    ends, traits = _tally(pieces.tail, pieces.tail.tick < frames - 1) + 1, PRIOR_TRAITS
    root, split = np.sqrt(ends.sum()), costs.usual_split(np.zeros((0, 4)))
    rates = Rates(np.sqrt(ends), ends**-0.5, root, 1 / root, split, *traits.mean(0))
    for least in [*np.linspace(linking.sure_margin, 0, linking.link_rounds), -np.inf, -np.inf]:
        solution = solve(model, rates, pieces, frames, divide, settled=least <= 0)
        rates = _count(pieces, solution, traits, ends, frames)
        fixed = _fixed(solution, least, linking.sure_margin)
        traits = np.concatenate([traits, solution.traits[fixed]])
        group = chains(solution.earlier[fixed], solution.later[fixed], len(pieces.region))
        pieces, track = merge(pieces, group, model.memory), group[track]
    solution = solve(model, rates, pieces, frames, divide, settled=True)
    group = chains(solution.earlier, solution.later, len(pieces.region))
    mother, false = np.full(group.max() + 1, NONE), np.zeros(group.max() + 1, bool)
    daughter = solution.mother != NONE
    mother[group[daughter]], false[group] = group[solution.mother[daughter]], solution.false
    return Tracks(merge(pieces, group, model.memory), group[track], mother, false, rates)


def chains(earlier: np.ndarray, later: np.ndarray, count: int) -> Int[np.ndarray, " count"]:
    """Numbers the groups that some links make."""
    links = scipy.sparse.coo_array((np.ones(len(earlier)), (earlier, later)), (count, count))
    return scipy.sparse.csgraph.connected_components(links, directed=False)[1].astype(int)


def solve(
    model: Model, rates: Rates, pieces: Pieces, frames: int, divide: bool, settled: bool
) -> Solution:
    """One assignment of ends to starts. A piece that is matched to itself is false.

    With divisions it is solved again, and each linked end may then take a second start.
    Once the pieces are `settled` as whole lives, one that is too brief can be no daughter.
    """
    count, every = len(pieces.region), np.arange(len(pieces.region))
    birth, death, false = costs.fates(model, rates, pieces, frames)
    earlier, later = costs.candidates(model, pieces)
    link, traits = costs.links(model, rates, pieces, earlier, later)
    by_end = np.argsort(pieces.tail.tick, kind="stable")
    # Each end has two rows, of which the odd one is for a second daughter.
    row = 2 * np.argsort(by_end)
    edges = concatenate(
        [
            Edges(row[earlier], later, death[earlier] + birth[later] - link),
            Edges(row, every, birth + death - false),
        ]
    )
    chosen, first = match(edges), np.full(count, NONE)
    if divide:
        made, paid = chosen[: len(link)], np.zeros(count)
        first[earlier[made]], paid[earlier[made]] = later[made], link[made]
        spare = (first[earlier] != NONE) & ~made
        brief = costs.too_brief(model, pieces, frames) & settled
        spare &= ~brief[later] & ~brief[first[earlier]]
        mother, second = earlier[spare], later[spare]
        extra = costs.divisions(model, rates, pieces, mother, first[mother], second) - paid[mother]
        edges = concatenate([edges, Edges(row[mother] + 1, second, birth[second] - extra)])
        chosen = match(edges)
    margin, (row, later, _) = margins(edges, chosen), take(edges, chosen)
    earlier, second = by_end[row // 2], row % 2 == 1
    kept_first = np.isin(earlier, earlier[~second & (later == first[earlier])])
    dividing = np.isin(earlier, earlier[second]) & kept_first
    mothers = np.full(count, NONE)
    mothers[later[dividing]] = earlier[dividing]
    linked = (earlier != later) & ~second & ~dividing
    dropped = np.isin(every, later[earlier == later])
    traits = traits[np.flatnonzero(chosen)[linked]]
    return Solution(earlier[linked], later[linked], margin[linked], traits, mothers, dropped)


def _fixed(solution: Solution, least: float, sure: float) -> np.ndarray:
    """The links to fix. Of two doubtful ones in a row, the second waits to learn from the first."""
    earlier, later, margin = solution[:3]
    into, out_of = np.zeros((2, len(solution.false)))
    into[later] = out_of[earlier] = np.where(margin < sure, margin, 0)
    surest = (margin >= sure) | ((margin > into[earlier]) & (margin >= out_of[later]))
    return (margin >= least) & (surest | (least < 0))


def _count(
    pieces: Pieces, solution: Solution, fixed: Traits, ends: np.ndarray, frames: int
) -> Rates:
    born = ~solution.false & (solution.mother == NONE) & (pieces.head.tick > 0)
    dead = ~solution.false & (pieces.tail.tick < frames - 1)
    born[solution.later] = dead[solution.earlier] = False
    dead[solution.mother[solution.mother != NONE]] = False
    births, deaths = _tally(pieces.head, born), _tally(pieces.tail, dead)
    sisters = np.argsort(solution.mother)[(solution.mother == NONE).sum() :].reshape(-1, 2)
    dividing = (len(sisters) + 1) / ends.sum()
    split = costs.usual_split(costs.splits(pieces, solution.mother[sisters[:, 0]], *sisters.T))
    shares = np.concatenate([fixed, solution.traits]).mean(0)
    return Rates(births, deaths / ends, solution.false.sum() + 1.0, dividing, split, *shares)


def _tally(ends: End, which: np.ndarray) -> np.ndarray:
    """How many of some ends are away from the edge, and at it. One is added to each."""
    return np.bincount(ends.at_edge[which], minlength=2) + 1.0
