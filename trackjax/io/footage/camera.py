"""Reading a camera that is attached to this computer."""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2

from trackjax.errors import InputError
from trackjax.io.footage.pixels import SourceFrame, Timing
from trackjax.io.footage.stacks import StreamReader


def camera_number(source: Any) -> int | None:
    """The camera that an input names: a small whole number, unless a file has that name."""
    if isinstance(source, int):
        return source
    text = os.fspath(source) if isinstance(source, str | os.PathLike) else ""
    return int(text) if re.fullmatch("[1-9]?[0-9]", text) and not Path(text).exists() else None


def open_camera(number: int) -> StreamReader:
    """Frames until the camera stops, timed by its own clock or else by its stated rate."""
    camera = cv2.VideoCapture(number)
    if not camera.isOpened():
        raise InputError(f"cannot open camera {number}, and there is no file of that name")
    timing = Timing.of(1 / (camera.get(cv2.CAP_PROP_FPS) or math.nan))
    reader = StreamReader(_capture(camera, timing.fps), f"camera {number}")
    reader.timing = timing
    return reader


def _capture(camera: Any, fps: float | None) -> Iterator[SourceFrame]:
    """A camera drops frames when its reader is slow, which only its clock shows."""
    index, time, stamp = 0, 0.0 if fps else math.nan, math.inf
    try:
        while (image := camera.read()[1]) is not None:
            before, stamp = stamp, camera.get(cv2.CAP_PROP_POS_MSEC) / 1000
            if index and fps:
                time += stamp - before if stamp > before > 0 else 1 / fps
            yield SourceFrame(cv2.cvtColor(image, cv2.COLOR_BGR2RGB), index, time)
            index += 1
    finally:
        camera.release()
