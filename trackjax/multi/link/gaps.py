"""Giving rows their final identities and filling the gaps between them, a block at a time."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from trackjax.columns import BOX, SHIFT


def link_rows(
    blocks: Iterable[pd.DataFrame], pieces: pd.DataFrame, longest_gap: float
) -> Iterator[pd.DataFrame]:
    """The rows of the joined `pieces`, with gaps of up to `longest_gap` frames `filled`."""
    starts = pieces[["serial", "since", "last", "track"]].sort_values("since")
    held, written = pd.DataFrame(), -1.0
    for block in blocks:
        keys = block[["frame", "serial"]].astype(int)
        piece = pd.merge_asof(keys, starts, left_on="frame", right_on="since", by="serial")
        kept = (piece["frame"] <= piece["last"]) | (piece["serial"] == 0)
        block = block.assign(id=piece["track"].fillna(0).to_numpy(int))
        held = pd.concat([held, block[kept.to_numpy()]], ignore_index=True)
        final = held["frame"].max() - longest_gap
        if final > written + longest_gap:
            rows = _fill(held, longest_gap)
            yield rows[rows["frame"].between(written, final, "right")]
            held, written = held[held["frame"] > final - longest_gap], final
    rows = _fill(held, longest_gap)
    yield rows[rows["frame"] > written]


def _fill(raw: pd.DataFrame, longest_gap: float) -> pd.DataFrame:
    clock = raw[raw["id"] == 0].reset_index(drop=True)
    rows = raw[raw["id"] > 0].sort_values(["id", "frame"]).assign(filled=False)
    frames, identities = rows["frame"].to_numpy(), rows["id"].to_numpy()
    ticks = clock["frame"].searchsorted(frames)
    missing = (np.diff(ticks) - 1) * (np.diff(identities) == 0) * (np.diff(frames) <= longest_gap)
    before = np.repeat(np.arange(len(missing)), missing)
    steps = np.arange(len(before)) - np.searchsorted(before, before) + 1

    boxes = rows[BOX].to_numpy(float, copy=True)
    boxes[:, :2] += rows[SHIFT].to_numpy()
    start, end = boxes[before], boxes[before + 1]
    end = _turn(end, np.round((end[:, 4] - start[:, 4]) / 90))
    between = start + (steps / (missing[before] + 1))[:, None] * (end - start)
    between = _turn(between, np.floor(between[:, 4] / 90 + 0.5))
    filled = clock.iloc[ticks[before] + steps].assign(
        id=identities[before], confidence=0.0, filled=True
    )
    between[:, :2] -= filled[SHIFT].to_numpy()
    filled[BOX] = between
    return pd.concat([rows, filled]).sort_values(["frame", "id"], ignore_index=True)


def _turn(boxes: np.ndarray, quarters: np.ndarray) -> np.ndarray:
    """The same boxes, written with their angles less by -1, 0 or 1 quarter turns."""
    sides = np.where(quarters[:, None] == 0, boxes[:, 2:4], boxes[:, 3:1:-1])
    return np.column_stack([boxes[:, :2], sides, boxes[:, 4] - 90 * quarters])
