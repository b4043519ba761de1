"""Checks of what users give to more than one command."""

import math
import os
from typing import Any

import numpy as np
from jaxtyping import Float

from trackjax.errors import InputError
from trackjax.io.footage.axes import Depth
from trackjax.io.frames import FrameSource, Source, open_frames
from trackjax.io.sequences import Sequence, find_sequences

_LONGEST_SIDE = 10
"""A box may be this many times the frame, when the camera is close to its object."""


def require_positive(**numbers: float | None) -> None:
    """Refuses options, such as `scale`, that are given but are not finite and above zero."""
    for name, value in numbers.items():
        if value is not None and not (math.isfinite(value) and value > 0):
            raise InputError(f"{name} must be a number above 0, not {value}")


def only_sequence(path: str | os.PathLike[str]) -> Sequence:
    """The sequence at a path that must not hold several."""
    sequence, *others = find_sequences(os.fspath(path))
    if others:
        raise InputError(f"{path} holds {len(others) + 1} sequences; give one of them")
    return sequence


def open_sequence(
    sequence: Sequence, fps: float | None = None, channel: int | None = None, z: Depth = None
) -> FrameSource:
    """A sequence's frames, at its own rate unless `fps` is given."""
    if sequence.frames is None:
        raise InputError(f"{sequence.name} has annotations but no frames")
    source = open_frames(sequence.frames, fps or sequence.fps, channel, z)
    source.sequence = sequence.name
    return source


def as_sequence(source: Source | Sequence) -> Source | Sequence:
    """The only sequence at a path. Frames in memory stay as they are."""
    return only_sequence(source) if isinstance(source, str | os.PathLike) else source


def open_any(
    source: Source | Sequence, fps: float | None = None, channel: int | None = None, z: Depth = None
) -> FrameSource:
    """The frames of a path, a sequence, an array or an iterable."""
    found = as_sequence(source)
    if isinstance(found, Sequence):
        return open_sequence(found, fps, channel, z)
    return open_frames(found, fps, channel, z)


def zoom_of(source: FrameSource, scale: float) -> Float[np.ndarray, "2"]:
    """Working pixels in a source pixel, along x and y, as `resize` rounds them."""
    return np.array([max(1, round(side * scale)) / side for side in (source.width, source.height)])


def check_boxes(given: Any, width: int, height: int) -> Float[np.ndarray, "targets 4"]:
    """One box or several as rows of x, y, width and height, if each shows part of the frame."""
    try:
        boxes = np.array(given, float, ndmin=2)
    except (TypeError, ValueError):
        boxes = np.empty(0)
    if boxes.shape[1:] != (4,) or not len(boxes):
        raise InputError(f"a box is four numbers, x, y, width and height, not {given!r}")
    for box in boxes:
        if fault := box_fault(box, np.array([width, height])):
            spelled = ",".join(f"{number:g}" for number in box)
            raise InputError(f"the box {spelled} {fault}; the frame is {width}x{height}")
    return boxes


def box_fault(box: np.ndarray, frame: np.ndarray) -> str | None:
    """Why a box cannot be used in a frame of this width and height, if it cannot."""
    corner, size = box[:2], box[2:]
    if not np.isfinite(box).all():
        return "is not finite"
    if (size <= 0).any():
        return "is empty"
    if (size < 1).all() or (size < 0.1).any():
        return "is smaller than a pixel (boxes are in pixels, not fractions of the frame)"
    if (corner >= frame).any() or (corner + size <= 0).any():
        return "is off the frame"
    if (size > _LONGEST_SIDE * frame).any():
        return f"is over {_LONGEST_SIDE} times the frame's size"
    return None
