"""What the rows around a row say of it: whether its mask jumped, and whether it was immobile."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from trackjax.analysis.blocks import with_last
from trackjax.analysis.measures import Conditions

_MEDIAN = range(-2, 3)
"""The rows over which a place's median is taken."""
_STEPS = np.arange(-3, 5)
"""The rows whose steps show how far the object usually moves."""
_LEAST_JUMP = 0.1
"""A place within this share of the object's size of its median is never a jump."""
_USUAL_STEPS = 3
"""A place that is further from its median than this many usual steps is one."""
_LENGTHS, _STRETCHED = range(-7, 8), 0.25
"""So is that of a mask whose length is off its median over these rows by this share."""
_WINDOW_SECONDS, _LONGEST_WINDOW = 0.2, 50
"""Immobility is judged over this time, so that an outline's jitter does not pass for a speed."""


class _Stretches:
    """Rows by identity and time, in stretches of successive frames."""

    def __init__(self, rows: pd.DataFrame, step: int) -> None:
        self.follows = ((rows["id"].diff() == 0) & (rows["frame"].diff() == step)).to_numpy()
        self.index, number = np.arange(len(rows)), np.cumsum(~self.follows) - 1
        starts = np.flatnonzero(~self.follows)
        self.first, self.last = starts[number], np.append(starts[1:], len(rows))[number] - 1

    def at(self, offset: int) -> np.ndarray:
        """The place of the row that is this far from each, or of the nearest in its stretch."""
        return np.clip(self.index + offset, self.first, self.last)

    def median(self, values: np.ndarray) -> np.ndarray:
        """Over five rows, with Tukey's rule for the two ends, which keeps a steady course."""
        if np.iscomplexobj(values):
            return self.median(values.real) + 1j * self.median(values.imag)
        medians = np.sort([values[self.at(offset)] for offset in _MEDIAN], 0)[len(_MEDIAN) // 2]
        for end, inwards in [(self.first, 1), (self.last, -1)]:
            rows = (self.index == end) & (self.last - self.first >= 2)
            near, far = values[self.at(inwards)[rows]], values[self.at(2 * inwards)[rows]]
            medians[rows] = np.median([values[rows], near, 3 * near - 2 * far], 0)
        return medians


def with_motion(blocks: Iterable[pd.DataFrame], conditions: Conditions) -> Iterator[pd.DataFrame]:
    """The same `measure`d rows, in other blocks, with these columns.

    `jumped` marks a place that the path leaves out. `before_s` and `after_s` are the times from the
    last frame and to the next, or 0 where the track lacks that frame. `immobile` says that the step
    from the last frame is part of a bout.
    """
    held, done = None, -math.inf
    for block, last in with_last(blocks):
        held = block if held is None else pd.concat([held, block], ignore_index=True)
        interval, frames = _interval(held, conditions.step), held["frame"]
        window, bout = 1, 0
        if interval > 0:
            window = int(np.clip(round(_WINDOW_SECONDS / interval), 1, _LONGEST_WINDOW))
            bout = math.ceil(2 * conditions.rules.least_seconds / interval)  # the rate may vary
        margin = (len(_LENGTHS) + 2 * window + bout) * conditions.step
        ready = math.inf if last else frames.max() - margin
        if last or ready > done:
            yield _describe(held, conditions, window)[(frames > done) & (frames <= ready)]
            held, done = held[frames > ready - margin], ready


def _interval(rows: pd.DataFrame, step: int) -> float:
    """The usual time between tracked frames, or NaN."""
    changes = rows[["frame", "time_s"]].drop_duplicates("frame").diff().dropna()
    return (changes["time_s"] / changes["frame"]).median() * step


def _describe(block: pd.DataFrame, conditions: Conditions, window: int) -> pd.DataFrame:
    rows = block.sort_values(["id", "frame"])
    stretches, time = _Stretches(rows, conditions.step), rows["time_s"].to_numpy(float)
    median = stretches.median(rows["place"].to_numpy(complex))
    speed, in_lengths = conditions.rules.speed(conditions.pixels_per_mm)
    lengths = stretches.median(rows[["width", "height"]].to_numpy(float).max(1))
    speeds = speed * (lengths if in_lengths else np.ones(len(rows)))
    still = _still_steps(stretches, median, time, speeds, window)
    before = time - time[stretches.at(-1)]
    bout = np.cumsum(~still)
    lasting = np.bincount(bout, np.where(still, before, 0))[bout]
    found = {
        "jumped": _jumps(rows, stretches, median),
        "before_s": before,
        "after_s": time[stretches.at(1)] - time,
        "immobile": still & (lasting >= conditions.rules.least_seconds - 1e-6),
    }
    return block.join(pd.DataFrame(found, rows.index))


def _jumps(rows: pd.DataFrame, stretches: _Stretches, median: np.ndarray) -> np.ndarray:
    """Places that are too far from their median, or whose masks are briefly too long or short.

    The median itself is no path to measure, since it cuts every turn short.
    """
    place = rows["place"].to_numpy(complex)
    size = stretches.median((rows["width"] + rows["height"]).to_numpy(float) / 2)
    off = np.abs(place - median)
    suspect = np.flatnonzero(off > np.maximum(_LEAST_JUMP * size, 1))
    around = suspect[:, None] + _STEPS
    inside = (around > stretches.first[suspect, None]) & (around <= stretches.last[suspect, None])
    steps = np.abs(place - place[stretches.at(-1)]).take(around, mode="clip")
    usual = pd.DataFrame(np.where(inside, steps, np.nan)).median(axis=1).to_numpy()
    jumped = np.zeros(len(rows), bool)
    jumped[suspect] = off[suspect] > _USUAL_STEPS * usual
    if "length_px" in rows:  # a tail may come and go so often that its steps are the usual ones
        length = rows["length_px"].to_numpy(float)
        median_length = np.median([length[stretches.at(offset)] for offset in _LENGTHS], 0)
        jumped |= np.abs(length - median_length) > _STRETCHED * median_length
    return jumped


def _still_steps(
    stretches: _Stretches, path: np.ndarray, time: np.ndarray, speed: np.ndarray, window: int
) -> np.ndarray:
    """Whether the step to each row lies among `window` steps that get no further than `speed`."""
    offsets = range(1, window + 1)
    reach = np.zeros(len(path))
    for offset in offsets:
        reach = np.maximum(reach, np.abs(path[stretches.at(offset)] - path))
    whole = stretches.index + window <= stretches.last
    slow = np.flatnonzero(whole & (reach < speed * (time[stretches.at(window)] - time)))
    still = np.zeros(len(path), bool)
    for offset in offsets:
        still[slow + offset] = True
    return still
