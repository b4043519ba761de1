"""Summing up each subtracker's life in one row, so that joining needs no other."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from trackjax.runs.link.settings import Linking

SIGNATURE = [f"signature_{index}" for index in range(9)]
_VELOCITY_TIME = 0.8


def find_pieces(blocks: Iterable[pd.DataFrame], linking: Linking, rate: float) -> pd.DataFrame:
    """The confirmed subtrackers by serial: their ends, in scene pixels, and their mean colours.

    `rate` is the frames that count as a second.
    """
    span, patience = _VELOCITY_TIME * rate, linking.longest_gap * rate
    ends, totals, done = pd.DataFrame(), pd.DataFrame(), []
    for block in blocks:
        now, rows = block["frame"].max(), block[block["serial"] > 0]
        clear = rows[rows["confidence"] >= linking.clear_confidence]
        sums = clear.assign(count=1, confirmed=clear["id"] > 0).groupby("serial")
        totals = pd.concat([totals, sums[["count", "confirmed", *SIGNATURE]].sum()])
        totals = totals.groupby(level=0).sum()
        ends = pd.concat([ends, _place(clear)], ignore_index=True)
        frames = ends.groupby("serial")["frame"]
        first, last = frames.transform("min"), frames.transform("max")
        kept = (ends["frame"] <= first + span) | (ends["frame"] >= last - span)
        # Passing flickers are forgotten, so that they do not pile up over hours.
        flicker = (ends["serial"].map(totals["confirmed"]) == 0) & (last < now - patience)
        ends = ends[kept & ~flicker]
        totals = totals.loc[ends["serial"].unique()]
    totals = totals[totals["confirmed"] > 0]
    for serial, rows in ends[ends["serial"].isin(totals.index)].groupby("serial"):
        head = rows[rows["frame"] <= rows["frame"].min() + span]
        tail = rows[rows["frame"] >= rows["frame"].max() - span]
        done.append((serial, rows["id"].max(), *_end(head, 0), *_end(tail, -1)))
    names = [
        f"{end}{part}"
        for end in ("first", "last")
        for part in ("", "_x", "_y", "_vx", "_vy", "_size")
    ]
    pieces = pd.DataFrame(done, columns=["serial", "id", *names]).set_index("serial")
    return pieces.join(totals[SIGNATURE].div(totals["count"], axis=0)).join(totals["count"])


def _place(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[["serial", "id", "frame"]].assign(
        x=rows["cx"] + rows["shift_x"],
        y=rows["cy"] + rows["shift_y"],
        size=np.sqrt(rows["width"] * rows["height"]),
    )


def _end(rows: pd.DataFrame, index: int) -> tuple[float, ...]:
    """Frame, place, velocity and size at one end, from a straight line through its rows."""
    frames, points = rows["frame"].to_numpy(), rows[["x", "y"]].to_numpy()
    times = frames - frames.mean()
    velocity = times @ points / (times @ times + 1)
    place = points.mean(0) + velocity * times[index]
    return frames[index], *place, *velocity, rows["size"].median()
