"""`trackjax.sweep`: checks everything, then runs what is left to do, a batch at a time."""

import contextlib
import dataclasses
import functools
import math
import os
import tempfile
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from pathlib import Path
from typing import Any

import jax
import psutil
from tqdm import tqdm

from trackjax.errors import InputError, Unworkable
from trackjax.io.sequences import Inputs, gather_sequences
from trackjax.runner import hosts
from trackjax.runner.setup import paths_among
from trackjax.runner.steps import TooLarge
from trackjax.sweeps.filters import FilterSweep
from trackjax.sweeps.folder import SweepFolder
from trackjax.sweeps.grid import Grid, expand
from trackjax.sweeps.report import Design, Swept
from trackjax.sweeps.subject import Batch, Subject, Trial
from trackjax.sweeps.trackers import TrackerSweep, scoring_of_objects, scoring_of_targets

SUBJECTS: dict[str, Any] = {
    "track": functools.partial(TrackerSweep, "track", scoring_of_objects),
    "follow": functools.partial(TrackerSweep, "follow", scoring_of_targets),
    "learn-filters": FilterSweep,
}
MOST_ROWS = 1_000_000
_LANES_PER_CPU, _LANES_PER_ACCELERATOR = 16, 128
"""How many settings one device runs together, unless they would not fit."""


def sweep(
    command: str,
    inputs: Inputs,
    vary: Grid | list[Grid],
    out: str | os.PathLike[str] | None = None,
    *,
    random: int | None = None,
    tune: Iterable[str] = (),
    metric: str | None = None,
    batch: int | None = None,
    keep: bool = False,
    overwrite: bool = False,
    **options: Any,
) -> Swept:
    """Runs `command` on every sequence under every combination of the values in `vary`.

    `random` draws that many settings instead. The best is the one with the best mean `metric` on
    the sequences named in `tune`, or on all. `batch` is the most settings on a device at once.
    With `out`, the sweep can be resumed, and `keep` stores each run. `options` are the command's.

    >>> small = {"preset": "paper", "changes": {"columns": 3, "rows": 2}, "frames": slice(10)}
    >>> swept = trackjax.sweep("track", "PETS09-S2L1", {"shape_gain": [0.2, 0.4]}, **small)
    >>> swept.table["shape_gain"].tolist()
    [0.2, 0.4]
    """
    if command not in SUBJECTS:
        raise InputError(f"cannot sweep {command!r}; there are: {', '.join(SUBJECTS)}")
    if batch is not None and batch < 1:
        raise InputError(f"a batch holds at least 1 setting, not {batch}")
    hosts.join()
    sequences = gather_sequences(inputs)
    if not sequences or len({sequence.name for sequence in sequences}) < len(sequences):
        raise InputError("a sweep needs at least one sequence, and no two of the same name")
    subject: Subject = SUBJECTS[command](sequences, **options)
    grid = expand(vary, subject.defaults, random, subject.defaults["seed"])
    if (rows := len(grid) * len(subject.names)) > MOST_ROWS:
        raise InputError(f"{rows:,} runs are past a sweep's limit of {MOST_ROWS:,}")
    tune = [tune] if isinstance(tune, str) else list(tune)
    design = Design(command, subject, grid, options.get("changes") or {}, tune, metric)
    trials = [subject.load({name: each.value for name, each in s.items()}) for s in grid]
    with contextlib.ExitStack() as stack:
        path = Path(out or stack.enter_context(tempfile.TemporaryDirectory())).expanduser()
        varied = (choice.value for setting in grid for choice in setting.values())
        given = paths_among([*options.values(), *varied])
        folder = SweepFolder(path, design, trials, keep or not subject.scored, overwrite, given)
        done = hosts.on_first(lambda: stack.enter_context(folder).done())
        bar = tqdm(
            desc="sweep", total=rows, initial=len(done), unit="run", disable=None, leave=False
        )
        runner = _Runner(subject, trials, folder, stack.enter_context(bar), batch)
        runner.run_all({(index, name) for index, name in done})
        return design.summarise(hosts.on_first(folder.finish))


@dataclasses.dataclass
class _Runner:
    subject: Subject
    trials: list[Trial]
    folder: SweepFolder
    bar: tqdm
    lanes: int | None

    def run_all(self, done: set[tuple[int, str]]) -> None:
        groups: dict[Hashable, list[int]] = defaultdict(list)
        for index, trial in enumerate(self.trials):
            groups[trial.group].append(index)
        budget = math.inf if self.lanes else hosts.on_first(memory_budget)
        usual = _LANES_PER_CPU if jax.default_backend() == "cpu" else _LANES_PER_ACCELERATOR
        for members in groups.values():
            most = (self.lanes or usual) * jax.device_count()
            for name in self.subject.names:
                left = [index for index in members if (index, name) not in done]
                while left:
                    try:
                        for chosen, width in _split(left, most):
                            self._run(name, chosen, width, budget)
                            left = left[len(chosen) :]
                    except TooLarge:
                        most = math.ceil(min(most, len(left)) / 2 / jax.device_count())
                        most *= jax.device_count()
            if len(groups) > 1:
                jax.clear_caches()  # or memory would grow with each group's program

    def _run(self, name: str, chosen: list[int], width: int, budget: float) -> None:
        # One setting on each device is the least that can be run, so it is tried whatever it needs.
        most_bytes = budget if width > jax.device_count() else math.inf
        folders = [self.folder.clear(index, name) for index in chosen]
        trials = [self.trials[index] for index in chosen]
        try:
            batch = Batch(trials, folders, width, most_bytes, self.bar.refresh)
            write = self.subject.run(name, batch)
        except TooLarge:
            raise
        except Unworkable as error:
            if len(chosen) > 1:  # halve, until the setting at fault is alone
                for half, width in _split(chosen, math.ceil(len(chosen) / 2)):
                    self._run(name, half, width, math.inf)
                return
            write = [{"status": str(error)}].copy
        hosts.on_first(lambda: self.folder.add(chosen, name, write()))
        self.bar.update(len(chosen))


def memory_budget() -> float:
    """The bytes that a batch may take on one device."""
    if limit := (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit"):
        return 0.8 * limit
    return psutil.virtual_memory().total / 4 / jax.local_device_count()


def _split(indices: list[int], most: int) -> Iterator[tuple[list[int], int]]:
    """Batches that are as even as can be, each with the width that all of them fill."""
    width = math.ceil(len(indices) / math.ceil(len(indices) / most))
    return ((indices[start : start + width], width) for start in range(0, len(indices), width))
