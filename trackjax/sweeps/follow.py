"""Sweeping `follow`."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax

from trackjax import settings
from trackjax.errors import InputError
from trackjax.io.checks import require_positive
from trackjax.io.sequences import Sequence
from trackjax.runner.follow import Options, make_job, open_targets, write_boxes
from trackjax.runner.follow_setup import Preset, choose_settings, choose_weights, make_key
from trackjax.sweeps.batches import Lane, combine, run_lanes
from trackjax.sweeps.inputs import describe_inputs
from trackjax.sweeps.subject import DIVERGED, Batch, Row, Trial, finish_run

_NETWORK = ("gate", "gate_source", "gate_size")
"""The settings that decide which layers are loaded."""


class FollowSweep:
    def __init__(self, sequences: list[Sequence], box: Any = None, **options: Any) -> None:
        if box is not None and len(sequences) > 1:
            raise InputError(f"--box is for one video, and there are {len(sequences)}")
        self.options, self.box = Options(**options), box
        self.sequences = {sequence.name: sequence for sequence in sequences}
        self.names, self.metrics = list(self.sequences), {"auc": 1, "precision": 1}
        self.scored = box is None  # the truth may be of another target than the given box
        chosen = choose_settings(self.options.preset, self.options.changes)
        self.defaults = settings.with_stages(*chosen)
        self.defaults |= {
            "weights": None,
            "seed": self.options.seed,
            "scale": float(self.options.scale or 1),
        }
        self._weights: dict[Any, Any] = {}

    def identity(self) -> dict[str, Any]:
        boxes = [open_targets(s, self.box, self.options)[1] for s in self.sequences.values()]
        return {
            **{name: getattr(self.options, name) for name in ("preset", "fps", "pixels_per_mm")},
            **describe_inputs(self.sequences.values(), self.options.frames),
            "boxes": [each.tolist() for each in boxes],
        }

    def load(self, values: Mapping[str, Any]) -> Trial:
        changes = {**(self.options.changes or {}), **values}
        names = ("weights", "seed", "scale")
        path, seed, scale = (changes.pop(name, getattr(self.options, name)) for name in names)
        require_positive(scale=scale)
        spec, hparams = choose_settings(self.options.preset, changes)
        key = path, *(getattr(spec, name, None) for name in _NETWORK)
        if key not in self._weights:
            self._weights[key] = choose_weights(spec, path)
        return Trial(spec, hparams, self._weights[key], seed, scale)

    def flags(self, values: Mapping[str, Any]) -> dict[str, Any]:
        names = ["preset", "weights", "scale"]
        return {name: values.get(name, getattr(self.options, name)) for name in names}

    def run(self, name: str, batch: Batch) -> Callable[[], list[Row]]:
        sequence, first = self.sequences[name], batch.trials[0]
        source, boxes = open_targets(sequence, self.box, self.options)
        job = make_job(Preset(*first[:3]), source, boxes, first.scale)
        each = [
            dataclasses.replace(
                job,
                hparams=trial.hparams,
                weights=trial.weights,
                state=job.state._replace(key=jax.random.key_data(make_key(trial.seed))),
            )
            for trial in batch.trials
        ]
        job = combine(each, source, batch.width, batch.most_bytes)
        lanes = run_lanes(job, source.read(self.options.frames), batch.folders, batch.tick)
        return lambda: [
            self._write(sequence, *pair) for pair in zip(lanes, batch.folders, strict=True)
        ]

    def _write(self, sequence: Sequence, lane: Lane, folder: Path) -> Row:
        if lane.diverged:
            return DIVERGED
        origin = sequence.origin if self.box is None else 0.0
        lost = write_boxes(folder, lane.rows, origin, self.options.pixels_per_mm)
        frames = range(lane.first, lane.last + 1, self.options.frames.step or 1)
        record = {"command": "follow", "preset": self.options.preset, "causal": True}
        return finish_run(folder, sequence, frames, record, self.scored) | {"lost_rows": lost}
