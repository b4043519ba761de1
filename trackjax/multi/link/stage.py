"""The whole linking, from raw rows to final ones."""

from collections.abc import Iterable, Iterator

import pandas as pd

from trackjax.interface import Calibration, Linked, Options, confirmed
from trackjax.multi.calibrate.plan import UnsteadyScene
from trackjax.multi.link.crossings import Crossings
from trackjax.multi.link.gaps import link_rows
from trackjax.multi.link.joins import fit_to_count, join_pieces
from trackjax.multi.link.pieces import find_pieces
from trackjax.multi.link.settings import Linking
from trackjax.multi.scene import pace

_MOST_MISSED = 0.2
"""A run is refused if the background described less than the rest of its frames."""
_MOST_BLIND_SECONDS = 5


def link(
    raw: Iterable[pd.DataFrame], linking: Linking, calibration: Calibration, options: Options
) -> Linked:
    """Joins tracklets and fills gaps, unless the run is causal."""
    step, objects = options.frames.step or 1, options.own.get("objects")
    rate, frames, missed = step / float(pace(calibration.start.scene)), 0, 0

    def counted() -> Iterator[pd.DataFrame]:
        nonlocal frames, missed
        blind = 0
        for block in raw:
            understood = block.loc[block["tracklet"] == 0, "understood"]
            frames, missed = frames + len(understood), missed + int((~understood).sum())
            blind = 0 if understood.any() else blind + len(understood)
            if blind > _MOST_BLIND_SECONDS * rate:
                raise UnsteadyScene
            yield block.assign(serial=block["tracklet"])
        if missed > _MOST_MISSED * frames:
            raise UnsteadyScene

    def final() -> Iterator[pd.DataFrame]:
        if options.causal:
            blocks = (confirmed(block).assign(filled=False) for block in counted())
        else:
            pieces = join_pieces(find_pieces(counted(), linking, rate), linking, rate, frames)
            pieces = fit_to_count(pieces, objects) if objects else pieces
            again = (block.assign(serial=block["tracklet"]) for block in raw)
            blocks = (rows for rows in link_rows(again, pieces, linking.longest_gap * rate))
        identities, crossings = set[int](), Crossings(step)
        for rows in blocks:
            identities.update(rows["id"].unique())
            if objects:
                crossings.add(rows)
            yield rows
        linked.facts["frames_not_understood"] = missed
        if objects:
            linked.files["crossings.csv"] = crossings.table(pieces)
        linked.notes.extend(_notes(len(identities), objects, calibration.warm_up, missed))

    linked = Linked(final())
    return linked


def _notes(tracks: int, objects: int | None, warm_up: int, missed: int) -> Iterator[str]:
    if not tracks:
        yield "no tracks: nothing was seen to move. For things that never move, give --box"
    elif objects and tracks < objects:
        yield f"only {tracks} of the {objects} objects were found"
    if tracks and warm_up:
        yield f"the first {warm_up} frames were used to learn the scene"
    if missed:
        yield f"{missed} frames were unlike the background, and skipped"
