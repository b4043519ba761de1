"""Who touched whom, from when to when, and with which end."""

import numpy as np
import pandas as pd

from trackjax.analysis import touches
from trackjax.analysis.measures import Conditions
from trackjax.analysis.spells import Spells
from trackjax.io.runs.archive import Archive
from trackjax.io.threads import ahead, in_parallel

_PAUSE = 2
"""A contact goes on through this many frames apart, since outlines flicker."""
_BLOCKS_AHEAD = 256
"""Touches are few, and one block of rows may need those of so many blocks of outlines."""
_END = 0.25
"""The head and the tail begin this share of the length from the centroid."""
_PARTS = ["unknown", "head", "body", "tail"]
_MEETINGS = [("head", "head"), ("head", "tail"), ("tail", "head")]
_SIDES = ["", "other_"]
_OTHER_SIDE = {"outline": "other_outline", "x": "other_x", "y": "other_y"}
_OTHER_SIDE |= {other: own for own, other in _OTHER_SIDE.items()}


class Contacts:
    """Collects them from blocks `with_motion`, and reads the archive's outlines in step."""

    def __init__(self, archive: Archive, conditions: Conditions) -> None:
        assert archive.cover is not None
        self._step, self._aspect = conditions.step, conditions.pixel_aspect
        cover, gap = archive.cover, conditions.rules.gap(conditions.pixels_per_mm)

        def find(runs: pd.DataFrame) -> tuple[int, pd.DataFrame]:
            return runs["frame"].max(), touches.find_touches(runs, cover, self._aspect, gap)

        self._found = ahead(in_parallel(find, filter(len, archive.outlines)), _BLOCKS_AHEAD)
        self._held, self._reached = touches.no_touches(), -1
        self._filled = pd.Series(dtype=float)
        self._spells = Spells(["id", "other_id"], ["clock", "other_clock"], _PAUSE)

    def add(self, rows: pd.DataFrame, last: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Rows of `contacts.csv`, and the block with `touching` and the `contacts` that begin."""
        pairs = self._pairs(rows)
        table, begins = self._spells.add(self._moments(pairs), last)
        for side in _SIDES:
            counts = table[[side + part for part in _PARTS]]
            table = table.drop(columns=list(counts))
            table[f"{side}part"] = np.take(_PARTS, counts.to_numpy(float).argmax(1))
        involved = pairs[["row", "other_row"]].to_numpy(int)
        return table, rows.assign(
            touching=np.isin(np.arange(len(rows)), involved),
            contacts=np.bincount(involved[begins.to_numpy(bool)].ravel(), minlength=len(rows)),
        )

    def _touches_until(self, frame: float) -> pd.DataFrame:
        parts = [self._held]
        while self._reached < frame and (more := next(self._found, None)):
            self._reached = more[0]
            parts.append(more[1])
        every = pd.concat(parts, ignore_index=True)
        self._held = every[every["frame"] > frame]
        return every[every["frame"] <= frame]

    def _pairs(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Each touch with the columns of both its rows, of which the first has the lower id."""
        plain = rows.reindex(columns=["frame", "id", "outline", "region", "filled"], fill_value=0)
        # An object's clock stops while it is hidden, as when another walks over it.
        filled = plain["filled"].astype(int).groupby(rows["id"])
        hidden = filled.cumsum() + rows["id"].map(self._filled).fillna(0)
        self._filled = self._filled.add(filled.sum(), fill_value=0)
        measures = ["centroid_x", "centroid_y", "heading_deg", "length_px"]
        own = plain.join(rows.reindex(columns=[*measures, "time_s", "before_s", "after_s"]))
        own = own.assign(clock=rows["frame"] // self._step - hidden, row=np.arange(len(rows)))
        found = self._touches_until(rows["frame"].to_numpy().max(initial=-1))
        mirrored = found.rename(columns=_OTHER_SIDE)
        others = own.add_prefix("other_").rename(columns={"other_frame": "frame"})
        pairs = pd.concat([found, mirrored]).merge(own, on=["frame", "outline"])
        pairs = pairs.merge(others, on=["frame", "other_outline"])
        return pairs[(pairs["id"] < pairs["other_id"]) & (pairs["region"] == pairs["other_region"])]

    def _moments(self, pairs: pd.DataFrame) -> pd.DataFrame:
        """A frame stands for half of the time from the last one, and half of that to the next."""
        start = pairs["time_s"] - np.minimum(pairs["before_s"], pairs["other_before_s"]) / 2
        end = pairs["time_s"] + np.minimum(pairs["after_s"], pairs["other_after_s"]) / 2
        columns = {"first_frame": pairs["frame"], "last_frame": pairs["frame"]}
        columns |= {"start_s": start, "end_s": end, "rows": 1, "touching_s": end - start}
        parts = {side: self._part(pairs, side) for side in _SIDES}
        for one, other in _MEETINGS:
            met = (parts[""] == one) & (parts["other_"] == other)
            columns[f"{one}_{other}_rows"] = met.astype(int)
            columns[f"{one}_{other}_s"] = met * (end - start)
        for side, found in parts.items():
            columns |= {side + part: (found == part).astype(int) for part in _PARTS}
        return pairs[["id", "other_id", "clock", "other_clock"]].assign(**columns)

    def _part(self, pairs: pd.DataFrame, side: str) -> np.ndarray:
        """The part of one of the two at which they touch."""
        x, y = (pairs[side + axis] - pairs[f"{side}centroid_{axis}"] for axis in "xy")
        angle = np.radians(pairs[f"{side}heading_deg"])
        along = (x * self._aspect * np.cos(angle) + y * np.sin(angle)) / pairs[f"{side}length_px"]
        cases = [along.isna(), along > _END, along < -_END]
        return np.select(cases, ["unknown", "head", "tail"], "body")
