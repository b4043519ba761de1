"""Giving rows their final identities, smoothing their boxes and filling gaps, a block at a time."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from trackjax.columns import BOX, SHIFT
from trackjax.multi.link import boxes
from trackjax.multi.link.boxes import Upright
from trackjax.multi.link.motion import Motion
from trackjax.multi.link.settings import Linking

_KEPT = ["frame", "time_s", "tick", "tracklet", "label", *BOX, "confidence", *SHIFT]
_REACH = 2.5
"""A smoothing window spans this many of its sigmas to each side."""


class Smoothing(NamedTuple):
    """The sigmas of Gaussian windows, in frames."""

    centre: float = 0.0
    size: float = 0.0
    noise: float = 1.0
    """The step, in sizes, of which a centre takes only half."""


def choose_smoothing(linking: Linking, motion: Motion) -> Smoothing:
    """Windows in proportion to how long this video's objects keep their course.

    Where they keep none, as cells and darting fish do, a change of place is no noise.
    """
    if linking.keep_all or not linking.smoothing:
        return Smoothing()
    frames = min(linking.smoothing * motion.persistence, linking.longest_smoothing)
    return Smoothing(frames, frames + 0.5, linking.box_noise)


def final_rows(
    blocks: Iterable[pd.DataFrame], tracklets: pd.DataFrame, smoothing: Smoothing
) -> Iterator[pd.DataFrame]:
    """The rows of `tracklets`, a table by tracklet id, and of the gaps that it says to `fill`."""
    margin = tracklets["fill"].to_numpy().max(initial=0) + int(_REACH * smoothing.size) + 1
    held, written = pd.DataFrame(), -1
    for block in blocks:
        kept = block["tracklet"].isin(tracklets.index) | (block["tracklet"] == 0)
        held = pd.concat([held, block.loc[kept, _KEPT]], ignore_index=True)
        ready = block["tick"].iloc[-1] - margin
        if ready > written + margin:
            rows = _finish(held, tracklets, smoothing)
            yield rows[rows["tick"].between(written, ready, "right")]
            held, written = held[held["tick"] > ready - margin], ready
    if len(held):
        rows = _finish(held, tracklets, smoothing)
        yield rows[rows["tick"] > written]


def _finish(raw: pd.DataFrame, tracklets: pd.DataFrame, smoothing: Smoothing) -> pd.DataFrame:
    clock = raw[raw["tracklet"] == 0].set_index("tick", drop=False)
    rows = raw.join(tracklets, "tracklet", "inner")
    rows = rows[rows["tick"] >= rows["since"]].sort_values(["id", "tick"], ignore_index=True)
    tick, upright = rows["tick"].to_numpy(), _in_scene(rows)
    opening = (rows["tracklet"] != rows["tracklet"].shift()).to_numpy()
    missing = np.diff(tick, prepend=0) - 1
    joined = (rows["id"] == rows["id"].shift()).to_numpy() & ~(opening & rows["forced"].to_numpy())
    joined &= missing <= rows["fill"].to_numpy()
    stretch = np.cumsum(~joined)
    step = _smooth(upright[:, :2], stretch, tick, smoothing.centre) - upright[:, :2]
    # A path that strays far from a smooth one has darted or rebounded, which is no noise.
    stray = (step**2).sum(1) / np.exp(2 * upright[:, 2:4]).mean(1) / smoothing.noise**2
    upright[:, :2] += step / (1 + stray[:, None] ** 2)
    upright[:, 2:] = _smooth(upright[:, 2:], stretch, tick, smoothing.size, straight=False)

    after = np.repeat(np.arange(len(rows)), missing * joined)
    steps = np.arange(len(after)) - np.searchsorted(after, after) + 1
    share = (steps / (missing[after] + 1))[:, None]
    between = (1 - share) * upright[after - 1] + share * upright[after]
    filled = clock.loc[tick[after - 1] + steps].assign(
        confidence=0.0,
        **{name: rows[name].to_numpy()[after] for name in ["id", "parent", "region"]},
    )
    rows = rows.assign(filled=False, reassigned=rows["forced"] & (tick == rows["since"]))
    rows = pd.concat([rows, filled.assign(filled=True, reassigned=False)], ignore_index=True)
    upright = np.concatenate([upright, between])
    upright[:, :2] -= rows[SHIFT].to_numpy()
    rows[BOX] = boxes.to_oriented(upright)
    return rows.sort_values(["tick", "id"], ignore_index=True)


def _in_scene(rows: pd.DataFrame) -> Upright:
    upright = boxes.to_upright(rows)
    upright[:, :2] += rows[SHIFT].to_numpy(float)
    return upright


def _smooth(
    values: np.ndarray, track: np.ndarray, tick: np.ndarray, window: float, straight: bool = True
) -> np.ndarray:
    """A local line or mean through each row's neighbours, in rows sorted by track and time."""
    count, times, squares = np.ones(len(tick)), np.zeros(len(tick)), np.full(len(tick), 1e-6)
    sums, products = np.zeros((2, *values.shape))
    for step in range(1, int(_REACH * window) + 1):
        time, change = tick[step:] - tick[:-step], values[step:] - values[:-step]
        near = (track[step:] == track[:-step]) & (time <= _REACH * window)
        weight = near * np.exp(-((time / window) ** 2) / 2)
        for side, sign in [(slice(None, -step), 1), (slice(step, None), -1)]:
            count[side] += weight
            times[side] += sign * weight * time * straight
            squares[side] += weight * time**2
            sums[side] += sign * weight[:, None] * change
            products[side] += (weight * time)[:, None] * change
    count, times, squares = count[:, None], times[:, None], squares[:, None]
    return values + (squares * sums - times * products) / (count * squares - times**2)
