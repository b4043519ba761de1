"""The one table of a folder of runs."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from trackjax.io.destination import Destination
from trackjax.io.folders import describe_run, list_folder
from trackjax.io.tables import read_table, write_table
from trackjax.io.text import legible
from trackjax.runner.tables import SUMMARY

_HEADER = b"sequence,id,first_frame,"


def has_summary(out: Path) -> bool:
    """Whether the folder's summary is one of several runs."""
    if not (out / SUMMARY).is_file():
        return False
    with (out / SUMMARY).open("rb") as file:
        return file.readline().replace(b'"', b"").startswith(_HEADER)


def require_free(out: Path, inputs: Iterable[Path], overwrite: bool = False) -> None:
    """Stops before the work if the summary could not be written. It needs no --overwrite."""
    _destination(out, inputs).require_free([SUMMARY], overwrite or has_summary(out))


def _destination(out: Path, inputs: Iterable[Path] = ()) -> Destination:
    return Destination(out, inputs, older=lambda _: has_summary(out))


def runs_in(out: Path) -> list[Path]:
    """The runs of `track` in a folder."""
    entries = list_folder(out) if out.is_dir() else []
    return [path for path in entries if describe_run(path).get("command") == "track"]


def write_summary(out: Path) -> None:
    """Joins the summaries of the finished runs in a folder."""
    whole = (run for run in runs_in(out) if describe_run(run).get("complete"))
    tables = {
        legible(run.name): read_table(run / SUMMARY, [])
        for run in whole
        if (run / SUMMARY).exists()
    }
    if tables:
        some = {name: table for name, table in tables.items() if len(table)} or tables
        with _destination(out).drafting(overwrite=True) as drafts:
            write_table(drafts / SUMMARY, pd.concat(some, names=["sequence"]).reset_index(0))
