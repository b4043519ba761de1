"""A picture of where each identity spent its time."""

import math

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.collections import LineCollection
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from trackjax.viz.trajectories import zone_outlines

MOST_MAPS = 96
"""As many as a plate has wells. Of more tracks, the longest are drawn."""
_CELLS = 32
"""Along a map's longer side."""
_SPACING = np.array([1.05, 1.2])
"""From one map to the next, in its width and height."""


def occupancy_figure(
    points: pd.DataFrame,
    size: tuple[int, int],
    title: str,
    pixel_aspect: float = 1.0,
    zones: np.ndarray | None = None,
    zoomed: bool = False,
) -> Figure:
    """A map for each identity of the share of its `points` in each square of a frame of `size`.

    If `zoomed`, as for wells, each map shows only a square round its own path. All the maps are on
    one pair of axes, since each pair takes as long to draw as all the rest.
    """
    counts = points["id"].value_counts().sort_index()
    chosen = counts.nlargest(MOST_MAPS).index.sort_values()
    tracks = {n: points.loc[points["id"] == n, ["cx", "cy"]].to_numpy() for n in chosen}
    view = np.array(size, float)
    if zoomed and tracks:
        view[:] = 1.1 * max(np.ptp(track, axis=0).max() for track in tracks.values()) + _CELLS / 4
    shown = view * (pixel_aspect, 1)
    cells = np.maximum(np.round(_CELLS * shown / shown.max()), 1).astype(int)
    columns, rows = _grid(len(tracks), shown)
    span = (np.array([columns, rows]) - 1) * _SPACING + 1
    height = np.clip(7 * span[1] * shown[1] / (span[0] * shown[0]), 1.5, 7)

    figure = Figure(figsize=(8.5, height + 1))
    bottom, tall = 0.15 / (height + 1), height / (height + 1)
    axes = figure.add_axes((0.02, bottom, 0.83, tall), frameon=False, xticks=[], yticks=[])
    colours = colormaps["magma"].with_extremes(bad="black")
    norm, lines = LogNorm(0.01, 100), [] if zones is None else zone_outlines(zones)
    for place, (identity, track) in enumerate(tracks.items()):
        origin = (track.min(0) + track.max(0) - view) / 2 if zoomed else np.zeros(2)
        corner = np.array([place % columns, place // columns]) * _SPACING
        x, y = ((track - origin) / view).clip(0, 1).T
        shares = np.histogram2d(y, x, cells[::-1], [(0, 1), (0, 1)])[0] * 100 / len(track)
        extent = corner[0], corner[0] + 1, corner[1] + 1, corner[1]
        image = axes.imshow(shares, colours, norm, interpolation="nearest", extent=extent)
        own = [(line - origin) / view for line in lines]
        inside = [line.clip(0, 1) + corner for line in own if _meets_the_map(line)]
        axes.add_collection(LineCollection(inside, colors="white", linewidths=0.5), autolim=False)
        axes.text(corner[0], corner[1], str(identity), va="bottom", size=10 if columns < 7 else 6)
    if tracks:
        bar = figure.add_axes((0.87, bottom, 0.025, tall))
        figure.colorbar(image, bar, label="time in a square (%)", format="%g")
    axes.set(xlim=(0, span[0]), ylim=(span[1], 0), aspect=shown[1] / shown[0])
    note = "where each track spent its time" if tracks else "no tracks"
    if len(counts) > len(tracks):
        note += f"; the longest {len(tracks)} of {len(counts):,}"
    figure.suptitle(f"{title}\n{note}", y=1 - 0.1 / (height + 1), parse_math=False, size=11)
    return figure


def _grid(maps: int, size: np.ndarray) -> tuple[int, int]:
    """The columns and rows in which maps of this width and height fill a figure of about 3:2."""
    if not maps:
        return 1, 1
    columns = min(maps, math.ceil(math.sqrt(1.5 * maps * size[1] / size[0])))
    return columns, math.ceil(maps / columns)


def _meets_the_map(line: np.ndarray) -> bool:
    return bool((line.max(0) > 0).all() and (line.min(0) < 1).all())
