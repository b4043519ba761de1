"""Telling time from the other axes of a stack, and choosing its channel and its depth."""

import functools
from collections.abc import Iterable, Mapping
from typing import Literal

import numpy as np
import tifffile

from trackjax.errors import InputError

Depth = int | Literal["max"] | None
"""One plane of a stack's depth, from 0, or "max" for the brightest value along it."""
UNNAMED = "IQ"


def find_time_axis(name: str, sizes: Mapping[str, int]) -> str | None:
    """The letter of the axis that is time, among those longer than 1 besides a volume's own."""
    others = [axis for axis, size in sizes.items() if size > 1 and axis not in "CZYXS"]
    if len(others) > 1 or (others and others[0] not in "T" + UNNAMED):
        raise InputError(
            f"{_describe(name, sizes)}; export one position, "
            "so that only time, depth and channels remain"
        )
    return others[0] if others else None


def choose_channel(name: str, sizes: Mapping[str, int], channel: int | None) -> int:
    """The index along C. With several channels there is no default."""
    count = sizes.get("C", 1)
    if count > 1 and (channel is None or channel >= count):
        raise InputError(f"{_describe(name, sizes)}; choose one with --channel=0 to {count - 1}")
    return (channel or 0) if count > 1 else 0


def choose_depths(name: str, sizes: Mapping[str, int], z: Depth) -> range:
    """The indices along Z that make up a frame. With several planes there is no default."""
    count = sizes.get("Z", 1)
    if z == "max" or (z is None and count == 1):
        return range(count)
    choices = f"choose a plane with --z=0 to {count - 1}, or the brightest projection with --z=max"
    if z is None:
        raise InputError(f"{_describe(name, sizes)}; {choices}")
    if z >= count:
        remedy = choices if count > 1 else "it has no depth, so leave out --z"
        raise InputError(f"{name} has no plane {z}; {remedy}")
    return range(z, z + 1)


def project(planes: Iterable[np.ndarray]) -> np.ndarray:
    """Each pixel's brightest value in the planes, which are held two at a time."""
    return functools.reduce(np.fmax, planes)


def _describe(name: str, sizes: Mapping[str, int]) -> str:
    long = {axis: size for axis, size in sizes.items() if size > 1}
    words = ", ".join(f"{tifffile.TIFF.AXES_NAMES.get(a, a)} {size}" for a, size in long.items())
    return f"{name} has the axes {''.join(long)} ({words})"
