"""The times that a SER video keeps after its last frame, which FFmpeg does not read."""

import struct
from pathlib import Path

import numpy as np

from trackjax.io.footage.pixels import Timing

_HEADER_BYTES = 178
_LAYOUT = struct.Struct("<18xi4x4i")  # colour code, width, height, bits and frames
_FIRST_RGB_CODE = 100
_TICKS_PER_SECOND = 1e7


def read_ser_times(path: Path) -> Timing:
    """Each frame's own time, if the file has them. Its header states no rate."""
    with path.open("rb") as file:
        colour, width, height, bits, count = _LAYOUT.unpack(file.read(_LAYOUT.size))
    pixel_bytes = (3 if colour >= _FIRST_RGB_CODE else 1) * (2 if bits > 8 else 1)
    start = _HEADER_BYTES + count * height * width * pixel_bytes
    if count < 1 or start + 8 * count > path.stat().st_size:
        return Timing()
    ticks = np.fromfile(path, "<i8", count, offset=start)
    return Timing.measured((ticks - ticks[0]) / _TICKS_PER_SECOND)
