"""The whole linking, from raw rows to final ones."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from trackjax.interface import Calibration, Linked, Options
from trackjax.multi.link import linker
from trackjax.multi.link.raw import CENTROID
from trackjax.multi.link.settings import Linking


def link(
    raw: Iterable[pd.DataFrame], linking: Linking, calibration: Calibration, options: Options
) -> Linked:
    """Joins tracklets and fills gaps, unless the run is causal."""
    scale = calibration.scale

    class Rows:
        def __iter__(self) -> Iterator[pd.DataFrame]:
            for block in raw:
                centroid = {name: block[f"centroid_{i}"] / scale for i, name in enumerate(CENTROID)}
                yield block.assign(area=block["area"] / scale**2, **centroid)

    if options.causal:
        return Linked(map(linker.causal_rows, Rows()))
    size = np.round(np.array(calibration.start.background.shape[1::-1]) / scale)
    found = linker.link(Rows(), linking, tuple(size), False, options.own.get("objects"))
    return Linked(found.rows, found.facts, found.notes)
