"""The times and the pixel size in a microscope's file, which each bioio plugin keeps elsewhere."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from trackjax.io.footage.pixels import PixelSize, Timing


def read_metadata(path: Path, image: Any) -> tuple[Timing, PixelSize]:
    """What the file at `path`, open as bioio's `image`, states. Placeholders are left out."""
    match path.suffix.lower():
        case ".zarr":
            return _from_zarr(image)
        case ".nd2":
            return _from_nd2(path, image)
        case ".czi":
            taken = image.reader.acquisition_times or []
            stamps = [(each.get("T", 0), each["acquisition_time"].timestamp()) for each in taken]
        case _:
            stamps = []
    return _timing(image, stamps), _pixel(image)


def _from_zarr(image: Any) -> tuple[Timing, PixelSize]:
    """The scales are in the store's own units. One without a unit is only a ratio."""

    def stated(axis: str, unit: str) -> float:
        own = getattr(image.dimension_properties, axis).unit
        return math.nan if own is None else (getattr(image.scale, axis) * own).m_as(unit)

    pixel = PixelSize.of(stated("X", "micrometer"), stated("Y", "micrometer"))
    if pixel.um is None:
        pixel = PixelSize(_pixel(image).aspect)
    return Timing.of(stated("T", "second")), pixel


def _from_nd2(path: Path, image: Any) -> tuple[Timing, PixelSize]:
    """The plugin gives the interval that was asked for, and 1 µm if there is no calibration."""
    import nd2

    with nd2.ND2File(path) as file:
        events = [event for event in file.events() if {"T Index", "Time [s]"} <= event.keys()]
        calibrated = all(each.volume.axesCalibrated[0] for each in file.metadata.channels or [])
    timing = _timing(image, [(event["T Index"], event["Time [s]"]) for event in events])
    return timing, _pixel(image) if calibrated else PixelSize()


def _timing(image: Any, stamps: Iterable[tuple[int, float]]) -> Timing:
    """From the planes' (frame, seconds), or else the T coordinates, or else the interval."""
    earliest = dict(sorted(stamps, reverse=True))
    if len(earliest) == image.dims.T:
        timing = Timing.measured([earliest[frame] for frame in sorted(earliest)])
    else:
        timing = Timing.measured(image.reader.xarray_dask_data.coords.variables.get("T", []))
    if timing.fps is None and (interval := image.time_interval):
        return Timing.of(interval.total_seconds())
    return timing


def _pixel(image: Any) -> PixelSize:
    sizes = image.physical_pixel_sizes
    return PixelSize.of(sizes.X or math.nan, sizes.Y or math.nan)
