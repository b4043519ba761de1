"""Signs that a run is wrong, gathered a block of rows at a time."""

import dataclasses

import numpy as np
import pandas as pd

from trackjax.columns import SHIFT
from trackjax.multi.link.raw import CENTROID

_LISTED = 3
"""The frames that are kept for each sign."""
_AREA_JUMP = 1.5
"""An area jumps if it changes by this factor from one frame to the next."""
_LEAST_TOGETHER, _JOLT, _SUDDEN = 5, 0.5, 4
"""In a jolt, most of at least so many objects step by this share of their size, and by so many
times their usual step."""
_EXTENT = {"low_x": "min", "low_y": "min", "high_x": "max", "high_y": "max", "size": "max"}


def _no_frames() -> pd.Series:
    return pd.Series(dtype=float)


@dataclasses.dataclass
class Share:
    """A part of a whole, and the frames that add most to the part."""

    part: float = 0.0
    whole: float = 0.0
    worst: pd.Series = dataclasses.field(default_factory=_no_frames)

    def add(self, parts: pd.Series, whole: float) -> None:
        """`parts` has frames for its index."""
        self.part, self.whole = self.part + float(parts.sum()), self.whole + float(whole)
        by_frame = parts.astype(float).groupby(level=0).sum()
        self.worst = pd.concat([self.worst, by_frame[by_frame > 0]]).nlargest(_LISTED)

    @property
    def value(self) -> float:
        return self.part / self.whole if self.whole else 0.0

    @property
    def frames(self) -> list[int]:
        return sorted(self.worst.index.astype(int).tolist())


@dataclasses.dataclass
class RawSigns:
    """What the raw rows show."""

    unexplained: Share = dataclasses.field(default_factory=Share)
    """Of all difference from the background, what no detection covers."""
    jumps: Share = dataclasses.field(default_factory=Share)
    """Of the steps of confirmed objects, those in which the area jumps."""
    jolts: Share = dataclasses.field(default_factory=Share)
    """Of the frames, those in which all objects jump together."""

    def add(self, block: pd.DataFrame) -> None:
        clock = block[block["tracklet"] == 0].set_index("frame")
        self.unexplained.add(clock["unexplained"], clock["change"].sum())
        rows = block[block["id"] > 0].sort_values("id", kind="stable")
        tick = clock.index.searchsorted(rows["frame"])
        follows = (np.diff(rows["id"]) == 0) & (np.diff(tick) == 1)
        frames, areas = rows["frame"].to_numpy()[1:][follows], rows["area"].to_numpy(float)
        growth = np.abs(np.diff(np.log(areas)))[follows]
        self.jumps.add(pd.Series(growth > np.log(_AREA_JUMP), frames), len(frames))

        places = rows[CENTROID].to_numpy() + rows[SHIFT].to_numpy()
        steps = pd.Series(np.hypot(*np.diff(places, axis=0).T)[follows], frames).groupby(level=0)
        common = steps.quantile(0.25)[steps.size() >= _LEAST_TOGETHER]
        if len(common):
            # A flow carries all its objects together too, but in every frame.
            least = max(_SUDDEN * steps.median().median(), _JOLT * np.sqrt(np.median(areas)))
            self.jolts.add(common > least, len(common))


@dataclasses.dataclass
class Outcome:
    """What the final rows show."""

    weakness: Share = dataclasses.field(default_factory=Share)
    """1 less the mean score of the rows."""
    extents: pd.DataFrame | None = None
    """How far each track has ranged."""
    log_area: float = 0.0
    """The sum over the rows, of their boxes."""
    first_area: float = 0.0
    last_area: float = 0.0
    """Of all the boxes in the first frame that has any, and in the last."""
    divided: bool = False

    def add(self, rows: pd.DataFrame) -> None:
        if not len(rows):
            return
        frames, areas = rows["frame"].to_numpy(), (rows["width"] * rows["height"]).to_numpy(float)
        self.weakness.add(pd.Series(1 - rows["confidence"].to_numpy(), frames), len(rows))
        self.log_area += float(np.log(areas + 1).sum())
        self.first_area = self.first_area or float(areas[frames == frames[0]].sum())
        self.last_area = float(areas[frames == frames[-1]].sum())
        self.divided |= bool(rows["parent"].any())
        x, y = (rows[["cx", "cy"]].to_numpy(float) + rows[SHIFT].to_numpy(float)).T
        columns = dict(zip(_EXTENT, (x, y, x, y, np.sqrt(areas)), strict=True))
        both = pd.concat([self.extents, pd.DataFrame(columns, rows["id"].to_numpy())])
        self.extents = both.groupby(level=0).agg(_EXTENT)

    @property
    def ranges(self) -> np.ndarray:
        """The width of each track's path, in its own size."""
        if self.extents is None:
            return np.zeros(0)
        low_x, low_y, high_x, high_y, size = self.extents.to_numpy().T
        return np.hypot(high_x - low_x, high_y - low_y) / size

    @property
    def stays(self) -> bool:
        """Whether most tracks keep to their place, as cells do and as walkers who arrive do not."""
        return bool(np.median(self.ranges) < 2)
