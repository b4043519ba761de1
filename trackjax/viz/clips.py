"""Short clips round doubtful moments, cut in one pass over a video."""

import base64
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import cv2
import numpy as np
import pandas as pd

from trackjax.columns import BOX
from trackjax.io.frames import SourceFrame, resize
from trackjax.io.pixels import spread

_MARGIN, _BETWEEN = 4, 16
"""The frames shown before and after a moment, and the most that are shown of it."""
_SIDE, _QUALITY = 256, 70

Clip = dict[str, Any]
"""A moment's columns, with its `frames`, its `window`, and each frame's `boxes` and `images`."""


def plan_clips(
    moments: pd.DataFrame, blocks: Iterable[pd.DataFrame], frames: range, size: tuple[int, int]
) -> list[Clip]:
    """Each moment's clip, without its images."""
    clips = [moment | {"frames": _frames(moment, frames)} for moment in moments.to_dict("records")]
    wanted = {frame for clip in clips for frame in clip["frames"]}
    boxes = defaultdict[int, np.ndarray](lambda: np.zeros((0, 7)))
    for block in blocks:
        rows = block.reindex(columns=["frame", "id", *BOX, "filled"], fill_value=0)
        for frame, own in rows[rows["frame"].isin(wanted)].groupby("frame"):
            boxes[frame] = own.to_numpy(float)[:, 1:].round(1)
    for clip in clips:
        every = [boxes[frame] for frame in clip["frames"]]
        rows = np.concatenate(every)
        low, high = _window(rows[np.isin(rows[:, 0], [clip["id"], clip["other_id"]])], size)
        clip["window"] = [*low.tolist(), *(high - low).tolist()]
        shown = (each[((each[:, 1:3] >= low) & (each[:, 1:3] <= high)).all(1)] for each in every)
        clip["boxes"] = [each.tolist() for each in shown]
    return clips


def cut_clips(clips: list[Clip], video: Iterable[SourceFrame]) -> None:
    """Gives each clip its `images`, as JPEG files in base 64."""
    waiting = defaultdict(list)
    for clip in clips:
        clip["images"] = []
        for index in clip["frames"]:
            waiting[index].append(clip)
    for frame in video if waiting else ():
        for clip in waiting.pop(frame.index, []):
            x, y, width, height = clip["window"]
            crop = frame.image[y : y + height, x : x + width, ::-1]
            crop = resize(crop, min(1, _SIDE / max(width, height)))
            options = [cv2.IMWRITE_JPEG_QUALITY, _QUALITY, cv2.IMWRITE_JPEG_OPTIMIZE, 1]
            data = cv2.imencode(".jpg", crop, options)[1].tobytes()
            clip["images"].append(base64.b64encode(data).decode())
        if not waiting:
            break


def _frames(moment: Clip, frames: range) -> list[int]:
    first, worst, last = (frames.index(moment[name]) for name in ("first", "frame", "last"))
    margins = [*range(first - _MARGIN, first), *range(last, last + _MARGIN + 1)]
    places = {*margins, worst - 1, worst, *spread(range(first, last + 1), _BETWEEN)}
    return [frames[place] for place in sorted(places) if 0 <= place < len(frames)]


def _window(boxes: np.ndarray, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """The corners of a square round the boxes, or of as much of one as the picture holds."""
    low, high = boxes[:, 1:3].min(0), boxes[:, 1:3].max(0)
    length = np.median(boxes[:, 3:5].max(1))
    side = max((high - low).max() + 1.6 * length, 3 * length, 48)
    sides = np.minimum(round(side), size)
    corner = np.clip((low + high - sides) / 2, 0, size - sides).astype(int)
    return corner, corner + sides
