"""The links that might be made, from the end of one tracklet to the start of a later one."""

import dataclasses
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy
from jaxtyping import Float, Int

from trackjax.io.threads import in_parallel
from trackjax.multi.link.model import Model, Rates
from trackjax.multi.link.motion import misfit
from trackjax.multi.link.tracklets import End, State, Tracklets, concatenate, state, take

_MANY = 1000
"""Tracklets that are worth another thread."""
_PART = 16_000
_NEIGHBOURS = 8
"""The starts that are considered for each end, at each scale of gap."""


class Moves(NamedTuple):
    """How well the moves across some links were predicted, in objects' sizes."""

    squared_error: np.ndarray
    motion_variance: np.ndarray
    """What the objects' motion during the gap accounts for."""
    end_variance: np.ndarray
    """What the uncertain places of the two ends account for."""

    @property
    def variance(self) -> np.ndarray:
        return self.motion_variance + self.end_variance


@dataclasses.dataclass(frozen=True)
class Links:
    """Some possible links. This is what a cost is given.

    `before` and `after` are tables with a row for each link, which describe the object where the
    earlier tracklet ends and where the later one starts. Their columns are `frame`, the centre
    `cx` and `cy` in that frame, the velocity `vx` and `vy`, `size`, `area` and `brightness`.
    """

    model: Model
    rates: Rates
    tracklets: Tracklets
    earlier: Int[np.ndarray, " links"]
    later: Int[np.ndarray, " links"]

    def __len__(self) -> int:
        return len(self.earlier)

    @cached_property
    def before(self) -> pd.DataFrame:
        return _tabulate(self.tracklets.tail, self.earlier, direction=1)

    @cached_property
    def after(self) -> pd.DataFrame:
        return _tabulate(self.tracklets.head, self.later, direction=-1)

    @cached_property
    def gap(self) -> Int[np.ndarray, " links"]:
        """The tracked frames from the end to the start, which is 1 if none is missed."""
        head, tail = self.tracklets.head, self.tracklets.tail
        return np.maximum(head.tick[self.later] - tail.tick[self.earlier], 1)

    @cached_property
    def states(self) -> tuple[State, State]:
        """Of each tracklet's object at its end, and at its start."""
        return state(self.tracklets.tail), state(self.tracklets.head)

    @cached_property
    def moves(self) -> Moves:
        linking, head, tail = self.model.linking, self.tracklets.head, self.tracklets.tail
        shared = tail.shared[self.earlier] | head.shared[self.later]
        hidden = (self.gap > 1) * (tail.shrinkage[self.earlier] + head.shrinkage[self.later])
        ends = linking.slack**2 + shared * linking.shared_slack**2
        ends += (linking.hidden_slack * hidden) ** 2
        before, after = self.states

        def measure(earlier: np.ndarray, later: np.ndarray, gap: np.ndarray) -> tuple:
            return misfit(self.model.motion, take(before, earlier), take(after, later), gap)

        error, variance = _in_parts(measure, self.earlier, self.later, self.gap)
        return Moves(error, variance, ends)

    @cached_property
    def likeness(self) -> Float[np.ndarray, " links"]:
        head, tail = self.tracklets.head, self.tracklets.tail
        return likeness(self.model, self.rates, (tail, self.earlier), (head, self.later))


def likeness(model: Model, rates: Rates, *ends: tuple[End, np.ndarray]) -> np.ndarray:
    """The odds, by appearance, that pairs are one object. Each side is ends and indices in them."""
    first, second = (model.embedding.embed(end) for end, _ in ends)

    def compare(one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return model.embedding.log_odds(take(first, one), take(second, other))

    log_odds = _in_parts(compare, *(index for _, index in ends))
    log_odds = np.minimum(log_odds, model.linking.appearance_limit)
    return rates.changing + (1 - rates.changing) * np.exp(log_odds)


def _in_parts(function: Callable[..., Any], *columns: np.ndarray) -> Any:
    """`function(*columns)`, in parts that stay in a core's cache and are shared among the cores."""
    if (count := len(columns[0]) // _PART) < 2:
        return function(*columns)
    parts = zip(*(np.array_split(column, count) for column in columns), strict=True)
    return concatenate(list(in_parallel(lambda part: function(*part), parts)))


def propose(model: Model, rates: Rates, tracklets: Tracklets) -> Links:
    """From each end to later starts in its region: the nearest, at every scale of gap."""
    head, tail, region = tracklets.head, tracklets.tail, tracklets.region
    before, after = state(tail), state(head)
    count, size = len(region), np.median(before.size)
    ranks, threads = range(1, min(_NEIGHBOURS, count) + 1), min(1 + count // _MANY, 4)
    span = max(head.tick.max() - tail.tick.min(), 1)
    found = []
    for scale in 4.0 ** np.arange(np.ceil(np.log(span) / np.log(4)) + 1):
        # Gaps of about this scale are as far apart as the places that they allow.
        reach = size * (1 + 3 * np.sqrt(model.motion.variance(scale, np.zeros(1), np.zeros(1))))
        pace, apart = 2 * reach / scale, 1e3 * (reach + max(model.frame_size)) * region
        starts = np.c_[after.place.real, after.place.imag, pace * head.tick, apart]
        ahead = before.place + before.known * before.velocity * model.motion.carried(scale)
        ends = np.c_[ahead.real, ahead.imag, pace * (tail.tick + scale), apart]
        tree = scipy.spatial.KDTree(starts, balanced_tree=False)
        later = tree.query(ends, ranks, workers=threads)[1]
        possible = (head.tick[later] > tail.tick[:, None]) & (region[later] == region[:, None])
        found.append((np.arange(count)[:, None] * count + later)[possible])
    # `np.unique` would hash these, which is many times slower.
    pairs = np.sort(np.concatenate(found))
    earlier, later = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], count)
    return Links(model, rates, tracklets, earlier, later)


def _tabulate(end: End, index: np.ndarray, direction: int) -> pd.DataFrame:
    found = state(end)
    velocity = direction * found.velocity
    columns = {"frame": end.frame, "cx": end.centre.real, "cy": end.centre.imag}
    columns |= {"vx": velocity.real, "vy": velocity.imag, "size": end.size}
    columns |= {"area": np.exp(found.log_area), "brightness": end.brightness}
    return pd.DataFrame({name: values[index] for name, values in columns.items()})
