"""A picture of where each identity went."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from trackjax.io.atomic import replacing
from trackjax.io.frames import resize
from trackjax.viz.palette import identity_colour

MAX_POINTS = 200_000
"""Past this, paths are thinned evenly. Each keeps its two ends."""
MAX_LABELS = 40
"""With more identities than this, none is numbered in the picture."""
_BACKGROUND_SIDE = 1600
_QUICK = {"compress_level": 1}


def save_png(figure: Figure, path: Path, **options: Any) -> None:
    with replacing(path) as draft:
        figure.savefig(draft, format="png", dpi=150, pil_kwargs=_QUICK, **options)


def trajectory_figure(
    background: np.ndarray,
    points: pd.DataFrame,
    title: str,
    pixels_per_mm: float | None = None,
    pixel_aspect: float = 1.0,
    zones: np.ndarray | None = None,
    zone_names: Mapping[str, str] | None = None,
    microns: bool = False,
    stride: int = 1,
) -> Figure:
    """Each identity's path over an RGB image of the source's size, from what `thin_paths` gave."""
    scale, unit, aspect = np.ones(2), "pixels", 1 / pixel_aspect
    if pixels_per_mm:
        unit, pixels = ("µm", pixels_per_mm / 1000) if microns else ("mm", pixels_per_mm)
        scale, aspect = pixels / np.array([pixel_aspect, 1]), 1.0
    paths = {
        identity: track[["cx", "cy"]].to_numpy() / scale for identity, track in points.groupby("id")
    }
    width, height = np.array(background.shape[1::-1]) / scale
    figure = Figure(figsize=(8, 8))
    axes = figure.subplots()
    small = resize(background, min(1, _BACKGROUND_SIDE / max(background.shape[:2])))
    axes.set_facecolor("black")  # shows through the background, so that bright paths stand out
    axes.imshow(small, extent=(0, width, height, 0), alpha=0.6, aspect=aspect)
    if zones is not None:
        _draw_zones(axes, zones, zone_names or {}, scale)
    if paths:
        _draw_paths(axes, paths)
        note = "1 track" if len(paths) == 1 else f"{len(paths):,} tracks"
        note += "; dots mark the last positions"
        if stride > 1:
            note += f"; one point in {stride} is drawn"
    else:
        note = "no tracks"
        axes.text(width / 2, height / 2, "No tracks", ha="center", size=16, backgroundcolor="white")
    axes.set(xlim=(0, width), ylim=(height, 0), xlabel=f"x ({unit})", ylabel=f"y ({unit})")
    axes.set_title(f"{title}\n{note}", parse_math=False, size=11)
    return figure


def thin_paths(rows: Iterable[pd.DataFrame], limit: int = MAX_POINTS) -> tuple[pd.DataFrame, int]:
    """Each identity's ends and at most `limit` points between, with the stride that took."""
    kept = pd.DataFrame({"frame": [], "id": [], "cx": [], "cy": [], "row": []}, dtype=float)
    stride = 1
    for chunk in rows:
        chunk = chunk[["frame", "id", "cx", "cy"]].astype(float).dropna()
        seen = chunk["id"].map(kept.groupby("id")["row"].max() + 1).fillna(0)
        chunk = chunk.assign(row=seen + chunk.groupby("id").cumcount())
        kept = pd.concat([kept, chunk], ignore_index=True)
        ends = (kept["row"] == 0) | ~kept["id"].duplicated(keep="last")
        while ((kept["row"] % stride == 0) & ~ends).sum() > limit:
            stride *= 2
        kept = kept[ends | (kept["row"] % stride == 0)]
    return kept.drop(columns="row").astype({"frame": int, "id": int}), stride


def zone_outlines(zones: np.ndarray) -> list[np.ndarray]:
    """A closed line, in pixels, round each area of each zone."""
    lines = []
    for zone in np.setdiff1d(zones, 0):
        contours, _ = cv2.findContours(_padded(zones, zone), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        lines += [np.r_[each[:, 0], each[0]] - 0.5 for each in contours]
    return lines


def _padded(zones: np.ndarray, zone: int) -> np.ndarray:
    return np.pad(zones == zone, 1).view(np.uint8)


def _draw_zones(axes: Axes, zones: np.ndarray, names: Mapping[str, str], scale: np.ndarray) -> None:
    """Each zone's outlines, and its name or number where it is thickest."""
    lines = [line / scale for line in zone_outlines(zones)]
    axes.add_collection(LineCollection(lines, colors="white", linewidths=0.7))
    for zone in np.setdiff1d(zones, 0):
        depth = cv2.distanceTransform(_padded(zones, zone), cv2.DIST_L2, 3)
        x, y = np.subtract(cv2.minMaxLoc(depth)[3], 0.5) / scale
        name = names.get(str(zone), f"zone {zone}")
        axes.text(x, y, name, color="white", size=8, ha="center", va="center", parse_math=False)


def _draw_paths(axes: Axes, paths: dict[int, np.ndarray]) -> None:
    few = len(paths) <= MAX_LABELS
    colours = np.array([identity_colour(identity) for identity in paths]) / 255
    lines = list(paths.values())
    axes.add_collection(LineCollection(lines, colors=colours, linewidths=1.2 if few else 0.6))
    ends = np.array([line[-1] for line in lines])
    x, y = ends.T
    axes.scatter(x, y, s=22 if few else 6, c=colours, edgecolors="black", lw=0.5, zorder=3)
    if few:
        for identity, end, colour in zip(paths, ends, colours, strict=True):
            tag = {"boxstyle": "square,pad=0.1", "facecolor": colour, "linewidth": 0}
            axes.annotate(str(identity), end, (4, 4), textcoords="offset points", size=7, bbox=tag)
