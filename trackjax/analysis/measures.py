"""The measures that a row owes to other rows: speed, heading, nearest neighbour and zone."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy
from jaxtyping import Complex, Int

from trackjax.analysis import heading
from trackjax.analysis.blocks import with_next
from trackjax.analysis.rules import Rules
from trackjax.analysis.shapes import CUES
from trackjax.columns import CENTROID, SHIFT

Columns = dict[str, np.ndarray]

_MEMORY = 1000
"""A track's heading is carried over a gap of at most this many tracked frames."""
_ROUND = 0.05
"""A mask whose elongation is below this has no heading."""


class Conditions(NamedTuple):
    """What the measures depend on, besides the rows."""

    step: int = 1
    """Between the numbers of tracked frames."""
    causal: bool = False
    pixels_per_mm: float | None = None
    pixel_aspect: float = 1.0
    zones: Int[np.ndarray, "height width"] | None = None
    """Over the first frame's view."""
    microns: bool = False
    """Whether lengths are also given in microns."""
    rules: Rules = Rules()
    """Whose `zone_names` go by number."""

    @property
    def zone_names(self) -> dict[int, str]:
        return {int(zone): name for zone, name in (self.rules.zone_names or {}).items()}

    def zone_labels(self) -> dict[int, str]:
        """What each zone is called: its name, or else its number."""
        numbers = [] if self.zones is None else np.setdiff1d(self.zones, 0).tolist()
        return {number: str(number) for number in numbers} | self.zone_names


def measure(blocks: Iterable[pd.DataFrame], conditions: Conditions) -> Iterator[pd.DataFrame]:
    """The blocks with their measures, and with `place`: x + iy in the scene, in pixel heights.

    A causal run's blocks are read once, and none waits for a later one. Otherwise, if they have
    masks, they are read twice.
    """
    if conditions.causal:
        yield from map(Measurer(conditions), blocks)
        return
    measurer, pairs = Measurer(conditions), with_next(blocks)
    first = list(itertools.islice(pairs, 1))
    if first and "axis" in first[0][0]:
        for block in blocks:
            measurer.learn(block)
    yield from itertools.starmap(measurer, itertools.chain(first, pairs))


class Measurer:
    """Measures one block after another, and remembers each track's last rows."""

    def __init__(self, conditions: Conditions) -> None:
        self._conditions, self._sums = conditions, np.zeros((3, len(CUES)))
        self._last: list[Columns] = []

    def learn(self, rows: pd.DataFrame) -> None:
        """Adds to what is known of how a head looks."""
        tracks = self._by_track([_columns(rows, 0)])
        self._sums += heading.tally(tracks["cues"], tracks["lead"]).sum(0)

    def __call__(self, rows: pd.DataFrame, ahead: pd.DataFrame | None = None) -> pd.DataFrame:
        parts = [*self._last, _columns(rows, 0)] + ([] if ahead is None else [_columns(ahead, 1)])
        tracks = self._by_track(parts)
        found = {"place": tracks["place"], "speed_px_s": self._speeds(tracks)}
        if "axis" in rows:
            found["heading_deg"] = self._headings(tracks)
        own = _in_time(tracks, tracks["part"] == 0)
        found = {name: values[own] for name, values in found.items()}
        found |= _nearest(rows, found["place"])
        if (zones := self._conditions.zones) is not None:
            x, y = found["place"].real / self._conditions.pixel_aspect, found["place"].imag
            found["zone"] = zones[_cell(y, len(zones)), _cell(x, len(zones.T))]
        self._remember(tracks)
        return pd.concat([rows, pd.DataFrame(found, rows.index)], axis=1)

    def _by_track(self, parts: list[Columns]) -> Columns:
        """The rows by identity and time, each with its `place`, and its move from the last."""
        tracks = {name: np.concatenate([part[name] for part in parts]) for name in parts[-1]}
        order = np.lexsort((tracks["frame"], tracks["id"]))
        tracks = {name: values[order] for name, values in tracks.items()}
        offset = tracks["centroid"] - tracks["centre"]
        masked = np.flatnonzero(np.isfinite(offset))
        if len(masked):  # a filled row lies between two masks, and takes its centroid from them
            between = np.flatnonzero(tracks["filled"])
            offset[between] = np.interp(between, masked, offset[masked])
        place = tracks["centre"] + np.nan_to_num(offset) + tracks["shift"]
        place = place.real * self._conditions.pixel_aspect + 1j * place.imag
        place = np.where(tracks["part"] < 0, tracks["place"], place)
        follows = np.diff(tracks["id"], prepend=0) == 0
        follows &= np.diff(tracks["frame"], prepend=0) == self._conditions.step
        move = np.diff(place, prepend=0) * follows
        advance = (move * np.exp(-1j * np.nan_to_num(tracks["axis"]))).real / tracks["length_px"]
        lead = heading.leading(advance)
        return tracks | {"place": place, "follows": follows, "move": move, "lead": lead}

    def _speeds(self, tracks: Columns) -> np.ndarray:
        """The steps to and from each row, over their time. Lengths add up, so a turn loses none."""
        seconds = np.diff(tracks["time_s"], prepend=0) * tracks["follows"]
        steps = np.stack([np.abs(tracks["move"]), seconds])
        path, time = steps if self._conditions.causal else steps + np.roll(steps, -1, 1)
        return path / np.where(time > 0, time, np.nan)

    def _headings(self, tracks: Columns) -> np.ndarray:
        """Also sets each row's `belief`: its log odds, given the rows before it."""
        cues, lead, sums = tracks["cues"], tracks["lead"], self._sums
        if self._conditions.causal and len(new := _in_time(tracks, tracks["part"] == 0)):
            sums = np.zeros((len(lead), *sums.shape))
            sums[new] = self._sums + heading.tally(cues[new], lead[new]).cumsum(0)
            self._sums = sums[new[-1]]
        masked = np.isfinite(tracks["axis"])
        names = "id", "frame", "part", "axis", "elongation", "belief"
        identity, frame, part, axis, elongation, belief = (tracks[n][masked] for n in names)
        own = np.where(part < 0, belief, heading.odds(cues, lead, sums)[masked])
        follows = (np.diff(identity, prepend=0) == 0) & (part >= 0)
        follows &= np.diff(frame, prepend=0) <= _MEMORY * self._conditions.step
        coupling = heading.couplings(axis, elongation, follows)
        tracks["belief"][masked] = belief = heading.carry(own, coupling)
        if not self._conditions.causal:
            belief = belief + heading.hindsight(own, coupling)
        degrees = np.full(len(masked), np.nan)
        known = (belief != 0) & (elongation >= _ROUND)
        degrees[masked] = np.where(known, np.degrees(axis) + 180 * (belief < 0), np.nan)
        return degrees.round(1) % 360

    def _remember(self, tracks: Columns) -> None:
        past, keep = tracks["part"] <= 0, np.zeros(len(tracks["id"]), bool)
        for among in map(np.flatnonzero, (past, past & np.isfinite(tracks["axis"]))):
            keep[among[np.diff(tracks["id"][among], append=0) != 0]] = True
        frames = tracks["frame"]
        keep &= frames >= frames[past].max(initial=0) - _MEMORY * self._conditions.step
        last = {name: values[keep] for name, values in tracks.items()}
        self._last = [last | {"part": np.full(keep.sum(), -1)}]


def _columns(rows: pd.DataFrame, part: int) -> Columns:
    """`part` is 0 for the block that is measured, 1 for the next, and -1 for remembered rows."""

    def get(name: str) -> np.ndarray:
        return rows[name].to_numpy(float) if name in rows else np.full(len(rows), np.nan)

    points = {"centre": ["cx", "cy"], "centroid": CENTROID, "shift": SHIFT}
    return {
        **{
            name: get(name) for name in ("frame", "id", "time_s", "axis", "elongation", "length_px")
        },
        **{name: get(x) + 1j * get(y) for name, (x, y) in points.items()},
        "cues": np.column_stack([get(name) for name in CUES]),
        "filled": get("filled") == 1,
        "part": np.full(len(rows), part),
        "place": np.zeros(len(rows), complex),
        "belief": np.zeros(len(rows)),
    }


def _in_time(tracks: Columns, chosen: np.ndarray) -> np.ndarray:
    """The places of the chosen rows, by frame and then by identity, as blocks have them."""
    return np.flatnonzero(chosen)[np.argsort(tracks["frame"][chosen], kind="stable")]


def _cell(coordinate: np.ndarray, side: int) -> np.ndarray:
    return coordinate.clip(0, side - 1).astype(int)


def _nearest(rows: pd.DataFrame, place: Complex[np.ndarray, " rows"]) -> Columns:
    """The nearest other object in the frame and the region. Where there is none, its id is 0."""
    points, reach = among_peers(rows, place)
    distance, index = scipy.spatial.KDTree(points).query(points, 2, distance_upper_bound=reach)
    other = np.where(index[:, 0] == np.arange(len(rows)), index[:, 1], index[:, 0])
    return {
        "nearest_px": np.where(other < len(rows), distance[:, 1], np.nan),
        "nearest_id": np.append(rows["id"].to_numpy(int), 0)[other],
    }


def among_peers(
    rows: pd.DataFrame, place: Complex[np.ndarray, " rows"]
) -> tuple[np.ndarray, float]:
    """Points for a k-d tree, and a distance within which lie just those of a frame and region."""
    reach = 2 * np.abs(place).max(initial=0) + 1
    apart = [2 * reach * rows[name].to_numpy(float) for name in ("frame", "region") if name in rows]
    return np.column_stack([place.real, place.imag, *apart]), reach
