"""A run's plot and its overlay, drawn from the tables in a folder."""

import importlib
import io
import threading
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from tqdm import tqdm

from trackjax.io.frames import FrameSource
from trackjax.io.mask_folder import Makers
from trackjax.io.results import read_csv_chunks
from trackjax.viz.overlay import write_overlay

OVERLAY, TRAJECTORIES = "overlay.mp4", "trajectories.png"


def prepare_to_plot() -> None:
    """Imports matplotlib on another thread, while this one is busy outside Python."""
    threading.Thread(target=importlib.import_module, args=["trackjax.viz.trajectories"]).start()


def plot_paths(
    folder: Path, record: dict[str, Any], picture: bytes, zones: np.ndarray | None
) -> None:
    """Writes `trajectories.png` over a JPEG picture."""
    from trackjax.viz.trajectories import plot_trajectories  # matplotlib is slow to import

    name = record.get("sequence", "tracks") + " (synthetic)" * record.get("synthetic", False)
    plot_trajectories(
        folder / TRAJECTORIES,
        np.asarray(Image.open(io.BytesIO(picture))),
        read_csv_chunks(folder / "tracks.csv"),
        f"{name}, {'causal' if record['causal'] else 'looking ahead'}",
        record["pixels_per_mm"],
        record["pixel_aspect"],
        zones,
    )


def draw_overlay(
    path: Path, folder: Path, record: dict[str, Any], source: FrameSource, makers: Makers
) -> None:
    """Writes a video of the folder's `tracks.csv`, with the outlines of the label images."""
    frames = slice(*record["frames"])
    rate = source.fps and source.fps / frames.step
    caption = "synthetic" if record.get("synthetic") else None
    with progress_bar("overlay", source, frames, iterable=source.read(frames)) as each:
        rows, masks = read_csv_chunks(folder / "tracks.csv"), (make() for _, make in makers)
        write_overlay(path, each, rows, rate, caption, masks, source.pixel_aspect)


def progress_bar(name: str, source: FrameSource, frames: slice, **options: Any) -> tqdm:
    total = source.length and len(range(source.length)[frames])
    return tqdm(desc=name, total=total, unit="frame", disable=None, leave=False, **options)
