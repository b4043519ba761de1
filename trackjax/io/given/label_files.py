"""Which of a folder's label images belongs to which frame."""

import re
from collections import defaultdict
from pathlib import Path

from trackjax.errors import InputError
from trackjax.io.footage.names import Series, choose_series
from trackjax.io.frames import FrameSource

_MASK_WORDS = re.compile("mask|label|seg", re.IGNORECASE)
_CELLPOSE = "_cp_masks"


def match_to_frames(files: list[Path], video: FrameSource) -> list[Path | None]:
    """The label images in order, with None for a frame whose name or number has none."""
    frames = {path.resolve() for path in video.files}
    # The frames may lie among their masks, or be the masks themselves.
    files = [path for path in files if path.resolve() not in frames] or files
    if len(video.files) == video.length and (named := _named_after_frames(files, video)):
        return named
    return _in_numbered_places(choose_series(files, None)[0], video.length)


def _named_after_frames(files: list[Path], video: FrameSource) -> list[Path | None] | None:
    """Masks named as their frames are, with any ending, as t07_cp_masks.png is for t07.tif."""
    places = {path.stem: index for index, path in enumerate(video.files)}
    endings: dict[str, dict[int, Path]] = defaultdict(dict)
    for path in files:
        for end in range(len(path.stem), 0, -1):
            stem, ending = path.stem[:end], path.stem[end:]
            if stem in places and not ending[:1].isdigit():
                endings[ending][places[stem]] = path
                break
    chosen = [ending for ending in endings if _MASK_WORDS.search(ending)] or list(endings)
    if len(chosen) > 1:
        examples = " and ".join(next(iter(endings[each].values())).name for each in chosen[:2])
        raise InputError(
            f"{files[0].parent} has several images for a frame, such as {examples}; "
            "put the label images in a folder of their own"
        )
    if not chosen:
        return None
    found = endings[chosen[0]]
    if len(found) < len(files) == len(places):  # a whole series, which counts from another number
        return None
    return [found.get(index) for index in range(len(places))]


def _in_numbered_places(series: Series, length: int | None) -> list[Path | None]:
    """A short series has gaps if its numbers fit the video in only one way."""
    paths, numbers = series.paths, series.numbers
    if not length or len(paths) >= length or not numbers or any(n % 1 for n in numbers):
        return list(paths)
    firsts = [first for first in (0, 1) if first <= numbers[0] and numbers[-1] < first + length]
    if numbers[-1] - numbers[0] == length - 1:
        first = int(numbers[0])
    elif len(firsts) == 1 and paths[0].stem.endswith(_CELLPOSE):
        first = firsts[0]
    else:
        return list(paths)
    found = dict(zip(map(int, numbers), paths, strict=True))
    return [found.get(first + index) for index in range(length)]
