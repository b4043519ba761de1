"""A sweep's folder. Only the first process opens it."""

import shutil
from pathlib import Path
from typing import Any, Self

import pandas as pd

from trackjax.columns import POOLED
from trackjax.io.runs.run_folder import RunFolder
from trackjax.io.tables import read_table, write_table
from trackjax.provenance import CODE
from trackjax.runner import hosts
from trackjax.runner.record import describe_machine
from trackjax.sweeps.inputs import describe_trials
from trackjax.sweeps.report import Design
from trackjax.sweeps.subject import RAW_ROWS, Row, Trial

TABLE, FLAGS, PLOT, RUNS = "results.csv", "best.flags", "sweep.png", "runs"
_BEST_BANK = "best.safetensors"


def run_path(out: Path, setting: int, sequence: str) -> Path:
    """Where a sweep keeps one run."""
    return out / RUNS / str(setting) / ("" if sequence == POOLED else sequence)


class SweepFolder:
    """Rows are made safe after each batch, and shown as `results.partial.csv` until the last."""

    def __init__(
        self,
        path: Path,
        design: Design,
        trials: list[Trial],
        keep: bool,
        overwrite: bool,
        inputs: list[Path],
    ) -> None:
        identity = design.identity() | {"trials_sha256": describe_trials(trials), "keep": keep}
        identity["code_sha256"] = CODE
        results = [TABLE, *[RUNS] * keep]
        extras = [FLAGS, PLOT, _BEST_BANK]
        self._folder = RunFolder(path, identity, results, overwrite, extras, inputs)
        self._design, self._keep, self._rows = design, keep, list[Row]()

    def __enter__(self) -> Self:
        self._folder.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._folder.__exit__()

    def done(self) -> list[tuple[int, str]]:
        """The setting and sequence of each row that need not be run."""
        if self._folder.finished:
            table = read_table(self._folder.path / TABLE, text=["sequence"])
            self._rows = table.drop(columns=[*self._design.varied, "split"]).to_dict("records")
        else:
            self._folder.resume()
            self._rows = [row for rows in self._folder.rows for row in rows.to_dict("records")]
        return [(row["setting"], row["sequence"]) for row in self._rows]

    def clear(self, setting: int, sequence: str) -> Path:
        """An empty folder for one run."""
        path = run_path(self._folder.work, setting, sequence)
        if hosts.is_first():
            shutil.rmtree(path, ignore_errors=True)
            path.mkdir(parents=True)
        return path

    def add(self, settings: list[int], sequence: str, rows: list[Row]) -> None:
        """Stores a batch's rows."""
        for setting in settings:
            path = run_path(self._folder.work, setting, sequence)
            (path / RAW_ROWS).unlink(missing_ok=True)
            if not self._keep:
                shutil.rmtree(path)
        table = pd.DataFrame(rows).assign(setting=settings, sequence=sequence)
        self._folder.rows.append(table)
        self._folder.checkpoint([], {})
        self._rows += table.to_dict("records")
        write_table(self._folder.drafts / TABLE, self._design.tabulate(self._rows))
        self._folder.publish({}, complete=False)

    def finish(self) -> list[Row]:
        """Writes the results, unless they are there already, and returns every row."""
        if self._folder.finished:
            return self._rows
        drafts, design = self._folder.drafts, self._design
        swept = design.summarise(self._rows)
        write_table(drafts / TABLE, swept.table)
        record: dict[str, Any] = {"best": swept.best, **describe_machine()}
        if swept.best is not None:
            design.plot(swept.table).savefig(drafts / PLOT)
            if text := design.flag_file(swept.setting, drafts, self._folder.path, _BEST_BANK):
                (drafts / FLAGS).write_text(text, "utf-8", "surrogateescape")
        if self._keep:  # a copy, so that a kill from here on loses nothing
            shutil.copytree(self._folder.work / RUNS, drafts / RUNS)
        self._folder.publish(record, complete=True)
        return self._rows
