"""One position of a Micro-Manager recording, whose files tifffile merges into one series."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import tifffile

from trackjax.errors import InputError

Page = tifffile.TiffPage | tifffile.TiffFrame


class Position(NamedTuple):
    """The planes that were taken at one place of the stage."""

    number: int
    sizes: dict[str, int]
    """The lengths of the axes along which the pages are stacked, outermost first."""
    pages: list[Page | None]
    """None stands for a plane that no file holds."""
    planned: int
    """How many frames the acquisition was set to take."""


def own_position(path: Path, file: tifffile.TiffFile) -> Position:
    """The position that a file holds, with its planes in any further files."""
    series, stated = file.series[0], file.micromanager_metadata or {}
    number, *others = np.unique(stated["IndexMap"][:, 3]).tolist()
    if others:
        raise InputError(
            f"{path} holds {len(others) + 1} positions; save each position in a file of its own"
        )
    outer = len(series.shape) - len(series.keyframe.shape)
    axes, pages = series.axes[:outer], list(series)
    places = np.arange(len(pages)).reshape(series.shape[:outer])
    if "R" in axes:
        places, axes = places.take(number, axes.index("R")), axes.replace("R", "")
    if "T" in axes:  # it comes first, and an acquisition is often stopped before its planned end
        while len(places) > 1 and all(pages[place] is None for place in places[-1].flat):
            places = places[:-1]
    sizes = dict(zip(axes, places.shape, strict=True))
    planned = int(stated["Summary"]["Frames"])
    return Position(number, sizes, [pages[place] for place in places.flat], planned)
