"""Writing H.264 video that plays in a browser."""

import itertools
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange

from trackjax.errors import InputError
from trackjax.io.atomic import replacing
from trackjax.io.threads import ahead

# Frames are converted by BT.601, and players would guess BT.709 for large frames unless told.
_COLOUR_TAGS = {"colorspace": "smpte170m", "color_primaries": "bt709", "color_trc": "bt709"}
_FRAMES_AHEAD = 4


def write_video(
    path: Path,
    images: Iterable[np.ndarray],
    fps: float,
    crf: int = 20,
    pixel_aspect: float = 1.0,
    seekable: bool = False,
) -> None:
    """Streams RGB uint8 images to an MP4, padding odd sides. A lower `crf` is more faithful.

    A `seekable` one has frequent key frames, and stores its frames in the order of their times.
    """
    images = iter(images)
    first = next(images, None)
    if first is None:
        raise InputError(f"there are no frames to write to {path}")
    height, width = first.shape[:2]
    period = Fraction(1 / fps).limit_denominator(65535)
    with (
        replacing(path) as draft,
        av.open(f"file:{draft.absolute()}", "w", "mp4", {"movflags": "faststart"}) as container,
    ):
        options = {"crf": str(crf), "preset": "veryfast", **_COLOUR_TAGS}
        options["x264-params"] = (
            "cpu-independent=1"  # or some processors give other bytes each time
        )
        if seekable:
            options |= {"g": "25", "bf": "0"}
        stream = container.add_stream("libx264", 1 / period, options)
        codec = stream.codec_context
        codec.width, codec.height = width + width % 2, height + height % 2
        codec.pix_fmt = "yuv420p"
        codec.time_base = period
        if pixel_aspect != 1:
            codec.sample_aspect_ratio = Fraction(pixel_aspect).limit_denominator(255)
        codec.color_range = ColorRange.MPEG
        # x264's output depends on its number of threads, so that is not left to the machine.
        codec.thread_count = 2
        frames = map(_to_yuv, itertools.chain([first], images))
        # Frames are read, drawn and converted while the encoder works.
        for index, frame in enumerate(ahead(frames, _FRAMES_AHEAD)):
            frame.pts, frame.time_base = index, period
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def _to_yuv(image: np.ndarray) -> av.VideoFrame:
    height, width = image.shape[:2]
    even: Any = cv2.copyMakeBorder(image, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
    return av.VideoFrame.from_ndarray(even, "rgb24").reformat(format="yuv420p", threads=1)
