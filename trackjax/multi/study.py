"""Studying a video's samples for its background: ahead in a file, or while watching a stream."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from trackjax.errors import InputError
from trackjax.io.frames import FrameSource, SourceFrame, resize
from trackjax.multi.examples.blobs import count_moving
from trackjax.multi.scene import camera, sampling
from trackjax.multi.scene.background import Background, estimate_background, relight
from trackjax.multi.settings import Spec

_SELDOM = 0.25
"""Things seldom move if they do in under this share of the samples."""
_PATIENCE = 4
"""The most warm-ups for which a stream in which things move is watched for a clear object."""


class Study(NamedTuple):
    background: Background
    """The plain median, with whatever rests in it."""
    scale: float
    """Of the samples."""
    moving_camera: bool
    origins: np.ndarray
    """As in `Samples`."""
    first: int = 0
    """Which sample is the earliest. A stream's are newest first, to be on its present view."""
    warm_up: int = 0
    remaining: Iterator[SourceFrame] | None = None

    @property
    def lively(self) -> bool:
        return bool((count_moving(self.background) > 0).mean() >= _SELDOM)


def look_ahead(spec: Spec, source: FrameSource, frames: slice) -> Study:
    """Studies frames from all over the source. If little moves, it searches all for a visitor."""
    scale = sampling.plan_samples(source, spec)[0]
    study = _study(spec, samples := sampling.sample_ahead(source, frames, spec), scale)
    if study.moving_camera or study.lively or not source.rereadable:
        return study
    busiest = sampling.busiest_frames(source.read(frames), study.background, scale)
    images = np.stack([*samples.images, *(frame.image for frame in busiest)])
    origins = np.vstack([samples.origins, *([frame.index, 0, 0] for frame in busiest)])
    return _study(spec, sampling.Samples(images, None, origins), scale)


def with_frames(study: Study, source: FrameSource, numbers: list[int]) -> Study:
    """The study with those frames as its last samples. They leave its median as it is."""
    empty, images, origins = study.background.image, [], []
    for number in numbers:
        image = resize(source.first_image(slice(number, number + 1)), study.scale)
        shift = np.zeros(2)
        if study.moving_camera:
            aligned, valid, shifts = camera.align_samples(np.stack([empty, image]))
            if len(aligned) < 2:
                raise InputError(
                    f"the camera has panned too far by frame {number}; mark an earlier one"
                )
            image, shift = np.where(valid[1, ..., None], aligned[1], empty), shifts[1]
        images.append(relight(image, empty))
        origins.append([number, *shift])
    if not numbers:
        return study
    samples = np.concatenate([study.background.samples, images])
    background = dataclasses.replace(study.background, samples=samples)
    return study._replace(background=background, origins=np.vstack([study.origins, origins]))


def _study(spec: Spec, samples: sampling.Samples, scale: float) -> Study:
    background = estimate_background(samples.images, samples.valid, spec.threshold)
    return Study(background, scale, samples.valid is not None, samples.origins)


def watch(
    spec: Spec, source: FrameSource, frames: slice, marked: bool, is_clear: Callable[[Study], bool]
) -> Study:
    """Reads until things move and it `is_clear` what they are, and studies only what it has read.

    If the user has `marked` an object, one warm-up is enough.
    """
    (scale, most), stream = sampling.plan_samples(source, spec), source.read(frames)
    for images, count, frame in sampling.growing_prefixes(stream, spec.warm_up, scale, most):
        samples, overlapping = sampling.steady(images, spec)
        if not overlapping and len(samples.images) < len(images) / 3:
            raise camera.TravellingCamera
        remaining = itertools.chain([frame], stream)
        study = _study(spec, samples, scale)._replace(first=-1, warm_up=count, remaining=remaining)
        if marked or (study.lively and (count >= _PATIENCE * spec.warm_up or is_clear(study))):
            break
    return study
