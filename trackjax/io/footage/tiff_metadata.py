"""The times and the pixel size that ImageJ and OME state in a TIFF."""

import contextlib
import math
from collections.abc import Mapping
from typing import Any
from xml.etree import ElementTree

import tifffile

from trackjax.errors import note
from trackjax.io.footage.pixels import PixelSize, Timing

_MICRO = ("u", "µ", "μ", "\\u00b5", "micro")
_SECONDS = {
    **dict.fromkeys(("s", "sec", "second"), 1.0),
    **dict.fromkeys(("ms", "msec", "millisecond"), 1e-3),
    **{micro + second: 1e-6 for micro in _MICRO for second in ("s", "sec", "second")},
    **dict.fromkeys(("m", "min", "minute"), 60.0),
    **dict.fromkeys(("h", "hr", "hour"), 3600.0),
    **dict.fromkeys(("d", "day"), 86400.0),
    "ns": 1e-9,
}
_MICROMETRES = {
    **{micro + metre: 1.0 for micro in _MICRO for metre in ("m", "meter", "metre")},
    **dict.fromkeys(("nm", "nanometer", "nanometre"), 1e-3),
    **dict.fromkeys(("mm", "millimeter", "millimetre"), 1e3),
    **dict.fromkeys(("m", "meter", "metre"), 1e6),
    "micron": 1.0,
    "cm": 1e4,
    # These are what ImageJ writes for no scale, and for a printer's dots per inch.
    **dict.fromkeys(("", "pixel", "px", "inch"), math.nan),
}


def read_metadata(
    file: tifffile.TiffFile, series: int, channel: int, length: int
) -> tuple[Timing, PixelSize]:
    """What the file states for one channel of a series. A plain TIFF's resolution is for print."""
    if file.ome_metadata:
        with contextlib.suppress(ElementTree.ParseError, IndexError):
            images = ElementTree.fromstring(file.ome_metadata).findall("{*}Image/{*}Pixels")
            return _from_ome(file.filename, images[series], channel, length)
    if not (stated := file.imagej_metadata):
        return Timing(), PixelSize()
    interval = _convert(file.filename, stated.get("finterval"), stated.get("tunit", "s"), _SECONDS)
    unit = stated.get("unit", "")
    across, down = (1 / dots if dots > 0 else math.nan for dots in file.pages.first.resolution)
    width = _convert(file.filename, across, unit, _MICROMETRES)
    height = _convert(file.filename, down, stated.get("yunit", unit), _MICROMETRES)
    pixel = PixelSize.of(width, height) if height > 0 else PixelSize(PixelSize.of(across, down)[0])
    return Timing.of(interval), pixel


def _from_ome(
    name: str, pixels: ElementTree.Element, channel: int, length: int
) -> tuple[Timing, PixelSize]:
    def stated(element: ElementTree.Element, key: str, units: Mapping[str, float]) -> float:
        default = "s" if units is _SECONDS else "um"
        return _convert(name, element.get(key), element.get(f"{key}Unit", default), units)

    size = PixelSize.of(*(stated(pixels, f"PhysicalSize{axis}", _MICROMETRES) for axis in "XY"))
    by_frame = {
        plane.get("TheT"): stated(plane, "DeltaT", _SECONDS)
        for plane in pixels.findall("{*}Plane")
        if plane.get("TheC", "0") == str(channel) and plane.get("TheZ", "0") == "0"
    }
    timing = Timing.measured([by_frame.get(str(index), math.nan) for index in range(length)])
    if timing.fps:
        return timing, size
    return Timing.of(stated(pixels, "TimeIncrement", _SECONDS)), size


def _convert(name: str, value: Any, unit: Any, units: Mapping[str, float]) -> float:
    """The value in the table's own unit, or NaN if it is not stated."""
    try:
        number = float(value)
    except (TypeError, ValueError):
        return math.nan
    spelled = str(unit).strip().lower()
    factor = units.get(spelled, units.get(spelled.removesuffix("s")))
    if factor is None:
        note(f"{name}: ignored {number:g} {unit}, whose unit is unknown")
    return number * (factor or math.nan)
