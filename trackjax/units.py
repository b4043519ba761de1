"""The two ways in which users state a rate and a scale."""

import math
from typing import Any

from trackjax.errors import InputError

_INVERSES = {"frame_interval": ("fps", 1), "um_per_pixel": ("pixels_per_mm", 1000)}


def resolve_units(keywords: dict[str, Any]) -> dict[str, Any]:
    """The keywords that are not None, with `fps` and `pixels_per_mm` for their inverses.

    A scale in microns also sets `microns`.
    """
    given = {name: value for name, value in keywords.items() if value is not None}
    if "um_per_pixel" in given:
        given["microns"] = True
    for name, (inverse, factor) in _INVERSES.items():
        if name in given and inverse in given:
            raise InputError(f"give {name} or {inverse}, not both")
        for each in given.keys() & {name, inverse}:
            if not 0 < given[each] < math.inf:
                raise InputError(f"{each} must be a number above 0, not {given[each]}")
        if name in given:
            given[inverse] = factor / given.pop(name)
    return given
