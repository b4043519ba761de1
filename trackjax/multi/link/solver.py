"""Deciding which tracklets are one object, which are daughters and which are false."""

from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Bool, Float, Int

from trackjax.multi.link import divisions
from trackjax.multi.link.costs import total_cost
from trackjax.multi.link.divisions import Families
from trackjax.multi.link.fates import fate_costs
from trackjax.multi.link.links import propose
from trackjax.multi.link.matching import Edges, margins, match
from trackjax.multi.link.model import Model, Rates
from trackjax.multi.link.tracklets import End, Tracklets, concatenate, merge, take

NONE = -1
Traits = Float[np.ndarray, "links 2"]
"""Whether each link spans a gap, and the probability that appearance changed across it."""
_PRIOR_TRAITS = np.full((4, 2), [0.4, 0.25])
"""Imagined links, which are counted with the real ones."""


class Solution(NamedTuple):
    earlier: Int[np.ndarray, " links"]
    later: Int[np.ndarray, " links"]
    margin: Float[np.ndarray, " links"]
    """How much more the best solution without each link would cost, at the least."""
    traits: Traits
    mother: Int[np.ndarray, " tracklets"]
    false: Bool[np.ndarray, " tracklets"]


class Tracks(NamedTuple):
    summary: Tracklets
    """Each track as one long tracklet."""
    track: Int[np.ndarray, " tracklets"]
    """The track that each tracklet is in."""
    mother: Int[np.ndarray, " tracks"]
    false: Bool[np.ndarray, " tracks"]
    rates: Rates


def join(model: Model, tracklets: Tracklets, frames: int, divide: bool) -> Tracks:
    """Solves the assignment over and over, fixing the surest links each time.

    So a doubtful link is decided last, between long tracklets whose motion and appearance are well
    known, and by rates of birth and death that were counted in the last solution. The video has so
    many `frames`, and its objects may or may not `divide`.
    """
    linking, track, traits = model.linking, np.arange(len(tracklets.region)), _PRIOR_TRAITS
    ends = _tally(tracklets.tail, tracklets.tail.tick < frames - 1) + 1
    root, split = np.sqrt(ends.sum()), divisions.usual_split(np.zeros((0, 4)))
    rates = Rates(np.sqrt(ends), ends**-0.5, root, 1 / root, split, *traits.mean(0))
    for least in [*np.linspace(linking.sure_margin, 0, linking.link_rounds), -np.inf, -np.inf]:
        solution = solve(model, rates, tracklets, frames, divide, settled=least <= 0)
        rates = _count(tracklets, solution, traits, ends, frames)
        fixed = _fixed(solution, least, linking.sure_margin)
        traits = np.concatenate([traits, solution.traits[fixed]])
        group = chains(solution.earlier[fixed], solution.later[fixed], len(tracklets.region))
        tracklets, track = merge(tracklets, group, model.memory), group[track]
    solution = solve(model, rates, tracklets, frames, divide, settled=True)
    group = chains(solution.earlier, solution.later, len(tracklets.region))
    mother, false = np.full(group.max() + 1, NONE), np.zeros(group.max() + 1, bool)
    daughter = solution.mother != NONE
    mother[group[daughter]] = group[solution.mother[daughter]]
    false[group] = solution.false
    return Tracks(merge(tracklets, group, model.memory), group[track], mother, false, rates)


def chains(earlier: np.ndarray, later: np.ndarray, count: int) -> Int[np.ndarray, " count"]:
    """Numbers the groups that some links make among `count` tracklets."""
    links = scipy.sparse.coo_array((np.ones(len(earlier)), (earlier, later)), (count, count))
    return scipy.sparse.csgraph.connected_components(links, directed=False)[1].astype(int)


def solve(
    model: Model, rates: Rates, tracklets: Tracklets, frames: int, divide: bool, settled: bool
) -> Solution:
    """One assignment of ends to starts. A tracklet that is matched to itself is false.

    With divisions it is solved again, and each linked end may then take a second start.
    Once the tracklets are `settled` as whole lives, one that is too brief can be no daughter.
    """
    count, every = len(tracklets.region), np.arange(len(tracklets.region))
    birth, death, false = fate_costs(model, rates, tracklets, frames)
    links = propose(model, rates, tracklets)
    earlier, later, cost = links.earlier, links.later, total_cost(links)
    by_end = np.argsort(tracklets.tail.tick, kind="stable")
    # Each end has two rows, of which the odd one is for a second daughter.
    row = 2 * np.argsort(by_end)
    gain = death[earlier] + birth[later] - cost
    edges = concatenate(
        [Edges(row[earlier], later, gain), Edges(row, every, birth + death - false)]
    )
    chosen, first = match(edges), np.full(count, NONE)
    if divide:
        made, paid = chosen[: len(links)], np.zeros(count)
        first[earlier[made]], paid[earlier[made]] = later[made], cost[made]
        spare = (first[earlier] != NONE) & ~made
        if settled:
            brief = divisions.too_brief(model, tracklets, frames)
            spare &= ~brief[later] & ~brief[first[earlier]]
        mother, second = earlier[spare], later[spare]
        families = Families(mother, first[mother], second)
        extra = divisions.division_cost(model, rates, tracklets, families) - paid[mother]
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
    traits = np.c_[links.gap > 1, rates.changing / links.likeness][np.flatnonzero(chosen)[linked]]
    return Solution(earlier[linked], later[linked], margin[linked], traits, mothers, dropped)


def _fixed(solution: Solution, least: float, sure: float) -> np.ndarray:
    """The links to fix. Of two doubtful ones in a row, the second waits to learn from the first."""
    earlier, later, margin = solution[:3]
    into, out_of = np.zeros((2, len(solution.false)))
    into[later] = out_of[earlier] = np.where(margin < sure, margin, 0)
    surest = (margin >= sure) | ((margin > into[earlier]) & (margin >= out_of[later]))
    return (margin >= least) & (surest | (least < 0))


def _count(
    tracklets: Tracklets, solution: Solution, fixed: Traits, ends: np.ndarray, frames: int
) -> Rates:
    is_daughter = solution.mother != NONE
    born = ~solution.false & ~is_daughter & (tracklets.head.tick > 0)
    dead = ~solution.false & (tracklets.tail.tick < frames - 1)
    born[solution.later] = False
    dead[solution.earlier] = dead[solution.mother[is_daughter]] = False
    births, deaths = _tally(tracklets.head, born), _tally(tracklets.tail, dead)
    first, second = np.argsort(solution.mother)[(~is_daughter).sum() :].reshape(-1, 2).T
    splits = divisions.splits(tracklets, Families(solution.mother[first], first, second))
    missing, changing = np.concatenate([fixed, solution.traits]).mean(0)
    return Rates(
        births=births,
        dying=deaths / ends,
        false=solution.false.sum() + 1.0,
        dividing=(len(splits) + 1) / ends.sum(),
        split=divisions.usual_split(splits),
        missing=missing,
        changing=changing,
    )


def _tally(ends: End, which: np.ndarray) -> np.ndarray:
    """How many of some ends are away from the edge, and at it. One is added to each."""
    return np.bincount(ends.at_edge[which], minlength=2) + 1.0
