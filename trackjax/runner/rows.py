"""From a scan's outputs to raw rows, and through the tracker's `link` to final ones."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from trackjax.columns import BOX, SHIFT
from trackjax.interface import Calibration, Linked, confirmed
from trackjax.runner.setup import Setup
from trackjax.runner.stream import Chunk


def tabulate(chunk: Chunk, zoom: np.ndarray, keep_lost: bool) -> pd.DataFrame:
    """Raw rows, in source pixels. `zoom` is the working pixels in one of those, along x and y.

    Each frame has a row of its own, whose `tracklet` and `id` are 0, and then one for each object
    that was seen. With `keep_lost`, lost ones have rows too. A value of `Output.info` with several
    numbers for a slot becomes the columns `name_0`, `name_1` and so on.
    """
    outputs = chunk.outputs
    tracklets = outputs.tracklets
    listed = (outputs.seen | keep_lost) & (tracklets > 0)
    frame, slot = np.nonzero(np.pad(listed, [(0, 0), (1, 0)], constant_values=True))

    def pick(values: np.ndarray) -> np.ndarray:
        if values.ndim == 1:
            return values[frame]
        picked = values[frame, slot - 1].reshape(len(frame), -1)
        picked[slot == 0] = 0
        return picked if values.ndim > 2 else picked[:, 0]

    boxes = pick(np.asarray(outputs.box))
    shifts = np.zeros((len(frame), 2))
    if outputs.pose is not None:
        motion = np.asarray(outputs.pose)[frame] - np.eye(2, 3)
        shifts = np.einsum("nij,nj->ni", motion, np.c_[boxes[:, :2], np.ones(len(frame))])
    columns = {"frame": chunk.indices[frame], "time_s": chunk.times[frame]}
    named = {"id": outputs.identity, "tracklet": tracklets, "confidence": outputs.confidence}
    columns |= {name: pick(np.asarray(values)) for name, values in named.items()}
    columns |= zip(BOX, (boxes / [*zoom, *zoom, 1]).T, strict=True)
    columns |= zip(SHIFT, (shifts / zoom).T, strict=True)
    parents = {} if outputs.parent is None else {"parent": outputs.parent}
    for name, own in {"seen": outputs.seen, **parents, **(outputs.info or {})}.items():
        if (values := pick(np.asarray(own))).ndim == 1:
            columns[name] = values
        else:
            columns |= {f"{name}_{index}": each for index, each in enumerate(values.T)}
    return pd.DataFrame(columns)


def link(setup: Setup, calibration: Calibration, raw: Iterable[pd.DataFrame]) -> Linked:
    """The final rows."""
    if setup.tracker.link is None:
        return Linked(map(confirmed, raw))
    return setup.tracker.link(raw, setup.linking, calibration, setup.options)
