"""Each track's duration, distance and speed."""

import dataclasses
import math

import pandas as pd

_STILL = 0.15
"""A move counts once it reaches this share of the object's size, so jitter adds no distance."""
_COLUMNS = ["id", "first_frame", "last_frame", "rows", "filled_rows", "duration_s", "distance_px"]


@dataclasses.dataclass
class _Path:
    first_frame: int
    first_time: float
    place: complex
    last_frame: int = 0
    last_time: float = math.nan
    rows: int = 0
    filled: int = 0
    distance: float = 0.0


class Summary:
    """Adds up blocks of final rows. Distance is over the scene, whatever the camera did.

    It is counted in pixel heights, and a pixel is `pixel_aspect` of those wide.
    """

    def __init__(self, pixel_aspect: float = 1.0) -> None:
        self._aspect = pixel_aspect
        self._paths: dict[int, _Path] = {}

    def add(self, rows: pd.DataFrame) -> None:
        places = self._aspect * (rows["cx"] + rows["shift_x"]) + 1j * (rows["cy"] + rows["shift_y"])
        least = (_STILL * (rows["width"] + rows["height"]) / 2).clip(lower=1)
        filled = rows.get("filled", [False] * len(rows))
        columns = (rows["id"], rows["frame"], rows["time_s"], places, least, filled)
        for identity, frame, time, place, still, is_filled in zip(*columns, strict=True):
            if identity not in self._paths:
                self._paths[identity] = _Path(frame, time, place)
            path = self._paths[identity]
            path.last_frame, path.last_time = frame, time
            path.rows, path.filled = path.rows + 1, path.filled + is_filled
            if (moved := abs(place - path.place)) >= still:
                path.place, path.distance = place, path.distance + moved

    def table(self, pixels_per_mm: float | None, causal: bool = False) -> pd.DataFrame:
        """The rows of `summary.csv`."""
        records = [
            (
                key,
                p.first_frame,
                p.last_frame,
                p.rows,
                p.filled,
                p.last_time - p.first_time,
                p.distance,
            )
            for key, p in sorted(self._paths.items())
        ]
        table = pd.DataFrame(records, columns=_COLUMNS).astype(dict.fromkeys(_COLUMNS[-2:], float))
        table["speed_px_s"] = table["distance_px"] / table["duration_s"].where(
            table["duration_s"] > 0
        )
        if pixels_per_mm:
            table["distance_mm"] = table["distance_px"] / pixels_per_mm
            table["speed_mm_s"] = table["speed_px_s"] / pixels_per_mm
        measures = table.columns[table.columns.get_loc("duration_s") :]
        table[measures] = table[measures].astype(float).map(_rounded)
        return table.assign(causal=causal)


def _rounded(value: float) -> float:
    """Six decimals, or six significant digits if those are more, as a cell's speed needs."""
    return round(value, 6) if value >= 0.1 else float(f"{value:.6g}")
