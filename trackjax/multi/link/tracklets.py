"""Stretches of track, summed up so that joining some gives the summary of the whole.

A tracklet is a stretch in which identity is certain. One row and a whole track are summed up in the
same way.
"""

from typing import NamedTuple, TypeVar

import jax
import numpy as np
import pandas as pd
from jaxtyping import Bool, Complex, Float, Int

from trackjax.columns import SHIFT
from trackjax.multi.link import boxes
from trackjax.multi.link.raw import BRIGHTNESS, CENTROID, DESCRIPTOR

Tree = TypeVar("Tree")
_SHARED_WEIGHT = 0.3
"""Of a row's place, when it is only a part of a detection. Its appearance has no weight."""
_CROWDED_WEIGHT = 0.1
"""Of a row's appearance, when another object may be in it."""
_BESIDE = 1.4
"""Centres are this many sizes apart, or less, where one object is beside another."""
_EDGE, _CUT_OFF = 0.5, 0.15
"""Within these many sizes of the picture's edge, a box is near it, and may be partly beyond it."""


class Memory(NamedTuple):
    """The frames in which a row's weight at an end falls by a factor of e."""

    motion: float
    appearance: float


class Sums(NamedTuple):
    """Weighted sums over a tracklet's rows, where t is the time from one end."""

    times: Float[np.ndarray, "tracklets 3"]
    """Of 1, t and t squared."""
    values: Float[np.ndarray, "tracklets 2 3"]
    """Of 1 and t, times x, y and log area."""
    appearance: Float[np.ndarray, "tracklets features+2"]
    """Of 1, the size and the descriptor."""


class End(NamedTuple):
    """A tracklet's first or last row, and the sums as seen from there."""

    tick: Int[np.ndarray, " tracklets"]
    """Counts the frames that were tracked, from 0."""
    frame: Int[np.ndarray, " tracklets"]
    """The frame's number in the source."""
    centre: Complex[np.ndarray, " tracklets"]
    """x + iy, in that frame."""
    brightness: Float[np.ndarray, " tracklets"]
    size: Float[np.ndarray, " tracklets"]
    shared: Bool[np.ndarray, " tracklets"]
    room: Float[np.ndarray, " tracklets"]
    """From its box to the picture's edge, in sizes."""
    sums: Sums

    @property
    def at_edge(self) -> Bool[np.ndarray, " tracklets"]:
        return self.room < _EDGE

    @property
    def usual_size(self) -> Float[np.ndarray, " tracklets"]:
        rows, sizes = self.sums.appearance[:, :2].T
        return np.where(rows > 0, sizes / np.maximum(rows, 1e-300), self.size)

    @property
    def shrinkage(self) -> Float[np.ndarray, " tracklets"]:
        """The size that it lacks of its usual one, as when it is going behind something."""
        return np.maximum(self.usual_size / self.size - 1, 0)

    @property
    def cut_off(self) -> Bool[np.ndarray, " tracklets"]:
        return self.room < _CUT_OFF


class Tracklets(NamedTuple):
    head: End
    tail: End
    region: Int[np.ndarray, " tracklets"]
    totals: Float[np.ndarray, "tracklets 8"]

    @property
    def rows(self) -> np.ndarray:
        return self.totals[:, 0]

    @property
    def detected(self) -> np.ndarray:
        """The rows that had a detection to themselves."""
        return self.totals[:, 1]

    @property
    def score(self) -> np.ndarray:
        """The sum of those rows' scores."""
        return self.totals[:, 2]

    @property
    def seeded(self) -> np.ndarray:
        return self.totals[:, 3] > 0

    @property
    def accompanied(self) -> np.ndarray:
        """The share of its detections that were right beside another object."""
        return self.totals[:, 7] / np.maximum(self.detected, 1)

    @property
    def roaming(self) -> np.ndarray:
        """The deviation of its place, in its size."""
        x, y, squares = (self.totals[:, 4:7] / self.rows[:, None]).T
        return np.sqrt(np.maximum(squares - x**2 - y**2, 0)) / self.head.usual_size


class State(NamedTuple):
    """An object at an end, from a straight line through the rows near it."""

    place: np.ndarray
    """x + iy, in the scene."""
    velocity: np.ndarray
    """Forwards in time at a tail, and backwards at a head."""
    known: np.ndarray
    """From 0 to 1: how well the velocity is."""
    log_area: np.ndarray
    size: np.ndarray


def take(tree: Tree, index: np.ndarray) -> Tree:
    return jax.tree.map(lambda leaf: leaf[index], tree)


def concatenate(trees: list[Tree]) -> Tree:
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *trees)


def from_rows(rows: pd.DataFrame, frame_size: tuple[int, int]) -> Tracklets:
    """One tracklet for each raw row of an object."""
    shared, one = rows["shared"].to_numpy(bool), np.ones(len(rows))
    places = rows[CENTROID].to_numpy(float) + rows[SHIFT].to_numpy(float)
    weights = np.where(shared, _SHARED_WEIGHT, 1)[:, None] * [1, 0, 0]
    values = np.c_[places, np.log(rows["area"].to_numpy(float))]
    clear = ~shared * np.clip(rows["clearance"].to_numpy(float) ** 3, _CROWDED_WEIGHT, 1)
    upright = boxes.to_upright(rows)
    centre, sides = upright[:, :2], np.exp(upright[:, 2:4])
    size = np.sqrt((sides**2).mean(1))
    appearance = np.c_[one, size, rows[DESCRIPTOR].to_numpy(float)] * clear[:, None]
    room = (np.minimum(centre, frame_size - centre) - sides / 2).min(1)
    sums = Sums(weights, weights[:, :2, None] * values[:, None], appearance)
    tick, frame, brightness = (rows[name].to_numpy() for name in ["tick", "frame", BRIGHTNESS])
    end = End(tick, frame, centre @ [1, 1j], brightness, size, shared, room / size, sums)
    totals = np.c_[one, ~shared, rows["confidence"] * ~shared, rows["seeded"]].astype(float)
    totals = np.c_[totals, places, (places**2).sum(1), ~shared & (rows["clearance"] < _BESIDE)]
    return Tracklets(end, end, rows["region"].to_numpy(), totals)


def merge(tracklets: Tracklets, group: Int[np.ndarray, " tracklets"], memory: Memory) -> Tracklets:
    """Joins the tracklets that have the same `group`, and gives them in its order."""
    order = np.lexsort((tracklets.head.tick, group))
    tracklets = take(tracklets, order)
    _, firsts, group = np.unique(group[order], return_index=True, return_inverse=True)
    lasts = np.append(firsts, len(order))[1:] - 1

    def total(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, firsts)

    def end(ends: End, outer: np.ndarray) -> End:
        sums = _aged(ends.sums, abs(ends.tick - ends.tick[outer][group]), memory)
        return take(ends, outer)._replace(sums=Sums(*map(total, sums)))

    head, tail = end(tracklets.head, firsts), end(tracklets.tail, lasts)
    return Tracklets(head, tail, tracklets.region[firsts], total(tracklets.totals))


def _aged(sums: Sums, frames: np.ndarray, memory: Memory) -> Sums:
    """The sums as seen from `frames` beyond their end."""
    (count, times, squares), (values, products) = sums.times.T, sums.values.swapaxes(0, 1)
    fading = np.exp(-frames / memory.motion)[:, None]
    later = times + frames * count
    return Sums(
        fading * np.c_[count, later, squares + frames * (times + later)],
        fading[..., None] * np.stack([values, products + frames[:, None] * values], 1),
        np.exp(-frames / memory.appearance)[:, None] * sums.appearance,
    )


def state(end: End) -> State:
    (count, times, squares), (values, products) = end.sums.times.T, end.sums.values.swapaxes(0, 1)
    mean_time, mean = times / count, values / count[:, None]
    spread = np.maximum(squares - times * mean_time, 0)
    slope = (products - times[:, None] * mean)[:, :2] @ [1, 1j] / (spread + 1e-3)
    place = mean[:, :2] @ [1, 1j] - slope * mean_time
    return State(place, -slope, spread / (spread + 1), mean[:, 2], end.size)
