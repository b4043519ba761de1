"""Following targets through a video, in memory or into a run's folder."""

import dataclasses
import functools
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
from jaxtyping import Float

from trackjax import settings
from trackjax.errors import InputError
from trackjax.frame import make_frame
from trackjax.gated.estimate import Estimate
from trackjax.io.annotations import read_target_boxes
from trackjax.io.checks import check_boxes, only_sequence, open_sequence, require_positive
from trackjax.io.frames import FrameSource, Source, open_frames, resize
from trackjax.io.results import append_csv, tidy
from trackjax.io.sequences import Sequence, find_sequences, is_data_set
from trackjax.io.tensors import digest
from trackjax.runner import cache
from trackjax.runner.follow_setup import (
    Preset,
    choose_compiler_options,
    load_preset,
    make_key,
    to_canvas,
)
from trackjax.runner.record import Writer, record_run
from trackjax.runner.stream import Job, stream
from trackjax.single.targets import await_targets, step_targets

Boxes = Float[np.ndarray, "targets 4"]
MOST_TARGETS = 16
_BOX = ["x", "y", "width", "height"]


@dataclasses.dataclass(frozen=True)
class Options:
    """How to follow: the flags of `trackjax follow` that decide its result."""

    preset: str = "default"
    changes: Mapping[str, Any] | None = None
    weights: str | os.PathLike[str] | None = None
    frames: slice = dataclasses.field(default_factory=lambda: slice(None))
    scale: float | None = None
    fps: float | None = None
    pixels_per_mm: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        require_positive(scale=self.scale, fps=self.fps, pixels_per_mm=self.pixels_per_mm)

    def load(self) -> Preset:
        return load_preset(self.preset, self.changes, self.weights)


@dataclasses.dataclass(frozen=True)
class Followed:
    """What `follow` found. NumPy reads it as its `boxes`."""

    boxes: Float[np.ndarray, "frames *targets 4"]
    """x, y, width and height in the source's pixels, with a target axis if a list was given."""
    confidence: Float[np.ndarray, "frames *targets"]
    found: np.ndarray
    """False where a target was lost."""
    _table: pd.DataFrame = dataclasses.field(repr=False)

    def to_dataframe(self) -> pd.DataFrame:
        """The rows of `tracks.csv`."""
        return self._table.copy()

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, index: Any) -> np.ndarray:
        return self.boxes[index]


def follow(source: Source, box: Any = None, **options: Any) -> Followed:
    """Follows the target in `box` (x, y, width, height, from 0), or each of a list of boxes.

    `source` is a path, an array or an iterable of RGB frames. A benchmark sequence supplies its
    own first box. `options` are the fields of `Options`.
    """
    chosen = Options(**options)
    if isinstance(source, str | os.PathLike):
        frames, boxes = open_targets(only_sequence(source), box, chosen)
    else:
        frames = open_frames(source, chosen.fps)
        boxes = check_boxes(box, frames.width, frames.height)
    job = make_job(chosen.load(), frames, boxes, chosen.scale, chosen.seed)
    rows = pd.concat([c.rows for c in stream(job, frames.read(chosen.frames))], ignore_index=True)
    shape = (-1, len(boxes)) if np.ndim(box) == 2 else (-1,)
    return Followed(
        rows[_BOX].to_numpy().reshape(*shape, 4),
        rows["confidence"].to_numpy().reshape(shape),
        rows["found"].to_numpy().reshape(shape),
        _tracks(rows, chosen.pixels_per_mm),
    )


def follow_to_folder(
    path: Path,
    out: Path,
    box: Any,
    options: Options,
    overlay: bool = False,
    overwrite: bool = False,
) -> Iterator[dict[str, Any]]:
    """Runs, resumes or skips each sequence under `path`, and yields its record."""
    sequences, data_set = find_sequences(path), is_data_set(path)
    if box is not None and len(sequences) > 1:
        raise InputError(f"--box is for one video, and {path} holds {len(sequences)}")
    load = functools.cache(options.load)  # after the first box is checked, since it may download
    for sequence in sequences:
        source, boxes = open_targets(sequence, box, options)
        origin = sequence.origin if box is None else 0.0
        identity = _identity(options, load()) | {"boxes": boxes.tolist(), "box_origin": origin}
        start = functools.partial(_start, load(), source, boxes, origin, options, path)
        yield record_run(
            out / sequence.name if data_set else out,
            source,
            identity,
            ["tracks.csv", *map(_boxes_file, range(1, len(boxes) + 1))],
            start,
            name=sequence.name,
            frames=options.frames,
            overlay=overlay,
            overwrite=overwrite,
        )


def make_job(
    preset: Preset, source: FrameSource, boxes: Boxes, scale: float | None = None, seed: int = 0
) -> Job:
    """The runner's job. Its rows hold x, y, width and height in the source's pixels."""
    if len(boxes) > MOST_TARGETS:
        raise InputError(f"at most {MOST_TARGETS} targets can be followed, not {len(boxes)}")
    blank = resize(np.zeros((source.height, source.width, 3), np.uint8), scale or 1.0)
    size = np.array(blank.shape[1::-1])
    zoom = np.tile(size / (source.width, source.height), 2)

    def prepare(image: np.ndarray) -> np.ndarray:
        return to_canvas(resize(image, scale or 1.0))

    def tabulate(estimates: Estimate) -> pd.DataFrame:
        frame, target = np.indices(estimates.found.shape).reshape(2, -1)
        columns = dict(zip(_BOX, (estimates.box / zoom).reshape(-1, 4).T, strict=True))
        rest = {"confidence": estimates.confidence.ravel(), "found": estimates.found.ravel()}
        return pd.DataFrame({"frame": frame, "id": target + 1, **columns, **rest})

    state = cache.call(
        await_targets, *preset, make_key(seed), make_frame(to_canvas(blank)), boxes * zoom, size
    )
    options = choose_compiler_options(preset.spec)
    return Job(step_targets, *preset, state, tabulate, prepare, compiler_options=options)


def open_targets(sequence: Sequence, box: Any, options: Options) -> tuple[FrameSource, Boxes]:
    """A sequence's frames, and the given boxes or else its own first one."""
    source = open_sequence(sequence, options.fps)
    if box is None:
        if not sequence.has_one_target:
            raise InputError(
                f"{sequence.name} has no first box; give --box=X,Y,W,H, or see `trackjax pick`"
            )
        first = next(source.read(options.frames)).index
        box = read_target_boxes(sequence)[first : first + 1]
        if not len(box) or np.isnan(box).any():
            raise InputError(f"{sequence.truth} has no box in frame {first}, where the run starts")
    return source, check_boxes(box, source.width, source.height)


def write_boxes(
    folder: Path, chunks: Iterable[pd.DataFrame], origin: float, pixels_per_mm: float | None
) -> int:
    """Writes a job's rows as `tracks.csv` and box files. Returns how many had a lost target."""
    lost = 0
    for rows in chunks:
        append_csv(folder / "tracks.csv", _tracks(rows, pixels_per_mm))
        lost += int((~rows["found"]).sum())
        for target, own in rows.groupby("id"):
            with (folder / _boxes_file(target)).open("a", encoding="utf-8") as file:
                values = own[_BOX].to_numpy() + np.array([origin, origin, 0, 0])
                np.savetxt(file, values.round(3), "%.10g", ",")
    return lost


def _identity(options: Options, preset: Preset) -> dict[str, Any]:
    return {
        "command": "follow",
        "preset": options.preset,
        "settings": settings.as_dict(preset.spec, preset.hparams),
        "weights_sha256": digest(jax.tree.leaves(preset.weights)),
        "seed": options.seed,
        "scale": options.scale,
        "pixels_per_mm": options.pixels_per_mm,
    }


def _start(
    preset: Preset, source: FrameSource, boxes: Boxes, origin: float, options: Options, path: Path
) -> tuple[Job, Writer]:
    def write(folder: Path, chunks: Iterable[pd.DataFrame]) -> dict[str, Any]:
        lost = write_boxes(folder, chunks, origin, options.pixels_per_mm)
        return {"input": str(path), "causal": True, "lost_rows": lost}

    return make_job(preset, source, boxes, options.scale, options.seed), write


def _tracks(rows: pd.DataFrame, pixels_per_mm: float | None) -> pd.DataFrame:
    centres = {"cx": rows["x"] + rows["width"] / 2, "cy": rows["y"] + rows["height"] / 2}
    rows = rows.assign(**centres, angle_deg=0.0).drop(columns=["x", "y", "found"])
    return tidy(rows, pixels_per_mm)


def _boxes_file(target: int) -> str:
    return "boxes.txt" if target == 1 else f"boxes-{target}.txt"
