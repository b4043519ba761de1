"""Frames from any source, as RGB uint8 images of one size."""

import functools
import math
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import cv2
import numpy as np

from trackjax.errors import InputError, InputNote, note
from trackjax.io.footage.axes import Depth, choose_depths
from trackjax.io.footage.fingerprints import digest_files, hash_blocks
from trackjax.io.footage.pixels import (
    Reader,
    SourceFrame,
    Timing,
    check_size,
    measure_levels,
    to_rgb,
    without_alpha,
)
from trackjax.io.footage.readers import choose_reader
from trackjax.io.footage.stacks import StreamReader

__all__ = ["FrameSource", "Source", "SourceFrame", "open_frames", "resize"]

Source = str | os.PathLike[str] | int | Iterable[Any]
"""A file or folder; a list of paths; an array; an iterable of images; or a camera's number."""
_ALL = slice(None)
_LEVEL_SAMPLES = 32


class _ReadFrame(SourceFrame):
    values: np.ndarray
    """The image in its own depth, with all of its colours. It is no part of the tuple."""


class FrameSource:
    """Frames to read in order or to sample. `open_frames` makes one."""

    width: int
    height: int
    fps: float | None
    """None if the source has no rate that can be trusted."""
    length: int | None
    """A hint for progress bars: a video may hold a few frames more or fewer."""
    rereadable: bool
    """False for an iterator, which `read` uses up."""
    pixel_aspect: float
    """A pixel's width over its height."""
    um_per_pixel: float | None
    """A pixel's height, if the source states it."""
    steps: Sequence[int] | None
    """Each frame's distance from the first in intervals, if some frames are missing."""
    sequence: str | None = None
    """The name of the video or the sequence, by which its own drawings are found."""

    def __init__(
        self,
        open_channel: Callable[[int | None], Reader],
        fps: float | None = None,
        channel: int | None = None,
        z: Depth = None,
    ) -> None:
        self._reader = reader = open_channel(channel)
        choose_depths(reader.name, {"Z": reader.depths}, z)  # for the readers that know no depth
        self.z = z
        self._open_channel, self.channel, self.steps = open_channel, channel, reader.timing.steps
        self._given = Timing(fps, steps=self.steps) if fps else None
        self._colour = None if reader.channels > 1 else channel
        self.fps, self.length, self.files = fps or reader.timing.fps, reader.length, reader.files
        self.pixel_aspect, self.um_per_pixel = reader.pixel
        self.rereadable = not isinstance(reader, StreamReader)
        head = reader.peek() if isinstance(reader, StreamReader) else reader.read(range(1))
        first = next(head, None)
        if first is None:
            raise InputError(f"{reader.name} has no frames")
        self._check_is_image(first)
        self._first = None if self.rereadable else first
        self.height, self.width = first.image.shape[:2]
        check_size(reader.name, self.width, self.height)
        self._deep = first.image.dtype != np.uint8
        self._levels = None
        if self._deep:
            self._levels = measure_levels(map(self._pick, self._draw(_LEVEL_SAMPLES, _ALL)))

    def read(self, frames: slice = _ALL) -> Iterator[SourceFrame]:
        """The slice's frames in order. Damage raises InputError after the good frames before it."""
        _check_step(frames)
        from_end = min(frames.start or 0, frames.stop or 0) < 0
        indices = range(self._reader.count() if from_end else sys.maxsize)[frames]
        frame = None
        for frame in self._reader.read(indices) if indices else ():
            self._check_matches(frame)
            read = _ReadFrame(*self._finish(frame))
            read.values = frame.image
            yield read
        if frame is None:
            raise self._empty(frames)

    def sample(
        self,
        count: int,
        frames: slice = _ALL,
        transform: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> list[SourceFrame]:
        """At most `count` frames spread evenly over the slice, each image through `transform`.

        In a long video these are found by seeking, and their indices are estimates. An iterator is
        sampled from its first frames, which `read` then replays. Damaged frames are left out.
        """
        _check_step(frames)
        samples = [
            frame._replace(image=transform(frame.image)) if transform else frame
            for frame in map(self._finish, self._draw(count, frames))
        ]
        if samples or count == 0:
            return samples
        first = next(self.read(frames))  # names the cause, unless the length was too low
        return [first._replace(image=transform(first.image)) if transform else first]

    def first_image(self, frames: slice = _ALL) -> np.ndarray:
        """The slice's first image, or a stream's very first, even once it has been read."""
        return (self._finish(self._first) if self._first else next(self.read(frames))).image

    def planes(self, frame: SourceFrame) -> np.ndarray:
        """Every channel of a frame that `read` gave, in the source's own values, on the last axis.

        A channel that is stored in colours is their mean, and one that cannot be read is NaN.
        """
        assert isinstance(frame, _ReadFrame)
        if self._reader.channels == 1:
            return np.atleast_3d(frame.values)
        planes = np.full((self.height, self.width, self._reader.channels), np.nan, np.float32)
        for channel, reader in enumerate(self._channels):
            image = frame.values
            if reader is not self._reader:
                try:
                    image = next(reader.read(range(frame.index, frame.index + 1))).image
                except (InputError, StopIteration):
                    image = np.empty(0)
            if image.shape[:2] == planes.shape[:2] and reader.length == self.length:
                planes[..., channel] = np.atleast_3d(without_alpha(image)).mean(-1)
            else:
                note(f"{reader.name}: channel {channel} lacks frames like those that are tracked")
        return planes

    @functools.cached_property
    def _channels(self) -> list[Reader]:
        with warnings.catch_warnings(action="ignore", category=InputNote):  # given once already
            numbers = range(self._reader.channels)
            return [self._reader if n == self.channel else self._open_channel(n) for n in numbers]

    def stop(self) -> None:
        """Ends a stream after the frames that it has given so far."""
        if isinstance(self._reader, StreamReader):
            self._reader.stopped.set()

    def fingerprint(self) -> str:
        """An identity of the frames, from every byte of the source, which it reads once."""
        return self._fingerprint

    @functools.cached_property
    def _fingerprint(self) -> str:
        if not self.rereadable:
            raise InputError("a stream cannot be read again, so its run cannot be resumed")
        images = (frame.image.tobytes() for frame in self._reader.read(range(sys.maxsize)))
        heading = f"{self.width}x{self.height}x{self.length} {self.channel}"
        if self.z is not None:
            heading += f" z={self.z}"
        blocks = digest_files(self.files) if self.files else images
        return hash_blocks(f"{heading} {self._reader.timing.steps}", blocks)

    def _draw(self, count: int, frames: slice) -> Iterator[SourceFrame]:
        for frame in self._reader.sample(count, frames):
            try:
                self._check_matches(frame)
            except InputError:
                continue  # `read` reports it, once the frames before it are tracked
            yield frame

    def _finish(self, frame: SourceFrame) -> SourceFrame:
        time = self._given.time(frame.index) if self._given else frame.time
        return SourceFrame(to_rgb(self._pick(frame), self._levels), frame.index, time)

    def _pick(self, frame: SourceFrame) -> np.ndarray:
        """The image, or the one of its colours that was asked for."""
        if self._colour is None:
            return frame.image
        return np.ascontiguousarray(np.atleast_3d(frame.image)[..., self._colour])

    def _check_is_image(self, frame: SourceFrame) -> None:
        image = frame.image
        shaped = image.ndim == 2 or (image.ndim == 3 and image.shape[2] <= 4)
        if not shaped or image.size == 0 or image.dtype.kind not in "buif":
            raise InputError(
                f"{self._reader.name}: frame {frame.index} is {image.dtype} of shape {image.shape},"
                " not numbers of shape (height, width) or (height, width, 1 to 4 channels)"
            )
        if (self._colour or 0) >= (count := np.atleast_3d(image).shape[2]):
            raise InputError(
                f"{self._reader.name} has no channel {self._colour}; it has {count}, counted from 0"
            )

    def _check_matches(self, frame: SourceFrame) -> None:
        self._check_is_image(frame)
        where = f"{self._reader.name}: frame {frame.index}"
        height, width = frame.image.shape[:2]
        if (width, height) != (self.width, self.height):
            raise InputError(
                f"{where} is {width}x{height}, but the first is {self.width}x{self.height}"
            )
        if (frame.image.dtype != np.uint8) != self._deep:
            raise InputError(f"{where} is {frame.image.dtype}, a different depth from the first")

    def _empty(self, frames: slice) -> InputError:
        bounds = ":".join("" if end is None else str(end) for end in (frames.start, frames.stop))
        total = f", which has {self.length}" if self.length else ""
        return InputError(f"frames {bounds} select nothing from {self._reader.name}{total}")


def open_frames(
    source: Source, fps: float | None = None, channel: int | None = None, z: Depth = None
) -> FrameSource:
    """Opens a source and checks its first frame. `fps` overrides the source's own times.

    `channel`, from 0, is one of a stack's channels, of a folder's series, or of an image's colours.
    `z` is one plane of a stack's depth, from 0, or "max" for its brightest projection.
    """
    if fps is not None and not 0 < fps < math.inf:
        raise InputError(f"fps must be a positive number, not {fps}")
    if channel is not None and not (isinstance(channel, int | np.integer) and channel >= 0):
        raise InputError(f"channel must be a whole number from 0, not {channel}")
    if z not in (None, "max") and not (isinstance(z, int | np.integer) and z >= 0):
        raise InputError(f"z must be a whole number from 0, or max, not {z}")
    return FrameSource(functools.partial(choose_reader, source, z=z), fps, channel, z)


def resize(image: np.ndarray, scale: float) -> np.ndarray:
    """The image with each side times `scale`, rounded, and at least one pixel."""
    if not 0 < scale < math.inf:
        raise InputError(f"scale must be a positive number, not {scale}")
    height, width = (max(1, round(side * scale)) for side in image.shape[:2])
    if (height, width) == image.shape[:2]:
        return image
    check_size(f"scale {scale:g}", width, height)
    if image.shape[0] % height == image.shape[1] % width == 0:
        return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
    # OpenCV's mean over areas is slow at other factors, so interpolate to where halving will do.
    halvings = max(round(-math.log2(scale)), 0)
    for each in reversed(range(halvings + 1)):
        method = cv2.INTER_LINEAR if each == halvings else cv2.INTER_AREA
        if (size := (width << each, height << each)) != image.shape[1::-1]:
            image = cv2.resize(image, size, interpolation=method)
    return image


def _check_step(frames: slice) -> None:
    if frames.step is not None and frames.step < 1:
        raise InputError(f"the step between frames must be 1 or more, not {frames.step}")
