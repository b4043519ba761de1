"""Reading frames from image files."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import cv2
import natsort
import numpy as np
from PIL import Image

from trackjax.errors import InputError
from trackjax.io.pixels import MAX_SIDE, check_size
from trackjax.io.stacks import StackReader
from trackjax.io.tiff import TIFF_SUFFIXES, TiffPages

IMAGE_SUFFIXES = TIFF_SUFFIXES | {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".webp"}


def list_images(folder: Path) -> list[Path]:
    """The folder's images in numeric order, without hidden files. It may have none."""
    images = [
        path
        for path in sorted(folder.iterdir())
        if path.suffix.lower() in IMAGE_SUFFIXES
        and not path.name.startswith(".")
        and not path.is_dir()
    ]
    return natsort.natsorted(images, key=lambda path: path.stem, alg=natsort.ns.IGNORECASE)


def read_image(path: Path) -> np.ndarray:
    """One image, upright and in its own depth, as grey or RGB."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if path.suffix.lower() in TIFF_SUFFIXES:
        pages = TiffPages(path)
        if len(pages) > 1:
            raise InputError(f"{path} is a stack of {len(pages)} images, where one is expected")
        return pages[0]
    try:
        check_size(str(path), *_declared_size(path))
        # Unlike imread and IMREAD_UNCHANGED, this refuses cut JPEGs and obeys EXIF rotation.
        image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    except cv2.error:
        image = None
    if image is None:
        raise InputError(f"{path} is damaged, or is not an image")
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2RGB)


def _declared_size(path: Path) -> tuple[int, int]:
    """From the header alone, since a small file can decode to gigabytes."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            return image.size
    except Image.DecompressionBombError:
        raise InputError(f"{path} is past the limit of {MAX_SIDE} pixels a side") from None
    except (OSError, ValueError):
        return 0, 0  # OpenCV, which reads it next, has the last word


def open_images(paths: Sequence[Path]) -> StackReader:
    """A reader with one frame for each file."""

    def load(index: int) -> np.ndarray:
        try:
            return read_image(paths[index])
        except (InputError, OSError) as error:
            raise InputError(f"cannot read frame {index}: {error}") from error

    return StackReader(
        str(paths[0].parent if len(paths) > 1 else paths[0]), len(paths), load, paths
    )
