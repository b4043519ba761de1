"""Deciding which pieces of track are one object."""

from typing import Any

import numpy as np
import pandas as pd

from trackjax.runs.link.pieces import SIGNATURE
from trackjax.runs.link.settings import Linking

_SIZE_SPREAD = 0.3
_WANDER = 0.4
"""An unseen object strays from its line by this share of the way that it would have gone."""
_SAME_IDENTITY = 0.6
"""Scales the cost of a join that the tracker made too, from fuller histograms."""


def join_pieces(
    pieces: pd.DataFrame, linking: Linking, rate: float, frame_count: int
) -> pd.DataFrame:
    """The pieces that make tracks worth keeping, each with the `track` that it belongs to."""
    pieces = pieces.sort_values(["first", "serial"])
    rows, firsts = list(pieces.itertuples()), pieces["first"].to_numpy()
    candidates = []
    for earlier in rows:
        window = np.searchsorted(
            firsts, [earlier.last + 1, earlier.last + linking.longest_gap * rate]
        )
        for later in rows[slice(*window)]:
            cost = _cost(earlier, later, linking, rate)
            if cost < linking.join_cost:
                candidates.append((cost, earlier.Index, later.Index))
    before: dict[int, int] = {}
    continued: set[int] = set()
    for _, earlier_serial, later_serial in sorted(candidates):
        if earlier_serial not in continued and later_serial not in before:
            before[later_serial] = earlier_serial
            continued.add(earlier_serial)
    tracks: dict[int, int] = {}
    for serial in pieces.index:
        tracks[serial] = tracks[before[serial]] if serial in before else serial
    pieces = pieces.assign(track=pd.Series(tracks, dtype=int))
    grouped = pieces.groupby("track")
    spans = grouped["last"].transform("max") - grouped["first"].transform("min") + 1
    lasting = spans >= linking.shortest_track * rate
    return _renumber(pieces[lasting | (grouped["count"].transform("sum") >= frame_count / 4)])


def fit_to_count(pieces: pd.DataFrame, count: int) -> pd.DataFrame:
    """Deals the tracks out to `count` identities, marking each `forced` hand-over.

    A track takes the nearest identity that is free. If none is, it displaces the track that has
    least left to run, provided that it will itself run for longer.
    """
    ends = {
        name: "first" if name.startswith("first") else "last"
        for name in pieces
        if "st" in name[2:5]
    }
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
        last=np.fmin(pieces["last"], pieces["track"].map(cut_short)),
        forced=pieces["track"].isin(distances) & ~pieces["track"].duplicated(),
        track=pieces["track"].map(identity),
    )
    return _renumber(pieces[pieces["last"] >= pieces["first"]])


def _renumber(pieces: pd.DataFrame) -> pd.DataFrame:
    return pieces.assign(track=pd.factorize(pieces["track"])[0] + 1)


def _cost(earlier: Any, later: Any, linking: Linking, rate: float) -> float:
    gap = later.first - earlier.last
    move = complex(later.first_x - earlier.last_x, later.first_y - earlier.last_y)
    leaving, arriving = (
        complex(earlier.last_vx, earlier.last_vy),
        complex(later.first_vx, later.first_vy),
    )
    size = np.sqrt(earlier.last_size * later.first_size)
    spread = size * (0.5 + 0.2 * gap / rate) + _WANDER * gap * (abs(leaving) + abs(arriving)) / 2
    motion = (abs(move - gap * leaving) ** 2 + abs(move - gap * arriving) ** 2) / 2 / spread**2
    if motion > 2 * linking.join_cost:
        return np.inf
    first, second = (
        np.reshape([getattr(piece, name) for name in SIGNATURE], (3, 3))
        for piece in (earlier, later)
    )
    # An animal's head may be at either end.
    colour = min(((first - bands) ** 2).mean() for bands in (second, second[::-1]))
    resized = np.log(earlier.last_size / later.first_size) / _SIZE_SPREAD
    cost = motion + colour / linking.colour_spread**2 + resized**2 + np.log(2 * spread / size)
    return cost * (_SAME_IDENTITY if earlier.id == later.id else 1)
