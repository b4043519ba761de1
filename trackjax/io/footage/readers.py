"""Choosing the reader for what a user gives."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from trackjax.errors import InputError
from trackjax.io.footage.arrays import map_array, open_array
from trackjax.io.footage.axes import Depth
from trackjax.io.footage.camera import camera_number, open_camera
from trackjax.io.footage.hdf5 import HDF5_SUFFIXES, open_hdf5
from trackjax.io.footage.images import IMAGE_SUFFIXES, is_stack, list_images, open_images
from trackjax.io.footage.microscopes import FORMATS, open_microscope_file
from trackjax.io.footage.parts import PartsReader
from trackjax.io.footage.pixels import Reader
from trackjax.io.footage.stacks import StackReader, open_stream
from trackjax.io.footage.tiff import TIFF_SUFFIXES, TiffPages, list_parts
from trackjax.io.footage.video import VideoReader


def choose_reader(source: Any, channel: int | None, z: Depth = None) -> Reader:
    if (number := camera_number(source)) is not None:
        return open_camera(number)
    if isinstance(source, str | os.PathLike):
        return _open_path(Path(source), channel, z)
    if hasattr(source, "shape"):
        return open_array(source, channel, z=z)
    if isinstance(source, Sequence):
        if source and isinstance(source[0], str | os.PathLike):
            return _open_paths(source, channel, z)
        return StackReader("the list", len(source), source.__getitem__)
    if isinstance(source, Iterable):
        return open_stream(source)
    raise InputError(f"cannot read frames from a value of type {type(source).__name__}")


def _open_path(path: Path, channel: int | None, z: Depth) -> Reader:
    suffix = path.suffix.lower()
    if path.is_dir() and suffix != ".zarr":
        if not (images := list_images(path)):
            raise InputError(f"{path} has no images ({' '.join(sorted(IMAGE_SUFFIXES))})")
        if images[0].suffix.lower() in TIFF_SUFFIXES and set(images) <= set(list_parts(images[0])):
            return _open_path(images[0], channel, z)
        return open_images(images, channel, z)
    if not (path.is_file() or path.is_dir()):
        raise InputError(f"{path}: {'not a regular file' if path.exists() else 'no such file'}")
    if suffix in TIFF_SUFFIXES:
        return _open_tiff(path, channel, z)
    if suffix == ".npy":
        return open_array(map_array(path), channel, str(path), [path], z)
    if suffix in HDF5_SUFFIXES:
        return open_hdf5(path, channel, z)
    if suffix in FORMATS:
        return open_microscope_file(path, channel, z)
    return open_images([path]) if suffix in IMAGE_SUFFIXES else VideoReader(path)


def _open_tiff(path: Path, channel: int | None, z: Depth) -> Reader:
    pages = TiffPages(path, channel, z)
    if pages.depth_may_be_time:
        raise InputError(
            f"{path} is one stack of {pages.depths} planes, so --z would leave one frame; leave "
            f"out --z if they are times, or give every moment's file: {path.parent}/*{path.suffix}"
        )
    return pages.reader()


def _open_paths(given: Sequence[Any], channel: int | None, z: Depth) -> Reader:
    """Each image or volume is a frame; anything else is a part of one recording."""
    paths = given if all(isinstance(path, Path) for path in given) else list(map(Path, given))
    if paths[0].suffix.lower() in IMAGE_SUFFIXES and _is_one_moment(paths[0], channel, z):
        return open_images(paths, channel, z)
    parts: list[Reader] = []
    covered: set[Path] = set()
    for path in paths:
        if path.absolute() not in covered:  # one file of an OME-TIFF brings in the others
            parts.append(_open_path(path, channel, z))
            covered.update(file.absolute() for file in parts[-1].files)
    return PartsReader(parts) if len(parts) > 1 else parts[0]


def _is_one_moment(path: Path, channel: int | None, z: Depth) -> bool:
    return not is_stack(path) or (z is not None and TiffPages(path, channel, z).depth_may_be_time)
