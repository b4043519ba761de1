"""Reading several files as one recording."""

import math
from collections.abc import Iterator, Sequence

from trackjax.errors import InputError
from trackjax.io.footage.pixels import Reader, SourceFrame, Timing, spread


class PartsReader(Reader):
    """Each part begins one frame interval after the last frame of the one before."""

    def __init__(self, parts: Sequence[Reader]) -> None:
        first = parts[0]
        self._parts, self.name = parts, f"the recording from {first.name} to {parts[-1].name}"
        self.files = [path for part in parts for path in part.files]
        self.length = sum(part.length or 0 for part in parts)
        self.pixel, self.channels, self.depths = first.pixel, first.channels, first.depths
        self.timing = Timing(first.timing.fps if all(p.timing.fps for p in parts) else None)
        shapes = [[frame.image.shape[1::-1] for frame in part.read(range(1))] for part in parts]
        for part, shape in zip(parts, shapes, strict=True):
            alike = part.pixel == first.pixel and part.channels == first.channels
            if shape != shapes[0] or not alike:
                raise InputError(
                    f"{part.name} differs from {first.name} in its frames' size, pixels or "
                    "channels, so they are not one recording; give their folder to track each"
                )

    def count(self) -> int:
        return sum(part.count() for part in self._parts)

    def duration(self) -> float:
        return sum(part.duration() for part in self._parts)

    def read(self, indices: range) -> Iterator[SourceFrame]:
        before, clock = 0, 0.0
        for part in self._parts:
            own = range(indices.start - before, indices.stop - before, indices.step)
            for frame in part.read(own):
                yield self._place(frame, before, clock)
                indices = indices[1:]
            if not indices:
                return
            before, clock = before + part.count(), clock + part.duration()

    def sample(self, count: int, frames: slice) -> Iterator[SourceFrame]:
        targets = spread(range(self.length or 0)[frames], count)
        before, clock = 0, 0.0
        for part in self._parts:
            length = part.length or 0
            if own := [target - before for target in targets if 0 <= target - before < length]:
                for frame in part.sample(len(own), slice(own[0], own[-1] + 1, frames.step)):
                    yield self._place(frame, before, clock)
            before, clock = before + length, clock + length / (part.timing.fps or math.nan)

    def _place(self, frame: SourceFrame, before: int, clock: float) -> SourceFrame:
        time = frame.time + clock if self.timing.fps else math.nan
        return SourceFrame(frame.image, frame.index + before, time)
