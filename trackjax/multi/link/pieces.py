"""Cutting tracks wherever an identity may have slipped, and summing up each piece in one row."""

import array
import dataclasses
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from trackjax.columns import SHIFT
from trackjax.multi.link.settings import Linking

SIGNATURE = [f"signature_{index}" for index in range(9)]
FIRST, LAST = (
    [end + part for part in ("", "_x", "_y", "_vx", "_vy", "_size")] for end in ("first", "last")
)
_COLUMNS = ["serial", "id", "count", *FIRST, *LAST, *SIGNATURE]
_VELOCITY_TIME = 0.8


@dataclasses.dataclass
class _Piece:
    """A run of clear rows. It keeps only those near its ends: frame, x, y and size."""

    serial: int
    head: np.ndarray
    tail: np.ndarray
    signatures: np.ndarray
    count: int = 0
    identity: int = 0

    def extend(self, rows: np.ndarray, signatures: np.ndarray, identity: int, span: float) -> None:
        head, tail = np.vstack([self.head, rows]), np.vstack([self.tail, rows])
        self.head, self.tail = (
            head[head[:, 0] <= head[0, 0] + span],
            tail[tail[:, 0] >= tail[-1, 0] - span],
        )
        self.signatures = self.signatures + signatures.sum(0)
        self.count, self.identity = self.count + len(rows), identity

    def record(self) -> list[float]:
        """The piece's row, or nothing if its subtracker had not been confirmed."""
        ends = [*_end(self.head, 0), *_end(self.tail, -1)] if self.identity else []
        return ends and [
            self.serial,
            self.identity,
            self.count,
            *ends,
            *self.signatures / self.count,
        ]


def find_pieces(blocks: Iterable[pd.DataFrame], linking: Linking, rate: float) -> pd.DataFrame:
    """The runs of clear rows, by their first frame: ends in scene pixels, and mean colours.

    `rate` is the frames that count as a second.
    """
    records, ticks = array.array("d"), 0
    growing: dict[int, tuple[_Piece, int]] = {}
    for block in blocks:
        block = block.assign(tick=ticks + (block["serial"] == 0).cumsum())
        ticks = block["tick"].iloc[-1]
        for serial, identity, (start, end), rows, signatures in _clear_runs(block, linking):
            piece, last = growing.get(serial, (None, 0))
            if piece is None or start > last + 1:
                records.extend(piece.record() if piece else [])
                piece = _Piece(serial, rows[:0], rows[:0], np.zeros(len(SIGNATURE)))
            piece.extend(rows, signatures, identity, _VELOCITY_TIME * rate)
            growing[serial] = piece, end
        for serial in [serial for serial, (_, last) in growing.items() if last < ticks]:
            records.extend(growing.pop(serial)[0].record())
    for piece, _ in growing.values():
        records.extend(piece.record())
    pieces = pd.DataFrame(np.reshape(records, (-1, len(_COLUMNS))), columns=_COLUMNS)
    pieces = pieces.astype(dict.fromkeys(["serial", "id", "count", "first", "last"], int))
    return pieces.sort_values(["first", "serial"], ignore_index=True)


def _clear_runs(
    block: pd.DataFrame, linking: Linking
) -> Iterator[tuple[int, int, tuple[int, int], np.ndarray, np.ndarray]]:
    clear = block[(block["serial"] > 0) & (block["confidence"] >= linking.clear_confidence)]
    clear = clear.sort_values(["serial", "frame"])
    serials, identities, ticks = clear[["serial", "id", "tick"]].to_numpy().T
    places = clear[["cx", "cy"]].to_numpy() + clear[SHIFT].to_numpy()
    rows = np.c_[clear["frame"], places, np.sqrt(clear["width"] * clear["height"])]
    signatures = clear[SIGNATURE].to_numpy(float)
    starts = np.flatnonzero((np.diff(serials, prepend=0) != 0) | (np.diff(ticks, prepend=0) != 1))
    for run in np.split(np.arange(len(rows)), starts)[1:]:
        yield serials[run[0]], identities[run[-1]], ticks[run[[0, -1]]], rows[run], signatures[run]


def _end(rows: np.ndarray, index: int) -> tuple[float, ...]:
    """Frame, place, velocity and size at one end, from a straight line through its rows."""
    times, points = rows[:, 0] - rows[:, 0].mean(), rows[:, 1:3]
    velocity = times @ points / (times @ times + 1)
    return rows[index, 0], *(points.mean(0) + velocity * times[index]), *velocity, rows[:, 3].mean()
