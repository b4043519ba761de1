"""A run's `masks` folder: a 16-bit label image for each frame, named by its number."""

import functools
import re
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import tifffile

MASKS = "masks"
MASK_NAME = re.compile(r"mask(\d+)\.tif")

Makers = Iterable[tuple[int, Callable[[], np.ndarray]]]
"""Frame numbers in order, each with the function that gives its label image."""


def write_masks(run: Path, makers: Makers) -> None:
    """Writes one image at a time."""
    (run / MASKS).mkdir()
    for frame, make in makers:
        path = run / MASKS / f"mask{frame:05}.tif"
        tifffile.imwrite(path, make(), compression="zlib", compressionargs={"level": 1})


def read_masks(run: Path) -> Makers:
    """The run's label images, if it has any."""
    matches = ((MASK_NAME.fullmatch(path.name), path) for path in (run / MASKS).glob("*"))
    found = sorted((int(match[1]), path.absolute()) for match, path in matches if match)
    return [(frame, functools.partial(tifffile.imread, path)) for frame, path in found]
