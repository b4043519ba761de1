"""A run's `masks` folder: a 16-bit label image for each frame, named by its number."""

import functools
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import tifffile

from trackjax.io.threads import in_parallel

MASKS = "masks"
MASK_NAME = re.compile(r"mask(\d+)\.tif")
_MOST_AT_ONCE = 4
"""Images in the making, each of which needs several arrays of the source's size."""

Makers = Iterable[tuple[int, Callable[[], np.ndarray]]]
"""Frame numbers in order, each with the function that gives its label image."""


def write_masks(run: Path, makers: Makers) -> None:
    """Makes and writes an image on each core at a time."""

    def write(maker: tuple[int, Callable[[], np.ndarray]]) -> None:
        frame, make = maker
        write_mask(run / MASKS / f"mask{frame:05}.tif", make())

    (run / MASKS).mkdir()
    for _ in in_parallel(write, makers, _MOST_AT_ONCE):
        pass


def write_mask(path: Path, labels: np.ndarray) -> None:
    """At the quickest level of compression, which shrinks a label image nearly as well."""
    tifffile.imwrite(path, labels, compression="zlib", compressionargs={"level": 1})


def made(makers: Makers) -> Iterator[np.ndarray]:
    """The images in order, made on several cores."""
    return in_parallel(lambda maker: maker[1](), makers, _MOST_AT_ONCE)


def read_masks(run: Path) -> Makers:
    """The run's label images, if it has any."""
    matches = ((MASK_NAME.fullmatch(path.name), path) for path in (run / MASKS).glob("*"))
    found = sorted((int(match[1]), path.absolute()) for match, path in matches if match)
    return [(frame, functools.partial(tifffile.imread, path)) for frame, path in found]
