"""The tables that each command makes of the final rows."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from trackjax.analysis.measures import Conditions, measure
from trackjax.analysis.summary import Summary
from trackjax.io.results import append_csv, append_tracks, tidy
from trackjax.io.tables import write_table

if TYPE_CHECKING:  # which would import JAX
    from trackjax.runner.run import Run
    from trackjax.runner.setup import Setup

SUMMARY = "summary.csv"


def table_names(setup: Setup) -> list[str]:
    """The files that `write_tables` makes."""
    if setup.options.command == "track":
        return ["tracks.csv", "tracks.txt", SUMMARY]
    return ["tracks.csv", *(_boxes_file(n + 1) for n in range(len(setup.options.own["boxes"])))]


def write_tables(folder: Path, run: Run, blocks: Iterable[pd.DataFrame]) -> dict[str, Any]:
    """Writes the final rows in flat memory, and returns a count for run.json."""
    options = run.setup.options
    if options.command == "follow":
        stated = options.box_origin, options.pixels_per_mm, options.pixel_aspect
        return write_targets(folder, blocks, *stated)
    return write_tracks(folder, blocks, run.conditions)


def write_tracks(
    folder: Path, blocks: Iterable[pd.DataFrame], conditions: Conditions
) -> dict[str, Any]:
    """The tables of `track`."""
    table = report(blocks, conditions, functools.partial(append_tracks, folder))
    write_table(folder / SUMMARY, table)
    return {"tracks": len(table)}


def report(
    blocks: Iterable[pd.DataFrame], conditions: Conditions, take: Callable[[pd.DataFrame], None]
) -> pd.DataFrame:
    """Hands each block of `tracks.csv` to `take`, and returns the rows of `summary.csv`."""
    summary = Summary(conditions)
    for rows in measure(blocks, conditions):
        summary.add(rows)
        take(tidy(rows, conditions.pixels_per_mm, conditions.pixel_aspect))
    return summary.table()


def write_targets(
    folder: Path,
    blocks: Iterable[pd.DataFrame],
    origin: float,
    pixels_per_mm: float | None,
    pixel_aspect: float,
) -> dict[str, Any]:
    """`tracks.csv`, and a file of boxes for each target."""
    lost = 0
    for rows in blocks:
        append_csv(folder / "tracks.csv", tidy(rows, pixels_per_mm, pixel_aspect))
        lost += int((~rows["seen"]).sum())
        for target, own in rows.groupby("id"):
            with (folder / _boxes_file(target)).open("a", encoding="utf-8") as file:
                values = corner_boxes(own) + np.array([origin, origin, 0, 0])
                np.savetxt(file, values.round(3) + 0, "%.10g", ",")  # adding 0 turns -0 into 0
    return {"lost_rows": lost}


def write_files(folder: Path, files: Mapping[str, bytes | pd.DataFrame]) -> None:
    """A tracker's own tables and files."""
    for name, content in files.items():
        if isinstance(content, bytes):
            (folder / name).write_bytes(content)
        else:
            write_table(folder / name, content)


def corner_boxes(rows: pd.DataFrame) -> np.ndarray:
    """x, y, width and height."""
    centres, sizes = rows[["cx", "cy"]].to_numpy(), rows[["width", "height"]].to_numpy()
    return np.c_[centres - sizes / 2, sizes]


def _boxes_file(target: int) -> str:
    return "boxes.txt" if target == 1 else f"boxes-{target}.txt"
