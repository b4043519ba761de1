"""Frames from any source, as RGB uint8 images of one size."""

import hashlib
import math
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from trackjax.errors import InputError
from trackjax.io.images import IMAGE_SUFFIXES, list_images, open_images
from trackjax.io.pixels import Reader, SourceFrame, check_size, measure_levels, to_rgb
from trackjax.io.stacks import StackReader, StreamReader
from trackjax.io.tiff import TIFF_SUFFIXES, TiffPages
from trackjax.io.video import VideoReader

__all__ = ["FrameSource", "Source", "SourceFrame", "open_frames", "resize"]

Source = str | os.PathLike[str] | Iterable[Any]
"""A video, TIFF or image folder; a list of image paths; an array; or an iterable of images."""
_ALL = slice(None)
_LEVEL_SAMPLES = 32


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

    def __init__(self, reader: Reader, fps: float | None = None) -> None:
        self._reader, self._given_fps = reader, fps
        self.fps, self.length, self.files = fps or reader.fps, reader.length, reader.files
        self.rereadable = not isinstance(reader, StreamReader)
        head = reader.peek() if isinstance(reader, StreamReader) else reader.read(range(1))
        first = next(head, None)
        if first is None:
            raise InputError(f"{reader.name} has no frames")
        self._check_is_image(first)
        self.height, self.width = first.image.shape[:2]
        check_size(reader.name, self.width, self.height)
        self._deep = first.image.dtype != np.uint8
        self._levels = None
        if self._deep:
            self._levels = measure_levels(f.image for f in self._draw(_LEVEL_SAMPLES, _ALL))

    def read(self, frames: slice = _ALL) -> Iterator[SourceFrame]:
        """The slice's frames in order. Damage raises InputError after the good frames before it."""
        _check_step(frames)
        from_end = min(frames.start or 0, frames.stop or 0) < 0
        indices = range(self._reader.count() if from_end else sys.maxsize)[frames]
        frame = None
        for frame in self._reader.read(indices) if indices else ():
            self._check_matches(frame)
            yield self._finish(frame)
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

    def fingerprint(self) -> str:
        """A cheap identity of the content, from its size and probes across it."""
        hasher = hashlib.sha256(f"{self.width}x{self.height}x{self.length}".encode())
        for block in self._reader.fingerprint():
            hasher.update(block)
        return hasher.hexdigest()

    def _draw(self, count: int, frames: slice) -> Iterator[SourceFrame]:
        for frame in self._reader.sample(count, frames):
            try:
                self._check_matches(frame)
            except InputError:
                continue  # `read` reports it, once the frames before it are tracked
            yield frame

    def _finish(self, frame: SourceFrame) -> SourceFrame:
        time = frame.index / self._given_fps if self._given_fps else frame.time
        return SourceFrame(to_rgb(frame.image, self._levels), frame.index, time)

    def _check_is_image(self, frame: SourceFrame) -> None:
        image = frame.image
        shaped = image.ndim == 2 or (image.ndim == 3 and image.shape[2] <= 4)
        if not shaped or image.size == 0 or image.dtype.kind not in "buif":
            raise InputError(
                f"{self._reader.name}: frame {frame.index} is {image.dtype} of shape {image.shape},"
                " not numbers of shape (height, width) or (height, width, 1 to 4 channels)"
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


def open_frames(source: Source, fps: float | None = None) -> FrameSource:
    """Opens a source and checks its first frame. `fps` overrides the source's own times."""
    if fps is not None and not 0 < fps < math.inf:
        raise InputError(f"fps must be a positive number, not {fps}")
    return FrameSource(_choose_reader(source), fps)


def resize(image: np.ndarray, scale: float) -> np.ndarray:
    """The image with each side times `scale`, rounded, and at least one pixel."""
    if not 0 < scale < math.inf:
        raise InputError(f"scale must be a positive number, not {scale}")
    height, width = (max(1, round(side * scale)) for side in image.shape[:2])
    if (height, width) == image.shape[:2]:
        return image
    check_size(f"scale {scale:g}", width, height)
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    return cv2.resize(image, (width, height), interpolation=method)


def _check_step(frames: slice) -> None:
    if frames.step is not None and frames.step < 1:
        raise InputError(f"the step between frames must be 1 or more, not {frames.step}")


def _choose_reader(source: Any) -> Reader:
    if isinstance(source, str | os.PathLike):
        return _open_path(Path(source))
    if hasattr(source, "shape"):
        shape = tuple(source.shape)
        # A last axis this short is one colour image, not a stack of very narrow grey ones.
        if len(shape) not in (3, 4) or (len(shape) == 3 and shape[2] in (3, 4)):
            raise InputError(
                f"an array of frames has shape (time, height, width[, channel]), not {shape}"
            )
        return StackReader("the array", shape[0], source.__getitem__)
    if isinstance(source, Sequence):
        if source and isinstance(source[0], str | os.PathLike):
            return open_images([Path(path) for path in source])
        return StackReader("the list", len(source), source.__getitem__)
    if isinstance(source, Iterable):
        return StreamReader(source)
    raise InputError(f"cannot read frames from a value of type {type(source).__name__}")


def _open_path(path: Path) -> Reader:
    if path.is_dir():
        if images := list_images(path):
            return open_images(images)
        raise InputError(f"{path} has no images ({' '.join(sorted(IMAGE_SUFFIXES))})")
    if not path.is_file():
        raise InputError(f"{path}: {'not a regular file' if path.exists() else 'no such file'}")
    if path.suffix.lower() in TIFF_SUFFIXES:
        pages = TiffPages(path)
        return StackReader(str(path), len(pages), pages.__getitem__, [path])
    return open_images([path]) if path.suffix.lower() in IMAGE_SUFFIXES else VideoReader(path)
