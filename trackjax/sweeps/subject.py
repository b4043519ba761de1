"""What a sweep needs to know of the command that it sweeps."""

from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

Row = dict[str, Any]
"""One setting's figures on one sequence. Its `status` is "ok", or else says what went wrong."""
DIVERGED: Row = {"status": "diverged"}
SCORES, RAW_ROWS = "scores.json", "rows.npy"


class Trial(NamedTuple):
    """One setting, checked and loaded."""

    spec: Any
    hparams: Any
    weights: Any
    seed: int
    scale: float | None
    others: Any = ()
    """Whatever else decides its result."""
    setup: Any = None
    """A tracker's `Setup`."""

    @property
    def group(self) -> Hashable:
        """Trials that agree in this can share a compiled program."""
        return self.spec, self.scale, tuple(map(np.shape, jax.tree.leaves(self.weights)))


class Batch(NamedTuple):
    """Trials of one group, to be run together."""

    trials: list[Trial]
    folders: list[Path]
    """Where the first process is to write each one's files."""
    width: int
    """The lanes to fill, so that a short last batch needs no program of its own."""
    most_bytes: float
    tick: Callable[[], Any]
    """Is called after each chunk of work, so that the progress bar's clock runs."""


class Subject(Protocol):
    """A command on some input, under the options that are not varied."""

    names: list[str]
    """The sequences. Each gets a row for every setting."""
    metrics: Mapping[str, int]
    """The figures that can rank settings, the usual one first: 1 if more is better, else -1."""
    defaults: Mapping[str, Any]
    """All that can be varied, with the values that hold otherwise."""
    scored: bool
    """False if the files that a run writes are its only result."""

    def identity(self) -> dict[str, Any]:
        """What decides the results, besides the trials."""

    def load(self, values: Mapping[str, Any]) -> Trial:
        """The trial with these of the `defaults` changed."""

    def run(self, name: str, batch: Batch) -> Callable[[], list[Row]]:
        """Does the devices' work. The first process then calls the result, to write and score."""

    def flags(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """The command's own flags, besides `--set`, that repeat a setting."""
