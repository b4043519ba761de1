"""What `trackjax.track` and `trackjax.follow` return, and how it becomes a run's folder."""

import contextlib
import dataclasses
import functools
import io
import os
from collections.abc import Iterator, Mapping
from dataclasses import field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import tifffile
from jaxtyping import Bool, Float

from trackjax.analysis.exports import napari_layers
from trackjax.analysis.labels import LabelImages
from trackjax.analysis.report import BINS, CONTACTS, IMMOBILITY, LINEAGE
from trackjax.errors import InputError
from trackjax.io.runs.mask_folder import MASKS, write_masks
from trackjax.io.runs.results import append_tracks, tidy
from trackjax.io.runs.run_folder import RECORD, RunFolder, read_finished
from trackjax.io.tables import read_table
from trackjax.io.text import counted
from trackjax.io.weights.tensors import load_tensors, save_tensors
from trackjax.provenance import fingerprint
from trackjax.runner.export import save_geff
from trackjax.runner.finished import FOOTAGE, REVIEW, ZONES, finished_masks
from trackjax.runner.pictures import plot_occupancy
from trackjax.runner.tables import SUMMARY, write_files, write_targets

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHAPES, _SHAPES_KIND = "shapes.safetensors", "learned shapes"
_UNITS = ("pixels_per_mm", "pixel_aspect", "microns")
_NOT_THE_TRACKERS = {"tracks.csv", "tracks.txt", "overlay.mp4", SUMMARY, RECORD, MASKS, _SHAPES}
_NOT_THE_TRACKERS |= {REVIEW, FOOTAGE}


@dataclasses.dataclass(frozen=True)
class Tracks:
    """What `track` found."""

    summary: pd.DataFrame = field(repr=False)
    """The rows of `summary.csv`: one for each track."""
    masks: dict[int, Float[np.ndarray, "side side"]] = field(repr=False)
    """Each identity's learned shape, from 0 to 1, as it was when last seen."""
    labels: LabelImages = field(repr=False)
    """By frame number, an image of the source's size whose values are identities. It is empty if
    the tracker gives no outlines."""
    files: Mapping[str, bytes | pd.DataFrame] = field(repr=False)
    """The run's other tables and files, by name."""
    info: dict[str, Any] = field(repr=False)
    """As run.json: the settings, whether the run was causal, its calibration, and notes."""
    _rows: pd.DataFrame = field(repr=False)

    @property
    def crossings(self) -> pd.DataFrame | None:
        """The rows of `crossings.csv`, if the run has them."""
        return self.files.get("crossings.csv")

    @property
    def contacts(self) -> pd.DataFrame | None:
        """The rows of `contacts.csv`, if the tracker gives outlines."""
        return self.files.get(CONTACTS)

    @property
    def immobility(self) -> pd.DataFrame | None:
        """The rows of `immobility.csv`."""
        return self.files.get(IMMOBILITY)

    @property
    def bins(self) -> pd.DataFrame | None:
        """The rows of `bins.csv`, if `bin_seconds` was given."""
        return self.files.get(BINS)

    @property
    def lineage(self) -> pd.DataFrame | None:
        """The rows of `lineage.csv`, if objects may divide."""
        return self.files.get(LINEAGE)

    def to_dataframe(self) -> pd.DataFrame:
        """The rows of `tracks.csv`."""
        return self._rows.copy()

    def plot_occupancy(self) -> "Figure":
        """A matplotlib figure of where each track spent its time, as `occupancy.png`."""
        packed = self.files.get(ZONES)
        zones = tifffile.imread(io.BytesIO(packed)) if isinstance(packed, bytes) else None
        return plot_occupancy(self._rows, self.info, zones)

    def to_geff(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Writes what `export --to=geff` does."""
        save_geff(Path(path).expanduser(), [self._rows], self.info, overwrite)

    def to_napari(self) -> list[tuple[Any, dict[str, Any], str]]:
        """The data, keywords and kind of a labels layer, if there are masks, and a tracks layer.

        Add each as `viewer.add_layer(napari.layers.Layer.create(*layer))`. They lie over the whole
        source as an image layer, and a label image is made only when it is shown.
        """
        return napari_layers(self._rows, self.labels, range(*self.info["frames"]))

    def __len__(self) -> int:
        return len(self.summary)

    def __repr__(self) -> str:
        frames = counted(self.info["frame_count"], "frame")
        return f"Tracks({counted(len(self), 'track')} in {frames})"

    def save(self, folder: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Writes a run's folder, which `load` and the commands read."""
        files = {SUMMARY: self.summary, **self.files}
        names = ["tracks.csv", "tracks.txt", _SHAPES, *files, *[MASKS] * bool(self.labels)]
        with _saving(folder, self.info, self._rows, names, overwrite) as drafts:
            append_tracks(drafts, self._rows)
            write_files(drafts, files)
            shapes = {str(identity): mask for identity, mask in self.masks.items()}
            save_tensors(drafts / _SHAPES, _SHAPES_KIND, shapes, {})
            _write_labels(drafts, self.labels)

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        """Opens what `save` or the `track` command wrote. The command stores no `masks`."""
        folder = Path(folder).expanduser()
        info = read_finished(folder, "track")
        names = {Path(name).name for name in info["files"]}
        try:
            shapes = load_tensors(folder / _SHAPES, _SHAPES_KIND)[0] if _SHAPES in names else {}
            files = {name: _read(folder / name) for name in sorted(names - _NOT_THE_TRACKERS)}
            summary = read_table(folder / SUMMARY, [])
            rows = read_table(
                folder / "tracks.csv", ["zone_name"] if info.get("zone_names") else []
            )
        except (FileNotFoundError, pd.errors.ParserError, pd.errors.EmptyDataError) as error:
            raise InputError(f"{folder} is damaged: {error}") from error
        masks = {int(identity): mask for identity, mask in shapes.items()}
        labels = LabelImages(finished_masks(folder))
        return cls(summary, masks, labels, files, info, rows)


@dataclasses.dataclass(frozen=True)
class Followed:
    """What `follow` found. NumPy reads it as its `boxes`."""

    boxes: Float[np.ndarray, "frames *targets 4"]
    """x, y, width and height in the source's pixels, with a target axis if a list was given."""
    confidence: Float[np.ndarray, "frames *targets"]
    found: Bool[np.ndarray, "frames *targets"]
    """False where a target was lost."""
    info: dict[str, Any] = field(repr=False)
    """As run.json."""
    _rows: pd.DataFrame = field(repr=False)
    labels: LabelImages = field(default_factory=LabelImages, repr=False)
    """By frame number, an image of the source's size whose values count the targets from 1. It is
    empty if the preset gives no masks."""

    def to_dataframe(self) -> pd.DataFrame:
        """The rows of `tracks.csv`."""
        return tidy(self._rows, *(self.info[name] for name in _UNITS))

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, index: Any) -> np.ndarray:
        return self.boxes[index]

    def save(self, folder: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Writes a run's folder, which the commands read."""
        names = ["tracks.csv", "boxes.txt", *[MASKS] * bool(self.labels)]
        with _saving(folder, self.info, self._rows, names, overwrite) as to:
            stated = (self.info[name] for name in ("box_origin", *_UNITS))
            write_targets(to, [self._rows], *stated)
            _write_labels(to, self.labels)


def _write_labels(folder: Path, labels: LabelImages) -> None:
    if labels:
        write_masks(folder, ((n, functools.partial(labels.__getitem__, n)) for n in labels))


@contextlib.contextmanager
def _saving(
    path: Any, info: dict[str, Any], rows: pd.DataFrame, names: list[str], overwrite: bool
) -> Iterator[Path]:
    numbers = rows.drop(columns="zone_name", errors="ignore").to_numpy(float)
    identity = {"command": info["command"], "rows_sha256": fingerprint(numbers)}
    with RunFolder(Path(path).expanduser(), identity, names, overwrite) as folder:
        yield folder.drafts
        folder.publish(info | identity, complete=True)


def _read(path: Path) -> bytes | pd.DataFrame:
    if path.suffix != ".csv":
        return path.read_bytes()
    return read_table(path, list(read_table(path, []).select_dtypes(exclude=["number", "bool"])))
