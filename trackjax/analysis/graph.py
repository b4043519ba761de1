"""A run as a graph in the Graph Exchange File Format, which the geff library writes."""

import collections
import importlib.util
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trackjax.errors import InputError

_AXES = {"t": "frame", "y": "cy", "x": "cx"}


def require_geff() -> None:
    if importlib.util.find_spec("geff") is None:
        raise InputError("this format needs the geff extra: pip install geff")


class _Graph:
    """Numbers the rows from 0, and links each to the one before it, or to its mother's last."""

    def __init__(self) -> None:
        self.count = 0
        self.daughters: collections.Counter[int] = collections.Counter()
        self._latest: dict[int, int] = {}
        self._founders: dict[int, int] = {}

    def add(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
        """The nodes' properties by their numbers, and the edges."""
        edges, numbers = [], range(self.count, self.count + len(rows))
        family = rows.reindex(columns=["id", "parent"], fill_value=0).to_numpy(int).tolist()
        for node, (identity, parent) in zip(numbers, family, strict=True):
            if identity in self._latest:
                edges.append((self._latest[identity], node))
            elif parent in self._latest:
                edges.append((self._latest[parent], node))
                self.daughters[parent] += 1
            self._founders.setdefault(identity, self._founders.get(parent, identity))
            self._latest[identity] = node
        self.count = numbers.stop
        nodes = rows.select_dtypes(["number", "bool"]).rename(columns={"id": "track_id"})
        nodes = nodes.rename(columns={column: axis for axis, column in _AXES.items()})
        nodes["lineage_id"] = rows["id"].map(self._founders)
        return nodes.set_axis(numbers), np.array(edges, np.int64).reshape(-1, 2)


def write_geff(path: Path, blocks: Iterable[pd.DataFrame], record: Mapping[str, Any]) -> None:
    """Writes blocks of `tracks.csv`, of which the first is not empty, for a run with this record.

    The library writes whole arrays, so it lays out the first block, and the others are appended.
    """
    import geff
    import zarr
    from geff.core_io import write_arrays

    graph, rate, ranges = _Graph(), record.get("source_fps"), None
    evenly_timed = True
    for number, rows in enumerate(blocks):
        nodes, edges = graph.add(rows)
        ids, values = nodes.index.to_numpy(np.int64), {n: v.to_numpy() for n, v in nodes.items()}
        if number == 0:
            properties: Any = {n: {"values": v, "missing": None} for n, v in values.items()}
            empty = geff.GeffMetadata(directed=True, node_props_metadata={}, edge_props_metadata={})
            write_arrays(path, ids, properties, edges, {}, empty, zarr_format=3)
        else:
            arrays = {f"nodes/props/{name}/values": each for name, each in values.items()}
            for name, each in (arrays | {"nodes/ids": ids, "edges/ids": edges}).items():
                zarr.open_array(path / name, mode="r+").append(each)
        ranges = pd.concat([ranges, nodes[list(_AXES)]]).agg(["min", "max"])
        if rate and (rows["time_s"] * rate - rows["frame"]).abs().max() >= 0.5:
            evenly_timed = False
    tracks = {"lineage": "lineage_id"}
    if 1 not in graph.daughters.values():  # the format's tracklets end only where a path forks
        tracks["tracklet"] = "track_id"
    axes = _axes(ranges, record, 1 / rate if rate and evenly_timed else None)
    written = geff.GeffMetadata.read(path).model_dump()
    metadata = written | {"axes": axes, "track_node_props": tracks}
    geff.GeffMetadata.model_validate(metadata).write(path)


def _axes(
    ranges: pd.DataFrame, record: Mapping[str, Any], interval: float | None
) -> list[dict[str, Any]]:
    """In frames and pixels, as the video is, with the factors that give seconds and lengths."""
    axes = {name: {"name": name, **ranges[name].astype(float).to_dict()} for name in _AXES}
    axes["t"] |= {"type": "time", "unit": "frame"}
    if interval:
        axes["t"] |= {"scale": interval, "scaled_unit": "second"}
    unit, in_mm = ("micrometer", 1000) if record.get("microns") else ("millimeter", 1)
    for name, side in [("y", 1.0), ("x", record.get("pixel_aspect", 1.0))]:
        axes[name] |= {"type": "space", "unit": "pixel"}
        if scale := record.get("pixels_per_mm"):
            axes[name] |= {"scale": side * in_mm / scale, "scaled_unit": unit}
    return list(axes.values())
