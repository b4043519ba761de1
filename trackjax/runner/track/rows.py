"""From a job's raw rows to the rows that users get."""

from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd

from trackjax.columns import SHIFT
from trackjax.io.results import COLUMNS
from trackjax.multi.calibrate.plan import UnsteadyScene
from trackjax.multi.link.gaps import link_rows
from trackjax.multi.link.joins import fit_to_count, join_pieces
from trackjax.multi.link.pieces import find_pieces
from trackjax.multi.link.settings import Linking
from trackjax.runner.track.options import Options

_BLOCK_ROWS = 20_000
_MOST_MISSED = 0.2
"""A run is refused if the background described less than the rest of its frames."""

Raw = Iterable[pd.DataFrame]
"""Chunks of raw rows, which can be read more than once."""


def causal_rows(raw: pd.DataFrame) -> pd.DataFrame:
    """The rows of confirmed objects, as they stood when each frame was tracked."""
    if "serial" not in raw:
        return raw.assign(shift_x=0.0, shift_y=0.0)
    rows = raw[raw["id"] > 0].sort_values(["frame", "id"]).assign(filled=False)
    return rows[[*COLUMNS, "filled", *SHIFT]]


def final_rows(
    raw: Raw, rate: float, linking: list[Linking], options: Options
) -> tuple[Iterator[pd.DataFrame], pd.DataFrame | None, dict[str, Any]]:
    """Blocks of final rows, the pieces that they were joined from, and facts for the record."""
    if not linking:
        return map(causal_rows, _blocks(raw)), None, {"causal": True}
    frames = missed = 0
    for block in _blocks(raw):
        understood = block.loc[block["serial"] == 0, "understood"]
        frames, missed = frames + len(understood), missed + int((~understood).sum())
    if missed > _MOST_MISSED * frames:
        raise UnsteadyScene
    facts = {"causal": options.causal, "frames_not_understood": missed}
    if options.causal:
        return map(causal_rows, _blocks(raw)), None, facts
    pieces = find_pieces(_blocks(raw), linking[0], rate)
    pieces = join_pieces(pieces, linking[0], rate, frames)
    if options.objects:
        pieces = fit_to_count(pieces, options.objects)
    linked = link_rows(_blocks(raw), pieces, linking[0].longest_gap * rate)
    return (rows[[*COLUMNS, "filled", *SHIFT]] for rows in linked), pieces, facts


def _blocks(chunks: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Gathers small chunks, since pandas costs as much for ten rows as for ten thousand."""
    held, size = [], 0
    for chunk in chunks:
        held.append(chunk)
        if (size := size + len(chunk)) >= _BLOCK_ROWS:
            yield pd.concat(held, ignore_index=True)
            held, size = [], 0
    if held:
        yield pd.concat(held, ignore_index=True)
