"""Sweeping `track` or `follow`, under any preset."""

import dataclasses
import functools
import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from trackjax import provenance, settings
from trackjax.errors import InputError, Unworkable
from trackjax.frame import Frame
from trackjax.interface import Calibration, KeyFrames, Options, Tracker, with_view
from trackjax.io.runs.run_folder import FORMAT_VERSION, RECORD, RowLog
from trackjax.io.sequences import Sequence
from trackjax.io.threads import in_parallel
from trackjax.metrics.paper import TABLE_THRESHOLD, THRESHOLDS
from trackjax.metrics.scoring import score_sequence
from trackjax.runner import hosts, setup
from trackjax.runner.run import Run
from trackjax.runner.stream import first_state, prepare_frames, stream
from trackjax.runner.tables import write_tables
from trackjax.sweeps.inputs import describe_inputs, remember_by_identity
from trackjax.sweeps.lanes import Lanes, stack
from trackjax.sweeps.subject import DIVERGED, RAW_ROWS, SCORES, Batch, Row, Trial

_BY_IDENTITY = {"hota": 1, "idf1": 1, "mota": 1, "id_recall": 1, "id_switches": -1}
_BY_OVERLAP = dict.fromkeys(["paper_recall_auc", "paper_motp_auc", "paper_recall", "paper_motp"], 1)
_BY_OVERLAP |= {"recall": 1, "precision": 1, "motp": 1}
_CALIBRATIONS_KEPT = 64


Scoring = tuple[bool, dict[str, int]]
"""Whether runs can be scored, and `Subject.metrics`."""


def scoring_of_targets(sequences: list[Sequence], options: Options) -> Scoring:
    """A run from a given box has no score, since the truth may be of another target."""
    return "boxes" not in options.own, {"auc": 1, "precision": 1}


def scoring_of_objects(sequences: list[Sequence], options: Options) -> Scoring:
    """Either every sequence has the truth of many objects, or none has."""
    annotated = [each for each in sequences if each.truth and not each.has_one_target]
    if 0 < len(annotated) < len(sequences):
        raise InputError(f"{annotated[0].name} has truth and others have none; sweep them apart")
    has_identities = all(each.kind != "neovision2" for each in sequences)
    return bool(annotated), (_BY_IDENTITY if has_identities else {}) | _BY_OVERLAP


class _Key(NamedTuple):
    """All that a calibration reads."""

    shared: Hashable
    """Those that agree in this are made together, as lanes."""
    lane: Hashable


class TrackerSweep:
    def __init__(
        self,
        command: str,
        scoring: Callable[[list[Sequence], Options], Scoring],
        sequences: list[Sequence],
        **keywords: Any,
    ) -> None:
        self.options = options = Options.of(command, **keywords)
        setup.require_one_video(options, sequences)
        setup.check_marks(options, sequences)
        self.tracker = tracker = setup.choose(options)
        self.sequences = {sequence.name: sequence for sequence in sequences}
        self.names = list(self.sequences)
        self.scored, metrics = scoring(sequences, options)
        self.metrics = dict(
            sorted(metrics.items(), key=lambda item: item[0] != tracker.runtime.metric)
        )
        groups = tracker.spec, tracker.hparams, tracker.linking
        self._flags: dict[str, Any] = {
            options.job.weights_option: None,
            "seed": options.seed,
            "scale": float(options.scale or "nan"),
            **{
                name: kind(options.own.get(name, 0)) if kind in (bool, int, float) else None
                for name, kind in tracker.runtime.options.items()
                if name != "boxes"
            },
        }
        changed = settings.override(options.changes or {}, *groups)
        self.defaults = settings.with_stages(*changed) | self._flags
        self._keywords = keywords
        self._weights = functools.cache(
            lambda spec: remember_by_identity(functools.partial(tracker.load_weights, spec))
        )
        self._calibrations: dict[_Key, Calibration] = {}
        self._refused: dict[_Key, Unworkable] = {}
        self._fingerprint = remember_by_identity(provenance.fingerprint)

    def identity(self) -> dict[str, Any]:
        checked = [setup.open_source(each, self.options)[1] for each in self.sequences.values()]
        plain = ["preset", "causal", "fps", "pixels_per_mm", "channel"]
        return {
            **{name: getattr(self.options, name) for name in plain},
            **{
                name: [provenance.describe(options.own.get(name)) for options in checked]
                for name in self.tracker.runtime.options
            },
            **describe_inputs(
                self.sequences.values(), self.options.frames, self.options.channel, self.options.z
            ),
            "stages_sha256": provenance.users_code(self.tracker.functions()),
        }

    def load(self, values: Mapping[str, Any]) -> Trial:
        flags = {name: value for name, value in values.items() if name in self._flags}
        varied = {name: value for name, value in values.items() if name not in flags}
        changes = {**(self.options.changes or {}), **varied}
        keywords = self._keywords | flags | {"changes": changes}
        options = Options.of(self.options.command, **keywords)
        loaded = setup.load(options, lambda spec, given: self._weights(spec)(given))
        own = {name: value for name, value in flags.items() if name in self.tracker.runtime.options}
        for sequence in self.sequences.values() if own else ():
            setup.open_source(sequence, options)
        others = loaded.linking, {name: provenance.describe(value) for name, value in own.items()}
        return Trial(*loaded[1:4], options.seed, options.scale, others, loaded)

    def flags(self, values: Mapping[str, Any]) -> dict[str, Any]:
        options = self.options
        plain = {
            name: value for name, value in options.own.items() if isinstance(value, int | float)
        }
        fixed = {"preset": options.preset, "causal": options.causal, "scale": options.scale}
        fixed |= {
            options.job.weights_option: options.weights,
            "channel": options.channel,
            "z": options.z,
            **plain,
        }
        return fixed | {n: values[n] for n in self._flags if n in values and n != "seed"}

    def run(self, name: str, batch: Batch) -> Callable[[], list[Row]]:
        setups, sources, opened = [], [], {}
        for trial in batch.trials:
            options = trial.setup.options
            if (key := self._own_key(options)) not in opened:
                opened[key] = setup.open_source(self.sequences[name], options)
            source, checked = opened[key]
            stated = ("own", "box_origin", "pixels_per_mm", "pixel_aspect", "microns")
            options = dataclasses.replace(options, **{n: getattr(checked, n) for n in stated})
            setups.append(trial.setup._replace(options=options))
            sources.append(source)
        keys = [self._calibration_key(name, trial.setup) for trial in batch.trials]
        calibrations = self._calibrate(keys, setups, sources)
        logs = [RowLog(folder / RAW_ROWS, gather=True) for folder in batch.folders]
        runs = list(map(Run, setups, calibrations, sources, logs))
        # Calibration may give settings other shapes or other frames, which cannot share a program.
        alike: dict[Hashable, list[int]] = defaultdict(list)
        for index, run in enumerate(runs):
            found = run.calibration
            shapes = tuple(map(np.shape, jax.tree.leaves((found.weights, found.start))))
            program = found.spec, found.scale, found.prepare, found.extras, found.warm_up, shapes
            alike[program].append(index)
        sound = np.ones(len(runs), bool)
        for members in alike.values():
            width = batch.width if len(alike) == 1 else 1
            sound[members] = _run_lanes([runs[i] for i in members], batch._replace(width=width))

        def write(lane: int) -> Row:
            return self._write(name, runs[lane], batch.folders[lane]) if sound[lane] else DIVERGED

        return lambda: list(in_parallel(write, range(len(runs))))

    def _own_key(self, options: Options) -> Hashable:
        return tuple((name, self._fingerprint(value)) for name, value in options.own.items())

    def _calibration_key(self, name: str, asked: setup.Setup) -> _Key:
        read, options = self.tracker.runtime.calibrated_by, asked.options
        static, traced = (
            tuple(
                value for setting, value in settings.with_stages(group).items() if setting in read
            )
            for group in (asked.spec, asked.hparams)
        )
        weights = self._fingerprint(asked.weights)
        shared = name, self._own_key(options), static, weights, options.scale
        return _Key(shared, (traced, options.seed))

    def _calibrate(
        self, keys: list[_Key], setups: list[setup.Setup], sources: list[Any]
    ) -> list[Calibration]:
        """Calibrates once for all the setups that have the same key."""
        known = self._calibrations
        missing: dict[Hashable, dict[_Key, int]] = defaultdict(dict)
        for index, key in enumerate(keys):
            if key in self._refused:
                raise self._refused[key]
            if key not in known:
                missing[key.shared].setdefault(key, index)
        for lanes in missing.values():
            indices = list(lanes.values())
            try:
                made = setup.calibrate_lanes([setups[n] for n in indices], sources[indices[0]])
            except Unworkable as error:
                if len(lanes) == 1:  # so it is known whose fault it is
                    self._refused[next(iter(lanes))] = error
                raise
            known.update(zip(lanes, made, strict=True))
        found = [setup.adapt(known[key], each) for key, each in zip(keys, setups, strict=True)]
        for key in list(known)[:-_CALIBRATIONS_KEPT]:
            del known[key]
        return [dataclasses.replace(each, source_labels=None) for each in found]

    def _write(self, name: str, run: Run, folder: Path) -> Row:
        """Makes the folder a run that `score` reads, and gives its figures."""
        try:
            counts = write_tables(folder, run, run.final_rows())
        except Unworkable as error:
            return {"status": str(error)}
        options = run.setup.options
        record = {name: getattr(options, name) for name in ("command", "preset", "box_origin")}
        record |= {"format_version": FORMAT_VERSION, "complete": True, "causal": run.setup.causal}
        record |= run.describe() | counts
        (folder / RECORD).write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
        if not self.scored:
            return {"status": "ok"} | counts
        scores = score_sequence(folder, self.sequences[name])
        (folder / SCORES).write_text(json.dumps(scores) + "\n", encoding="utf-8")
        if paper := scores.get("paper"):
            at = THRESHOLDS.index(TABLE_THRESHOLD)
            scores |= {f"paper_{key}": paper[key][at] for key in ("recall", "motp")}
            scores |= {f"paper_{key}": paper[key] for key in ("recall_auc", "motp_auc")}
        figures = {key: value for key, value in scores.items() if type(value) in (int, float)}
        return {"status": "ok"} | figures | counts


def _run_lanes(runs: list[Run], batch: Batch) -> np.ndarray:
    """Scans runs that differ only in their arrays as one. Says which of them stayed finite."""
    (tracker, *_, options), calibration = runs[0].setup, runs[0].calibration
    frames = functools.partial(prepare_frames, calibration, runs[0].source, options.frames)
    _, first = next(frames())
    arguments = [
        (
            run.setup.hparams,
            run.calibration.weights,
            first_state(run.setup, run.calibration, first)[0],
        )
        for run in runs
    ]
    combined, lanes, hparams, weights, state = _in_lanes(
        tracker, calibration.spec, arguments, first, batch.width
    )
    sound = np.ones(len(runs), bool)
    for chunk in stream(
        combined, calibration.spec, hparams, weights, state, frames(), None, batch.most_bytes
    ):
        for lane, run in enumerate(runs):
            outputs = jax.tree.map(lambda leaf, lane=lane: leaf[:, lane], chunk.outputs)
            sound[lane] &= np.isfinite(outputs.box[outputs.seen]).all()
            if hosts.is_first():
                run.add(chunk._replace(outputs=outputs))
        batch.tick()
    # Some of a state is NaN from the start, such as a time that is unknown.
    before, after = (
        lanes.are_finite(with_view(each, None) if combined.observe else each)
        for each in (state, chunk.state)
    )
    return sound & (after | ~before).all(0)[: len(runs)]


def _in_lanes(
    tracker: Tracker, spec: Any, arguments: list[Any], frame: Frame, width: int
) -> tuple[Tracker, Lanes, Any, Any, Any]:
    """A tracker whose `update` has lanes, those lanes, and their hparams, weights and state.

    If all see the same evidence, it observes as a single run does, on frames in parallel.
    """
    whole, observe = _BoxesOnly(tracker.step), tracker.observe
    if isinstance(observe, KeyFrames) and jax.device_count() == 1:
        telling = _TellingEvidence(observe, tracker.update)
        lanes, hparams, weights, state = stack(telling, spec, arguments, frame, width)
        if lanes.results_differ:
            lanes, observe = dataclasses.replace(lanes, step=whole), None
        else:
            lanes = lanes.without_view(_BoxesOnly(tracker.update), state)
    else:
        lanes, hparams, weights, state = stack(whole, spec, arguments, frame, width)
        observe = None
    enlarge = tracker.enlarge and lanes.lift(tracker.enlarge)
    combined = dataclasses.replace(tracker, observe=observe, update=lanes, enlarge=enlarge)
    return combined, lanes, hparams, weights, state


@dataclasses.dataclass(frozen=True)
class _TellingEvidence:
    """A step whose result is the evidence."""

    observe: Any
    update: Any

    def __call__(self, spec: Any, hparams: Any, weights: Any, state: Any, frame: Frame) -> Any:
        view, evidence = self.observe(spec, hparams, weights, state.view, frame)
        state, _ = self.update(spec, hparams, weights, with_view(state, None), evidence)
        return with_view(state, view), evidence


@dataclasses.dataclass(frozen=True)
class _BoxesOnly:
    """A step without its images, which a sweep does not score."""

    step: Any

    def __call__(self, *arguments: Any) -> Any:
        state, output = self.step(*arguments)
        return state, output._replace(mask=None, labels=None)
