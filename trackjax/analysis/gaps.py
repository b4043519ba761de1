"""The filled rows of corrected tracks: those that get new ends, and those that a join adds."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from trackjax.analysis.blocks import expand
from trackjax.columns import SHIFT

LONGEST_GAP = 500
"""The most tracked frames that a join fills, which is also the linker's default limit."""
_CENTRE = ["cx", "cy"]
_CLOCK = ["time_s", *SHIFT]
_FROM_AN_END = ["id", "region", "parent", "width", "height", "angle_deg"]
_BLANK = {"b": False, "i": 0, "u": 0}
"""By the kind of a column's type. Any other is a measure, which a filled row lacks."""


def _in_scene(rows: pd.DataFrame) -> np.ndarray:
    return rows[_CENTRE].to_numpy() + rows[SHIFT].to_numpy()


def refill(block: pd.DataFrame, seen: pd.DataFrame) -> pd.DataFrame:
    """Moves filled rows onto the line between their new ends. Those that lost an end stay put."""
    filled = block[block["filled"] & block["doubted"]]
    if filled.empty:
        return block
    keys, seen = filled[["frame", "id"]], seen.assign(at=seen["frame"])
    before, after = (
        pd.merge_asof(keys, seen, "frame", by="id", direction=side).set_index(filled.index)
        for side in ("backward", "forward")
    )
    share = ((filled["frame"] - before["at"]) / (after["at"] - before["at"])).to_numpy()[:, None]
    line = (1 - share) * _in_scene(before) + share * _in_scene(after)
    tracked = filled["tracked_id"]
    whole = before["tracked_id"].eq(tracked) & after["tracked_id"].eq(tracked)
    moved = ~whole & before["at"].notna() & after["at"].notna()
    block = block.copy()
    block.loc[filled.index[moved], _CENTRE] += (line - _in_scene(filled))[moved]
    return block


def bridge(blocks: Iterable[pd.DataFrame], gaps: pd.DataFrame, step: int) -> pd.DataFrame:
    """Filled rows for each gap of an `id`, on the line from its frame `before` to that `after`."""
    count = ((gaps["after"] - gaps["before"]) // step - 1).to_numpy()
    gaps, count = gaps[count <= LONGEST_GAP], count[count <= LONGEST_GAP]
    if not count.any():
        return pd.DataFrame()
    wanted = np.union1d(gaps["before"], gaps["after"])
    ends = pd.concat(block[block["frame"].isin(wanted)] for block in blocks)
    gap, place = expand(count)
    before, after = (
        gaps[["id", side]].set_axis(["id", "frame"], axis=1).merge(ends, "left").iloc[gap]
        for side in ("before", "after")
    )
    share = ((place + 1) / (count[gap] + 1))[:, None]
    blanks = {name: _BLANK.get(kind.kind, np.nan) for name, kind in ends.dtypes.items()}
    rows = pd.DataFrame(blanks, range(len(gap)))
    rows["frame"] = before["frame"].to_numpy() + (place + 1) * step
    for name in ends.columns.intersection(_FROM_AN_END):
        rows[name] = np.where(share[:, 0] <= 0.5, before[name], after[name])
    for name in [*_CENTRE, *_CLOCK]:
        rows[[name]] = (1 - share) * before[[name]].to_numpy() + share * after[[name]].to_numpy()
    return rows.assign(filled=True, confidence=0.0).astype(ends.dtypes)


def with_bridges(block: pd.DataFrame, bridges: pd.DataFrame) -> pd.DataFrame:
    """The block with those rows, which take each frame's time and camera from its other rows."""
    if bridges.empty:
        return block
    clock = block.drop_duplicates("frame").set_index("frame")[_CLOCK]
    known = clock.reindex(bridges["frame"]).set_axis(bridges.index).fillna(bridges[_CLOCK])
    bridges = bridges.copy()
    bridges[_CENTRE] = _in_scene(bridges) - known[SHIFT].to_numpy()
    bridges[_CLOCK] = known
    return pd.concat([block, bridges], ignore_index=True)
