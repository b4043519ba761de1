"""Choosing the frames to survey: from all of a file, or from a live stream's recent past."""

import collections
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from trackjax.io.frames import FrameSource, SourceFrame, resize
from trackjax.multi.calibrate.plan import (
    HELD_PIXELS,
    SAMPLES,
    Hints,
    Plan,
    scale_for,
    survey,
)
from trackjax.multi.scene import SOLID
from trackjax.multi.settings import Hparams, Spec

_FIRST_LOOK, _LONGEST_WAIT = 2.0, 10.0
"""Seconds until a stream is first surveyed, and at most between surveys."""
_LEAST_FRAMES = 12
_LONGEST_STRIDE = 1.0
"""Seconds between a stream's samples, which spread out for as long as it is watched."""


def survey_ahead(
    source: FrameSource, frames: slice, spec: Spec, hparams: Hparams, hints: Hints
) -> Plan:
    """Surveys frames from all over the source."""
    ends = source.sample(2, frames, lambda image: image[:1, :1])
    first, last, step = ends[0], ends[-1], frames.step or 1

    def draw(scale: float, share: float) -> np.ndarray:
        stop = first.index + max(round((last.index - first.index) * share), _LEAST_FRAMES * step)
        span = frames if share == 1 else slice(first.index, min(stop, last.index) + 1, step)
        samples = source.sample(SAMPLES, span, lambda image: resize(image, scale))
        return np.stack([sample.image for sample in samples])

    interval = _interval(first, last) * step
    return survey(draw, (source.width, source.height), interval, spec, hparams, hints)


def warm_up(
    frames: Iterator[SourceFrame], spec: Spec, hparams: Hparams, hints: Hints
) -> tuple[Plan, int, Iterator[SourceFrame]]:
    """Watches until objects have been seen to move, and surveys only what it has watched.

    Returns the plan, how many frames go untracked, and the rest, from the last one surveyed.
    """
    recent: collections.deque[np.ndarray] = collections.deque(maxlen=SAMPLES)
    first = next(frames)
    size = (first.image.shape[1], first.image.shape[0])
    held = hints.scale or scale_for(HELD_PIXELS, *size)
    due, stride, interval = _LEAST_FRAMES - 1, 1, np.nan

    def look(samples: Sequence[np.ndarray]) -> Plan:
        def draw(_: float, share: float) -> np.ndarray:
            # Newest first, since a moving camera's samples are aligned with the first.
            return np.stack(list(samples)[-max(round(len(samples) * share), 3) :][::-1])

        return survey(draw, size, interval, spec, hparams, hints, live=True)

    for count, frame in enumerate(itertools.chain([first], frames)):
        if count:
            interval = _interval(first, frame) * (frame.index - first.index) / count
        rate = float(np.clip(np.nan_to_num(1 / interval, nan=15), 4, 60))
        if count % stride == 0:
            recent.append(np.array(resize(frame.image, held)))
            if len(recent) == SAMPLES and stride < _LONGEST_STRIDE * rate:
                recent, stride = collections.deque(list(recent)[::2], SAMPLES), 2 * stride
        if count >= max(due, _FIRST_LOOK * rate) and count % stride == 0:
            plan = look(recent)
            if hints.object_size or hints.boxes is not None or _objects_moved(plan, len(recent)):
                return plan, count, itertools.chain([frame], frames)
            due = count + int(min(count / 2, _LONGEST_WAIT * rate))
    return look([resize(frame.image, held)]), count, iter([frame])


def _objects_moved(plan: Plan, samples: int) -> bool:
    """Whether the blobs travel or are whole objects, unlike a limb that twitches in one place."""
    blobs = plan.blobs
    present = blobs["sample"].nunique() / samples
    travelled = blobs["dwell"].median() < 0.6 * present
    return present >= 0.25 and (travelled or blobs["fill"].median() > SOLID)


def _interval(first: SourceFrame, last: SourceFrame) -> float:
    """Seconds from one of the source's frames to the next."""
    seconds = last.time - first.time
    return seconds / (last.index - first.index) if seconds > 0 else np.nan
