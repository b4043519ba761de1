"""Where outlines meet, found from the run lengths of label images without drawing them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from trackjax.analysis.blocks import expand
from trackjax.analysis.labels import RUN

COLUMNS = ["frame", "outline", "other_outline", "x", "y", "other_x", "other_y"]


def no_touches() -> pd.DataFrame:
    return pd.DataFrame(columns=COLUMNS, dtype=int)


def find_touches(
    runs: pd.DataFrame, cover: Sequence[float], aspect: float, gap: float | None
) -> pd.DataFrame:
    """A row for each two masks of a frame that are within `gap`, with where each is nearest.

    The images span a width and height of `cover` in source pixels, each of which is `aspect` wide.
    `gap` is in pixel heights. None allows one pixel of the image, as a watershed leaves.
    """
    frame, outline, length, columns = (runs[name].to_numpy(int) for name in RUN)
    if not outline.any():
        return no_touches()
    width = columns[0]
    height = length[frame == frame[0]].sum() // width
    pixel = np.divide(cover, (width, height))
    wide, high = pixel * (aspect, 1)
    gap = max(wide, high) if gap is None else gap
    run, line, left, right = _segments(outline, length, width)
    frame, outline = frame[run], outline[run]
    starts, ends = line * width + left, line * width + right

    found = []
    for down in range(min(int(gap / high + 1e-6) + 2, height)):
        rise = max(down - 1, 0) * high
        across = int(np.sqrt(max(gap**2 - rise**2, 0)) / wide + 1e-6) + 1
        origin = (line + down) * width
        low = ends.searchsorted(origin + np.maximum(left - across, 0), "right")
        count = starts.searchsorted(origin + np.minimum(right + across, width)) - low
        one, within = expand(count)
        other = low[one] + within
        apart = (outline[one] != outline[other]) & (frame[one] == frame[other])
        found.append(np.stack([one[apart], other[apart]]))
    pairs = np.concatenate(found, 1)
    pairs = np.where(outline[pairs[0]] < outline[pairs[1]], pairs, pairs[::-1])

    middle = (left[pairs].max(0) + right[pairs].min(0)) / 2
    x = middle.clip(left[pairs] + 0.5, right[pairs] - 0.5) * pixel[0]
    y = (line[pairs] % height + 0.5) * pixel[1]
    if not len(distance := np.hypot((x[0] - x[1]) * aspect, y[0] - y[1])):
        return no_touches()
    keys = np.stack([frame[pairs[0]], *outline[pairs]])
    order = np.lexsort(keys[::-1])
    keys, places, distance = keys[:, order], np.stack([x[0], y[0], x[1], y[1]]), distance[order]
    firsts = np.flatnonzero(np.diff(keys, prepend=-1).any(0))
    least = np.repeat(np.minimum.reduceat(distance, firsts), np.diff(firsts, append=len(order)))
    nearest = distance <= least + max(wide, high)
    sums = np.add.reduceat(places[:, order] * nearest, firsts, axis=1)
    means = sums / np.add.reduceat(nearest, firsts, dtype=int)
    return pd.DataFrame(dict(zip(COLUMNS, [*keys[:, firsts], *means], strict=True)))


def _segments(outline: np.ndarray, length: np.ndarray, width: int) -> tuple[np.ndarray, ...]:
    """The masks' runs, cut at the ends of lines: each part's run, line, and left and right edges.

    Lines are counted on through the frames.
    """
    end = length.cumsum()
    start = end - length
    lines = (end - 1) // width - start // width + 1
    run, within = expand(np.where(outline > 0, lines, 0))
    line = start[run] // width + within
    left, right = ((edge[run] - line * width).clip(0, width) for edge in (start, end))
    return run, line, left, right
