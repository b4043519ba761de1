"""Ultralytics' `labels` folder: a text file for each frame in which something was detected."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from trackjax.errors import InputError
from trackjax.io.folders import list_folder
from trackjax.io.frames import FrameSource
from trackjax.io.rows import read_text

_NUMBERED = re.compile(r"(.*?)_?(\d+)")
_ROW = "class, centre x, centre y, width and height, as fractions of the picture"
_SLACK = 0.1  # of the picture, by which a fraction may leave it


def list_label_files(folder: Path) -> list[Path]:
    """The text files, without the list of classes that labelling tools put among them."""
    files = (path for path in list_folder(folder) if path.suffix.lower() == ".txt")
    return [path for path in files if path.stem != "classes"]


def read_label_files(files: list[Path], video: FrameSource) -> pd.DataFrame:
    """The boxes in pixels, with frames counted from 0."""
    rows = [(frame, *box) for frame, path in _by_frame(files, video) for box in _read_boxes(path)]
    table = pd.DataFrame(rows, columns=["frame", "cx", "cy", "width", "height", "score"])
    table[["cx", "width"]] *= video.width
    table[["cy", "height"]] *= video.height
    return table


def _by_frame(files: list[Path], video: FrameSource) -> list[tuple[int, Path]]:
    """Each file is named after its image, or after its video and the frame's number."""
    folder, stems = files[0].parent, [path.stem for path in video.files]
    if len(stems) == video.length:
        places = {stem: index for index, stem in enumerate(stems)}
        if named := [(places[path.stem], path) for path in files if path.stem in places]:
            return named
    videos = defaultdict(list)
    for path in files:
        if match := _NUMBERED.fullmatch(path.stem):
            videos[match[1]].append((int(match[2]), path))
    own = [name for name in videos if name in stems] or list(videos)
    if len(own) != 1:
        raise InputError(
            f"{folder} must have one video's files, named as in video_1.txt, "
            f"or files named after the frames, but has {files[0].name} to {files[-1].name}"
        )
    numbered = sorted(videos[own[0]])
    lowest, path = numbered[0]
    # Ultralytics counts from 1 and pads nothing. Labelling tools pad, and count from either.
    padded = not path.stem.endswith(f"_{lowest}")
    if padded and lowest and numbered[-1][0] != video.length:
        raise InputError(
            f"{folder} starts at {path.name}, so it is unclear whether its frames count from 0 "
            "or 1; add an empty file for the first frame and the last"
        )
    return [(number - min(lowest, 1), path) for number, path in numbered]


def _read_boxes(path: Path) -> Iterator[tuple[float, ...]]:
    """After a box may come its score, a tracker's identity, or both."""
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not line.strip():
            continue
        try:
            values = [float(field) for field in line.split()]
        except ValueError:
            values = []
        if len(values) > 7:
            raise InputError(
                f"{path}, line {number} has an outline or keypoints; give boxes or label images"
            )
        box, rest = values[1:5], values[5:]
        fractions = len(box) == 4 and all(-_SLACK <= value <= 1 + _SLACK for value in box)
        if not fractions or min(box[2:]) <= 0 or not all(map(math.isfinite, rest)):
            raise InputError(f"{path}, line {number} is not {_ROW}")
        yield *box, min(rest[0], 1) if rest else 1  # an identity is 1 or more
