"""Writing a finished run again, with corrections, other units or other zones."""

import dataclasses
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from trackjax import provenance
from trackjax.analysis.corrections import correct
from trackjax.analysis.crossings import Crossings
from trackjax.analysis.labels import label_images
from trackjax.analysis.lineage import Lineage
from trackjax.analysis.measures import Conditions
from trackjax.errors import InputError
from trackjax.io.archive import Archive
from trackjax.io.corrections import Correction, read_corrections
from trackjax.io.mask_folder import MASKS, write_masks
from trackjax.io.masks import read_zones
from trackjax.io.run_folder import RECORD, RunFolder
from trackjax.runner import collection, tables
from trackjax.runner.finished import Finished, describe_input, zone_files
from trackjax.runner.pictures import OVERLAY, draw_overlay, plot_paths

UNCORRECTED = {
    "tracks.csv": "tracks.uncorrected.csv",
    "tracks.txt": "tracks.uncorrected.txt",
    "summary.csv": "summary.uncorrected.csv",
}


class Changes(NamedTuple):
    """What is None stays as the run has it."""

    file: Path | None = None
    """Of corrections, which are made to the uncorrected result."""
    fps: float | None = None
    pixels_per_mm: float | None = None
    zones: str | None = None
    video: str | None = None
    overlay: bool = False
    save_masks: bool = False
    overwrite: bool = False


def correct_runs(path: Path, changes: Changes) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Corrects a run, or each of a folder of runs, and yields it with its record."""
    several = [] if changes.file or (path / RECORD).exists() else collection.runs_in(path)
    out = path if several else path.resolve().parent
    if together := collection.has_summary(out):
        collection.require_free(out, _given(changes))
    try:
        for each in several or [path]:
            yield each, _correct_run(each, changes)
    finally:
        if together:
            collection.write_summary(out)


def _given(changes: Changes) -> list[Path]:
    return [Path(each) for each in (changes.file, changes.zones, changes.video) if each]


def _correct_run(path: Path, changes: Changes) -> dict[str, Any]:
    """Replaces a run's results once all of the new ones are written, and returns its record."""
    Finished.open(path, unfinished=True)  # before a lock is left in what may be no run
    with RunFolder.amend(path, changes.overwrite, _given(changes)) as folder:
        run = Finished.open(path, unfinished=True)
        earlier = [name for name in run.record["files"] if name != RECORD]
        corrections = _choose_corrections(run, changes)
        record = _write(folder.drafts, run, changes, corrections, earlier)
        folder.require_free(sorted({draft.name for draft in folder.drafts.iterdir()} - {*earlier}))
        staying = [n for n in earlier if n not in UNCORRECTED.values() and (path / n).exists()]
        return folder.publish(record, complete=True, staying=staying)


def _choose_corrections(run: Finished, changes: Changes) -> dict[str, Correction]:
    if changes.file is None:
        return run.corrections
    corrections = read_corrections(changes.file, run.record["archive_id"])
    correct(run.archive.rows, run.archive.frames, corrections)  # whose errors say more
    dropped = set(run.corrections.values()).difference(corrections.values())
    if dropped and not changes.overwrite:
        raise InputError(
            f"{changes.file} lacks {len(dropped)} of the corrections that {run.folder} has; "
            "save them all from a new `review`, or pass --overwrite to undo those"
        )
    return corrections


def _write(
    drafts: Path,
    run: Finished,
    changes: Changes,
    corrections: dict[str, Correction],
    earlier: list[str],
) -> dict[str, Any]:
    """Writes all that depends on the rows, and returns the new record."""
    archive = run.archive
    zones = read_zones(changes.zones, *archive.size) if changes.zones else run.zones()
    record = dict(run.record)
    stated = {"source_fps": changes.fps, "pixels_per_mm": changes.pixels_per_mm}
    record |= {name: value for name, value in stated.items() if value}
    record |= {"fps_corrected": True} if changes.fps else {}
    record |= {"zones": provenance.describe(zones)}
    record |= {"corrections": [each._asdict() for each in corrections.values()]}
    if changes.save_masks and archive.cover is None:
        raise InputError(f"{run.folder} has no masks to save, since its tracker gave none")
    overlay = changes.overlay or OVERLAY in earlier
    if overlay or changes.video:
        source = dataclasses.replace(run, record=record).video(changes.video)
        record |= describe_input(changes.video)

    tracked = _Retimed(archive, record["source_fps"]) if "fps_corrected" in record else archive.rows
    rows = correct(tracked, archive.frames, corrections)
    units = record["pixels_per_mm"], record["pixel_aspect"]
    conditions = Conditions(archive.frames.step, record["causal"], *units, zones)
    if corrections:
        tables.write_tracks(drafts, tracked, conditions)
        for name, kept in UNCORRECTED.items():
            (drafts / name).rename(drafts / kept)
    record |= tables.write_tracks(drafts, rows, conditions)
    tables.write_files(drafts, _relations(rows, earlier, archive.frames.step) | zone_files(zones))
    plot_paths(drafts, record, archive.picture, zones)
    if changes.save_masks or MASKS in earlier:
        write_masks(drafts, label_images(archive, rows))
    if overlay:
        draw_overlay(drafts / OVERLAY, drafts, record, source, label_images(archive, rows))
    return record


def _relations(
    rows: Iterable[pd.DataFrame], earlier: list[str], step: int
) -> dict[str, bytes | pd.DataFrame]:
    """The crossings and the lineage, if the run has them."""
    files: dict[str, bytes | pd.DataFrame] = {}
    if "crossings.csv" in earlier:
        crossings = Crossings(step)
        for block in rows:
            crossings.add(block.assign(region=block.get("region", 1)))
        files["crossings.csv"] = crossings.table()
    if "lineage.csv" in earlier:
        lineage = Lineage()
        for block in rows:
            lineage.add(block)
        files |= lineage.files()
    return files


@dataclasses.dataclass(frozen=True)
class _Retimed:
    """An archive's rows, timed as if the run had been given this rate."""

    archive: Archive
    fps: float

    def __iter__(self) -> Iterator[pd.DataFrame]:
        steps = self.archive.steps
        for block in self.archive.rows:
            frames = block["frame"].to_numpy(int)
            yield block.assign(time_s=(np.take(steps, frames) if steps else frames) / self.fps)
