"""A run's plots and its overlay, drawn from the tables in a folder."""

import importlib
import io
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from PIL import Image
from tqdm import tqdm

from trackjax.io.frames import FrameSource
from trackjax.io.runs.mask_folder import Makers, made
from trackjax.io.runs.results import read_csv_chunks
from trackjax.viz.overlay import write_overlay

if TYPE_CHECKING:
    from matplotlib.figure import Figure

OVERLAY, TRAJECTORIES, OCCUPANCY = "overlay.mp4", "trajectories.png", "occupancy.png"


def prepare_to_plot() -> None:
    """Imports matplotlib on another thread, while this one is busy outside Python."""
    threading.Thread(target=importlib.import_module, args=["trackjax.viz.trajectories"]).start()


def plot_paths(
    folder: Path, record: dict[str, Any], picture: bytes, zones: np.ndarray | None
) -> None:
    """Writes `trajectories.png` over a JPEG picture, and `occupancy.png`."""
    from trackjax.viz import trajectories  # matplotlib is slow to import

    points, stride = trajectories.thin_paths(read_csv_chunks(folder / "tracks.csv"))
    paths = trajectories.trajectory_figure(
        np.asarray(Image.open(io.BytesIO(picture))),
        points,
        _title(record),
        record["pixels_per_mm"],
        record["pixel_aspect"],
        zones,
        record.get("zone_names"),
        record.get("microns", False),
        stride,
    )
    trajectories.save_png(paths, folder / TRAJECTORIES, bbox_inches="tight")
    trajectories.save_png(plot_occupancy(points, record, zones), folder / OCCUPANCY)


def plot_occupancy(
    points: pd.DataFrame, record: dict[str, Any], zones: np.ndarray | None
) -> "Figure":
    """The figure of `occupancy.png`, from the rows of `tracks.csv` or an even sample of them."""
    from trackjax.viz.occupancy import occupancy_figure

    size, zoomed = (record["width"], record["height"]), bool(record.get("regions"))
    return occupancy_figure(points, size, _title(record), record["pixel_aspect"], zones, zoomed)


def _title(record: dict[str, Any]) -> str:
    name = record.get("sequence", "tracks") + " (synthetic)" * record.get("synthetic", False)
    return f"{name}, {'causal' if record['causal'] else 'looking ahead'}"


def draw_overlay(
    path: Path, folder: Path, record: dict[str, Any], source: FrameSource, makers: Makers
) -> None:
    """Writes a video of the folder's `tracks.csv`, with the outlines of the label images."""
    frames = slice(*record["frames"])
    rate = source.fps and source.fps / frames.step
    caption = "synthetic" if record.get("synthetic") else None
    with progress_bar("overlay", source, frames, iterable=source.read(frames)) as each:
        rows, masks = read_csv_chunks(folder / "tracks.csv"), made(makers)
        write_overlay(path, each, rows, rate, caption, masks, source.pixel_aspect)


def progress_bar(name: str, source: FrameSource, frames: slice, **options: Any) -> tqdm:
    total = source.length and len(range(source.length)[frames])
    return tqdm(desc=name, total=total, unit="frame", disable=None, leave=False, **options)
