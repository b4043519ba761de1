"""The tables that a run writes: `tracks.csv` and MOTChallenge's `tracks.txt`."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from trackjax.columns import BOX, CENTROID
from trackjax.io.tables import append_csv, append_numbers

COLUMNS = ["frame", "time_s", "id", *BOX, "confidence"]
OPTIONAL = ["filled", "parent", "region", "reassigned"]
"""The columns that follow those, if a tracker gives them."""
MEASURES = [*CENTROID, "area_px", "length_px", "heading_deg", "speed_px_s", "nearest_px"]
MEASURES += ["nearest_id", "zone"]
"""Those that come after the box in millimetres, and before the intensities."""
_DECIMALS = {**dict.fromkeys(BOX, 2), "time_s": 6, "confidence": 3}
_ROWS_AT_ONCE = 20_000
_MILLIMETRES, _INTENSITY = re.compile(r"_mm(?=2?$|_s$)"), re.compile(r"intensity_\d+")

Columns: TypeAlias = pd.DataFrame | dict[str, np.ndarray]


def tidy(
    rows: pd.DataFrame,
    pixels_per_mm: float | None = None,
    pixel_aspect: float = 1.0,
    microns: bool = False,
) -> pd.DataFrame:
    """Rows as users get them: the standard columns first, rounded, and other units if asked."""
    # As arrays, since a live run tidies each frame's few rows, and pandas costs for every step.
    names = set(rows.columns)
    columns = {name: rows[name].to_numpy() for name in COLUMNS}
    columns |= {name: rows[name].to_numpy() for name in OPTIONAL if name in names}
    columns |= {name: columns[name].astype(float).round(n) for name, n in _DECIMALS.items()}
    measured = [name for name in MEASURES if name in names]
    measured += [name for name in rows.columns.tolist() if _INTENSITY.fullmatch(str(name))]
    measures = {name: rows[name].to_numpy() for name in measured}
    if pixels_per_mm is not None:
        decimals = max(6, 3 + math.ceil(math.log10(pixels_per_mm)))
        for name, length in _in_square_pixels(columns, pixel_aspect).items():
            columns[f"{name}_mm"] = (length / pixels_per_mm).round(decimals)
    columns |= _rounded(measures | _in_millimetres(measures, pixels_per_mm), decimals=0)
    if microns:
        columns |= _rounded(_in_microns(columns))
    return pd.DataFrame(columns, rows.index)


def in_millimetres(table: pd.DataFrame, pixels_per_mm: float | None) -> pd.DataFrame:
    """The columns that have `_px` in their names, or none without a scale."""
    return pd.DataFrame(_in_millimetres(table, pixels_per_mm), table.index)


def _in_millimetres(table: Columns, pixels_per_mm: float | None) -> dict[str, Any]:
    columns = {}
    for name in table:
        if pixels_per_mm and "_px" in name:
            power, unit = (2, "_mm2") if name.endswith("area_px") else (1, "_mm")
            columns[name.replace("_px", unit)] = table[name] / pixels_per_mm**power
    return columns


def in_microns(table: pd.DataFrame) -> pd.DataFrame:
    """The columns that are in millimetres, in microns."""
    return pd.DataFrame(_in_microns(table), table.index)


def _in_microns(table: Columns) -> dict[str, Any]:
    columns = {}
    for name in filter(_MILLIMETRES.search, table):
        factor = 1e6 if name.endswith("_mm2") else 1e3
        columns[_MILLIMETRES.sub("_um", name)] = table[name] * factor
    return columns


def rounded(table: pd.DataFrame, decimals: int = 6) -> pd.DataFrame:
    """The table with its fractions cut to their `significant` digits."""
    return pd.DataFrame(_rounded(table, decimals), table.index)


def _rounded(table: Columns, decimals: int = 6) -> dict[str, Any]:
    return {
        name: significant(each, decimals) if each.dtype.kind == "f" else each
        for name, each in table.items()
    }


def significant(values: pd.Series | np.ndarray, decimals: int = 0) -> np.ndarray:
    """Six significant digits, as a cell's speed needs, or `decimals` if those are more."""
    numbers = np.asarray(values, float)
    magnitude = np.floor(np.log10(np.nan_to_num(np.abs(numbers), nan=1).clip(1e-17)))
    factor = 10 ** np.maximum(5 - magnitude, decimals)
    return np.round(numbers * factor) / factor


def _in_square_pixels(rows: Columns, aspect: float) -> dict[str, np.ndarray]:
    """The centre and the sides, with lengths along x stretched by `aspect`."""
    angle = np.radians(rows["angle_deg"])
    cos, sin = np.cos(angle), np.sin(angle)
    return {
        "cx": rows["cx"] * aspect,
        "cy": rows["cy"],
        "width": rows["width"] * np.hypot(aspect * cos, sin),
        "height": rows["height"] * np.hypot(aspect * sin, cos),
    }


def append_tracks(folder: Path, rows: pd.DataFrame) -> None:
    """Adds tidy rows to both of a `track` run's tables."""
    append_csv(folder / "tracks.csv", rows)
    append_mot(folder / "tracks.txt", rows)


def read_csv_chunks(path: Path) -> Iterator[pd.DataFrame]:
    """Reads our own `tracks.csv`, or another long table, back, in bounded memory."""
    with pd.read_csv(path, chunksize=_ROWS_AT_ONCE, dtype={"zone_name": object}) as reader:
        yield from reader


def upright(rows: pd.DataFrame) -> pd.DataFrame:
    """Rows with each box replaced by the upright bounds of the ellipse inside it.

    The bounds of the box itself would be too large, since objects do not fill its corners.
    """
    angle = np.radians(rows["angle_deg"])
    cos, sin, width, height = np.cos(angle), np.sin(angle), rows["width"], rows["height"]
    return rows.assign(
        width=np.hypot(width * cos, height * sin),
        height=np.hypot(width * sin, height * cos),
        angle_deg=0.0,
    )


def append_mot(path: Path, rows: pd.DataFrame) -> None:
    """Adds rows to a MOTChallenge result file, in which frames and pixels count from 1."""
    rows = upright(rows)
    table = pd.DataFrame(
        {
            "frame": rows["frame"] + 1,
            "id": rows["id"],
            "left": rows["cx"] - rows["width"] / 2 + 1,
            "top": rows["cy"] - rows["height"] / 2 + 1,
            "width": rows["width"],
            "height": rows["height"],
        }
    ).round(2)
    append_numbers(path, table.assign(confidence=rows["confidence"], x=-1, y=-1, z=-1))
