"""Walking along each track: the distance that each row adds, and the zones that it enters."""

import dataclasses

import numpy as np
import pandas as pd

_STILL = 0.15
"""A move counts once it reaches this share of the object's size, so jitter adds no distance."""
_TOUCHING = 0.5
"""The same within one size of a neighbour, where the share of the pixels that is its own jumps."""


@dataclasses.dataclass(slots=True)
class _Path:
    counted: complex
    """Where it was when a move last counted."""
    tip: complex
    """The furthest that it has gone on since, along `course`."""
    zone: int
    course: complex = 0
    distance: float = 0.0
    """Up to `counted`."""
    reported: float = 0.0
    left: dict[int, complex] = dataclasses.field(default_factory=dict)
    """Its last place in each zone, until it has gone further from that than jitter could."""

    def move(self, place: complex, still: float) -> float:
        """The distance that this adds. A path that turns back is counted up to where it turned."""
        onward = ((place - self.tip) * self.course.conjugate()).real
        if onward > 0:
            self.tip = place
        if abs(place - self.counted) >= still or abs(place - self.tip) >= still:
            turn = self.tip if onward < 0 else self.counted
            self.distance += abs(turn - self.counted) + abs(place - turn)
            self.course, self.counted, self.tip = place - turn, place, place
        added = max(self.distance + abs(self.tip - self.counted) - self.reported, 0.0)
        self.reported += added
        return added

    def visit(self, zone: int, place: complex, still: float) -> bool:
        """Whether this is an entry."""
        entered = zone != self.zone and zone not in self.left
        self.left = {each: at for each, at in self.left.items() if abs(place - at) < still}
        self.left[zone], self.zone = place, zone
        return entered


class Paths:
    """Takes blocks `with_motion`. Distance is over the scene, whatever the camera did."""

    def __init__(self) -> None:
        self._paths: dict[int, _Path] = {}

    def add(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The block with each row's `distance_px` and `entries`. A row that jumped has neither."""
        steady = rows[~rows["jumped"]]
        size = (steady["width"] + steady["height"]) / 2
        least = (np.where(steady["nearest_px"] < size, _TOUCHING, _STILL) * size).clip(lower=1)
        rest = steady.reindex(columns=["id", "place", "zone"], fill_value=0)
        columns = (each.tolist() for each in (least, *(rest[name] for name in rest)))
        distances, entries, zoned = [], [], "zone" in rows
        for still, identity, place, zone in zip(*columns, strict=True):
            if identity not in self._paths:
                self._paths[identity] = _Path(place, place, zone)
            path = self._paths[identity]
            distances.append(path.move(place, still))
            entries.append(zoned and path.visit(zone, place, still))
        found = {"distance_px": np.array(distances, float), "entries": np.array(entries, int)}
        return rows.join(pd.DataFrame(found, steady.index).reindex(rows.index, fill_value=0))
