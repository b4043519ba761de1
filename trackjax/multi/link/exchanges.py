"""Mending swaps: every link is tried again, now that the whole track on each side is known."""

import numpy as np
import pandas as pd

from trackjax.multi.link import costs
from trackjax.multi.link.costs import Model
from trackjax.multi.link.joins import NONE, Tracks, chains
from trackjax.multi.link.matching import Edges, match
from trackjax.multi.link.pieces import Pieces, in_context, merge, take

_LEAST_GAIN = 0.5
"""Smaller gains are within the rounding of one round's context, and would be undone in the next."""


def improve(model: Model, tracklets: Pieces, tracks: Tracks, frames: int) -> Tracks:
    """Lets tracks exchange their futures. False tracks and divisions stay as they are."""
    track, tick = tracks.track, tracklets.head.tick
    ends = pd.Series(tick).groupby(track)
    first, last = ends.idxmin().to_numpy(), ends.idxmax().to_numpy()
    daughters = np.flatnonzero(tracks.mother != NONE)
    daughters, mothers, false = (
        first[daughters],
        last[tracks.mother[daughters]],
        tracks.false[track],
    )
    free_head, free_tail = ~false, ~false
    free_head[daughters] = free_tail[mothers] = False
    earlier, later = costs.candidates(model, tracklets)
    free = free_tail[earlier] & free_head[later]
    for _ in range(model.linking.exchange_rounds):
        order = np.lexsort((tick, track))
        pieces = in_context(take(tracklets, order), track[order], model.memory)
        pieces, joined = take(pieces, np.argsort(order)), np.diff(track[order]) == 0
        old = order[:-1][joined] * len(tick) + order[1:][joined]
        pairs = np.union1d(old, (earlier * len(tick) + later)[free])
        start, stop = np.divmod(pairs, len(tick))
        birth, death, _ = costs.fates(model, tracks.rates, pieces, frames)
        gain = death[start] + birth[stop] - costs.links(model, tracks.rates, pieces, start, stop)[0]
        was = np.isin(pairs, old)
        by_end = np.argsort(np.argsort(pieces.tail.tick, kind="stable"))
        best = match(Edges(by_end[start], stop, gain + _LEAST_GAIN / 2 * was))
        changed = np.flatnonzero((best != was) & ~false[start])
        made = changed[
            _independent(
                take(Edges(start, stop, np.where(was, -gain, gain)), changed),
                track,
                tick,
                model.memory.appearance,
            )
        ]
        if not len(made):
            break
        was[made] ^= True
        track = chains(start[was], stop[was], len(tick))
    mother, dropped = np.full(track.max() + 1, NONE), np.zeros(track.max() + 1, bool)
    mother[track[daughters]], dropped[track] = track[mothers], false
    return Tracks(merge(tracklets, track, model.memory), track, mother, dropped, tracks.rates)


def _independent(changes: Edges, track: np.ndarray, tick: np.ndarray, reach: float) -> np.ndarray:
    """The changes in the best exchanges, of which no two alter one track within `reach` frames.

    Two such would each count on the other's not being made.
    """
    count = len(track)
    exchange = chains(changes.row, count + changes.column, 2 * count)[changes.row]
    gains, members = (
        np.bincount(exchange, changes.gain),
        pd.Series(exchange).groupby(exchange).indices,
    )
    made, altered = np.zeros(len(exchange), bool), set()
    for each in sorted(members, key=lambda each: -gains[each]):
        row, column = changes.row[members[each]], changes.column[members[each]]
        period = (tick[column] // reach).astype(int)
        places = set(zip(track[np.r_[row, column]], np.r_[period, period], strict=True))
        if gains[each] > _LEAST_GAIN and not places & altered:
            made[members[each]] = True
            altered |= {(owner, time + step) for owner, time in places for step in (-1, 0, 1)}
    return made
