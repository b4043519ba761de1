"""The tables that each command makes of the final rows."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from trackjax.analysis.measures import Conditions
from trackjax.analysis.report import BINS, CONTACTS, IMMOBILITY, LINEAGE, report
from trackjax.io.runs.archive import Archive
from trackjax.io.runs.results import append_tracks, tidy
from trackjax.io.tables import append_csv, write_table

if TYPE_CHECKING:  # which would import JAX
    from trackjax.runner.run import Run
    from trackjax.runner.setup import Setup

SUMMARY, _TREES = "summary.csv", "lineage.png"
FURTHER = [CONTACTS, IMMOBILITY, BINS, LINEAGE, _TREES]
"""What `write_tracks` may write besides the `table_names`."""


def table_names(setup: Setup) -> list[str]:
    """The files that `write_tables` makes."""
    if not setup.options.job.given_targets:
        return ["tracks.csv", "tracks.txt", SUMMARY]
    return ["tracks.csv", *(_boxes_file(n + 1) for n in range(len(setup.options.own["boxes"])))]


def write_tables(
    folder: Path, run: Run, blocks: Iterable[pd.DataFrame], archive: Archive | None = None
) -> dict[str, Any]:
    """Writes the final rows in flat memory, and returns a count for run.json."""
    options = run.setup.options
    if options.job.given_targets:
        stated = options.box_origin, options.pixels_per_mm, options.pixel_aspect, options.microns
        return write_targets(folder, blocks, *stated)
    return write_tracks(folder, blocks, run.conditions, archive)


def write_tracks(
    folder: Path, blocks: Iterable[pd.DataFrame], conditions: Conditions, archive: Archive | None
) -> dict[str, Any]:
    """The tables of `track`. Without an archive, as in a sweep, there are no `FURTHER` ones."""

    def keep(name: str, rows: pd.DataFrame) -> None:
        if archive:
            append_csv(folder / name, rows)
            write_files(folder, pictures_of(name, rows))

    table = report(blocks, conditions, functools.partial(append_tracks, folder), keep, archive)
    write_table(folder / SUMMARY, table)
    return {"tracks": len(table)}


def pictures_of(name: str, rows: pd.DataFrame) -> dict[str, bytes]:
    """The files that are drawn from a table of this name."""
    if name != LINEAGE:
        return {}
    from trackjax.viz.lineage import lineage_png  # matplotlib is slow to import

    return {_TREES: lineage_png(rows)}


def write_targets(
    folder: Path,
    blocks: Iterable[pd.DataFrame],
    origin: float,
    pixels_per_mm: float | None,
    pixel_aspect: float,
    microns: bool,
) -> dict[str, Any]:
    """`tracks.csv`, and a file of boxes for each target."""
    lost = 0
    for rows in blocks:
        append_csv(folder / "tracks.csv", tidy(rows, pixels_per_mm, pixel_aspect, microns))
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
