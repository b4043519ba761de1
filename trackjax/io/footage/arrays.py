"""Reading frames from an array, in memory or in a .npy file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from trackjax.errors import InputError
from trackjax.io.footage.axes import Depth
from trackjax.io.footage.stacks import StackReader, open_planes


def map_array(path: Path) -> np.ndarray:
    """The array of a .npy file, which is read only as it is used."""
    try:
        return np.lib.format.open_memmap(path, "r")
    except PermissionError:
        raise
    except Exception as error:  # a damaged header fails in many ways
        raise InputError(
            f"{path} is cut short or damaged, or is not an array of numbers"
        ) from error


def open_array(
    array: Any,
    channel: int | None,
    name: str = "the array",
    files: Sequence[Path] = (),
    z: Depth = None,
    axes: str | None = None,
) -> StackReader:
    """Frames of anything that is indexed as an array is. `axes` has a letter for each, if known."""
    shape = tuple(array.shape)
    axes = axes or _usual_axes(name, shape, has_depth=z is not None)
    kept = [axis for axis in axes if axis in "YXS"]
    order = [kept.index(axis) for axis in "YXS" if axis in kept]

    def read(place: dict[str, int]) -> np.ndarray:
        where = tuple(place.get(axis, slice(None)) for axis in axes.rstrip("YXS"))
        # Some readers of videos look like arrays, but take only a frame's number.
        return np.asarray(array[where[0] if len(where) == 1 else where]).transpose(order)

    return open_planes(name, dict(zip(axes, shape, strict=True)), read, files, channel, z)


def _usual_axes(name: str, shape: tuple[int, ...], has_depth: bool) -> str:
    """Time is first. A fourth axis is colour, or depth if one is asked for, or else channel."""
    # A last axis this short is one colour image, not a stack of very narrow grey ones.
    if len(shape) not in (3, 4) or (len(shape) == 3 and shape[2] in (3, 4)):
        raise InputError(f"{name} must have shape (time, height, width[, channel]), not {shape}")
    if len(shape) == 3:
        return "TYX"
    if shape[3] in (1, 3, 4):
        return "TYXS"
    if has_depth:
        return "TZYX"
    return "TCYX" if shape[1] < shape[3] else "TYXC"
