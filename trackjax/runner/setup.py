"""From a user's options to a calibrated tracker."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from trackjax import provenance, settings
from trackjax.analysis.rules import Rules
from trackjax.errors import InputError
from trackjax.interface import Calibration, InLanes, Options, Tracker
from trackjax.io.annotations import read_target_boxes
from trackjax.io.checks import as_sequence, check_boxes, open_any, require_positive
from trackjax.io.frames import FrameSource, Source
from trackjax.io.given.drawings import name_zones, with_own_drawings
from trackjax.io.given.marks import marked_sequences, read_marks
from trackjax.io.given.masks import read_zones
from trackjax.io.sequences import Sequence
from trackjax.io.weights.tensors import digest
from trackjax.presets import find


class Setup(NamedTuple):
    """A tracker with the settings and weights that the options ask for."""

    tracker: Tracker
    spec: Any
    hparams: Any
    weights: Any
    linking: Any
    options: Options

    @property
    def causal(self) -> bool:
        return self.options.causal or not (self.tracker.link or self.tracker.runtime.looks_ahead)

    def settings(self) -> dict[str, Any]:
        """Every setting and stage, by name."""
        return settings.with_stages(self.spec, self.hparams, self.linking)


def choose(options: Options) -> Tracker:
    """The tracker that the options name, if it can take them."""
    require_positive(scale=options.scale, fps=options.fps, pixels_per_mm=options.pixels_per_mm)
    tracker = find(options.command, options.preset)
    if foreign := [name for name in options.own if name not in tracker.runtime.options]:
        raise InputError(f"the {tracker.name} preset of {tracker.command} takes no {foreign[0]}")
    return tracker


def load(options: Options, load_weights: Callable[[Any, Any], Any] | None = None) -> Setup:
    """Checks the settings and loads the weights."""
    tracker = choose(options)
    groups = tracker.spec, tracker.hparams, tracker.linking
    spec, hparams, linking = settings.override(options.changes or {}, *groups)
    weights = (load_weights or tracker.load_weights)(spec, options.weights)
    return Setup(tracker, spec, hparams, weights, linking, options)


def open_source(source: Source | Sequence, options: Options) -> tuple[FrameSource, Options]:
    """The frames, and the options checked against them. A sequence may supply the first box."""
    alone = not isinstance(source, Sequence)
    tracker, source = choose(options), as_sequence(source)
    frames = open_any(source, options.fps, options.channel, options.z)
    boxes = options.own.get("boxes")
    scale = options.pixels_per_mm or (frames.um_per_pixel and 1000 / frames.um_per_pixel)
    options = dataclasses.replace(options, pixels_per_mm=scale, pixel_aspect=frames.pixel_aspect)
    options = dataclasses.replace(options, microns=options.microns or bool(frames.um_per_pixel))
    options, rules = for_sequence(options, frames.sequence), Rules.among(vars(options))
    rules.check(frames.fps, options.frames.step or 1, scale)
    drawing = options.zones
    zones = None if drawing is None else read_zones(drawing, frames.width, frames.height)
    names = name_zones(rules.zone_names, zones, drawing)
    options = dataclasses.replace(options, zones=zones, zone_names=names)
    if boxes is None and options.job.given_targets:
        if not (isinstance(source, Sequence) and source.has_one_target):
            name = source.name if isinstance(source, Sequence) else "the video"
            raise InputError(f"{name} has no first box; give --box=X,Y,W,H, or see `trackjax pick`")
        first = next(frames.read(options.frames)).index
        boxes = read_target_boxes(source)[first : first + 1]
        if not len(boxes) or np.isnan(boxes).any():
            raise InputError(f"{source.truth} has no box in frame {first}, where the run starts")
        options = dataclasses.replace(options, box_origin=source.origin)
    if boxes is not None:
        boxes = check_boxes(boxes, frames.width, frames.height)
        options = dataclasses.replace(options, own={**options.own, "boxes": boxes})
    if alone and "marks" in options.own:
        marked_sequences(options.own["marks"], [frames.sequence])
    tracker.runtime.check(frames, options)
    return frames, _with_own_marks(options, frames)


def _with_own_marks(options: Options, frames: FrameSource) -> Options:
    """Only a video's own marks decide its run, so marking another leaves that run finished."""
    if "marks" not in options.own:
        return options
    own = dict(options.own)
    marks = read_marks(own.pop("marks"), frames)
    if len(marks.frame):
        own["marks"] = marks
    return dataclasses.replace(options, own=own)


def check_marks(options: Options, sequences: list[Sequence]) -> None:
    """Refuses a wrong mark in any of the videos, before the work on the first."""
    if "marks" in options.own:
        choose(options)
        marked = marked_sequences(options.own["marks"], [each.name for each in sequences])
        for sequence in sequences:
            if len(sequences) > 1 and sequence.name in marked:
                open_source(sequence, options)


def for_sequence(options: Options, sequence: str | None) -> Options:
    """The options with this sequence's own zones, regions and mask, where folders were given."""
    own = with_own_drawings({**options.own, "zones": options.zones}, sequence)
    return dataclasses.replace(options, zones=own.pop("zones"), own=own)


def paths_among(values: Iterable[Any]) -> list[Path]:
    """Those of some options' values that name a file or a folder."""
    paths = (Path(each).expanduser() for each in values if isinstance(each, str | os.PathLike))
    return [path for path in paths if path.exists()]


def given_paths(options: Options) -> list[Path]:
    """What a run reads besides its frames."""
    return paths_among([options.weights, options.zones, *options.own.values()])


def option_files(options: Options) -> dict[str, str]:
    """By option, the absolute path of each file that was given, or a shipped bank's name."""
    given = {**options.own, options.job.weights_option: options.weights}
    named = {name: each for name, each in given.items() if isinstance(each, str | os.PathLike)}
    return {
        name: str(found[0].absolute() if (found := paths_among([each])) else each)
        for name, each in named.items()
    }


def require_one_video(options: Options, sequences: list[Sequence]) -> None:
    """Refuses to follow one box through several videos."""
    if options.job.given_targets and "boxes" in options.own and len(sequences) > 1:
        raise InputError(f"--box is for one video, and there are {len(sequences)}")


def calibrate(
    setup: Setup, source: FrameSource, kept: Mapping[str, bytes] | None = None
) -> Calibration:
    """The tracker's calibration, with its `spec` and `weights` filled in."""
    return calibrate_lanes([setup], source, kept)[0]


def calibrate_lanes(
    setups: list[Setup], source: FrameSource, kept: Mapping[str, bytes] | None = None
) -> list[Calibration]:
    """The same for setups whose calibrations differ only by their `hparams` and seeds."""
    first, kept = setups[0], kept or {}
    stage, spec = first.tracker.calibrate, _as_read(first, first.tracker.spec)
    lanes = [(_as_read(each, each.tracker.hparams), each.options) for each in setups]
    if stage is None:
        found = [Calibration(scale=first.options.scale or 1.0)] * len(setups)
    elif isinstance(stage, InLanes):
        seeded = [(hparams, options.seed) for hparams, options in lanes]
        found = stage.together(spec, seeded, first.weights, source, first.options, kept)
    else:
        found = [stage(spec, own, first.weights, source, options, kept) for own, options in lanes]
    return list(map(adapt, found, setups))


def _as_read(setup: Setup, defaults: Any) -> Any:
    """A group of settings as calibration sees it: at its defaults, but for those that it reads."""
    asked = setup.settings()
    read = {name: asked[name] for name in setup.tracker.runtime.calibrated_by}
    return settings.replace(defaults, read)


def adapt(calibration: Calibration, setup: Setup) -> Calibration:
    """A calibration for a setup that agrees with its own in all that calibration reads."""
    spec = setup.spec
    if calibration.spec is not None:
        names = setup.tracker.runtime.calibrated_by
        found = settings.with_stages(calibration.spec)
        spec = settings.replace(spec, {name: found[name] for name in names if name in found})
    weights = setup.weights if calibration.weights is None else calibration.weights
    return dataclasses.replace(calibration, spec=spec, weights=weights)


def identity(setup: Setup) -> dict[str, Any]:
    """All that decides a run's result, besides its frames."""
    tracker, options = setup.tracker, setup.options
    plain = ["command", "preset", "seed", "scale", "pixels_per_mm", "channel"]
    if options.z is not None:
        plain.append("z")
    if options.job.given_targets:
        plain.append("box_origin")
    measured = {"zones": provenance.describe(options.zones), **Rules.among(vars(options))._asdict()}
    stages = [*tracker.functions(), *setup.settings().values()]
    return {
        **{name: getattr(options, name) for name in plain},
        **{name: provenance.describe(options.own.get(name)) for name in tracker.runtime.options},
        **(measured if options.job.measured else {}),
        "causal": setup.causal,
        "settings": settings.as_dict(setup.spec, setup.hparams, setup.linking),
        "weights_sha256": digest(jax.tree.leaves(setup.weights)),
        "stages_sha256": provenance.users_code(stages),
    }
