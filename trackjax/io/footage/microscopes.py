"""Microscopes' and scientific cameras' own formats, which bioio reads if it is installed."""

import functools
import importlib
import textwrap
from pathlib import Path
from typing import Any

import numpy as np

from trackjax.errors import InputError
from trackjax.io.footage.axes import Depth
from trackjax.io.footage.microscope_metadata import read_metadata
from trackjax.io.footage.stacks import StackReader, open_planes

FORMATS = {
    ".nd2": ("Nikon ND2", "bioio-nd2"),
    ".czi": ("Zeiss CZI", "bioio-czi"),
    ".lif": ("Leica LIF", "bioio-lif"),
    ".dv": ("DeltaVision", "bioio-dv"),
    ".zarr": ("OME-Zarr", "bioio-ome-zarr"),
    ".ims": ("Imaris", "bioio-bioformats"),
    ".oib": ("Olympus OIB", "bioio-bioformats"),
    ".oir": ("Olympus OIR", "bioio-bioformats"),
    ".vsi": ("Olympus VSI", "bioio-bioformats"),
    ".zvi": ("Zeiss ZVI", "bioio-bioformats"),
    ".seq": ("Norpix SEQ", None),
    ".spe": ("Princeton Instruments SPE", None),
    ".sif": ("Andor SIF", None),
    ".dcimg": ("Hamamatsu DCIMG", None),
    ".mraw": ("Photron MRAW", None),
    ".fmf": ("FlyMovieFormat", None),
    ".ufmf": ("Micro FlyMovieFormat", None),
    ".dcm": ("DICOM", None),
    ".mat": ("MATLAB", None),
    ".npz": ("NumPy archive", None),
}
"""Each suffix's format, and the plugin that reads it."""
_EXPORT = "export it as a TIFF stack, a .npy array or a video"


def open_microscope_file(path: Path, channel: int | None, z: Depth) -> StackReader:
    """One channel over time, or an error that says what to install or export."""
    kind, plugin = FORMATS[path.suffix.lower()]
    if plugin is None:
        raise InputError(f"{path} is in the {kind} format, which is not read; {_EXPORT}")
    try:
        import bioio

        plugin_reader = importlib.import_module(plugin.replace("-", "_")).Reader
    except ImportError:
        install = f'pip install bioio {plugin} "xsdata<27"'  # as the microscopy extra does
        raise InputError(f"{path} is in the {kind} format; run `{install}`, or {_EXPORT}") from None
    try:
        own = _only_image(path).absolute()
        plugin_reader(own)  # it refuses a foreign file, where bioio would also log several lines
        return _open(path, bioio.BioImage(own, plugin_reader), channel, z)
    except (InputError, PermissionError):
        raise
    except Exception as error:  # each plugin has errors of its own
        cause = textwrap.shorten(str(error), 250)
        raise InputError(f"{path} is damaged, or is not in the {kind} format ({cause})") from error


def _only_image(path: Path) -> Path:
    """bioformats2raw puts each image of a Zarr store in a numbered folder, beside one named OME."""
    if not (path / "OME").is_dir():
        return path
    images = [child for child in path.iterdir() if child.name.isdigit()]
    _refuse_several(path, len(images))
    return images[0] if images else path


def _refuse_several(path: Path, count: int) -> None:
    if count > 1:
        raise InputError(f"{path} holds {count} positions or scenes; export one")


def _open(path: Path, image: Any, channel: int | None, z: Depth) -> StackReader:
    _refuse_several(path, len(image.scenes))
    for axis, size in image.reader.dims.items():
        # bioio stitches the tiles along M, but would take the first along any unknown axis.
        if size > 1 and axis not in "TCZYXSM":
            raise InputError(f"{path} has a further axis, {axis}, of length {size}; export one")
    sizes = dict(image.dims.items())
    files = sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]
    read = functools.partial(_read_czi if path.suffix.lower() == ".czi" else _read_lazily, image)
    reader = open_planes(str(path), sizes, read, files, channel, z)
    reader.timing, reader.pixel = read_metadata(path, image)
    return reader


def _read_lazily(image: Any, place: dict[str, int]) -> np.ndarray:
    """`get_image_data` would load the whole recording, in most plugins."""
    return np.asarray(image.dask_data[place["T"], place["C"], place["Z"]])


def _read_czi(image: Any, place: dict[str, int]) -> np.ndarray:
    """The plugin's lazy array repeats one colour, unless it is a mosaic's. Colours are BGR."""
    in_colour = "S" in image.dims.order
    if "M" in image.reader.dims.order:
        plane = _read_lazily(image, place)
    else:
        plane = image.get_image_data("YXS" if in_colour else "YX", **place)
    return plane[..., 2::-1] if in_colour else plane
