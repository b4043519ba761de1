"""Microscopes' and scientific cameras' own formats, which bioio reads if it is installed."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from trackjax.errors import InputError
from trackjax.io.axes import choose_channel, find_time_axis
from trackjax.io.pixels import PixelSize, Timing, check_size
from trackjax.io.stacks import StackReader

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
    ".h5": ("HDF5", None),
    ".hdf5": ("HDF5", None),
    ".mat": ("MATLAB", None),
    ".npz": ("NumPy archive", None),
}
"""Each suffix's format, and the plugin that reads it."""
_EXPORT = "export it as a TIFF stack, a .npy array or a video"


def open_microscope_file(path: Path, channel: int | None) -> StackReader:
    """One channel over time, or an error that says what to install or export."""
    kind, plugin = FORMATS[path.suffix.lower()]
    if plugin is None:
        raise InputError(f"{path} is in the {kind} format, which is not read; {_EXPORT}")
    try:
        import bioio

        __import__(plugin.replace("-", "_"))
    except ImportError:
        raise InputError(
            f"{path} is in the {kind} format; run `pip install bioio {plugin}`, or {_EXPORT}"
        ) from None
    try:
        return _open(path, bioio.BioImage(path.absolute()), channel)
    except (InputError, PermissionError):
        raise
    except Exception as error:  # each plugin has errors of its own
        raise InputError(f"{path} is damaged, or is not in the {kind} format ({error})") from error


def _open(path: Path, image: Any, channel: int | None) -> StackReader:
    if len(image.scenes) > 1:
        raise InputError(f"{path} holds {len(image.scenes)} positions or scenes; export one")
    sizes = dict(image.dims.items())
    check_size(str(path), sizes["X"], sizes["Y"])
    find_time_axis(str(path), sizes, lone_depth_is_time=False)
    chosen = choose_channel(str(path), sizes, channel)
    planes = image.get_image_dask_data("TYXS" if "S" in sizes else "TYX", C=chosen)

    def load(index: int) -> np.ndarray:
        try:
            return np.asarray(planes[index])
        except Exception as error:
            raise InputError(f"{path} is cut short or damaged at frame {index}") from error

    files = sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]
    reader = StackReader(str(path), len(planes), load, files)
    reader.channels = sizes.get("C", 1)
    scale, interval = image.scale, image.time_interval
    reader.timing = Timing.of(interval.total_seconds() if interval else math.nan)
    reader.pixel = PixelSize.of(scale.X or math.nan, scale.Y or math.nan)
    return reader
