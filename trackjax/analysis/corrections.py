"""Checking a person's corrections against a run's rows, and applying them."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from jaxtyping import Int

from trackjax.analysis.blocks import with_next
from trackjax.analysis.gaps import bridge, refill, with_bridges
from trackjax.errors import InputError
from trackjax.io.given.corrections import Correction

Rows = Int[np.ndarray, " rows"]
_PAIRED = ("swap", "join", "split")


def rename(identities: Rows, frames: Rows, correction: Correction) -> Rows:
    """The identities of rows after one correction, with 0 for those that it deletes."""
    frame, one, other, action = correction
    changes = {
        "swap": {one: other, other: one},
        "join": {other: one},
        "split": {one: other},
        "delete": {one: 0},
    }
    renamed = identities.copy()
    for old, new in changes.get(action, {}).items():
        renamed[(identities == old) & (frames >= frame)] = new
    return renamed


def find_stretches(
    blocks: Iterable[pd.DataFrame], step: int, cuts: Iterable[int] = ()
) -> pd.DataFrame:
    """A row for each unbroken stretch of a track. None runs past the start of a frame in `cuts`."""
    parts, cuts = [], np.unique(list(cuts))
    for block in blocks:
        rows = block.reindex(columns=["id", "frame", "region", "parent"], fill_value=0).astype(int)
        rows = rows.sort_values(["id", "frame"])
        era = np.searchsorted(cuts, rows["frame"], "right")
        opens = (
            (rows["id"].diff() != 0)
            | (rows["frame"].diff() != step)
            | (np.diff(era, prepend=0) != 0)
        )
        last = rows["frame"].groupby(opens.cumsum()).max().to_numpy()
        parts.append(rows[opens].rename(columns={"frame": "first"}).assign(last=last))
    return pd.concat(parts).sort_values(["first", "id"], ignore_index=True)


@dataclasses.dataclass(frozen=True)
class Corrected:
    """Blocks of final rows under some corrections, which can be read any number of times."""

    tracked: Iterable[pd.DataFrame]
    corrections: Sequence[Correction]
    parents: pd.Series
    """By corrected identity."""
    gaps: pd.DataFrame
    """Those that joins close: each one's corrected `id`, and its frames `before` and `after`."""
    step: int

    @functools.cached_property
    def _bridges(self) -> pd.DataFrame:
        return bridge(map(self._renamed, self.tracked), self.gaps, self.step)

    def __iter__(self) -> Iterator[pd.DataFrame]:
        before, bridges = None, None
        for block, ahead in with_next(map(self._renamed, self.tracked)):
            if "filled" in block:
                seen = pd.concat([before, block[~block["filled"]]])
                block = refill(block, pd.concat([seen, ahead[~ahead["filled"]]]))
                before = seen.drop_duplicates("id", keep="last")
                bridges = self._bridges if bridges is None else bridges
                if len(bridges):
                    due = bridges["frame"] <= block["frame"].max()
                    block, bridges = with_bridges(block, bridges[due]), bridges[~due]
            if "parent" in block:
                block = block.assign(parent=self.parents[block["id"]].to_numpy())
            block = block.drop(columns=["tracked_id", "doubted"])
            yield block.sort_values(["frame", "id"], ignore_index=True)

    def _renamed(self, rows: pd.DataFrame) -> pd.DataFrame:
        """`doubted` marks the rows of the identities that a correction moves rows to or from."""
        identities, frames = rows["id"].to_numpy(int), rows["frame"].to_numpy(int)
        for correction in self.corrections:
            identities = rename(identities, frames, correction)
        moving = [each for each in self.corrections if each.action in (*_PAIRED, "delete")]
        named = [(each.id, each.other_id) for each in moving]
        rows = rows.assign(id=identities, tracked_id=rows["id"], doubted=np.isin(identities, named))
        return rows[identities > 0]


def correct(
    blocks: Iterable[pd.DataFrame], frames: range, corrections: Mapping[str, Correction]
) -> Iterable[pd.DataFrame]:
    """The corrected blocks.

    Args:
        blocks: The run's uncorrected rows, which must be readable more than once.
        frames: The frames that were tracked.
        corrections: In order, each under the words by which an error should name it.
    """
    if not corrections:
        return blocks
    stretches = find_stretches(blocks, frames.step, (each.frame for each in corrections.values()))
    divides = "parent" in next(iter(blocks))
    # A daughter's first stretch points to her mother's last, whoever those come to belong to.
    ends = stretches.reset_index().groupby("id")["index"].last()
    mother = stretches["parent"].map(ends).where(~stretches["id"].duplicated())
    stretches["joined"] = False
    for where, correction in corrections.items():
        if fault := _fault(stretches, frames, correction, divides):
            raise InputError(f"{where}: {fault}")
        if correction.action == "parent":
            own = stretches.index[stretches["id"] == correction.id]
            other = stretches.index[stretches["id"] == correction.other_id]
            mother[own[0]] = other[-1] if correction.other_id else np.nan
        identities, firsts = stretches[["id", "first"]].to_numpy().T
        stretches["id"] = rename(identities, firsts, correction)
        if correction.action == "join":
            were = pd.Series(identities)[stretches["id"] == correction.id]
            stretches.loc[were.index[were.diff().fillna(0) != 0], "joined"] = True
    parents, gaps = _parents(stretches, mother), _joined_gaps(stretches)
    return Corrected(blocks, list(corrections.values()), parents, gaps, frames.step)


def _parents(stretches: pd.DataFrame, mother: pd.Series) -> pd.Series:
    """Each identity's parent, who owns its `mother` stretch, or 0 if that one lives on."""
    births = stretches.assign(parent=mother.map(stretches["id"]))
    births = births.drop_duplicates("id").set_index("id")
    ends = stretches.groupby("id")["last"].max()
    ended = births["parent"].map(ends) < births["first"]
    return births["parent"].where(ended, 0).astype(int)


def _joined_gaps(stretches: pd.DataFrame) -> pd.DataFrame:
    """Each gap that a join closed: its `id`, and the frames `before` and `after` it."""
    before = stretches.groupby("id")["last"].shift()
    gaps = stretches.assign(before=before, after=stretches["first"])
    joined = gaps["joined"] & (gaps["id"] > 0)
    return gaps.loc[joined, ["id", "before", "after"]].dropna().astype(int)


def _fault(
    stretches: pd.DataFrame, frames: range, correction: Correction, divides: bool
) -> str | None:
    frame, one, other, action = correction
    if frame not in frames:
        steps = f" in steps of {frames.step}" if frames.step > 1 else ""
        return f"the run has no frame {frame}; it has {frames[0]} to {frames[-1]}{steps}"
    if action in _PAIRED and other in (0, one):
        return f"{action} needs a second identity, as other_id"
    if action == "delete" and other:
        return "delete takes one identity, so other_id must be empty"
    own, others = (stretches[(stretches["id"] == each) & (each > 0)] for each in (one, other))
    if action == "split" and len(others):
        return f"identity {other} is in use; split needs a new one"
    if own.empty or (other and others.empty and action != "split"):
        return f"there is no identity {one if own.empty else other}"
    later, others_later = (each[each["first"] >= frame] for each in (own, others))
    moved = {
        "swap": [later, others_later],
        "join": [others_later],
        "split": [later],
        "delete": [later],
    }
    if action in moved and not any(map(len, moved[action])):
        return f"identity {other if action == 'join' else one} has no rows from frame {frame} on"
    if action in ("swap", "join") and own["region"].iloc[0] != others["region"].iloc[0]:
        return f"identities {one} and {other} are in different regions"
    if action == "join":
        both = pd.concat([own, others_later]).sort_values("first")
        if len(shared := both["first"][both["first"] <= both["last"].shift()]):
            return (
                f"identities {one} and {other} are both in frame {shared.iloc[0]}, so they cannot "
                "be joined; swap them, or first delete one from there on"
            )
    if action == "parent" and not divides:
        return "only a run with --divide has parents"
    if action == "parent" and others["last"].max() >= own["first"].min():
        return f"identity {other} has not ended when {one} begins, so it cannot be its parent"
    return None
