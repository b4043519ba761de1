"""One tracker on one video: what the scan stores, and what is made of that afterwards."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
import pandas as pd

from trackjax import settings
from trackjax.analysis import labels, shapes
from trackjax.analysis.blocks import Regrouped, joined, regroup
from trackjax.analysis.measures import Conditions
from trackjax.analysis.rules import Rules
from trackjax.interface import Calibration, Linked
from trackjax.io.checks import zoom_of
from trackjax.io.frames import FrameSource, SourceFrame, resize
from trackjax.io.runs.archive import Archive
from trackjax.io.runs.run_folder import RowLog
from trackjax.runner import rows
from trackjax.runner.setup import Setup
from trackjax.runner.stream import Chunk, scan

Log = RowLog | list[pd.DataFrame]


@dataclasses.dataclass
class Run:
    """Call `add` for each chunk of `scan`, then `archive` or `final_rows`, and then the rest."""

    setup: Setup
    calibration: Calibration
    source: FrameSource
    raw: Log = dataclasses.field(default_factory=list)
    outlines: Log = dataclasses.field(default_factory=list)
    """The run lengths of the label images."""
    shapes: Log = dataclasses.field(default_factory=list)
    """What was measured of each mask."""
    final: Log = dataclasses.field(default_factory=list)
    progress: dict[str, Any] = dataclasses.field(default_factory=dict)
    """All that a resumed run needs besides the logs and the tracker's state."""
    linked: Linked = dataclasses.field(default_factory=lambda: Linked([]))

    @property
    def frames(self) -> range:
        """The source's frames that the run has covered, with the warm-up."""
        step = self.setup.options.frames.step or 1
        first = self.progress["first"] - self.calibration.warm_up * step
        return range(first, self.progress["last"] + 1, step)

    @property
    def has_labels(self) -> bool:
        return "cover" in self.progress

    @property
    def conditions(self) -> Conditions:
        options = self.setup.options
        stated = options.pixels_per_mm, self.source.pixel_aspect, options.zones, options.microns
        rules = Rules.among(vars(options))
        return Conditions(options.frames.step or 1, self.setup.causal, *stated, rules)

    @property
    def _size(self) -> tuple[int, int]:
        return self.source.width, self.source.height

    @functools.cached_property
    def _cover(self) -> np.ndarray:
        """How far the label images reach, in source pixels."""
        if self.calibration.source_labels:
            return np.array(self._size, float)
        blank, scale = np.zeros((*self._size[::-1], 3), np.uint8), self.calibration.scale
        prepared = self.calibration.prepare(resize(blank, scale))
        return prepared.shape[1::-1] / zoom_of(self.source, scale)

    def scan(
        self, chunk_size: int | None = None, leaves: list[Any] | None = None
    ) -> Iterator[Chunk]:
        """The chunks after those that were added, from a state with these `leaves`."""
        done = self.progress.get("count", 0)
        return scan(self.setup, self.calibration, self.source, chunk_size, leaves, done, self._keep)

    def _keep(self, frame: SourceFrame, small: np.ndarray) -> Any:
        """What `outline` needs of a frame, which is no larger than the tracker's own view of it.

        A user's masks are at the source's size, but they are known now, and are measured at once.
        """
        if given := self.calibration.source_labels:
            image = given(frame.index)
            numbers = np.arange(1, image.max() + 1)
            runs = labels.encode(image[None], numbers[None], np.array([frame.index]))
            return runs, self._measure(runs, [self.source.planes(frame)])
        if not self.setup.options.job.measured:
            return None
        planes = self.source.planes(frame)
        as_tracked = planes.shape == frame.image.shape and planes.dtype == np.uint8
        if as_tracked and self.source.channel is None and small.size <= planes.size:
            return small
        return shapes.shrink(planes, small.shape)

    def _measure(self, runs: pd.DataFrame, images: Any) -> pd.DataFrame:
        stated = self._size, self.source.pixel_aspect, self.calibration.outlined
        return shapes.measure_masks(runs, images, self._cover, *stated)

    def tabulate(self, chunk: Chunk) -> pd.DataFrame:
        """A chunk's raw rows."""
        zoom = zoom_of(self.source, self.calibration.scale)
        return rows.tabulate(chunk, zoom, self.setup.options.job.given_targets)

    def outline(self, chunk: Chunk) -> list[pd.DataFrame]:
        """The run lengths of a chunk's masks and, for `track`, their measures, if it has any."""
        outputs: Any = chunk.outputs
        if self.calibration.source_labels:
            return [pd.concat(parts, ignore_index=True) for parts in zip(*chunk.kept, strict=True)]
        if outputs.labels is None:
            return []
        runs = labels.encode(outputs.labels, outputs.tracklets, chunk.indices)
        return [runs] if chunk.kept[0] is None else [runs, self._measure(runs, chunk.kept)]

    def tables(self, chunk: Chunk) -> list[pd.DataFrame]:
        """What `add` stores of a chunk. It may be asked on any thread."""
        return [self.tabulate(chunk), *self.outline(chunk)]

    def add(self, chunk: Chunk, tables: list[pd.DataFrame] | None = None) -> None:
        """Stores a chunk's rows, label images and measures, or its `tables` if they are made."""
        raw, *of_masks = tables or self.tables(chunk)
        self.raw.append(raw)
        for log, table in zip((self.outlines, self.shapes), of_masks, strict=False):
            log.append(table)
            self.progress["cover"] = self._cover.tolist()
            self.progress["measured"] = log is self.shapes
        self.progress.setdefault("first", int(chunk.indices[0]))
        self.progress["last"] = int(chunk.indices[-1])
        self.progress["count"] = self.progress.get("count", 0) + len(chunk.indices)

    def with_outline(self, block: pd.DataFrame) -> pd.DataFrame:
        """Final rows with the `outline` that each has in its frame's label image."""
        return block.assign(
            outline=block["label" if self.calibration.source_labels else "tracklet"]
        )

    def final_rows(self) -> Iterator[pd.DataFrame]:
        """Links the raw rows, a block at a time, and adds what was measured of their masks."""
        self.linked = rows.link(self.setup, self.calibration, Regrouped(self.raw))
        blocks = regroup(self.linked.rows)
        if self.has_labels:
            blocks = map(self.with_outline, blocks)
        return joined(blocks, self.shapes, labels.KEY) if self.progress.get("measured") else blocks

    def archive(self) -> Archive:
        """Stores the final rows, and gives all that the results are made from."""
        for block in self.final_rows():
            self.final.append(block)
        picture = b""
        if self.setup.options.job.measured:
            image = self.source.first_image(self.setup.options.frames)
            picture = cv2.imencode(".jpg", image[..., ::-1])[1].tobytes()
        outlines = Regrouped(self.outlines if self.has_labels else [])
        exact, steps = bool(self.calibration.source_labels), self.source.steps
        cover = self.progress.get("cover")
        return Archive(self.final, outlines, self.frames, self._size, cover, exact, steps, picture)

    def files(self) -> dict[str, bytes | pd.DataFrame]:
        """The tracker's own files."""
        return {**self.calibration.files, **self.linked.files}

    def describe(self) -> dict[str, Any]:
        """What run.json says of the run, with the settings as they were used."""
        setup, calibration, frames = self.setup, self.calibration, self.frames
        asked = settings.as_dict(setup.spec)
        return {
            "settings": settings.as_dict(calibration.spec, setup.hparams, setup.linking),
            "automatic": [name for name in asked if isinstance(asked[name], settings.Auto)],
            "width": self.source.width,
            "height": self.source.height,
            "pixel_aspect": self.source.pixel_aspect,
            "microns": setup.options.microns,
            "frames": [frames.start, frames.stop, frames.step],
            "frame_count": len(frames),
            "warm_up_frames": calibration.warm_up,
            "calibration": calibration.facts,
            "doubts": [],
            **self.linked.facts,
            "notes": calibration.notes + self.linked.notes,
        }
