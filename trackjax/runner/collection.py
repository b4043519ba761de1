"""The one table of a folder of runs."""

from pathlib import Path

import pandas as pd

from trackjax.io.atomic import refuse_existing
from trackjax.io.folders import describe_run, list_folder
from trackjax.io.tables import read_table, write_table
from trackjax.runner.tables import SUMMARY

_HEADER = b"sequence,id,first_frame,"


def has_summary(out: Path) -> bool:
    """Whether the folder's summary is one of several runs."""
    if not (out / SUMMARY).is_file():
        return False
    with (out / SUMMARY).open("rb") as file:
        return file.readline().replace(b'"', b"").startswith(_HEADER)


def require_free(out: Path, overwrite: bool) -> None:
    """Refuses to replace a summary that is not a data set's."""
    refuse_existing(out / SUMMARY, overwrite=overwrite or has_summary(out))


def runs_in(out: Path) -> list[Path]:
    """The runs of `track` in a folder."""
    entries = list_folder(out) if out.is_dir() else []
    return [path for path in entries if describe_run(path).get("command") == "track"]


def write_summary(out: Path) -> None:
    """Joins the summaries of the finished runs in a folder."""
    whole = (run for run in runs_in(out) if describe_run(run).get("complete"))
    tables = {run.name: read_table(run / SUMMARY, []) for run in whole if (run / SUMMARY).exists()}
    if tables:
        some = {name: table for name, table in tables.items() if len(table)} or tables
        write_table(out / SUMMARY, pd.concat(some, names=["sequence"]).reset_index(0))
