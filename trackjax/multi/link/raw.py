"""Raw rows: one for each frame, whose `tracklet` is 0, and one for each subtracker seen in it."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from trackjax.columns import BOX, SHIFT
from trackjax.multi.appearance import FEATURES
from trackjax.multi.update import Output

CENTROID = ["centroid_x", "centroid_y"]
DESCRIPTOR = [f"descriptor_{index}" for index in range(FEATURES)]
_BLOCK_ROWS = 20_000

Raw = Iterable[pd.DataFrame]
"""Chunks of whole frames of raw rows, in order, which can be read more than once."""


def tabulate(outputs: Output, zoom: np.ndarray) -> pd.DataFrame:
    """The raw rows of stacked outputs, whose pixels are `zoom` (x, y) times the source's."""
    frame, slot = np.nonzero(np.pad(outputs.valid, [(0, 0), (1, 0)], constant_values=True))
    seen = (frame, slot - 1)
    numbers = {"id": outputs.identity, "tracklet": outputs.tracklet, "parent": outputs.parent}
    plain = ["confidence", "region", "shared", "clearance", "seeded"]
    columns = {
        "frame": frame,
        **{name: values[seen] * (slot > 0) for name, values in numbers.items()},
        **dict(zip(BOX, (outputs.box[seen] / [*zoom, *zoom, 1]).T, strict=True)),
        **{name: getattr(outputs, name)[seen] for name in plain},
        "area": outputs.area[seen] / np.prod(zoom),
        **dict(zip(CENTROID, (outputs.centroid[seen] / zoom).T, strict=True)),
        **dict(zip(DESCRIPTOR, outputs.descriptor[seen].T, strict=True)),
        **dict(zip(SHIFT, (outputs.shift[frame] / zoom).T, strict=True)),
        "usable": outputs.usable[frame],
    }
    return pd.DataFrame(columns)


def blocks(raw: Raw) -> Iterator[pd.DataFrame]:
    """Large blocks, since pandas costs as much for ten rows as for ten thousand.

    Rows gain a `tick`, which counts the frames that were tracked, from 0.
    """
    held, size, ticks = [], 0, 0

    def joined() -> pd.DataFrame:
        block = pd.concat(held, ignore_index=True)
        return block.assign(tick=ticks + (block["tracklet"] == 0).cumsum() - 1)

    for chunk in raw:
        held.append(chunk)
        if (size := size + len(chunk)) >= _BLOCK_ROWS:
            yield (block := joined())
            held, size, ticks = [], 0, block["tick"].iloc[-1] + 1
    if size:
        yield joined()


def sample(raw: Raw, most: int = 4) -> pd.DataFrame:
    """The objects' rows in at most `most` blocks, spread evenly over those that have any."""
    kept, stride = [], 1
    every = (block[block["tracklet"] > 0] for block in blocks(raw))
    for index, rows in enumerate(rows for rows in every if len(rows)):
        kept += [rows] * (index % stride == 0)
        if len(kept) > most:
            kept, stride = kept[::2], 2 * stride
    return pd.concat(kept, ignore_index=True) if kept else pd.DataFrame()
