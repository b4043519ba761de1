"""Reading frames from image files."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import cv2
import natsort
import numpy as np
from PIL import Image

from trackjax.errors import InputError, is_out_of_memory
from trackjax.io.folders import list_folder
from trackjax.io.footage.axes import Depth, choose_depths, project
from trackjax.io.footage.names import choose_series, count_steps, split_depths
from trackjax.io.footage.pixels import MAX_SIDE, Timing, check_size
from trackjax.io.footage.stacks import StackReader
from trackjax.io.footage.tiff import TIFF_SUFFIXES, TiffPages, list_parts

IMAGE_SUFFIXES = TIFF_SUFFIXES | {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".webp"}


class Listing(list[Path]):
    """Files that were found together, so that their names, and not this list, give their order."""


def list_images(folder: Path) -> Listing:
    """The folder's images in numeric order, without hidden files or a run's. It may have none."""
    images = [
        p for p in list_folder(folder) if p.suffix.lower() in IMAGE_SUFFIXES and not p.is_dir()
    ]
    return Listing(natsort.natsorted(images, key=lambda path: path.stem, alg=natsort.ns.IGNORECASE))


def is_stack(path: Path) -> bool:
    """Whether an image file holds a recording or a part of one, and not just a frame."""
    return path.suffix.lower() in TIFF_SUFFIXES and bool(list_parts(path))


def read_image(path: Path, channel: int | None = None, z: Depth = None) -> np.ndarray:
    """One image, upright and in its own depth. `channel` and `z` choose among a TIFF's planes."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if path.suffix.lower() in TIFF_SUFFIXES:
        pages = TiffPages(path, channel, z)
        if len(pages) > 1:
            raise InputError(f"{path} is a stack of {len(pages)} images, where one is expected")
        return pages[0]
    try:
        check_size(str(path), *_declared_size(path))
        # Unlike imread and IMREAD_UNCHANGED, this refuses cut JPEGs and obeys EXIF rotation.
        image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    except cv2.error as error:
        if is_out_of_memory(error):
            raise
        image = None
    if image is None:
        raise InputError(f"{path} is damaged, or is not an image")
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2RGB)


def _declared_size(path: Path) -> tuple[int, int]:
    """From the header alone, since a small file can decode to gigabytes."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="PIL")  # and not other threads' notes
            with Image.open(path) as image:
                return image.size
    except Image.DecompressionBombError:
        raise InputError(f"{path} is past the limit of {MAX_SIDE} pixels a side") from None
    except (OSError, ValueError):
        return 0, 0  # OpenCV, which reads it next, has the last word


def open_images(paths: Sequence[Path], channel: int | None = None, z: Depth = None) -> StackReader:
    """A reader with one frame for each file, or for each file of a listing's chosen series."""
    if z is not None and isinstance(paths, Listing) and len(planes := split_depths(paths)) > 1:
        return _open_depths(list(map(Listing, planes)), channel, z)
    steps, channels = None, 1
    if isinstance(paths, Listing):
        series, channels = choose_series(paths, channel)
        paths, steps = series.paths, count_steps(series)
    within = None if channels > 1 else channel

    def load(index: int) -> np.ndarray:
        try:
            return read_image(paths[index], within, z)
        except (InputError, OSError) as error:
            raise InputError(f"cannot read frame {index}: {error}") from error

    name = str(paths[0].parent if len(paths) > 1 else paths[0])
    reader = StackReader(name, len(paths), load, paths)
    reader.timing, reader.channels, reader.independent = Timing(steps=steps), channels, True
    if paths[0].suffix.lower() in TIFF_SUFFIXES and paths[0].is_file():
        first = TiffPages(paths[0], within, z).reader()
        reader.timing, reader.pixel = Timing(first.timing.fps, steps=steps), first.pixel
        reader.channels = channels if channels > 1 else first.channels
        reader.depths = first.depths
    return reader


def _open_depths(planes: list[Listing], channel: int | None, z: Depth) -> StackReader:
    """Frames from a series of files for each plane of the depth."""
    name = str(planes[0][0].parent)
    chosen = [open_images(planes[n], channel) for n in choose_depths(name, {"Z": len(planes)}, z)]
    first = chosen[0]
    if any((each.length, each.timing) != (first.length, first.timing) for each in chosen):
        raise InputError(f"{name}: some planes lack frames that others have; choose one with --z=N")

    def load(index: int) -> np.ndarray:
        images = [next(each.read(range(index, index + 1))).image for each in chosen]
        if len({(image.shape, image.dtype) for image in images}) > 1:
            raise InputError(f"{name}: the planes of frame {index} differ in size or type")
        return project(images)

    reader = StackReader(name, first.count(), load, [p for each in chosen for p in each.files])
    reader.timing, reader.pixel = first.timing, first.pixel
    reader.channels, reader.depths = first.channels, len(planes)
    return reader
