"""Choosing the frames to learn from: over all of a file, or from the start of a stream."""

import heapq
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import cv2
import numpy as np

from trackjax.io.frames import FrameSource, SourceFrame, resize
from trackjax.multi.scene import camera
from trackjax.multi.scene.background import Background, Stack, difference
from trackjax.multi.settings import Spec
from trackjax.settings import resolve

MOST_PIXELS = 2_100_000
"""Frames are worked on at up to this size."""
_USUAL_PIXELS = MOST_PIXELS / 2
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
    origins: np.ndarray
    """Each one's frame, and the x and y that take a place in it to its place in that frame."""


def scale_for(pixels: float, source: FrameSource) -> float:
    """The scale that brings a frame down to a number of pixels."""
    return min(1.0, (pixels / (source.width * source.height)) ** 0.5)


def shrunk(frame: SourceFrame, scale: float) -> SourceFrame:
    """A copy, since a camera may write its next frame over this one."""
    return SourceFrame(np.array(resize(frame.image, scale)), frame.index, frame.time)


def plan_samples(source: FrameSource, spec: Spec) -> tuple[float, int]:
    """The scale of the samples, and their number. Of large frames there are fewer."""
    scale = scale_for(MOST_PIXELS, source)
    share = _USUAL_PIXELS / (source.width * source.height * scale**2)
    return scale, max(round(spec.samples * min(share, 1)), 4)


def sample_ahead(source: FrameSource, frames: slice, spec: Spec) -> Samples:
    """Frames from all over the source or, if the camera pans off, from as far as it overlaps."""
    step, (scale, count) = frames.step or 1, plan_samples(source, spec)

    def burst() -> np.ndarray:
        start = drawn[len(drawn) // 2].index
        close = slice(start, min(start + _BURST * step, drawn[-1].index + 1), step)
        return np.stack([f.image for f in source.sample(_BURST, close, lambda i: resize(i, scale))])

    while True:
        drawn = source.sample(count, frames, lambda image: resize(image, scale))
        samples, overlapping = steady(drawn, spec, burst)
        first, last = drawn[0].index, drawn[-1].index
        if overlapping:
            return samples
        if last - first < _LEAST_PAN * step / 0.6:
            raise camera.TravellingCamera
        frames = slice(first, first + int(0.6 * (last - first)), step)


def steady(
    frames: list[SourceFrame], spec: Spec, burst: Callable[[], np.ndarray] | None = None
) -> tuple[Samples, bool]:
    """The frames that are lit, aligned if the camera moves, and whether enough of them overlap.

    A `burst` of frames in quick succession shows a camera that is too fast for the images to.
    """
    brightness = np.array([frame.image[::8, ::8].mean() for frame in frames])
    lit = brightness >= _DARK * np.quantile(brightness, 0.8)
    stack = np.stack([frame.image for frame in itertools.compress(frames, lit)])
    numbers = np.array([frame.index for frame in frames])[lit]
    moves = min(stack.shape[1:3]) > 16 and camera.camera_moves(stack)
    if resolve(spec, moving_camera=moves).moving_camera:
        images, valid, shifts = camera.align_samples(stack)
        samples = Samples(images, valid, np.c_[numbers[: len(shifts)], shifts])
    else:
        samples = Samples(stack, None, np.c_[numbers, np.zeros((len(stack), 2))])
    overlapping = len(samples.images) >= _ENOUGH_ALIGNED * len(stack)
    if overlapping and not camera.holds_still(samples.images, samples.valid):
        views = [stack] if burst is None else [stack, burst()]
        if moves or any(map(camera.flows_as_one, views)):
            raise camera.TravellingCamera
    return samples, overlapping


def busiest_frames(frames: Iterator[SourceFrame], background: Background, scale: float) -> list:
    """The frames that differ most from the background in a small part, as a rare visitor's do."""
    zoom = min(1.0, (_THUMBNAIL_PIXELS / background.image[..., 0].size) ** 0.5)
    empty, best = resize(background.image, zoom), list[tuple[float, int, SourceFrame]]()
    for frame in frames:
        small = cv2.resize(frame.image, empty.shape[1::-1], interpolation=cv2.INTER_AREA)
        changed = (difference(small, empty) > 1.5 * background.limit).mean()
        if 0 < changed < 0.1:
            push = heapq.heappush if len(best) < _BUSIEST else heapq.heappushpop
            push(best, (changed, frame.index, shrunk(frame, scale)))
    return [frame for *_, frame in sorted(best, key=lambda entry: entry[1])]


def growing_prefixes(
    frames: Iterator[SourceFrame], warm_up: int, scale: float, most: int
) -> Iterator[tuple[list[SourceFrame], int, SourceFrame]]:
    """A bounded sample of a stream so far, newest first, with its latest frame and its place.

    It comes after `warm_up` frames, then ever more rarely, and at the stream's end.
    """
    held, stride, due = list[SourceFrame](), 1, warm_up
    for count, frame in enumerate(frames):
        if count % stride == 0:
            held.append(shrunk(frame, scale))
        if len(held) > most:  # spread out, until the samples span ten warm-ups
            spreads = stride * most < 10 * warm_up
            held, stride = (held[::2], 2 * stride) if spreads else (held[1:], stride)
        if count == due:
            yield [shrunk(frame, scale), *held[-2::-1]], count, frame
            due += min(count // 2, 5 * warm_up) + 1
    yield held[::-1], count, frame
