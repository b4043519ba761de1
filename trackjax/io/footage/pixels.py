"""What every reader of frames gives, and how its pixels become RGB uint8."""

import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol, Self

import cv2
import numpy as np
from numpy.typing import ArrayLike

from trackjax.errors import InputError

MAX_SIDE = 8192
"""The longest side of a frame, in pixels. 8K video just fits."""


class SourceFrame(NamedTuple):
    """One image and its place in the source."""

    image: np.ndarray
    index: int  # type: ignore[assignment]  # hides tuple.index
    """The source's frame number, from 0."""
    time: float
    """Seconds from the source's start, or NaN if it has no rate that can be trusted."""


class Timing(NamedTuple):
    """When the frames were taken, as far as the source says."""

    fps: float | None = None
    times: Sequence[float] | None = None
    """Each frame's own, in seconds, if they are known before it is read."""
    steps: Sequence[int] | None = None
    """Each frame's distance from the first in intervals, if some frames are missing."""

    @classmethod
    def of(cls, interval: float) -> Self:
        """Frames that are `interval` seconds apart, unless that is no positive number."""
        return cls(1 / interval if 0 < interval < math.inf else None)

    @classmethod
    def measured(cls, seconds: ArrayLike) -> Self:
        """From each frame's reading of a clock, unless one is missing or the clock runs back."""
        times = np.asarray(seconds, float)
        gaps = np.diff(times)
        if not (gaps.size and (gaps >= 0).all()):
            return cls()
        if not gaps.all():  # the clock ticks more slowly than the frames come
            return cls.of(float(gaps.mean()))
        return cls(float(1 / np.median(gaps)), (times - times[0]).tolist())

    def time(self, index: int) -> float:
        if self.times:
            return self.times[index]
        return (self.steps[index] if self.steps else index) / (self.fps or math.nan)


class PixelSize(NamedTuple):
    """A pixel of the upright image."""

    aspect: float = 1.0
    """Its width over its height."""
    um: float | None = None
    """Its height in micrometres, if the source says."""

    @classmethod
    def of(cls, width: float, height: float) -> Self:
        """From a width and a height in micrometres, which are NaN if they are not stated."""
        sides = [side for side in (width, height) if 0 < side < math.inf]
        return cls(round(sides[0] / sides[-1], 6), sides[-1]) if sides else cls()


class Reader(Protocol):
    """One kind of source. Its images are upright, in their own depth and channels."""

    name: str
    length: int | None = None
    """The number of frames, which may be a little off, or None for a stream."""
    files: Sequence[Path] = ()
    """Empty for frames that are in memory."""
    timing: Timing = Timing()
    pixel: PixelSize = PixelSize()
    channels: int = 1
    """How many channels the source has besides its colours. It gives the one asked for."""
    depths: int = 1
    """How many planes lie along its depth. It gives the one asked for, or their projection."""

    def count(self) -> int:
        """The exact number of frames, at whatever cost."""

    def duration(self) -> float:
        """The time at which a frame after the last would come, at whatever cost."""
        return self.timing.time(self.count() - 1) + 1 / (self.timing.fps or math.nan)

    def read(self, indices: range) -> Iterator[SourceFrame]:
        """Exactly those frames, as far as the source goes."""

    def sample(self, count: int, frames: slice) -> Iterator[SourceFrame]:
        """At most `count` frames from across the slice. Damaged ones are left for `read`."""


class Levels(NamedTuple):
    """The values of deep or float data that become 0 and 255."""

    black: float
    white: float


def spread(indices: range, count: int) -> list[int]:
    """At most `count` of the indices, evenly spaced from the first to the last."""
    places = np.linspace(0, len(indices) - 1, min(count, len(indices)))
    return [indices[round(place)] for place in places]


def check_size(name: str, width: int, height: int) -> None:
    """Refuses frames past the limit."""
    if max(width, height) > MAX_SIDE:
        raise InputError(
            f"{name}: frames of {width}x{height} are past the limit of {MAX_SIDE} pixels a side"
        )


def without_alpha(image: np.ndarray) -> np.ndarray:
    """The grey plane (height, width) or the colour planes (height, width, 3) of an image."""
    if image.ndim == 2:
        return image
    return image[..., :3] if image.shape[2] >= 3 else image[..., 0]


def measure_levels(images: Iterable[np.ndarray]) -> Levels:
    """The range of the images, leaving out hot, dead and non-finite pixels."""
    smooth, whole = [], []
    for image in images:
        values = without_alpha(image).astype(np.float32)
        finite = np.isfinite(values)
        if finite.any():
            values[~finite] = values[finite].mean()
            # A percentile would also clip small bright objects, which are what is tracked.
            median = cv2.medianBlur(values, 3)
            smooth += [float(median.min()), float(median.max())]
            whole += [float(values.min()), float(values.max())]
    for extremes in (smooth, whole, [0.0, *whole]):
        if extremes and min(extremes) < max(extremes):
            return Levels(min(extremes), max(extremes))
    return Levels(0.0, 1.0)


def to_rgb(image: np.ndarray, levels: Levels | None) -> np.ndarray:
    """A contiguous RGB uint8 image. `levels` is None for data that is uint8 already."""
    image = without_alpha(image)
    if levels is not None:
        unit = (image.astype(np.float32) - levels.black) / (levels.white - levels.black)
        image = np.rint(255 * np.nan_to_num(unit.clip(0, 1))).astype(np.uint8)
    if image.ndim == 2:
        return cv2.cvtColor(image, cv2.COLOR_GRAY2RGB)
    return np.ascontiguousarray(image)
