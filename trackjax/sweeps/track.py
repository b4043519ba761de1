"""Sweeping `track`."""

import dataclasses
import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from typing import Any

from trackjax import settings
from trackjax.errors import InputError, Unworkable
from trackjax.io.checks import open_sequence, require_positive
from trackjax.io.frames import FrameSource
from trackjax.io.results import append_tracks, tidy
from trackjax.io.sequences import Sequence
from trackjax.multi.calibrate.plan import surveyed
from trackjax.runner.track import jobs
from trackjax.runner.track.options import Options
from trackjax.runner.track.presets import Preset, choose_bank, choose_settings
from trackjax.runner.track.rows import final_rows
from trackjax.sweeps.batches import Lane, combine, run_lanes
from trackjax.sweeps.inputs import describe_inputs, remember_by_identity
from trackjax.sweeps.subject import DIVERGED, Batch, Row, Trial, finish_run

_BY_IDENTITY = {"hota": 1, "idf1": 1, "mota": 1, "id_recall": 1, "id_switches": -1}
_BY_OVERLAP = dict.fromkeys(["paper_recall_auc", "paper_motp_auc", "paper_recall", "paper_motp"], 1)
_BY_OVERLAP |= {"recall": 1, "precision": 1, "motp": 1}
_SURVEYS_KEPT = 64


class TrackSweep:
    def __init__(self, sequences: list[Sequence], **options: Any) -> None:
        self.options = chosen = Options(**options)
        self.sequences = {sequence.name: sequence for sequence in sequences}
        self.names = list(self.sequences)
        self.scored = all(s.truth and not s.has_one_target for s in sequences)
        if not self.scored and (lone := [s for s in sequences if s.truth and not s.has_one_target]):
            raise InputError(f"{lone[0].name} has truth and others have none; sweep them apart")
        self.metrics = _BY_IDENTITY | _BY_OVERLAP
        if any(sequence.kind == "neovision2" for sequence in sequences):
            self.metrics = _BY_OVERLAP  # its truth has no identities
        elif chosen.preset == "paper":
            self.metrics = _BY_OVERLAP | _BY_IDENTITY  # which reports clutter too, by design
        self.defaults = settings.with_stages(*choose_settings(chosen.preset, chosen.changes))
        self.defaults |= {
            "filters": None,
            "seed": chosen.seed,
            "scale": float(chosen.scale or "nan"),
        }
        self._bank = remember_by_identity(functools.partial(choose_bank, chosen.preset))
        self._open = functools.lru_cache(1)(self._open_source)
        self._survey = functools.lru_cache(_SURVEYS_KEPT)(self._look_over)

    def identity(self) -> dict[str, Any]:
        plain = ["preset", "causal", "object_size", "objects", "fps", "pixels_per_mm"]
        hints = [self.options.hints(self._open(name)) for name in self.names]
        return {
            **{name: getattr(self.options, name) for name in plain},
            **describe_inputs(self.sequences.values(), self.options.frames),
            **hints[0].identity(),
        }

    def load(self, values: Mapping[str, Any]) -> Trial:
        changes = {**(self.options.changes or {}), **values}
        bank = self._bank(changes.pop("filters", self.options.filters))
        seed, scale = (changes.pop(n, getattr(self.options, n)) for n in ("seed", "scale"))
        require_positive(scale=scale)
        spec, hparams, *linking = choose_settings(self.options.preset, changes)
        return Trial(spec, hparams, bank, seed, scale, linking)

    def flags(self, values: Mapping[str, Any]) -> dict[str, Any]:
        names = ["preset", "filters", "scale", "causal", "object_size", "objects"]
        return {name: values.get(name, getattr(self.options, name)) for name in names}

    def run(self, name: str, batch: Batch) -> Callable[[], list[Row]]:
        source, trials = self._open(name), batch.trials
        options = dataclasses.replace(self.options, scale=trials[0].scale)
        found = [
            self._survey(name, t.spec, surveyed(t.hparams) if t.linking else None, t.scale)
            for t in trials
        ]
        # Settings may lead the survey to different resolutions, which cannot share a program.
        alike: dict[Hashable, list[int]] = defaultdict(list)
        for index, (plan, warm_up) in enumerate(found):
            alike[plan and (plan.spec, plan.scale, plan.blur), warm_up].append(index)
        lanes: dict[int, Lane] = {}
        for members in alike.values():
            each = [
                jobs.make_job(Preset(*trials[i][:3]), source, options, found[i]) for i in members
            ]
            job = combine(each, source, batch.width if len(alike) == 1 else 1, batch.most_bytes)
            job = jobs.run_up(job, source, options, found[members[0]])
            frames = itertools.islice(source.read(options.frames), job.warm_up, None)
            ran = run_lanes(job, frames, [batch.folders[i] for i in members], batch.tick)
            lanes |= dict(zip(members, ran, strict=True))
        return lambda: [
            self._write(name, trials[i], found[i], lanes[i], folder)
            for i, folder in enumerate(batch.folders)
        ]

    def _open_source(self, name: str) -> FrameSource:
        return open_sequence(self.sequences[name], self.options.fps)

    def _look_over(self, name: str, spec: Any, hparams: Any, scale: float | None) -> jobs.Findings:
        options = dataclasses.replace(self.options, scale=scale)
        return jobs.look_over(spec, hparams, self._open(name), options)[0]

    def _write(
        self, name: str, trial: Trial, findings: jobs.Findings, lane: Lane, folder: Path
    ) -> Row:
        if lane.diverged:
            return DIVERGED
        rate, identities = jobs.frame_rate(findings, self.options), set[int]()
        try:
            blocks, _, facts = final_rows(lane.rows, rate, trial.linking, self.options)
        except Unworkable as error:
            return {"status": str(error)}
        for rows in blocks:
            append_tracks(folder, tidy(rows, self.options.pixels_per_mm))
            identities.update(rows["id"].unique())
        step = self.options.frames.step or 1
        frames = range(lane.first - findings.warm_up * step, lane.last + 1, step)
        record = {"command": "track", "preset": self.options.preset, "causal": facts["causal"]}
        row = finish_run(folder, self.sequences[name], frames, record, self.scored)
        return row | {"tracks": len(identities)}
