"""From raw rows to the rows that users get."""

import numpy as np
import pandas as pd

from trackjax.columns import BOX, SHIFT
from trackjax.interface import Linked, confirmed
from trackjax.multi.link import census, costs, count, exchanges, joins, pieces, raw, rows
from trackjax.multi.link.costs import Model
from trackjax.multi.link.joins import NONE, Tracks
from trackjax.multi.link.pieces import Pieces, take
from trackjax.multi.link.raw import Raw
from trackjax.multi.link.settings import Linking

COLUMNS = ["frame", "time_s", "id", *BOX, "confidence", "filled"]
COLUMNS += ["parent", "region", "reassigned", "tracklet", "label", *SHIFT]
"""Of final rows. In a filled one, `tracklet` and `label` are 0."""
_FAR = 4.0
"""Objects do not really move further than this many sigmas."""
_STILL = 0.02
"""A track never stirs if its place deviates by less than this share of its size."""
_LISTED = 5
"""The most objects or regions that a note names."""


def causal_rows(block: pd.DataFrame) -> pd.DataFrame:
    """The rows of confirmed objects, as they stood when each frame was tracked."""
    return confirmed(block).assign(filled=False, reassigned=False)[COLUMNS]


def link(
    chunks: Raw,
    linking: Linking,
    frame_size: tuple[int, int],
    divide: bool = False,
    objects: int = 0,
    regions: np.ndarray | None = None,
    per_region: bool = False,
) -> Linked:
    """Joins tracklets into tracks, and keeps the best `objects` in all, or `per_region`.

    `regions` is a label image at any resolution. The chunks are read three times, and only a
    summary of each tracklet is held.
    """
    regions = np.ones((1, 1), int) if regions is None else regions
    sample = raw.sample(chunks)
    if sample.empty:
        return Linked(map(causal_rows, chunks))
    model = costs.learn(sample, linking, frame_size)
    smoothing = rows.choose_smoothing(linking, model.motion)
    numbers, tracklets, frames = _summarise(chunks, model)
    tracks = joins.join(model, tracklets, frames, divide)
    tracks = exchanges.improve(model, tracklets, tracks, frames)
    tracks, recognised = census.recognise(model, tracklets, tracks)
    tracks = tracks._replace(false=tracks.false | _spots(linking, tracks.pieces))
    chain, kept, notes = np.arange(len(tracks.false)), ~tracks.false, list[str]()
    if objects:
        arenas = np.setdiff1d(regions, 0).tolist() if per_region else [None]
        chain, kept, notes = _keep_best(model, tracks, objects, frames, arenas)
    table = _tabulate(model, tracklets, tracks, chain, kept)
    table.index = numbers[table.index]
    blocks = rows.final_rows(raw.blocks(chunks), table, smoothing)
    facts = {
        "tracklets": len(numbers),
        "motion": {name: round(value, 3) for name, value in model.motion._asdict().items()},
        "links_with_gaps": round(float(tracks.rates.missing), 3),
        "links_with_new_looks": round(float(tracks.rates.changing), 3),
        "known_by_sight": int(recognised),
        "velocity_frames": model.memory.motion,
        "smoothing_frames": round(smoothing.centre, 2),
    }
    final = (_possible(block, frame_size, regions)[COLUMNS] for block in blocks)
    return Linked(final, {"linking": facts}, notes)


def _summarise(chunks: Raw, model: Model) -> tuple[np.ndarray, Pieces, int]:
    """The tracklets' ids, their pieces, and the number of frames."""
    numbers, parts = [], []
    for block in raw.blocks(chunks):
        seen = block[block["tracklet"] > 0]
        group = seen["tracklet"].to_numpy()
        numbers.append(np.unique(group))
        parts.append(pieces.merge(pieces.from_rows(seen, model.frame_size), group, model.memory))
    group = np.concatenate(numbers)
    whole = pieces.merge(pieces.concatenate(parts), group, model.memory)
    return np.unique(group), whole, int(block["tick"].iloc[-1]) + 1


def _spots(linking: Linking, tracks: Pieces) -> np.ndarray:
    """The tracks that never stir, and that the detector is less sure of than of those that roam."""
    roams = tracks.roaming > 1
    usual = tracks.score[roams].sum() / max(tracks.detected[roams].sum(), 1)
    weak = tracks.score < linking.still_score * usual * tracks.detected
    return (tracks.roaming < _STILL) & weak & ~tracks.seeded & (not linking.keep_all)


def _keep_best(
    model: Model, tracks: Tracks, objects: int, frames: int, arenas: list[int | None]
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    chain, kept = np.arange(len(tracks.false)), np.zeros(len(tracks.false), bool)
    lacking = {}
    for region in arenas:
        inside = np.flatnonzero(~tracks.false & ((tracks.pieces.region == region) | (not region)))
        if len(inside):
            local, kept[inside] = count.keep_best(
                model, tracks.rates, take(tracks.pieces, inside), objects
            )
            chain[inside] = inside[local]
        if (found := len(np.unique(chain[inside][kept[inside]]))) < objects:
            lacking[region] = found
    notes = [
        f"only {found} of the {objects} objects were found" + f" in region {region}" * bool(region)
        for region, found in list(lacking.items())[:_LISTED]
    ]
    if len(lacking) > _LISTED:
        notes.append(f"objects are missing in {len(lacking) - _LISTED} more regions")
    if len(dropped := np.flatnonzero(~kept & ~tracks.false)):
        longest = dropped[tracks.pieces.rows[dropped].argmax()]
        seen = int(tracks.pieces.rows[longest])
        place = pieces.state(tracks.pieces.head).place[longest]
        notes.append(
            f"{len(dropped)} more than the {objects} best-supported objects "
            f"{'was' if len(dropped) == 1 else 'were'} seen and dropped; the longest was in {seen} "
            f"of the {frames} frames, starting at ({place.real:.0f}, {place.imag:.0f})"
        )
    return chain, kept, notes


def _tabulate(
    model: Model, tracklets: Pieces, tracks: Tracks, chain: np.ndarray, kept: np.ndarray
) -> pd.DataFrame:
    """A row for each kept tracklet, with the first tick to write and the ticks to fill before."""
    head, tail, linking = tracklets.head, tracklets.tail, model.linking
    track = tracks.track
    order = np.lexsort((head.tick, tracks.pieces.head.tick[track], chain[track]))
    order = order[kept[track[order]]]
    table = pd.DataFrame({"first": head.tick[order], "last": tail.tick[order]}, order)
    owner = pd.Series(chain[track[order]], order)
    # Where a track takes over before the last one ends, the last one's rows stand.
    reached = table["last"].groupby(owner).cummax().groupby(owner).shift(fill_value=-1)
    table = table.assign(since=np.maximum(table["first"], reached + 1))[table["last"] > reached]
    later = table.index.to_numpy()
    earlier = np.roll(later, 1)
    follows = (chain[track[earlier]] == chain[track[later]]) & (np.arange(len(later)) > 0)

    gap, error, variance, ends = costs.moves(model, tracklets, earlier, later)
    far = error > _FAR**2 * variance
    left = tail.at_edge[earlier] & head.at_edge[later] & (gap > tracklets.rows[earlier])
    # A path that is known at both ends is half as uncertain in its middle as at a free end.
    fill = (
        (variance - ends < (2 * linking.fill_sigma) ** 2) & (gap <= linking.longest_gap + 1) & ~left
    )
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
