"""What a sweep was asked, and what its rows say: the table, the best setting and its flags."""

import dataclasses
import functools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from trackjax import settings
from trackjax.errors import InputError
from trackjax.filters.bank import FilterBank
from trackjax.io.banks import SHIPPED, save_bank
from trackjax.sweeps.grid import Setting
from trackjax.sweeps.inputs import name_of
from trackjax.sweeps.subject import Row, Subject

_FILES = ("filters", "weights")


@dataclasses.dataclass(frozen=True)
class Swept:
    """What `sweep` found."""

    table: pd.DataFrame = dataclasses.field(repr=False)
    """The rows of `results.csv`."""
    metric: str
    best: dict[str, Any] | None = None
    """The varied settings of the best one, or None if no setting has a score on every sequence."""
    setting: int = -1
    """Its first number in the table."""
    scores: dict[str, float] = dataclasses.field(default_factory=dict)
    """Its mean `metric` on the sequences to "tune" on, and on those to "report" on."""

    def to_dataframe(self) -> pd.DataFrame:
        return self.table.copy()


class Design:
    """A sweep's settings and sequences, and how the best is chosen."""

    def __init__(
        self,
        command: str,
        subject: Subject,
        grid: list[Setting],
        fixed: Mapping[str, Any],
        tune: list[str],
        metric: str | None,
    ) -> None:
        self.command, self.subject, self.grid = command, subject, grid
        self.fixed = settings.parse(fixed, subject.defaults)
        self.tune, self.metric = tune or subject.names, metric or next(iter(subject.metrics))
        self.varied = list(dict.fromkeys(name for setting in grid for name in setting))
        if both := [name for name in self.varied if name in fixed]:
            raise InputError(f"{both[0]} is both set and varied")
        if self.metric not in subject.metrics:
            raise InputError(f"unknown metric {metric!r}; there are: {', '.join(subject.metrics)}")
        if unknown := [name for name in self.tune if name not in subject.names]:
            raise InputError(
                f"cannot tune on {unknown[0]!r}; there are: {', '.join(subject.names)}"
            )

    def identity(self) -> dict[str, Any]:
        labels = self._labels.astype(object)
        return {
            "command": f"sweep {self.command}",
            "varied": {name: labels[name].dropna().unique().tolist() for name in self.varied},
            "set": {n: name_of(v) if callable(v) else v for n, v in self.fixed.items()},
            "tune": self.tune,
            "metric": self.metric,
            **self.subject.identity(),
        }

    def tabulate(self, rows: list[Row]) -> pd.DataFrame:
        """A row for each setting and sequence, in their order."""
        table = pd.DataFrame(rows).dropna(axis="columns", how="all")
        table = table.assign(place=table["sequence"].map(self.subject.names.index))
        table = table.sort_values(["setting", "place"], ignore_index=True).drop(columns="place")
        table["split"] = table["sequence"].isin(self.tune).map({True: "tune", False: "report"})
        table = table.join(self._labels, on="setting")
        first = ["setting", *self.varied, "sequence", "split", "status"]
        return table[first + [name for name in table if name not in first]]

    def summarise(self, rows: list[Row]) -> Swept:
        """Ranks settings by their mean over the tuning sequences and the seeds."""
        table = self.tabulate(rows)
        if self.metric not in table:
            return Swept(table, self.metric)
        names = [name for name in self.varied if name != "seed"]
        alike = table.groupby(names or (lambda _: 0), dropna=False)["setting"].transform("min")
        # A setting that failed anywhere gets no mean, so it cannot win by skipping a hard sequence.
        by_split = table.groupby([alike, "split"])[self.metric]
        means = by_split.mean().where(by_split.count() == by_split.size()).unstack()
        if means["tune"].isna().all():
            return Swept(table, self.metric)
        index = int((self.subject.metrics[self.metric] * means["tune"]).idxmax())
        best = {name: choice.label for name, choice in self.grid[index].items() if name != "seed"}
        return Swept(table, self.metric, best, index, means.loc[index].to_dict())

    def plot(self, table: pd.DataFrame) -> Any:
        from trackjax.sweeps.plot import sweep_plot  # matplotlib is slow to import

        return sweep_plot(table, self.varied, self.metric, self.subject.metrics[self.metric] > 0)

    def flag_file(self, setting: int, drafts: Path, out: Path, bank_name: str) -> str | None:
        """The flags that repeat a setting, or None if it has a function that no flag can spell.

        A bank that was given as an array is saved as `bank_name`, in the drafts for `out`.
        """
        values = self.fixed | {name: choice.value for name, choice in self.grid[setting].items()}
        stages = {name: value for name, value in values.items() if callable(value)}
        if any(v is not self.subject.defaults[n] or n in self.fixed for n, v in stages.items()):
            return None
        flags = self.subject.flags(values)
        if isinstance(bank := flags.get("filters"), FilterBank):
            save_bank(drafts / bank_name, bank, {"command": "sweep"})
            flags["filters"] = out / bank_name
        for name in _FILES:  # so that the flags work from any folder
            if flags.get(name) and flags[name] not in SHIPPED:
                flags[name] = Path(os.fspath(flags[name])).expanduser().absolute()
        given = {n: v for n, v in flags.items() if v or (n in ("channel", "z") and v == 0)}
        lines = [f"--{name}={value}" for name, value in given.items()]
        others = values.keys() - {"seed", *flags, *stages}
        lines += [f"--set={name}={value}" for name, value in values.items() if name in others]
        return "\n".join(lines) + "\n"

    @functools.cached_property
    def _labels(self) -> pd.DataFrame:
        defaults = {name: self.subject.defaults[name] for name in self.varied}
        defaults = {
            n: name_of(value) if callable(value) else value for n, value in defaults.items()
        }
        rows = [defaults | {name: each.label for name, each in s.items()} for s in self.grid]
        return pd.DataFrame(rows)
