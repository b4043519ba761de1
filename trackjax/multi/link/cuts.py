"""Examples of links, made by cutting the tracker's own tracks where they are unbroken."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from trackjax.multi.link.tracklets import End, Memory, Tracklets, merge, take

_CUTS = 1500
_LONGEST_GAP, _LONGEST_SIDE = 128, 32
"""In rows."""


class Cuts(NamedTuple):
    """For each cut, the rows on one side of it, nearest first. -1 pads them."""

    before: Int[np.ndarray, "cuts side"]
    after: Int[np.ndarray, "cuts side"]
    other: Int[np.ndarray, "cuts side"]
    """Rows of another object, from the same frame as `after` on, or all -1 if there is none."""


def cut(rows: Tracklets, track: Int[np.ndarray, " rows"]) -> Cuts:
    """Gaps and sides of all lengths, in rows that are sorted by track and then by time.

    The draws are always the same, so that linking depends on its rows alone.
    """
    random, tick = np.random.default_rng(0), rows.head.tick

    def lengths(longest: int, count: int) -> np.ndarray:
        return ((longest + 1) ** random.random(count)).astype(int)

    last = random.integers(len(track), size=_CUTS)
    first = last + lengths(_LONGEST_GAP, _CUTS)
    whole = (first < len(track)) & (track[first % len(track)] == track[last])
    last, first = last[whole], first[whole]
    by_time = np.argsort(tick, kind="stable")
    low, high = (np.searchsorted(tick[by_time], tick[first], side) for side in ("left", "right"))
    place = np.argsort(by_time)[first] - low
    other = by_time[low + (place + random.integers(1, np.maximum(high - low, 2))) % (high - low)]

    def side(start: np.ndarray, direction: int, length: np.ndarray) -> np.ndarray:
        steps = np.arange(_LONGEST_SIDE)
        index = start[:, None] + direction * steps
        inside = (index >= 0) & (index < len(track)) & (steps < length[:, None])
        return np.where(inside & (track[index % len(track)] == track[start, None]), index, -1)

    earlier, later = (
        np.minimum(lengths(4 * _LONGEST_SIDE, len(last)), _LONGEST_SIDE) for _ in "ab"
    )
    return Cuts(
        side(last, -1, earlier), side(first, 1, later), side(other, 1, later * (other != first))
    )


def ends(rows: Tracklets, side: Int[np.ndarray, "cuts side"], memory: Memory, tail: bool) -> End:
    """The ends that face the gap, of the cuts that have this side."""
    tracklets = merge(take(rows, side[side >= 0]), np.nonzero(side >= 0)[0], memory)
    return tracklets.tail if tail else tracklets.head
