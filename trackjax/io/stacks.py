"""Readers of frames that are held in memory or can be loaded one by one."""

import contextlib
import itertools
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from trackjax.errors import InputError
from trackjax.io.pixels import SourceFrame, spread

PREFIX_FRAMES = 300
PREFIX_BYTES = 256 * 2**20
"""A stream is sampled from its first frames, up to whichever of these limits comes first."""
_PROBES = 16
_PROBE_BYTES = 2**14


def probe_files(paths: Sequence[Path]) -> Iterator[bytes]:
    """The files' sizes and a few blocks of their content, which a copy or a move leaves alone."""
    sizes = [path.stat().st_size for path in paths]
    yield str(sizes).encode()
    for index in spread(range(len(paths)), _PROBES):
        with paths[index].open("rb") as file:
            for offset in spread(range(max(1, sizes[index] - _PROBE_BYTES + 1)), _PROBES):
                file.seek(offset)
                yield file.read(_PROBE_BYTES)


class StackReader:
    """Frames that `load` gives by index, from `files` or, if there are none, from memory."""

    fps: float | None = None

    def __init__(
        self, name: str, length: int, load: Callable[[int], Any], files: Sequence[Path] = ()
    ) -> None:
        self.name = name
        self.length: int | None = length
        self._indices, self._load, self.files = range(length), load, files

    def count(self) -> int:
        return len(self._indices)

    def read(self, indices: range) -> Iterator[SourceFrame]:
        return map(self._frame, self._indices[indices.start : indices.stop : indices.step])

    def sample(self, count: int, frames: slice) -> Iterator[SourceFrame]:
        for index in spread(self._indices[frames], count):
            with contextlib.suppress(InputError):
                yield self._frame(index)

    def fingerprint(self) -> Iterable[bytes]:
        if self.files:
            return probe_files(self.files)
        return (frame.image.tobytes() for frame in self.sample(_PROBES, slice(None)))

    def _frame(self, index: int) -> SourceFrame:
        return SourceFrame(np.asarray(self._load(index)), index, math.nan)


class StreamReader:
    """Frames that come once. Those taken ahead for a sample are kept until they are read."""

    name = "the stream"
    fps: float | None = None
    length: int | None = None
    files: Sequence[Path] = ()

    def __init__(self, images: Iterable[Any]) -> None:
        # Cameras often refill one buffer, so each image is copied.
        self._rest = (SourceFrame(np.array(image), i, math.nan) for i, image in enumerate(images))
        self._prefix = deque(itertools.islice(self._rest, 1))
        self._spent = False

    def count(self) -> int:
        raise InputError("frames cannot be counted from the end of a stream")

    def peek(self) -> Iterator[SourceFrame]:
        """The first frame, if there is one, without using it up."""
        return itertools.islice(self._prefix, 1)

    def read(self, indices: range) -> Iterator[SourceFrame]:
        self._refuse_if_spent()
        self._spent = True
        replay = (self._prefix.popleft() for _ in range(len(self._prefix)))
        frames = itertools.chain(replay, self._rest)
        return itertools.islice(frames, indices.start, indices.stop, indices.step)

    def sample(self, count: int, frames: slice) -> Iterator[SourceFrame]:
        self._refuse_if_spent()
        if min(frames.start or 0, frames.stop or 0) < 0:
            self.count()
        limit = min(PREFIX_FRAMES, PREFIX_BYTES // self._prefix[0].image.nbytes + 1)
        limit = min(limit, frames.stop or limit)
        self._prefix.extend(itertools.islice(self._rest, max(0, limit - len(self._prefix))))
        held = range(len(self._prefix))
        if not held[frames] and len(held) == limit:
            raise InputError(
                f"only the first {limit} frames of a stream can be sampled; "
                "skip the unwanted frames before passing it"
            )
        return (self._prefix[index] for index in spread(held[frames], count))

    def fingerprint(self) -> Iterable[bytes]:
        raise InputError("a stream cannot be read again, so its run cannot be resumed")

    def _refuse_if_spent(self) -> None:
        if self._spent:
            raise InputError("the stream has been read already; pass a list or a file to reread")
