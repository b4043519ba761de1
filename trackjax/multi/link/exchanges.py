"""Mending swaps: every link is tried again, now that the whole track on each side is known."""

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from trackjax.multi.link import costs
from trackjax.multi.link.costs import Model, Rates
from trackjax.multi.link.joins import NONE, PRIOR_TRAITS, Tracks, chains
from trackjax.multi.link.matching import Edges, match
from trackjax.multi.link.pieces import Pieces, in_context, merge, take

_LEAST_GAIN = 0.5
"""Smaller gains come and go with the context, and would be undone in the next round."""


def improve(model: Model, tracklets: Pieces, tracks: Tracks, frames: int) -> Tracks:
    """Lets tracks exchange their futures: first between any tracklets, then between clear ones.

    The second mends tangles of several objects, and drops the fragments inside them.
    Divisions stay as they are.
    """
    linking, track, tick = model.linking, tracks.track.copy(), tracklets.head.tick
    ends, false = pd.Series(tick).groupby(track), tracks.false[track]
    daughters = np.flatnonzero(tracks.mother != NONE)
    mothers = ends.idxmax().to_numpy()[tracks.mother[daughters]]
    daughters = ends.idxmin().to_numpy()[daughters]
    bound = np.zeros((len(track), 2), bool)
    bound[daughters, 0] = bound[mothers, 1] = True
    clear = (
        (tracklets.tail.sums.looks[:, 0] >= linking.clear_rows) | bound.any(1) | tracklets.seeded
    )
    clear |= _rows_in_run(tracklets, track, clear) > linking.longest_tangle
    for used in [~false] + [clear & ~false] * (not linking.keep_all):
        if used.any():
            given = take(tracklets, used), track[used], bound[used], tracks.rates, frames
            track, torn = _regroup(
                track, tick, used, _exchange(model, *given, (used != ~false).any())
            )
            false = false | torn
    mother, dropped = np.full(track.max() + 1, NONE), np.zeros(track.max() + 1, bool)
    mother[track[daughters]], dropped[track] = track[mothers], false
    return Tracks(merge(tracklets, track, model.memory), track, mother, dropped, tracks.rates)


def _rows_in_run(tracklets: Pieces, track: np.ndarray, clear: np.ndarray) -> np.ndarray:
    """For each tracklet, the rows of the fragments between the clear ones before and after it."""
    earlier, later = _links(track, tracklets.head.tick)
    unclear = ~clear[earlier] & ~clear[later]
    run = chains(earlier[unclear], later[unclear], len(track))
    return np.bincount(run, tracklets.rows)[run]


def _links(track: np.ndarray, tick: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = np.lexsort((tick, track))
    joined = np.diff(track[order]) == 0
    return order[:-1][joined], order[1:][joined]


def _exchange(
    model: Model,
    tracklets: Pieces,
    track: Int[np.ndarray, " tracklets"],
    bound: Bool[np.ndarray, "tracklets 2"],
    rates: Rates,
    frames: int,
    bridged: bool,
) -> Int[np.ndarray, " tracklets"]:
    """New tracks. The `bound` heads and tails take no new links.

    The old links may be `bridged` by fragments that are not here, which count in their favour.
    """
    tick, count = tracklets.head.tick, len(track)
    earlier, later = costs.candidates(model, tracklets)
    first = np.dot([count, 1], _links(track, tick))
    pairs = costs.distinct(first, (earlier * count + later)[~bound[earlier, 1] & ~bound[later, 0]])
    (earlier, later), linked = np.divmod(pairs, count), np.isin(pairs, first, assume_unique=True)
    favour = bridged * model.linking.fragment_trust * linked
    by_end = np.argsort(np.argsort(tracklets.tail.tick, kind="stable"))
    for _ in range(model.linking.exchange_rounds):
        order = np.lexsort((tick, track))
        pieces = in_context(take(tracklets, order), track[order], model.memory)
        pieces = take(pieces, np.argsort(order))
        # Whole tracks change their looks less often than the ends of tracklets do.
        traits = costs.links(model, rates, pieces, earlier[linked], later[linked])[1]
        rates = Rates(*rates[:-2], *np.concatenate([traits, PRIOR_TRAITS]).mean(0))
        birth, death, _ = costs.fates(model, rates, pieces, frames)
        gain = death[earlier] + birth[later] - costs.links(model, rates, pieces, earlier, later)[0]
        # A link that fragments bridge is never broken merely for being long.
        gain = np.where(favour > 0, np.maximum(gain, 0) + favour, gain)
        changed = np.flatnonzero(match(Edges(by_end[earlier], later, gain)) != linked)
        changes = take(Edges(earlier, later, np.where(linked, -gain, gain)), changed)
        made = changed[_independent(changes, track, tick, model.memory.appearance)]
        if not len(made):
            break
        linked[made] ^= True
        track = chains(earlier[linked], later[linked], count)
    return track


def _independent(changes: Edges, track: np.ndarray, tick: np.ndarray, reach: float) -> np.ndarray:
    """The changes in the best exchanges, of which no two alter one track within `reach` frames.

    Two such would each count on the other's not being made.
    """
    count = len(track)
    exchange = chains(changes.row, count + changes.column, 2 * count)[changes.row]
    members = pd.Series(exchange).groupby(exchange).indices
    gains, made = np.bincount(exchange, changes.gain), np.zeros(len(exchange), bool)
    altered: set[tuple[int, int]] = set()
    for each in sorted(members, key=lambda each: -gains[each]):
        row, column = changes.row[members[each]], changes.column[members[each]]
        period = (tick[column] // reach).astype(int)
        places = set(zip(track[np.r_[row, column]], np.r_[period, period], strict=True))
        if gains[each] > _LEAST_GAIN and not places & altered:
            made[members[each]] = True
            altered |= {(owner, time + step) for owner, time in places for step in (-1, 0, 1)}
    return made


def _regroup(
    track: np.ndarray, tick: np.ndarray, used: np.ndarray, new: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Every tracklet's track, given the `new` ones of those `used`, and which are left out.

    The others stay between their used neighbours, if those are still neighbours.
    """
    count, index = len(track), np.flatnonzero(used)
    earlier, later = (index[each] for each in _links(new, tick[used]))
    # The last place stands for no neighbour.
    following, preceding = np.full((2, count + 1), count)
    following[earlier], preceding[later] = later, earlier
    order = np.lexsort((tick, track))
    nearest = pd.Series(order, order).where(used[order]).groupby(track[order])
    before, after = (
        each.fillna(count).sort_index().to_numpy(int) for each in (nearest.ffill(), nearest.bfill())
    )
    intact = ((following[before] == after) | (before == count)) & (
        (preceding[after] == before) | (after == count)
    )
    torn, owner = ~used & ~intact, np.full(count + 1, NONE)
    owner[index] = new
    owner = np.where(torn, NONE, np.maximum(owner[before], owner[after]))
    apart = new.max() + 1 + np.where(torn, count + np.arange(count), track)
    return np.unique(np.where(owner == NONE, apart, owner), return_inverse=True)[1], torn
