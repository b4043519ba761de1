"""Who descends from whom, and each cell's cycle, size and growth."""

import numpy as np
import pandas as pd

_SIZES = {"area_px": "growth", "length_px": "elongation"}
"""Each measure of size, and the name of the rate at which it grows."""
_CLOCKS = {"time_s": ("h", 3600), "frame": ("frame", 1)}
_ENDS = {"parent": "first", "first_frame": "min", "last_frame": "max"}
_ENDS |= {"first_s": "min", "last_s": "max"}
_ENDS |= {f"{end}_{size}": end for end in ("first", "last") for size in _SIZES}
_FEWEST = 3
"""The masks that a rate needs."""


class Lineage:
    """Collects each identity's parent and life from blocks of final rows."""

    def __init__(self) -> None:
        self._lives = pd.DataFrame(columns=["id", *_ENDS], dtype=int)
        self._sums: dict[tuple[str, str], pd.DataFrame] = {}

    def add(self, rows: pd.DataFrame) -> None:
        measures = rows.reindex(columns=[*_CLOCKS, *_SIZES]).astype(float)
        lives = rows[["id", "parent"]].astype(int)
        for end in ("first", "last"):
            lives[f"{end}_frame"], lives[f"{end}_s"] = rows["frame"], measures["time_s"]
            lives = lives.join(measures[list(_SIZES)].add_prefix(f"{end}_"))
        both = pd.concat([self._lives, lives]) if len(self._lives) else lives
        self._lives = both.groupby("id", as_index=False).agg(_ENDS)
        for size in _SIZES:
            for clock in _CLOCKS:
                y = np.log(measures[size])
                x = measures[clock].where(y.notna())
                terms = pd.DataFrame({"n": x.notna(), "x": x, "y": y, "xx": x * x, "xy": x * y})
                sums = terms.groupby(rows["id"]).sum()
                self._sums[size, clock] = sums.add(self._sums.get((size, clock), 0), fill_value=0)

    def table(self, frames: range | None = None) -> pd.DataFrame:
        """The rows of `lineage.csv` in pixels, for a run that covers these frames.

        A founder's `parent` and `generation` are 0.
        """
        lives, generations = self._lives, {0: -1}
        for life in lives.sort_values("first_frame").itertuples():
            generations[life.id] = generations.get(life.parent, 0) + 1
        table = lives[["id", "parent", "first_frame", "last_frame"]].astype(int)
        table["generation"] = table["id"].map(generations)

        births = lives.groupby("parent")[["first_frame", "first_s"]].min()
        division = births.reindex(lives["id"]).set_axis(lives.index)
        born, divided = lives["parent"] > 0, division["first_frame"].notna()
        first, last = (frames[0], frames[-1]) if frames else (None, None)
        begins = np.where(lives["first_frame"] == first, "video", "appears")
        ends = np.where(lives["last_frame"] == last, "video", "vanishes")
        table["begins"] = np.where(born, "division", begins)
        table["ends"] = np.where(divided, "division", ends)
        table["cut_off"] = ~(born & divided)
        cycle = (division - lives[list(division)]).where(born, axis=0)
        table["cycle_frames"] = cycle["first_frame"].astype("Int64")
        table["cycle_s"] = cycle["first_s"]
        table["seen_s"] = division["first_s"].fillna(lives["last_s"]) - lives["first_s"]
        for size in _SIZES:
            table[f"birth_{size}"] = lives[f"first_{size}"].where(born)
            table[f"division_{size}"] = lives[f"last_{size}"].where(divided)
        for (size, clock), sums in self._sums.items():
            unit, factor = _CLOCKS[clock]
            table[f"{_SIZES[size]}_per_{unit}"] = table["id"].map(_slope(sums)) * factor
        return table


def _slope(sums: pd.DataFrame) -> pd.Series:
    """That of the least-squares line, from sums over its points."""
    n, x, y, xx, xy = (sums[name].astype(float) for name in ("n", "x", "y", "xx", "xy"))
    return ((n * xy - x * y) / (n * xx - x * x)).where(n >= _FEWEST)
