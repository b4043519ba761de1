"""Long tables as blocks of whole frames, in order, so that memory does not grow with a video."""

import dataclasses
import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

BLOCK_ROWS = 20_000
"""pandas costs as much for ten rows as for ten thousand."""


def regroup(blocks: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """The same rows in blocks that do not depend on how they came. No rows give an empty block."""
    held, size, cut = list[pd.DataFrame](), 0, False
    for block in blocks:
        held, size = [*held, block] if size else [block], size + len(block)
        while size >= BLOCK_ROWS:
            rows = pd.concat([each for each in held if len(each)], ignore_index=True)
            end = rows["frame"].searchsorted(rows["frame"].iloc[BLOCK_ROWS - 1], "right")
            yield rows.iloc[:end]
            held, size, cut = [rows.iloc[end:]], size - end, True
    if size or (held and not cut):
        yield pd.concat([each for each in held if len(each)] or held, ignore_index=True)


@dataclasses.dataclass(frozen=True)
class Regrouped:
    """`regroup`, for blocks that are to be read more than once."""

    blocks: Iterable[pd.DataFrame]

    def __iter__(self) -> Iterator[pd.DataFrame]:
        return regroup(self.blocks)


def with_next(blocks: Iterable[pd.DataFrame]) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """Each block and the one after it, which is empty at the end."""
    each = iter(blocks)
    block = next(each, None)
    while block is not None:
        following = next(each, None)
        yield block, block.iloc[:0] if following is None else following
        block = following


def with_last(blocks: Iterable[pd.DataFrame]) -> Iterator[tuple[pd.DataFrame, bool]]:
    """Each block, and whether it is the last."""
    for block, following in itertools.pairwise(itertools.chain(blocks, [None])):
        yield block, following is None


def expand(count: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each index as often as its count, and 0, 1, 2 and so on beside its repeats."""
    index = np.repeat(np.arange(len(count)), count)
    return index, np.arange(len(index)) - (count.cumsum() - count)[index]


def joined(
    blocks: Iterable[pd.DataFrame], others: Iterable[pd.DataFrame], on: list[str]
) -> Iterator[pd.DataFrame]:
    """Each block with the columns of the `others` that match its rows. There must be one other."""
    rest = regroup(others)
    held = next(rest)
    for block in blocks:
        last = block["frame"].max() if len(block) else -1
        while not (held["frame"] >= last).any() and (more := next(rest, None)) is not None:
            held = pd.concat([held[held["frame"] >= block["frame"].min()], more])
        yield with_columns_of(block, held, on)
        held = held[held["frame"] > last]


def with_columns_of(block: pd.DataFrame, other: pd.DataFrame, on: list[str]) -> pd.DataFrame:
    """A left join on two columns of counts, which name one row of the `other` at most.

    The other's columns replace the block's own, and come as floats, with NaN where none matches.
    """
    own, others = (
        table[on[0]].to_numpy(np.int64) << 32 | table[on[1]].to_numpy(np.int64)
        for table in (block, other)
    )
    place = pd.Index(others).get_indexer(own)
    added = {name: np.append(each.to_numpy(), np.nan)[place] for name, each in other.items()}
    added = {name: values for name, values in added.items() if name not in on}
    kept = {name: each.to_numpy() for name, each in block.items() if name not in added}
    return pd.DataFrame(kept | added)


def split_frames(block: pd.DataFrame, frames: Sequence[int]) -> Iterator[pd.DataFrame]:
    """The rows of each of a block's `frames`, which may be none."""
    ends = block["frame"].to_numpy().searchsorted(frames, "right").tolist()
    for start, end in itertools.pairwise([0, *ends]):
        yield block.iloc[start:end].reset_index(drop=True)


def by_frame(blocks: Iterable[pd.DataFrame], frames: range) -> Iterator[pd.DataFrame | None]:
    """Each frame's rows, or None."""
    parts = (part for block in blocks for part in block.groupby("frame"))
    groups = itertools.groupby(parts, operator.itemgetter(0))
    number, group = next(groups, (None, ()))
    for frame in frames:
        if frame == number:
            yield pd.concat([rows for _, rows in group])
            number, group = next(groups, (None, ()))
        else:
            yield None
