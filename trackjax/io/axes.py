"""Telling time from the other axes of a stack, and choosing its channel."""

from collections.abc import Mapping

import tifffile

from trackjax.errors import InputError

_UNNAMED = "IQ"


def find_time_axis(name: str, sizes: Mapping[str, int], lone_depth_is_time: bool) -> str | None:
    """The letter of the axis that is time, among those longer than 1 besides an image's own."""
    others = [axis for axis, size in sizes.items() if size > 1 and axis not in "CYXS"]
    allowed = "T" + _UNNAMED + "Z" * lone_depth_is_time
    if len(others) > 1 or (others and others[0] not in allowed):
        raise InputError(
            f"{_describe(name, sizes)}; export one depth and one position, or a projection, "
            "so that only time and channels remain"
        )
    return others[0] if others else None


def choose_channel(name: str, sizes: Mapping[str, int], channel: int | None) -> int:
    """The index along C. With several channels there is no default."""
    count = sizes.get("C", 1)
    if count > 1 and (channel is None or channel >= count):
        raise InputError(f"{_describe(name, sizes)}; choose one with --channel=0 to {count - 1}")
    return (channel or 0) if count > 1 else 0


def _describe(name: str, sizes: Mapping[str, int]) -> str:
    long = {axis: size for axis, size in sizes.items() if size > 1}
    words = ", ".join(f"{tifffile.TIFF.AXES_NAMES.get(a, a)} {size}" for a, size in long.items())
    return f"{name} has the axes {''.join(long)} ({words})"
