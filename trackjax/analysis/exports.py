"""A run in the layouts of other tools."""

import csv
import dataclasses
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trackjax.analysis.blocks import by_frame
from trackjax.analysis.labels import LabelImages, relabel
from trackjax.io.runs.ctc import RESULT_TABLE, unbroken_tracks
from trackjax.io.runs.mask_folder import Makers, made, write_mask
from trackjax.io.runs.results import read_csv_chunks
from trackjax.io.threads import in_parallel

_COORDINATES = ["x", "y", "likelihood"]


def write_ctc(folder: Path, masks: Callable[[], Makers], parents: Mapping[int, int]) -> None:
    """The Cell Tracking Challenge's result: label images numbered from 0, and their parents."""
    present = (np.unique(image[image > 0]).tolist() for image in made(masks()))
    tracks, labels = unbroken_tracks(present, parents)
    np.savetxt(folder / RESULT_TABLE, tracks, "%d")
    digits = max(3, len(str(len(labels) - 1)))

    def write(job: tuple[int, tuple[np.ndarray, Mapping[int, int]]]) -> None:
        number, (image, new) = job
        result, objects = np.zeros(image.shape, np.uint16), image > 0
        result[objects] = relabel(image[objects], pd.Series(new, dtype=int))
        write_mask(folder / f"mask{number:0{digits}}.tif", result)

    for _ in in_parallel(write, enumerate(zip(made(masks()), labels, strict=True)), most=2):
        pass


def write_poses(path: Path, table: Path, frames: range, pixel_aspect: float) -> None:
    """A `tracks.csv` in DeepLabCut's layout for several animals, which movement reads."""
    identities = np.zeros(0, int)
    for block in read_csv_chunks(table):
        identities = np.union1d(identities, block["id"])
    points = _points(pd.read_csv(table, nrows=0), pixel_aspect).columns.drop(["frame", "id"])
    parts = list(dict.fromkeys(name.split()[0] for name in points))
    names = ["scorer", "individuals", "bodyparts", "coords"]
    individuals = [f"id_{identity}" for identity in identities]
    header = pd.MultiIndex.from_product([["trackjax"], individuals, parts, _COORDINATES])
    blocks = (_points(block, pixel_aspect) for block in read_csv_chunks(table))
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerows([name, *header.get_level_values(n)] for n, name in enumerate(names))
        for frame, rows in zip(frames, by_frame(blocks, frames), strict=True):
            cells = np.full((len(identities), len(points)), "", object)
            if rows is not None:
                values = rows.to_numpy()[:, 2:]
                places = identities.searchsorted(rows["id"])
                cells[places] = np.where(np.isnan(values), None, values)
            writer.writerow([frame, *cells.ravel()])


def _points(rows: pd.DataFrame, pixel_aspect: float) -> pd.DataFrame:
    """Each row's centre and, if it has a heading, the ends of its length along that."""
    rows = rows.drop(columns="zone_name", errors="ignore").astype(float)
    places = {"centre": (rows["cx"], rows["cy"])}
    if "heading_deg" in rows:
        angle, half = np.radians(rows["heading_deg"]), rows["length_px"] / 2
        x, y = half * np.cos(angle) / pixel_aspect, half * np.sin(angle)
        places |= {
            "head": (rows["cx"] + x, rows["cy"] + y),
            "tail": (rows["cx"] - x, rows["cy"] - y),
        }
    points = rows[["frame", "id"]].copy()
    for part, (x, y) in places.items():
        likelihood = rows["confidence"].where(x.notna())
        for name, values in zip(_COORDINATES, (x, y, likelihood), strict=True):
            points[f"{part} {name}"] = values.round(3)
    return points


@dataclasses.dataclass(frozen=True)
class LabelStack:
    """Label images as an array of (time, y, x), of which only the frames asked for are made."""

    labels: LabelImages
    frames: range
    shape: tuple[int, ...]
    dtype = np.dtype(np.uint16)
    ndim = 3

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, key: Any) -> np.ndarray:
        time, *rest = key if isinstance(key, tuple) else (key,)
        chosen = np.asarray(self.frames)[time]
        images = [self.labels[frame] for frame in chosen.ravel().tolist()]
        stack = np.array(images, self.dtype).reshape(*chosen.shape, *self.shape[1:])
        return stack[:, *rest] if chosen.ndim else stack[tuple(rest)]

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self[:], dtype)


def napari_layers(
    rows: pd.DataFrame, labels: LabelImages, frames: range
) -> list[tuple[Any, dict[str, Any], str]]:
    """napari puts whole numbers at the centres of pixels, and we put them at the corners."""
    layers: list[tuple[Any, dict[str, Any], str]] = []
    if labels:
        stack = LabelStack(labels, frames, (len(frames), *labels[frames[0]].shape))
        place = {"scale": (frames.step, 1, 1), "translate": (frames.start, 0, 0)}
        layers.append((stack, {"name": "labels", **place}, "labels"))
    if len(rows):
        rows = rows.sort_values(["id", "frame"], ignore_index=True)
        data = rows[["id", "frame", "cy", "cx"]].to_numpy(float) - [0, 0, 0.5, 0.5]
        graph = {identity: [parent] for identity, parent in find_parents([rows]).items()}
        features = rows.drop(columns=["id", "frame", "zone_name"], errors="ignore").astype(float)
        layers.append((data, {"name": "tracks", "graph": graph, "features": features}, "tracks"))
    return layers


def find_parents(blocks: Iterable[pd.DataFrame]) -> dict[int, int]:
    """The parent of each identity that has one."""
    born = (block[block["parent"] > 0] for block in blocks if "parent" in block)
    return {int(one): int(parent) for rows in born for one, parent in rows[["id", "parent"]].values}
