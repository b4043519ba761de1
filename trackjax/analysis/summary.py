"""Each track's duration, distance, speed and mean measures, and its time in each zone."""

import collections
import dataclasses
import math

import numpy as np
import pandas as pd

from trackjax.analysis.measures import Conditions
from trackjax.analysis.shapes import INTENSITY
from trackjax.io.results import in_millimetres, significant

_STILL = 0.15
"""A move counts once it reaches this share of the object's size, so jitter adds no distance."""
_TOUCHING = 0.5
"""The same within one size of a neighbour, where the share of the pixels that is its own jumps."""
_COLUMNS = ["id", "first_frame", "last_frame", "rows", "filled_rows", "duration_s", "distance_px"]
_AVERAGED = f"^(area_px|length_px|nearest_px|{INTENSITY}.*)$"


@dataclasses.dataclass(slots=True)
class _Path:
    first_frame: int
    first_time: float
    counted: complex
    """Where it was when a move last counted."""
    tip: complex
    """The furthest that it has gone on since, along `course`."""
    course: complex = 0
    last_frame: int = 0
    last_time: float = math.nan
    rows: int = 0
    filled: int = 0
    distance: float = 0.0

    def move(self, place: complex, still: float) -> None:
        """A path that turns back is counted up to where it turned."""
        onward = ((place - self.tip) * self.course.conjugate()).real
        if onward > 0:
            self.tip = place
        if abs(place - self.counted) >= still or abs(place - self.tip) >= still:
            turn = self.tip if onward < 0 else self.counted
            self.distance += abs(turn - self.counted) + abs(place - turn)
            self.course, self.counted, self.tip = place - turn, place, place


@dataclasses.dataclass(slots=True)
class _Stay:
    """One track's time in one zone."""

    left: complex | None = None
    """Its last place there, until it has been further from that than jitter would take it."""
    rows: int = 0
    seconds: float = 0.0
    entries: int = 0


class Summary:
    """Adds up blocks of `measure`d rows. Distance is over the scene, whatever the camera did."""

    def __init__(self, conditions: Conditions) -> None:
        self._conditions = conditions
        self._paths: dict[int, _Path] = {}
        self._stays: dict[int, dict[int, _Stay]] = collections.defaultdict(dict)
        self._zones: dict[int, int] = {}
        self._sums = self._counts = self._origins = pd.DataFrame()

    def add(self, rows: pd.DataFrame) -> None:
        size = (rows["width"] + rows["height"]) / 2
        least = (np.where(rows["nearest_px"] < size, _TOUCHING, _STILL) * size).clip(lower=1)
        rest = rows.reindex(
            columns=["id", "frame", "time_s", "place", "filled", "zone"], fill_value=0
        )
        columns = (each.tolist() for each in (least, *(rest[name] for name in rest)))
        for still, identity, frame, time, place, filled, zone in zip(*columns, strict=True):
            if identity not in self._paths:
                self._paths[identity] = _Path(frame, time, place, place)
            path = self._paths[identity]
            if self._conditions.zones is not None:
                follows = path.rows and frame - path.last_frame == self._conditions.step
                self._visit(identity, zone, place, still, time - path.last_time if follows else 0)
            path.last_frame, path.last_time = frame, time
            path.rows, path.filled = path.rows + 1, path.filled + filled
            path.move(place, still)
        tracks = rows.filter(regex=_AVERAGED).groupby(rows["id"])
        self._sums = tracks.sum().add(self._sums, fill_value=0)
        self._counts = tracks.count().add(self._counts, fill_value=0)
        origins = rows.set_index("id").filter(["parent", "region"]).astype(int)
        origins = pd.concat([self._origins, origins]) if len(self._origins) else origins
        self._origins = origins[~origins.index.duplicated()]

    def _visit(
        self, identity: int, zone: int, place: complex, still: float, seconds: float
    ) -> None:
        """The time since the last row goes half to its zone, and half to this one."""
        stays, before = self._stays[identity], self._zones.get(identity, zone)
        stay = stays.setdefault(zone, _Stay())
        stay.entries += zone != before and stay.left is None
        stay.left, stay.rows, self._zones[identity] = place, stay.rows + 1, zone
        stay.seconds += seconds / 2
        stays[before].seconds += seconds / 2
        for other in stays.values():
            if other.left is not None and abs(place - other.left) >= still:
                other.left = None

    def table(self) -> pd.DataFrame:
        """The rows of `summary.csv`."""
        records = [
            (
                identity,
                path.first_frame,
                path.last_frame,
                path.rows,
                path.filled,
                path.last_time - path.first_time,
                path.distance + abs(path.tip - path.counted),
            )
            for identity, path in sorted(self._paths.items())
        ]
        table = pd.DataFrame(records, columns=_COLUMNS).astype(dict.fromkeys(_COLUMNS[-2:], float))
        table["speed_px_s"] = table["distance_px"] / table["duration_s"].replace(0, np.nan)
        means = (self._sums / self._counts).reindex(table["id"]).reset_index(drop=True)
        scale = self._conditions.pixels_per_mm
        table, means = (each.join(in_millimetres(each, scale)) for each in (table, means))
        table = table.assign(causal=self._conditions.causal).join(self._origins, "id")
        table = table.join(means.add_prefix("mean_")).join(self._zone_columns(table))
        numbers = table.select_dtypes(float).items()
        return table.assign(**{name: significant(each, decimals=6) for name, each in numbers})

    def _zone_columns(self, table: pd.DataFrame) -> pd.DataFrame:
        columns, zones = dict[str, np.ndarray](), self._conditions.zones
        for zone in [] if zones is None else np.setdiff1d(zones, 0).tolist():
            stays = [self._stays[identity].get(zone, _Stay()) for identity in table["id"]]
            untimed = 0 * table["duration_s"].to_numpy()
            columns[f"zone_{zone}_s"] = untimed + [stay.seconds for stay in stays]
            columns[f"zone_{zone}_rows"] = np.array([stay.rows for stay in stays], int)
            columns[f"zone_{zone}_entries"] = np.array([stay.entries for stay in stays], int)
        return pd.DataFrame(columns, table.index)
