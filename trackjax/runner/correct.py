"""Writing a finished run again, with corrections, or other units, zones or rules."""

import dataclasses
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from trackjax import provenance
from trackjax.analysis.corrections import correct
from trackjax.analysis.crossings import Crossings
from trackjax.analysis.labels import label_images
from trackjax.analysis.measures import Conditions
from trackjax.analysis.rules import Rules
from trackjax.errors import InputError
from trackjax.io.folders import describe_run
from trackjax.io.given.corrections import Correction, read_corrections
from trackjax.io.given.drawings import drawing_for, name_zones
from trackjax.io.given.masks import Drawing, read_zones
from trackjax.io.runs.archive import Archive
from trackjax.io.runs.mask_folder import MASKS, write_masks
from trackjax.io.runs.run_folder import RECORD, RunFolder
from trackjax.runner import collection, tables
from trackjax.runner.finished import REVIEW, Finished, describe_input, zone_files
from trackjax.runner.pictures import OVERLAY, draw_overlay, plot_paths
from trackjax.runner.review import renew_review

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
    microns: bool = False
    rules: Rules = Rules()


def correct_runs(path: Path, changes: Changes) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Corrects a run, or each of a folder of runs, and yields it with its record."""
    several = [] if changes.file or (path / RECORD).exists() else collection.runs_in(path)
    out = path if several else path.resolve().parent
    if together := collection.has_summary(out):
        collection.require_free(out, _given(changes), binned=bool(changes.rules.bin_seconds))
    for each in several:  # so that a missing drawing leaves every run as it was
        _drawing(changes, each)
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
        renew_review(run, folder.drafts, corrections.values())
        folder.require_free(sorted({draft.name for draft in folder.drafts.iterdir()} - {*earlier}))
        outdated = [*UNCORRECTED.values(), REVIEW]  # unless they have new drafts
        staying = [name for name in earlier if name not in outdated and (path / name).exists()]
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
            "save them all from its review page, or pass --overwrite to undo those"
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
    zones, zoned = _choose_zones(run, changes)
    record = run.record | changes.rules.given() | zoned
    stated = {"source_fps": changes.fps, "pixels_per_mm": changes.pixels_per_mm}
    stated |= {"microns": changes.microns}
    record |= {name: value for name, value in stated.items() if value}
    record |= {"fps_corrected": True} if changes.fps else {}
    rules = Rules.among(record)
    rules.check(record["source_fps"], archive.frames.step, record["pixels_per_mm"])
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
    microns = record.get("microns", False)
    conditions = Conditions(archive.frames.step, record["causal"], *units, zones, microns, rules)
    if corrections:
        with tempfile.TemporaryDirectory(dir=drafts) as work:
            tables.write_tracks(Path(work), tracked, conditions, archive)
            for name, kept in UNCORRECTED.items():
                Path(work, name).rename(drafts / kept)
    record |= tables.write_tracks(drafts, rows, conditions, archive)
    tables.write_files(drafts, _crossings(rows, earlier, archive.frames.step) | zone_files(zones))
    plot_paths(drafts, record, archive.picture, zones)
    if changes.save_masks or MASKS in earlier:
        write_masks(drafts, label_images(archive, rows))
    if overlay:
        draw_overlay(drafts / OVERLAY, drafts, record, source, label_images(archive, rows))
    return record


def _choose_zones(run: Finished, changes: Changes) -> tuple[np.ndarray | None, dict[str, Any]]:
    """The zones, and the record's entries for them. New zones do not take the old ones' names."""
    drawing = _drawing(changes, run.folder)
    zones = run.zones() if drawing is None else read_zones(drawing, *run.archive.size)
    names = name_zones(changes.rules.zone_names, zones, drawing)
    if drawing is None:
        names = dict(run.record.get("zone_names") or {}) | (names or {})
        names = name_zones(names, zones, None)
    return zones, {"zones": provenance.describe(zones), "zone_names": names}


def _drawing(changes: Changes, folder: Path) -> Drawing | None:
    sequence = describe_run(folder).get("sequence", folder.resolve().name)
    return drawing_for(changes.zones, "zones", sequence) if changes.zones else None


def _crossings(
    rows: Iterable[pd.DataFrame], earlier: list[str], step: int
) -> dict[str, bytes | pd.DataFrame]:
    """The crossings, if the run has them."""
    if "crossings.csv" not in earlier:
        return {}
    crossings = Crossings(step)
    for block in rows:
        crossings.add(block.assign(region=block.get("region", 1)))
    return {"crossings.csv": crossings.table()}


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
