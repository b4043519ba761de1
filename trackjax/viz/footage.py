"""A run's frames and rows in the forms in which the review page can go straight to any of them."""

import base64
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trackjax.columns import BOX
from trackjax.io.frames import SourceFrame, resize
from trackjax.io.runs.encoding import write_video

RATE = 25
"""The video's nth frame lies at n / RATE seconds, whatever the source's own times are."""
_LONGEST_SIDE = 4096
"""Of the largest H.264 picture that browsers play."""
_PARTS = 10
"""Boxes are stored in tenths of a pixel and of a degree."""


def video_scale(size: tuple[int, int]) -> float:
    """The video's pixels in a source pixel."""
    return min(1, _LONGEST_SIDE / max(size))


def write_footage(path: Path, frames: Iterable[SourceFrame], size: tuple[int, int]) -> None:
    """Writes the frames as they are, with nothing drawn on them."""
    images = (resize(frame.image, video_scale(size)) for frame in frames)
    write_video(path, images, RATE, seekable=True)


def pack_blocks(blocks: Iterable[pd.DataFrame]) -> list[dict[str, Any]]:
    """Each block's last frame and its rows, which the page unpacks only when it shows them."""
    return [{"last": int(each["frame"].max()), "data": _pack(each)} for each in blocks if len(each)]


def _pack(block: pd.DataFrame) -> str:
    """Columns of differences along each track, which are small and so deflate well."""
    rows = block.reindex(columns=["frame", "id", "filled", *BOX], fill_value=0)
    values = np.nan_to_num(rows.sort_values(["id", "frame"]).to_numpy(float))
    values[:, 3:] *= _PARTS
    steps = np.diff(values.round().astype(np.int64), axis=0, prepend=0).astype("<i4")
    return base64.b64encode(zlib.compress(steps.T.tobytes())).decode()
