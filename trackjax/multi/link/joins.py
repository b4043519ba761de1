"""Deciding which pieces of track are one object."""

from typing import Any

import numpy as np
import pandas as pd
import scipy

from trackjax.multi.link.pieces import FIRST, LAST, SIGNATURE
from trackjax.multi.link.settings import Linking

_SIZE_SPREAD = 0.3
_WANDER = 0.4
"""An unseen object strays from its line by this share of the way that it would have gone."""


def join_pieces(
    pieces: pd.DataFrame, linking: Linking, rate: float, frame_count: int
) -> pd.DataFrame:
    """The pieces that make tracks worth keeping, each with the `track` that it belongs to.

    A piece that goes on under the same subtracker takes in the unclear rows up to the next.
    """
    count = len(pieces)
    if not count:
        return pieces.assign(track=0, since=0)
    columns = {name: pieces[name].to_numpy() for name in pieces} | {
        "look": pieces[SIGNATURE].to_numpy()
    }
    firsts, serials = columns["first"], columns["serial"]
    own_next = pd.Series(range(count)).groupby(serials).shift(-1, fill_value=-1).to_numpy()
    options = []
    for earlier, last in enumerate(columns["last"]):
        later = np.arange(
            *np.searchsorted(firsts, [last + 1, last + 1 + linking.longest_gap * rate])
        )
        later = np.union1d(later, own_next[earlier]) if own_next[earlier] >= 0 else later
        costs = _costs(columns, earlier, later, later == own_next[earlier], linking, rate)
        possible = costs < linking.join_cost
        # Each piece may also end for good, in a column of its own.
        options.append(
            (
                np.append(later[possible], count + earlier),
                np.append(costs[possible], linking.join_cost),
            )
        )
    following = _match(options)

    joined = np.flatnonzero(following < count)
    links = scipy.sparse.coo_array(
        (np.ones(len(joined)), (joined, following[joined])), (count, count)
    )
    pieces = pieces.assign(
        track=scipy.sparse.csgraph.connected_components(links, directed=False)[1],
        last=np.where(following == own_next, firsts[own_next] - 1, columns["last"]),
    )
    grouped = pieces.groupby("track")
    seen = grouped["count"].transform("sum")
    spans = grouped["last"].transform("max") - grouped["first"].transform("min") + 1
    # A track also takes in its subtracker's first, unclear rows.
    opening = ~pieces["track"].duplicated() & ~pieces["serial"].duplicated()
    pieces = pieces.assign(since=pieces["first"].mask(opening, 0))
    return _renumber(pieces[(spans >= linking.shortest_track * rate) | (seen >= frame_count / 4)])


def _match(options: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """The cheapest choice of one column for each row, from each row's columns and costs."""
    columns, costs = map(np.concatenate, zip(*options, strict=True))
    starts = np.cumsum([0, *(len(each) for each, _ in options)])
    # Whole numbers above zero: the solver takes zero for no edge, and may stall on near ties.
    costs = np.round(100 * (costs - costs.min())) + 1
    indices = columns.astype(np.int32), starts.astype(np.int32)  # older SciPy takes no others
    graph = scipy.sparse.csr_array((costs, *indices), (len(options), 2 * len(options)))
    return scipy.sparse.csgraph.min_weight_full_bipartite_matching(graph)[1]


def _costs(
    columns: dict[str, np.ndarray],
    earlier: int,
    later: np.ndarray,
    unbroken: np.ndarray,
    linking: Linking,
    rate: float,
) -> np.ndarray:
    """How unlike the earlier piece's continuation each later one is."""
    ended, x, y, vx, vy, size = (columns[name][earlier] for name in LAST)
    began, next_x, next_y, next_vx, next_vy, next_size = (columns[name][later] for name in FIRST)
    gap, move = began - ended, next_x - x + 1j * (next_y - y)
    leaving, arriving = vx + 1j * vy, next_vx + 1j * next_vy
    spread = size * (0.5 + 0.2 * gap / rate) + _WANDER * gap * (abs(leaving) + abs(arriving)) / 2
    strayed = (abs(move - gap * leaving) ** 2 + abs(move - gap * arriving) ** 2) / 2 / spread**2
    place = strayed + np.log(2 * spread / size) + (np.log(size / next_size) / _SIZE_SPREAD) ** 2

    look, next_look = (
        columns["look"][earlier].reshape(3, 3),
        columns["look"][later].reshape(-1, 3, 3),
    )
    # An animal's head may be at either end.
    colour = np.minimum(*(((bands - next_look) ** 2).mean((1, 2)) for bands in (look, look[::-1])))
    shorter = np.minimum(columns["count"][earlier], columns["count"][later]) / rate
    colour = (
        np.log1p(colour / linking.colour_spread**2 / (1 + 0.5 / shorter)) * linking.colour_trust
    )
    same = columns["id"][earlier] == columns["id"][later]
    return (
        colour
        + np.where(unbroken, np.minimum(place, 1), place)
        - linking.tracker_trust * (same / 2 + unbroken / 2)
    )


def fit_to_count(pieces: pd.DataFrame, count: int) -> pd.DataFrame:
    """Deals the tracks out to `count` identities, marking each `forced` hand-over.

    A track takes the nearest identity that is free. If none is, it displaces the track that has
    least left to run, provided that it will itself run for longer.
    """
    ends = dict.fromkeys(FIRST, "first") | dict.fromkeys(LAST, "last")
    tracks = pieces.groupby("track").agg(ends)
    holders: list[Any] = []
    identity, cut_short, distances = {}, {}, {}
    for track in tracks.itertuples():
        free = [holder for holder in holders if holder.last < track.first]
        if not free and len(holders) < count:
            holders.append(track)
            identity[track.Index] = track.Index
            continue
        reach = [
            np.hypot(each.last_x - track.first_x, each.last_y - track.first_y) for each in free
        ]
        holder = free[np.argmin(reach)] if free else min(holders, key=lambda each: each.last)
        if not free:
            if holder.last >= track.last:
                continue
            cut_short[holder.Index] = track.first - 1
        holders[holders.index(holder)] = track
        identity[track.Index] = identity[holder.Index]
        distances[track.Index] = min(reach, default=0)
    # Too few were ever seen together, so the furthest hand-overs were other objects after all.
    for start in sorted(sorted(distances, key=lambda key: -distances[key])[: count - len(holders)]):
        old = identity[start]
        identity |= {key: start for key in identity if key >= start and identity[key] == old}
        del distances[start]
    pieces = pieces[pieces["track"].isin(identity)]
    pieces = pieces.assign(
        since=pieces["since"].mask(pieces["track"].isin(distances), pieces["first"]),
        last=np.fmin(pieces["last"], pieces["track"].map(cut_short)),
        forced=pieces["track"].isin(distances) & ~pieces["track"].duplicated(),
        track=pieces["track"].map(identity),
    )
    return _renumber(pieces[pieces["last"] >= pieces["first"]])


def _renumber(pieces: pd.DataFrame) -> pd.DataFrame:
    return pieces.assign(track=pd.factorize(pieces["track"])[0] + 1)
