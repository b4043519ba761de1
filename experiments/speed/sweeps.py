"""A sweep of 16 settings beside 16 single runs. Both write their boxes, and neither is scored."""

import dataclasses
import functools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import trackjax
from experiments.peak_memory import peak_mb
from experiments.speed.measuring import Inputs, Rows, seconds
from trackjax.interface import Options
from trackjax.io.annotations import read_target_boxes
from trackjax.runner.record import run_to_folder
from trackjax.training.learn_filters import learn_filters

_SETTINGS = 16
# At its usual size, one sweep of this preset would take a quarter of an hour.
_SMALL_VGGM = {"candidates": 32, "stored_positives": 16, "stored_negatives": 32}
_SMALL_VGGM |= {"mined_negatives": 32, "batch_positives": 8, "batch_negatives": 16}
_SMALL_VGGM |= {"first_updates": 1, "update_steps": 1}


class Case(NamedTuple):
    command: str
    options: dict[str, Any]
    varied: tuple[str, float, float]
    frames: int
    single: Callable[[Path], Any]


def measure(inputs: Inputs) -> Rows:
    rows = []
    for name, case in _cases(inputs):
        sequence = inputs.target if case.command == "follow" else inputs.scene
        assert sequence is not None
        vary = {case.varied[0]: np.linspace(*case.varied[1:], _SETTINGS)}
        bare = [dataclasses.replace(sequence, truth=None)]
        swept = functools.partial(trackjax.sweep, case.command, bare, vary, **case.options)
        alone, together = (_when_compiled(work) for work in (case.single, swept))
        rows.append(
            {
                "sweep": name,
                "single_seconds": alone,
                "sweep_seconds": together,
                "share_of_16_runs": together / (_SETTINGS * alone),
                "setting_frames_per_second": _SETTINGS * case.frames / together,
                "peak_mb_so_far": peak_mb(),
            }
        )
    return rows


def _cases(inputs: Inputs) -> Iterator[tuple[str, Case]]:
    video = Path(str(inputs.scene.frames))

    def case(command: str, path: Path, varied: Any, count: int, **options: Any) -> Case:
        chosen = Options.of(command, **options)
        return Case(
            command, options, varied, count, lambda out: [*run_to_folder(path, out, chosen)]
        )

    track = functools.partial(case, "track", video)

    def follow(varied: Any, count: int, **options: Any) -> Case:
        assert target is not None
        options |= {"box": read_target_boxes(target)[0], "frames": slice(count)}
        return case("follow", Path(str(target.frames)), varied, count, **options)

    def learn(out: Path) -> Any:
        return learn_filters([video], out / "bank", **training)

    yield "track, paper", track(("shape_gain", 0.2, 0.4), 39, preset="paper", frames=slice(39))
    training: dict[str, Any] = {"changes": {"steps": 300}, "frames": slice(10)}
    yield "CRBM", Case("learn-filters", training, ("sparsity", 0.001, 0.004), 300, learn)
    if target := inputs.target:
        yield "follow", follow(("scale_gain", 0.4, 0.8), 48)
        yield (
            "follow, paper",
            follow(("mmd_weight", 0, 0.3), 6, preset="paper", changes=_SMALL_VGGM),
        )


def _when_compiled(work: Callable[[Path], Any]) -> float:
    """The time of a second run, which finds its programs in memory."""
    with tempfile.TemporaryDirectory() as folder:
        work(Path(folder, "first"))
        return seconds(work, Path(folder, "second"))
