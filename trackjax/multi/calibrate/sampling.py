"""Choosing the frames to learn from: over all of a file, or from the start of a stream."""

import heapq
from collections.abc import Callable, Iterator
from typing import NamedTuple

import cv2
import numpy as np

from trackjax.io.frames import FrameSource, SourceFrame, resize
from trackjax.multi.calibrate import camera
from trackjax.multi.calibrate.background import Background, Stack, difference
from trackjax.multi.settings import Spec
from trackjax.settings import resolve

_DARK = 0.2
"""A sample with less than this share of the usual brightness is set aside."""
_ENOUGH_ALIGNED, _LEAST_PAN = 0.8, 30
"""A pan is cut short until this share of samples overlaps the first, or to so many frames."""
_BURST = 24
_THUMBNAIL_PIXELS, _BUSIEST = 100_000, 12


class Samples(NamedTuple):
    images: Stack
    """All on the first one's pixels."""
    valid: np.ndarray | None
    """Where each shows the scene, if the camera moves."""


def scale_for(pixels: float, source: FrameSource) -> float:
    """The scale that brings a frame down to a number of pixels."""
    return min(1.0, (pixels / (source.width * source.height)) ** 0.5)


def sample_ahead(source: FrameSource, frames: slice, spec: Spec, scale: float) -> Samples:
    """Frames from all over the source or, if the camera pans off, from as far as it overlaps."""
    step = frames.step or 1

    def burst() -> np.ndarray:
        start = drawn[len(drawn) // 2].index
        close = slice(start, min(start + _BURST * step, drawn[-1].index + 1), step)
        return np.stack([f.image for f in source.sample(_BURST, close, lambda i: resize(i, scale))])

    while True:
        drawn = source.sample(spec.samples, frames, lambda image: resize(image, scale))
        samples, overlapping = steady([frame.image for frame in drawn], spec, burst)
        first, last = drawn[0].index, drawn[-1].index
        if overlapping:
            return samples
        if last - first < _LEAST_PAN * step / 0.6:
            raise camera.TravellingCamera
        frames = slice(first, first + int(0.6 * (last - first)), step)


def steady(
    images: list[np.ndarray], spec: Spec, burst: Callable[[], np.ndarray] | None = None
) -> tuple[Samples, bool]:
    """The images that are lit, aligned if the camera moves, and whether enough of them overlap.

    A `burst` of frames in quick succession shows a camera that is too fast for the images to.
    """
    brightness = np.array([image[::8, ::8].mean() for image in images])
    lit = brightness >= _DARK * np.quantile(brightness, 0.8)
    stack = np.stack([image for image, kept in zip(images, lit, strict=True) if kept])
    moves = min(stack.shape[1:3]) > 16 and camera.camera_moves(stack)
    if resolve(spec, moving_camera=moves).moving_camera:
        samples = Samples(*camera.align_samples(stack))
    else:
        samples = Samples(stack, None)
    overlapping = len(samples.images) >= _ENOUGH_ALIGNED * len(stack)
    if overlapping and not camera.holds_still(*samples):
        views = [stack] if burst is None else [stack, burst()]
        if moves or any(map(camera.flows_as_one, views)):
            raise camera.TravellingCamera
    return samples, overlapping


def busiest_frames(frames: Iterator[SourceFrame], background: Background, scale: float) -> list:
    """The frames that differ most from the background in a small part, as a rare visitor's do."""
    zoom = min(1.0, (_THUMBNAIL_PIXELS / background.image[..., 0].size) ** 0.5)
    empty, best = resize(background.image, zoom), list[tuple[float, int, np.ndarray]]()
    for frame in frames:
        small = cv2.resize(frame.image, empty.shape[1::-1], interpolation=cv2.INTER_AREA)
        changed = (difference(small, empty) > 1.5 * background.limit).mean()
        if 0 < changed < 0.1:
            push = heapq.heappush if len(best) < _BUSIEST else heapq.heappushpop
            push(best, (changed, frame.index, resize(frame.image, scale)))
    return [image for *_, image in sorted(best, key=lambda entry: entry[1])]


def growing_prefixes(
    frames: Iterator[SourceFrame], spec: Spec, scale: float
) -> Iterator[tuple[list[np.ndarray], int, SourceFrame]]:
    """A bounded sample of a stream so far, newest first, with its latest frame and its place.

    It comes after `warm_up` frames, then ever more rarely, and at the stream's end.
    """
    held, stride, due = list[np.ndarray](), 1, spec.warm_up
    for count, frame in enumerate(frames):
        if count % stride == 0:
            held.append(np.array(resize(frame.image, scale)))
        if len(held) > spec.samples:  # spread out, until the samples span ten warm-ups
            spreads = stride * spec.samples < 10 * spec.warm_up
            held, stride = (held[::2], 2 * stride) if spreads else (held[1:], stride)
        if count == due:
            yield [resize(frame.image, scale), *held[-2::-1]], count, frame
            due += min(count // 2, 5 * spec.warm_up) + 1
    yield held[::-1], count, frame
