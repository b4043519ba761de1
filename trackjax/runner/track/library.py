"""`trackjax.track` and `trackjax.track_live`: tracking in memory."""

import dataclasses
import os
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from trackjax.io.checks import only_sequence, open_sequence
from trackjax.io.frames import FrameSource, Source, open_frames
from trackjax.io.results import tidy
from trackjax.multi.calibrate.plan import UnsteadyScene
from trackjax.runner.stream import Chunk, stream
from trackjax.runner.track.jobs import set_up
from trackjax.runner.track.options import Options
from trackjax.runner.track.presets import load_settings
from trackjax.runner.track.report import report
from trackjax.runner.track.rows import causal_rows

_MOST_BLIND_SECONDS = 5


@dataclasses.dataclass(frozen=True)
class Tracks:
    """What `track` found."""

    summary: pd.DataFrame = dataclasses.field(repr=False)
    """The rows of `summary.csv`: one for each track."""
    masks: dict[int, np.ndarray] = dataclasses.field(repr=False)
    """Each identity's learned mask, from 0 to 1, as it was when last seen."""
    crossings: pd.DataFrame | None = dataclasses.field(repr=False)
    """The rows of `crossings.csv`, if the number of objects was given."""
    info: dict[str, Any]
    """Whether the run was causal, what the survey found, and notes."""
    _rows: pd.DataFrame = dataclasses.field(repr=False)

    def to_dataframe(self) -> pd.DataFrame:
        """The rows of `tracks.csv`."""
        return self._rows.copy()

    def __len__(self) -> int:
        return len(self.summary)


def track(source: Source, chunk_size: int | None = None, **options: Any) -> Tracks:
    """Tracks everything in a path, an array or an iterable of RGB frames.

    `options` are the fields of `Options`. `chunk_size`, the frames in one compiled scan, changes
    speed and memory only.
    """
    chosen = Options(**options)
    preset, linking = load_settings(chosen.preset, chosen.changes, chosen.filters)
    setup = set_up(preset, _open(source, chosen), chosen)
    raw, blocks = [], list[pd.DataFrame]()
    masks: dict[int, tuple[int, np.ndarray]] = {}
    for chunk in stream(setup.job, setup.frames, chunk_size):
        raw.append(chunk.rows)
        masks |= _last_masks(chunk)
    found = report(raw, setup, linking, chosen, blocks.append)
    for note in found.facts["notes"]:
        warnings.warn(note, stacklevel=2)
    serials = sorted(masks) if found.pieces is None else found.pieces["serial"]
    owners = (
        [masks[serial][0] for serial in serials] if found.pieces is None else found.pieces["track"]
    )
    by_owner = {
        owner: masks[serial][1] for serial, owner in zip(serials, owners, strict=True) if owner
    }
    rows = pd.concat(blocks, ignore_index=True)
    return Tracks(found.summary, by_owner, found.crossings, found.facts, rows)


def track_live(source: Source, **options: Any) -> Iterator[pd.DataFrame]:
    """Yields each frame's rows as soon as it is tracked, from frames no later than it.

    The default preset yields nothing until it has watched enough to learn the scene.
    """
    chosen = dataclasses.replace(Options(**options), causal=True)
    preset, _ = load_settings(chosen.preset, chosen.changes, chosen.filters)
    setup, blind = set_up(preset, _open(source, chosen), chosen), 0
    for chunk in stream(setup.job, setup.frames, chunk_size=1):
        blind = 0 if np.all(chunk.rows.get("understood", True)) else blind + 1
        if blind > _MOST_BLIND_SECONDS * setup.rate:
            raise UnsteadyScene
        yield tidy(causal_rows(chunk.rows), chosen.pixels_per_mm)


def _open(source: Source, options: Options) -> FrameSource:
    if not isinstance(source, str | os.PathLike):
        return open_frames(source, options.fps)
    return open_sequence(only_sequence(source), options.fps)


def _last_masks(chunk: Chunk) -> dict[int, tuple[int, np.ndarray]]:
    """The identity and mask of each subtracker, by serial, when it was last seen in the chunk."""
    outputs = chunk.outputs
    if "serial" not in chunk.rows:
        return {slot: (slot, mask) for slot, mask in enumerate(outputs.mask[-1].copy(), 1)}
    last = {outputs.serial[at]: at for at in zip(*np.nonzero(outputs.seen), strict=True)}
    return {int(s): (int(outputs.identity[at]), outputs.mask[at].copy()) for s, at in last.items()}
