"""Reading frames from an array, in memory or in a .npy file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from trackjax.errors import InputError
from trackjax.io.axes import choose_channel
from trackjax.io.stacks import StackReader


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
    array: Any, channel: int | None, name: str = "the array", files: Sequence[Path] = ()
) -> StackReader:
    """Time is the first axis. Of four axes, the shorter of the second and the last is channel."""
    shape = tuple(array.shape)
    # A last axis this short is one colour image, not a stack of very narrow grey ones.
    if len(shape) not in (3, 4) or (len(shape) == 3 and shape[2] in (3, 4)):
        raise InputError(f"{name} must have shape (time, height, width[, channel]), not {shape}")
    if len(shape) == 3 or shape[3] in (1, 3, 4):
        return StackReader(name, shape[0], array.__getitem__, files)
    axes = "TCYX" if shape[1] < shape[3] else "TYXC"
    chosen = choose_channel(name, dict(zip(axes, shape, strict=True)), channel)
    reader = StackReader(
        name, shape[0], lambda i: np.take(np.asarray(array[i]), chosen, axes.index("C") - 1), files
    )
    reader.channels = shape[axes.index("C")]
    return reader
