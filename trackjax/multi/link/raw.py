"""Raw rows: one for each frame, whose `tracklet` is 0, and one for each subtracker seen in it."""

from collections.abc import Iterable, Iterator

import pandas as pd

from trackjax.multi.subtrackers.appearance import FEATURES

CENTROID = ["centroid_0", "centroid_1"]
DESCRIPTOR = [f"descriptor_{index}" for index in range(FEATURES)]
BRIGHTNESS = DESCRIPTOR[-8]
"""The mean grey of an object's pixels, from 0 to 1."""

Raw = Iterable[pd.DataFrame]
"""Blocks of whole frames of raw rows, in order, which can be read more than once."""


def blocks(raw: Raw) -> Iterator[pd.DataFrame]:
    """The blocks with a column `tick`, which counts the frames that were tracked, from 0."""
    ticks = 0
    for block in raw:
        opens = block["tracklet"] == 0
        yield block.assign(tick=ticks + opens.cumsum() - 1)
        ticks += opens.sum()


def sample(raw: Raw, most: int = 4) -> pd.DataFrame:
    """The objects' rows in at most `most` blocks, spread evenly over those that have any."""
    kept, stride = [], 1
    every = (block[block["tracklet"] > 0] for block in blocks(raw))
    for index, rows in enumerate(rows for rows in every if len(rows)):
        if index % stride == 0:
            kept.append(rows)
        if len(kept) > most:
            kept, stride = kept[::2], 2 * stride
    return pd.concat(kept, ignore_index=True) if kept else pd.DataFrame()
