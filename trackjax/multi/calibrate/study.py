"""Studying a video's samples for its background and blobs: ahead in a file, or while watching."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from trackjax.io.frames import FrameSource, SourceFrame
from trackjax.multi.calibrate import camera, resting, sampling
from trackjax.multi.calibrate.background import Background, difference, median
from trackjax.multi.calibrate.blobs import find_blobs, typical_size
from trackjax.multi.calibrate.hints import Hints
from trackjax.multi.calibrate.material import Example
from trackjax.multi.calibrate.objects import separate
from trackjax.multi.calibrate.sampling import Samples
from trackjax.multi.detector.network import OBJECT_SIZE
from trackjax.multi.settings import Spec

HELD_PIXELS, MOST_PIXELS = 800_000, 2_100_000
"""Samples are held at up to the first size, unless the objects turn out to need the second."""
_FEW_BLOBS = 12
"""With fewer than this, every frame is searched for a rare visitor."""
_PATIENCE = 4
"""The most warm-ups for which a stream's background is given time to settle."""


class Study(NamedTuple):
    background: Background
    blobs: list[Example]
    scale: float
    """Of the samples."""
    moving_camera: bool
    first: int
    """Which sample is the earliest. A stream's are newest first, to be on its present view."""
    warm_up: int = 0
    remaining: Iterator[SourceFrame] | None = None


def look_ahead(spec: Spec, source: FrameSource, frames: slice, hints: Hints) -> Study:
    """Studies frames from all over the source."""
    scale, finest = (sampling.scale_for(pixels, source) for pixels in (HELD_PIXELS, MOST_PIXELS))
    samples = sampling.sample_ahead(source, frames, spec, scale)
    study = _study(spec, samples, scale, hints)
    if finest > scale and (not study.blobs or typical_size(study.blobs) < 0.7 * OBJECT_SIZE):
        del study, samples  # or both sets would be held
        scale, fewer = finest, dataclasses.replace(spec, samples=spec.samples // 2)
        samples = sampling.sample_ahead(source, frames, fewer, scale)
        study = _study(spec, samples, scale, hints)
    if len(study.blobs) < _FEW_BLOBS and source.rereadable:
        if samples.valid is None:
            busiest = sampling.busiest_frames(source.read(frames), study.background, scale)
            samples = Samples(np.stack([*samples.images, *busiest]), None)
        study = _study(spec, samples, scale, hints, moving_only=False)
    return study


def watch(spec: Spec, source: FrameSource, frames: slice, hints: Hints) -> Study:
    """Reads until objects have been seen to move, and studies only what it has read."""
    scale, stream = sampling.scale_for(HELD_PIXELS, source), source.read(frames)
    for images, count, frame in sampling.growing_prefixes(stream, spec, scale):
        samples, overlapping = sampling.steady(images, spec)
        if not overlapping and len(samples.images) < len(images) / 3:
            raise camera.TravellingCamera
        study = _study(spec, samples, scale, hints, first=-1)
        study = study._replace(warm_up=count, remaining=itertools.chain([frame], stream))
        seen = len({blob.sample for blob in study.blobs}) >= len(images) / 4
        ready = count >= _PATIENCE * spec.warm_up or _is_settled(study.background)
        if (seen and ready) or len(hints.boxes):
            break
    return study


def _is_settled(background: Background) -> bool:
    """Whether slow objects have left the median. Plain ground shows through them in any case."""
    if background.plain or len(background.samples) < 2:
        return True
    newer, older = map(median, np.array_split(background.samples, 2))
    changed = (difference(newer, older) > background.limit).sum()
    return bool(changed < np.median(background.foreground.sum((1, 2))))


def why_no_examples(study: Study) -> str:
    changed = study.background.foreground.max((1, 2))
    what = f"{changed.sum()} of {len(changed)} sampled frames differ from the background"
    if changed.any():
        what += ", but not in a compact patch with a clear outline"
    if not study.background.plain:
        what += ", and the ground is too textured to look for what stands out"
    elif not study.warm_up:
        what += ", and nothing compact stands out on the plain ground"
    return f"no examples were found to learn from: {what}. Mark an object with --box"


def _study(
    spec: Spec,
    samples: Samples,
    scale: float,
    hints: Hints,
    moving_only: bool = True,
    first: int = 0,
) -> Study:
    background = separate(samples, spec.threshold, moving_only)
    background = resting.without_marked(background, hints.boxes * scale, first)
    blobs = hints.within(find_blobs(background), background.image.shape)
    return Study(background, blobs, scale, samples.valid is not None, first)
