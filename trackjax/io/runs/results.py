"""The tables that a run writes: `tracks.csv` and MOTChallenge's `tracks.txt`."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from trackjax.columns import BOX, CENTROID
from trackjax.io.tables import append_csv

COLUMNS = ["frame", "time_s", "id", *BOX, "confidence"]
OPTIONAL = ["filled", "parent", "region", "reassigned"]
"""The columns that follow those, if a tracker gives them."""
MEASURES = [*CENTROID, "area_px", "length_px", "heading_deg", "speed_px_s", "nearest_px"]
MEASURES += ["nearest_id", "zone"]
"""Those that come after the box in millimetres, and before the intensities."""
LENGTHS = BOX[:4]
_DECIMALS = {**dict.fromkeys(BOX, 2), "time_s": 6, "confidence": 3}
_ROWS_AT_ONCE = 20_000
_MILLIMETRES = r"_mm(?=2?$|_s$)"


def tidy(
    rows: pd.DataFrame,
    pixels_per_mm: float | None = None,
    pixel_aspect: float = 1.0,
    microns: bool = False,
) -> pd.DataFrame:
    """Rows as users get them: the standard columns first, rounded, and other units if asked."""
    measures = pd.concat([rows.filter(MEASURES), rows.filter(regex=r"^intensity_\d+$")], axis=1)
    rows = rows[COLUMNS + [name for name in OPTIONAL if name in rows]]
    rows = rows.astype(dict.fromkeys(_DECIMALS, float)).round(_DECIMALS)
    if pixels_per_mm is not None:
        lengths = _in_square_pixels(rows, pixel_aspect) / pixels_per_mm
        decimals = max(6, 3 + math.ceil(math.log10(pixels_per_mm)))
        rows = rows.join(lengths.round(decimals).add_suffix("_mm"))
    measures = pd.concat([measures, in_millimetres(measures, pixels_per_mm)], axis=1)
    rows = pd.concat([rows, rounded(measures, decimals=0)], axis=1)
    if microns:
        rows = pd.concat([rows, rounded(in_microns(rows))], axis=1)
    return rows


def in_millimetres(table: pd.DataFrame, pixels_per_mm: float | None) -> pd.DataFrame:
    """The columns that have `_px` in their names, or none without a scale."""
    if not pixels_per_mm:
        return pd.DataFrame({}, table.index)
    columns = {}
    for name in table.filter(like="_px"):
        power, unit = (2, "_mm2") if name.endswith("area_px") else (1, "_mm")
        columns[name.replace("_px", unit)] = table[name] / pixels_per_mm**power
    return pd.DataFrame(columns, table.index)


def in_microns(table: pd.DataFrame) -> pd.DataFrame:
    """The columns that are in millimetres, in microns."""
    columns = {}
    for name in table.filter(regex=_MILLIMETRES):
        factor = 1e6 if name.endswith("_mm2") else 1e3
        columns[re.sub(_MILLIMETRES, "_um", name)] = table[name] * factor
    return pd.DataFrame(columns, table.index)


def rounded(table: pd.DataFrame, decimals: int = 6) -> pd.DataFrame:
    """The table with its fractions cut to their `significant` digits."""
    columns = {
        name: significant(each, decimals) if each.dtype.kind == "f" else each
        for name, each in table.items()
    }
    return pd.DataFrame(columns, table.index)


def significant(values: pd.Series, decimals: int = 0) -> np.ndarray:
    """Six significant digits, as a cell's speed needs, or `decimals` if those are more."""
    numbers = values.to_numpy(float)
    magnitude = np.floor(np.log10(np.nan_to_num(np.abs(numbers), nan=1).clip(1e-17)))
    factor = 10 ** np.maximum(5 - magnitude, decimals)
    return np.round(numbers * factor) / factor


def _in_square_pixels(rows: pd.DataFrame, aspect: float) -> pd.DataFrame:
    """The centre and the sides, with lengths along x stretched by `aspect`."""
    angle = np.radians(rows["angle_deg"])
    cos, sin = np.cos(angle), np.sin(angle)
    return rows[LENGTHS].assign(
        cx=rows["cx"] * aspect,
        width=rows["width"] * np.hypot(aspect * cos, sin),
        height=rows["height"] * np.hypot(aspect * sin, cos),
    )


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
    table = table.assign(confidence=rows["confidence"], x=-1, y=-1, z=-1)
    table.to_csv(path, mode="a", header=False, index=False, lineterminator="\n")
