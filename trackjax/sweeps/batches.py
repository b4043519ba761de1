"""Several trackers' jobs as one, and how many fit in memory."""

import dataclasses
import operator
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

from trackjax.frame import make_frame
from trackjax.io.frames import FrameSource
from trackjax.io.run_folder import RowLog
from trackjax.runner import hosts
from trackjax.runner.stream import Job, stream
from trackjax.sweeps.lanes import stack

_LANES_PER_CPU, _LANES_PER_ACCELERATOR = 16, 128
RAW_ROWS = "rows.npy"
_BOX = ["width", "height"]


class Lane(NamedTuple):
    """What one setting made of a sequence."""

    rows: RowLog
    """Written in the first process only."""
    first: int
    last: int
    diverged: bool


def usual_lanes() -> int:
    """How many settings one device runs together, unless they would not fit."""
    return _LANES_PER_CPU if jax.default_backend() == "cpu" else _LANES_PER_ACCELERATOR


def memory_budget() -> float:
    """The bytes that a batch may take on one device."""
    if limit := (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit"):
        return 0.8 * limit
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 4 / jax.local_device_count()


def combine(jobs: list[Job], source: FrameSource, width: int, most_bytes: float) -> Job:
    """One job for several that differ only in their arrays. Its rows have a column `lane`."""
    first = jobs[0]
    frame = make_frame(first.prepare(np.zeros((source.height, source.width, 3), np.uint8)))
    arguments = [(job.hparams, job.weights, job.state) for job in jobs]
    lanes, hparams, weights, state = stack(first.step, first.spec, arguments, frame, width)

    def tabulate(outputs: Any) -> pd.DataFrame:
        picks = (operator.itemgetter(np.s_[:, lane]) for lane in range(len(jobs)))
        tables = (first.tabulate(jax.tree.map(pick, outputs)) for pick in picks)
        return pd.concat([rows.assign(lane=i) for i, rows in enumerate(tables)], ignore_index=True)

    return dataclasses.replace(
        first,
        step=lanes,
        hparams=hparams,
        weights=weights,
        state=state,
        tabulate=tabulate,
        halves=None,
        lift=lanes.lift,
        fetch=hosts.fetch,
        most_bytes=most_bytes,
    )


def run_lanes(
    job: Job, frames: Iterable[Any], folders: list[Path], tick: Callable[[], Any]
) -> list[Lane]:
    """Runs a combined job, whose settings' raw rows go to a folder each."""
    logs, count = [RowLog(folder / RAW_ROWS) for folder in folders], len(folders)
    sound, seen, state = np.ones(count, bool), list[int](), job.state
    for chunk in stream(job, frames):
        for lane, rows in chunk.rows.groupby("lane"):
            sound[lane] &= np.isfinite(rows[_BOX].to_numpy()).all()
            if hosts.is_first():
                logs[lane].append(rows.drop(columns="lane"))
        seen, state = [(seen or chunk.indices)[0], chunk.indices[-1]], chunk.state
        tick()
    are_finite = job.step.are_finite  # type: ignore[attr-defined]
    # Some of a state is NaN from the start, such as a time that is unknown.
    sound &= (are_finite(state) | ~are_finite(job.state)).all(0)[:count]
    return [Lane(log, seen[0], seen[1], not good) for log, good in zip(logs, sound, strict=True)]
