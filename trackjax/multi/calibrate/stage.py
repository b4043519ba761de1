"""The whole calibration: samples, background, examples and detector, under the user's hints."""

import dataclasses
import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from trackjax import settings
from trackjax.interface import Calibration, Options
from trackjax.io.frames import FrameSource, SourceFrame, resize
from trackjax.multi.calibrate import camera, examples, learning, resting, sampling
from trackjax.multi.calibrate.background import Background
from trackjax.multi.calibrate.blobs import find_blobs, typical_size
from trackjax.multi.calibrate.hints import Hints, read_hints
from trackjax.multi.calibrate.material import Example
from trackjax.multi.calibrate.objects import separate
from trackjax.multi.calibrate.picture import examples_png
from trackjax.multi.calibrate.sampling import Samples
from trackjax.multi.detector.files import Learned, encode_detector, load_detector
from trackjax.multi.detector.network import OBJECT_SIZE, Weights
from trackjax.multi.settings import MOST_SLOTS, Spec
from trackjax.multi.start import Start

DETECTOR, EXAMPLES = "detector.safetensors", "examples.png"
_HELD_PIXELS, _MOST_PIXELS = 800_000, 2_100_000
"""Samples are held at up to the first size, unless the objects turn out to need the second."""
_FEW_BLOBS = 12


class _Study(NamedTuple):
    background: Background
    blobs: list[Example]
    scale: float
    """Of the samples."""
    moving_camera: bool
    warm_up: int = 0
    remaining: Iterator[SourceFrame] | None = None


def calibrate(
    spec: Spec, _: Any, weights: Weights, source: FrameSource, options: Options, kept: dict[str, bytes]
) -> Calibration:
    """Learns a detector, unless the user gave one or an interrupted run `kept` its own."""
    hints = read_hints(source, options)
    learned = _reload(kept[DETECTOR]) if DETECTOR in kept else hints.detector
    if hints.detector and options.causal:
        return _start_at_once(spec, hints.detector, source, options, hints)
    study = None if options.causal else _look_ahead(spec, source, options.frames, hints)
    # A stream's samples are of its start alone, where there may be nothing yet.
    if study is None or not (study.blobs or source.rereadable):
        study = _watch(spec, source, options.frames, hints)
    background, files, notes = study.background, dict(kept), []
    if not learned:
        length = hints.object_size and hints.object_size * study.scale
        found = examples.find_examples(spec, background, study.blobs, length, options.seed)
        marked = examples.marked_examples(background, hints.boxes * study.scale, -bool(study.warm_up))
        found = marked * (len(found) // (2 * len(marked) + 1) + 1) + found  # so that they count
        if found:
            scale = options.scale or _limit(study.scale * learning.working_scale(found), source)
            learned = learning.learn(spec, weights, background, found, study.scale, scale, options.seed)
            files = {DETECTOR: encode_detector(learned), EXAMPLES: examples_png(background, found)}
        else:
            # A contrast that nothing reaches, at a size that costs nothing.
            idle = weights._replace(contrast=np.float32(1e6), scale=np.float32(64 / max(source.width, 64)))
            learned, notes = Learned(idle, np.zeros((0, 6)), {}), [_why_none(study)]
    background = resting.without_look_alikes(background, learned.looks, study.scale)
    if study.warm_up:  # a marked object that has left its box is found by its looks
        hints = hints._replace(boxes=hints.boxes[resting.unmoved(background, hints.boxes * study.scale)])
    scale = options.scale or float(learned.weights.scale)
    area = background.foreground.sum((1, 2)).max() * (scale / study.scale) ** 2
    # A camera that has been still so far may yet be knocked.
    moving = study.moving_camera or (options.causal and camera.has_landmarks(background.image))
    calibration = _finish(spec, learned, background.image, area / OBJECT_SIZE**2, moving, source, options, hints)
    facts = {"plain_ground": background.plain, "noise": round(background.noise, 2)}
    return dataclasses.replace(
        calibration,
        warm_up=study.warm_up,
        remaining=None if source.rereadable else study.remaining,
        facts=calibration.facts | facts,
        notes=notes + [f"the first {study.warm_up} frames were used to learn the scene"] * bool(study.warm_up and not notes),
        files=files,
    )


def _look_ahead(spec: Spec, source: FrameSource, frames: slice, hints: Hints) -> _Study:
    scale = sampling.scale_for(_HELD_PIXELS, source)
    samples = sampling.sample_ahead(source, frames, spec, scale)
    study = _study(spec, samples, scale, hints, moving_only=True)
    finest = sampling.scale_for(_MOST_PIXELS, source)
    if finest > scale and (not study.blobs or typical_size(study.blobs) < 0.7 * OBJECT_SIZE):
        scale, fewer = finest, dataclasses.replace(spec, samples=spec.samples // 2)
        samples = sampling.sample_ahead(source, frames, fewer, scale)
        study = _study(spec, samples, scale, hints, moving_only=True)
    if len(study.blobs) < _FEW_BLOBS and source.rereadable:
        if samples.valid is None:
            busiest = sampling.busiest_frames(source.read(frames), study.background, scale)
            samples = Samples(np.stack([*samples.images, *busiest]), None)
        study = _study(spec, samples, scale, hints, moving_only=False)
    return study


def _watch(spec: Spec, source: FrameSource, frames: slice, hints: Hints) -> _Study:
    """Reads until objects have been seen, and studies only what it has read."""
    scale, stream = sampling.scale_for(_HELD_PIXELS, source), source.read(frames)
    for images, count, frame in sampling.growing_prefixes(stream, spec, scale):
        if frame.image.any() or count < spec.warm_up:  # a lens cap is no scene
            samples, overlapping = sampling.steady(images, spec)
            if not overlapping and len(samples.images) < len(images) / 3:
                raise camera.TravellingCamera
            study = _study(spec, samples, scale, hints, moving_only=True, watching=True)
            if len({blob.sample for blob in study.blobs}) >= len(images) / 4 or len(hints.boxes):
                break
    return study._replace(warm_up=count, remaining=itertools.chain([frame], stream))


def _study(spec: Spec, samples: Samples, scale: float, hints: Hints, moving_only: bool, watching: bool = False) -> _Study:
    ignored = hints.regions_at(samples.images.shape[1:3]) == 0
    background = separate(samples, spec.threshold, ignored, moving_only)
    if len(hints.boxes):
        background = resting.without_marked(background, hints.boxes * scale, -watching)
    return _Study(background, find_blobs(background), scale, samples.valid is not None)


def _start_at_once(
    spec: Spec, learned: Learned, source: FrameSource, options: Options, hints: Hints
) -> Calibration:
    """The first frame serves as the background. The detector was taught to see objects in that."""
    objects = learned.provenance.get("examples", 0) / 2
    moving = bool(learned.provenance.get("landmarks"))
    return _finish(spec, learned, None, objects, moving, source, options, hints)


def _finish(
    spec: Spec,
    learned: Learned,
    background: np.ndarray | None,
    objects: float,
    moving: bool,
    source: FrameSource,
    options: Options,
    hints: Hints,
) -> Calibration:
    scale = options.scale or float(learned.weights.scale)
    blank = resize(np.zeros((source.height, source.width, 3), np.uint8), scale)
    size = blank.shape[1::-1]
    image = blank if background is None else cv2.resize(background, size, interpolation=cv2.INTER_AREA)
    boxes = hints.boxes * np.tile(np.divide(size, (source.width, source.height)), 2)
    start = Start(image, np.bool_(background is not None), np.float32(boxes), hints.regions_at(blank.shape[:2]))
    # Room for a crowd that grows, and more if its end has not been seen.
    room = min(32 * int(np.ceil((4 if options.causal else 2.5) * objects / 32 + 0.1)), MOST_SLOTS)
    spec = dataclasses.replace(spec, skips=learned.provenance.get("skips", spec.skips))
    spec = settings.resolve(spec, detections=room, slots=room, moving_camera=moving)
    facts = {name: learned.provenance.get(name) for name in ("examples", "object_size", "upright")}
    facts |= {"scale": round(scale, 4), "contrast": round(float(learned.weights.contrast), 1)}
    return Calibration(spec, learned.weights, start, scale, facts=facts)


def _limit(scale: float, source: FrameSource) -> float:
    """The scale in steps of a fifth, so that similar videos share a program, and of a bounded cost."""
    pixels = source.width * source.height
    most = min(np.clip(np.sqrt(300_000 / pixels), 1, 2), np.sqrt(_MOST_PIXELS / pixels))
    return float(np.float32(min(2 ** (round(4 * np.log2(scale)) / 4), most)))


def _reload(data: bytes) -> Learned:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, DETECTOR)).write_bytes(data)
        return load_detector(path)


def _why_none(study: _Study) -> str:
    changed = study.background.foreground.any((1, 2))
    what = f"{changed.sum()} of {len(changed)} sampled frames differ from the background"
    if changed.any():
        what += ", but only in specks, thin lines or most of the picture"
    ground = "nothing stands out on the plain ground" if study.background.plain else "the ground is not plain"
    return f"no examples were found to learn from: {what}, and {ground}. Mark an object with --box"
