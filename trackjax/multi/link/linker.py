"""From raw rows to the rows that users get."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from trackjax.columns import BOX, SHIFT
from trackjax.interface import Linked, confirmed
from trackjax.multi.link import count, false_tracks, identification, raw, rows, solver
from trackjax.multi.link.links import Links
from trackjax.multi.link.model import Model, learn
from trackjax.multi.link.raw import Raw
from trackjax.multi.link.settings import Linking
from trackjax.multi.link.solver import NONE, Tracks
from trackjax.multi.link.tracklets import Tracklets, concatenate, from_rows, merge, state, take

COLUMNS = ["frame", "time_s", "id", *BOX, "confidence", "filled"]
COLUMNS += ["parent", "region", "reassigned", "tracklet", "label", *SHIFT]
"""Of final rows. In a filled one, `tracklet` and `label` are 0."""
_FAR = 4.0
"""Objects do not really move further than this many sigmas."""
_LISTED = 5
"""The most objects or regions that a note names."""


def causal_rows(block: pd.DataFrame) -> pd.DataFrame:
    """The rows of confirmed objects, as they stood when each frame was tracked."""
    rows, never = confirmed(block), ("filled", "reassigned")
    columns = {name: False if name in never else rows[name].to_numpy() for name in COLUMNS}
    return pd.DataFrame(columns, rows.index)


class Joined(NamedTuple):
    """The solver's tracks, and what they were made from."""

    model: Model
    ids: np.ndarray
    """Of the tracklets, in the raw rows."""
    tracklets: Tracklets
    frames: int
    tracks: Tracks


def join(chunks: Raw, linking: Linking, frame_size: tuple[int, int], divide: bool) -> Joined | None:
    """The first half of `link`, whose arguments it takes. It gives None if nothing was seen."""
    sample = raw.sample(chunks)
    if sample.empty:
        return None
    model = learn(sample, linking, frame_size)
    ids, tracklets, frames = _summarise(chunks, model)
    return Joined(model, ids, tracklets, frames, solver.join(model, tracklets, frames, divide))


def link(
    chunks: Raw,
    linking: Linking,
    frame_size: tuple[int, int],
    divide: bool = False,
    objects: int = 0,
    regions: np.ndarray | None = None,
    per_region: bool = False,
    weigh: bool = True,
) -> Linked:
    """Joins tracklets into tracks. The rows are read three times, and never held together.

    Args:
        chunks: The raw rows, in source pixels.
        linking: The settings.
        frame_size: The source's width and height.
        divide: Whether objects may divide.
        objects: How many of the best-supported objects to keep, or 0 for all.
        regions: A label image of arenas, at any resolution.
        per_region: Whether `objects` counts those of each arena.
        weigh: Whether whole tracks are weighed, which suits the learned detector's scores alone.
    """
    regions = np.ones((1, 1), int) if regions is None else regions
    if (joined := join(chunks, linking, frame_size, divide)) is None:
        return Linked(map(causal_rows, chunks))
    model, ids, tracklets, frames, tracks = joined
    tracks, identified = identification.identify(model, tracklets, tracks)
    if weigh and not linking.keep_all:
        tracks = tracks._replace(false=tracks.false | false_tracks.find_false(linking, tracks))
    chain, kept, notes = np.arange(len(tracks.false)), ~tracks.false, list[str]()
    if objects:
        arenas = np.setdiff1d(regions, 0).tolist() if per_region else [None]
        chain, kept, notes = _keep_best(model, tracks, objects, frames, arenas)
    table = _tabulate(model, tracklets, tracks, chain, kept)
    table.index = ids[table.index]
    smoothing = rows.choose_smoothing(linking, model.motion)
    blocks = rows.final_rows(raw.blocks(chunks), table, smoothing)
    facts = {
        "tracklets": len(ids),
        "motion": {name: round(value, 3) for name, value in model.motion._asdict().items()},
        "links_with_gaps": round(float(tracks.rates.missing), 3),
        "links_with_new_looks": round(float(tracks.rates.changing), 3),
        "known_by_sight": int(identified),
        "kept_all": linking.keep_all,
        "velocity_frames": model.memory.motion,
        "smoothing_frames": round(smoothing.centre, 2),
    }
    final = (_possible(block, frame_size, regions)[COLUMNS] for block in blocks)
    return Linked(final, {"linking": facts}, notes)


def _summarise(chunks: Raw, model: Model) -> tuple[np.ndarray, Tracklets, int]:
    """The tracklets' ids, their summaries, and the number of frames."""
    numbers, parts = [], []
    for block in raw.blocks(chunks):
        seen = block[block["tracklet"] > 0]
        group = seen["tracklet"].to_numpy()
        numbers.append(np.unique(group))
        parts.append(merge(from_rows(seen, model.frame_size), group, model.memory))
    group = np.concatenate(numbers)
    whole = merge(concatenate(parts), group, model.memory)
    return np.unique(group), whole, int(block["tick"].iloc[-1]) + 1


def _keep_best(
    model: Model, tracks: Tracks, objects: int, frames: int, arenas: list[int | None]
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    chain, kept = np.arange(len(tracks.false)), np.zeros(len(tracks.false), bool)
    lacking = {}
    for region in arenas:
        inside = np.flatnonzero(~tracks.false & ((tracks.summary.region == region) | (not region)))
        if len(inside):
            local, kept[inside] = count.keep_best(
                model, tracks.rates, take(tracks.summary, inside), objects
            )
            chain[inside] = inside[local]
        if (found := len(np.unique(chain[inside][kept[inside]]))) < objects:
            lacking[region] = found
    notes = []
    for region, found in list(lacking.items())[:_LISTED]:
        where = f" in region {region}" if region else ""
        notes.append(f"only {found} of the {objects} objects were found{where}")
    if len(lacking) > _LISTED:
        notes.append(f"objects are missing in {len(lacking) - _LISTED} more regions")
    if len(dropped := np.flatnonzero(~kept & ~tracks.false)):
        longest = dropped[tracks.summary.rows[dropped].argmax()]
        seen = int(tracks.summary.rows[longest])
        place = state(tracks.summary.head).place[longest]
        notes.append(
            f"{len(dropped)} more than the {objects} best-supported objects "
            f"{'was' if len(dropped) == 1 else 'were'} seen and dropped; the longest was in {seen} "
            f"of the {frames} frames, starting at ({place.real:.0f}, {place.imag:.0f})"
        )
    return chain, kept, notes


def _tabulate(
    model: Model, tracklets: Tracklets, tracks: Tracks, chain: np.ndarray, kept: np.ndarray
) -> pd.DataFrame:
    """A row for each kept tracklet, with the first tick to write and the ticks to fill before."""
    head, tail, linking = tracklets.head, tracklets.tail, model.linking
    track = tracks.track
    order = np.lexsort((head.tick, tracks.summary.head.tick[track], chain[track]))
    order = order[kept[track[order]]]
    table = pd.DataFrame({"first": head.tick[order], "last": tail.tick[order]}, order)
    owner = pd.Series(chain[track[order]], order)
    # Where a track takes over before the last one ends, the last one's rows stand.
    reached = table["last"].groupby(owner).cummax().groupby(owner).shift(fill_value=-1)
    table = table.assign(since=np.maximum(table["first"], reached + 1))[table["last"] > reached]
    later = table.index.to_numpy()
    earlier = np.roll(later, 1)
    follows = (chain[track[earlier]] == chain[track[later]]) & (np.arange(len(later)) > 0)

    links = Links(model, tracks.rates, tracklets, earlier, later)
    gap, moves = links.gap, links.moves
    far = moves.squared_error > _FAR**2 * moves.variance
    left = tail.at_edge[earlier] & head.at_edge[later] & (gap > tracklets.rows[earlier])
    # A path that is known at both ends is half as uncertain in its middle as at a free end.
    fill = moves.motion_variance < (2 * linking.fill_sigma) ** 2
    fill &= (gap <= linking.longest_gap + 1) & ~left
    handed = track[earlier] != track[later]
    table = table.assign(
        region=tracklets.region[later],
        forced=follows & (handed | far),
        fill=(gap - 1) * (follows & fill & ~far & ~handed),
    ).sort_values("since", kind="stable")

    identity = np.zeros(len(chain) + 1, int)
    owners = chain[track[table.index]]
    identity[owners] = pd.factorize(owners)[0] + 1
    mother = tracks.mother[track[table.index]]
    parent = np.where(mother == NONE, 0, identity[chain[mother]])
    return table.assign(id=identity[owners], parent=parent)


def _possible(
    block: pd.DataFrame, frame_size: tuple[int, int], regions: np.ndarray
) -> pd.DataFrame:
    """The rows, less filled ones that are outside the picture or their region."""
    centres, cells = block[["cx", "cy"]].to_numpy(float), np.array(regions.shape[::-1])
    inside = ((centres >= 0) & (centres <= frame_size)).all(1)
    x, y = np.clip((centres + block[SHIFT].to_numpy()) / frame_size * cells, 0, cells - 1).T
    inside &= regions[y.astype(int), x.astype(int)] == block["region"].to_numpy()
    return block[inside | ~block["filled"].to_numpy(bool)]
