"""The host alone, with every compiled program replayed. No accelerator can make a run quicker."""

import collections
import contextlib
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from experiments.speed.measuring import Inputs, Rows
from experiments.speed.whole import detector_of
from trackjax.interface import Options
from trackjax.runner import hosts
from trackjax.runner.record import run_to_folder
from trackjax.runner.steps import Program

_ROUNDS = 3


def measure(inputs: Inputs) -> Rows:
    """Frames a second count decoding, rows, masks and logs. Seconds count the whole run."""
    hosts.tune_process(frames_in_parallel=True)  # as a command does
    options = Options.of("track", detector=detector_of(inputs, inputs.folder))
    rows, results = [], collections.defaultdict[Any, list[Any]](list)
    for turn in range(1 + _ROUNDS):
        with tempfile.TemporaryDirectory() as out, replaying(results, record=not turn):
            began = time.perf_counter()
            (record,) = run_to_folder(inputs.folder / "video.mp4", Path(out), options)
            seconds = time.perf_counter() - began
        rows.append({"frames_per_s": record["frames_per_second"], "whole_seconds": seconds})
    return rows[1:]


@contextlib.contextmanager
def replaying(results: dict[Any, list[Any]], record: bool) -> Iterator[None]:
    """Each stage gives its earlier `results` in turn, unless these are yet to be recorded."""
    run, turns = Program.__call__, collections.Counter[Any]()

    def call(program: Program, *own: Any) -> Any:
        if record:
            results[program.stage].append(run(program, *own))
        turns[program.stage] += 1
        return results[program.stage][turns[program.stage] - 1]

    # The cores are all the host's, as they are beside an accelerator.
    spare = mock.patch.object(hosts, "has_spare_cores", lambda: True)
    with mock.patch.object(Program, "__call__", call), spare:
        yield
