"""Readers of frames that are held in memory or can be loaded one by one."""

import contextlib
import itertools
import math
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from trackjax.errors import InputError, is_out_of_memory
from trackjax.io.footage.axes import Depth, choose_channel, choose_depths, find_time_axis, project
from trackjax.io.footage.pixels import Reader, SourceFrame, check_size, spread
from trackjax.io.threads import in_parallel

PREFIX_FRAMES = 300
PREFIX_BYTES = 256 * 2**20
"""A stream is sampled from its first frames, up to whichever of these limits comes first."""


class StackReader(Reader):
    """Frames that `load` gives by index, from `files` or, if there are none, from memory."""

    independent = False
    """Whether several threads may load frames at once."""

    def __init__(
        self, name: str, length: int, load: Callable[[int], Any], files: Sequence[Path] = ()
    ) -> None:
        self.name = name
        self.length = length
        self._indices, self._load, self.files = range(length), load, files

    def count(self) -> int:
        return len(self._indices)

    def read(self, indices: range) -> Iterator[SourceFrame]:
        wanted = self._indices[indices.start : indices.stop : indices.step]
        if self.independent and len(wanted) > 1:
            return in_parallel(self._frame, wanted)
        return map(self._frame, wanted)

    def sample(self, count: int, frames: slice) -> Iterator[SourceFrame]:
        for index in spread(self._indices[frames], count):
            with contextlib.suppress(InputError):
                yield self._frame(index)

    def _frame(self, index: int) -> SourceFrame:
        return SourceFrame(np.asarray(self._load(index)), index, self.timing.time(index))


def open_planes(
    name: str,
    sizes: Mapping[str, int],
    read: Callable[[dict[str, int]], Any],
    files: Sequence[Path],
    channel: int | None,
    z: Depth,
) -> StackReader:
    """Frames of a stack with lettered axes. `read` takes an index on each besides Y, X and S."""
    check_size(name, sizes["X"], sizes["Y"])
    time = find_time_axis(name, sizes) or "T"
    chosen, depths = choose_channel(name, sizes, channel), choose_depths(name, sizes, z)

    def load_plane(index: int, depth: int) -> np.ndarray:
        place = {time: index, "C": chosen, "Z": depth}
        try:
            return np.asarray(read({a: place.get(a, 0) for a in sizes if a not in "YXS"}))
        except Exception as error:  # each library has errors of its own
            if not files or is_out_of_memory(error):
                raise
            raise InputError(f"{name} is cut short or damaged at frame {index}") from error

    def load(index: int) -> np.ndarray:
        return project(load_plane(index, depth) for depth in depths)

    reader = StackReader(name, sizes.get(time, 1), load, files)
    reader.channels, reader.depths = sizes.get("C", 1), sizes.get("Z", 1)
    return reader


class StreamReader(Reader):
    """Frames that come once. Those taken ahead for a sample are kept until they are read."""

    def __init__(self, frames: Iterator[SourceFrame], name: str = "the stream") -> None:
        self.name, self.stopped = name, (stopped := threading.Event())
        self._rest = itertools.takewhile(lambda _: not stopped.is_set(), frames)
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

    def _refuse_if_spent(self) -> None:
        if self._spent:
            raise InputError("the stream has been read already; pass a list or a file to reread")


def open_stream(images: Iterable[Any]) -> StreamReader:
    """Cameras often refill one buffer, so each image is copied."""
    return StreamReader(SourceFrame(np.array(image), i, math.nan) for i, image in enumerate(images))
