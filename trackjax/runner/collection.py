"""The joint tables of a folder of runs."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from trackjax.analysis.report import BINS
from trackjax.io.destination import Destination
from trackjax.io.folders import describe_run, list_folder
from trackjax.io.runs.results import read_csv_chunks
from trackjax.io.tables import append_csv, read_table, write_table
from trackjax.io.text import legible
from trackjax.runner.tables import SUMMARY

_HEADER = b"sequence,id,first_frame,"


def has_summary(out: Path) -> bool:
    """Whether the folder's summary is one of several runs."""
    return _begins(out / SUMMARY, _HEADER)


def _begins(path: Path, header: bytes) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.readline().replace(b'"', b"").startswith(header)


def _has_bins(out: Path) -> bool:
    return _begins(out / BINS, b"sequence,id,start_s,")


def require_free(
    out: Path, inputs: Iterable[Path], overwrite: bool = False, binned: bool = False
) -> None:
    """Stops before the work if the tables could not be written. They need no --overwrite."""
    destination = _destination(out, inputs)
    destination.require_free([SUMMARY], overwrite or has_summary(out))
    if binned or _has_bins(out):
        destination.require_free([BINS], overwrite=True)


def _destination(out: Path, inputs: Iterable[Path] = ()) -> Destination:
    return Destination(out, inputs, older=lambda path: path.name == SUMMARY and has_summary(out))


def runs_in(out: Path) -> list[Path]:
    """The runs of `track` in a folder."""
    entries = list_folder(out) if out.is_dir() else []
    return [path for path in entries if describe_run(path).get("command") == "track"]


def write_summary(out: Path) -> None:
    """Joins the summaries, and any bins, of the finished runs in a folder."""
    whole = [run for run in runs_in(out) if describe_run(run).get("complete")]
    tables = {
        legible(run.name): read_table(run / SUMMARY, [])
        for run in whole
        if (run / SUMMARY).exists()
    }
    if tables:
        some = {name: table for name, table in tables.items() if len(table)} or tables
        stale = [BINS] if _has_bins(out) else []
        with _destination(out).drafting(overwrite=True, stale=stale) as drafts:
            write_table(drafts / SUMMARY, pd.concat(some, names=["sequence"]).reset_index(0))
            _join_bins(drafts / BINS, [run for run in whole if BINS in describe_run(run)["files"]])


def _join_bins(path: Path, runs: list[Path]) -> None:
    """A chunk at a time, since bins grow with the videos' lengths."""
    present = [run for run in runs if (run / BINS).exists()]
    names = (name for run in present for name in pd.read_csv(run / BINS, nrows=0))
    columns = list(dict.fromkeys(["sequence", *names]))
    for run in present:
        for rows in read_csv_chunks(run / BINS):
            rows = rows.astype({"first_frame": "Int64", "last_frame": "Int64"})
            append_csv(path, rows.assign(sequence=legible(run.name)).reindex(columns=columns))
