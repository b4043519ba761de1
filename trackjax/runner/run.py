"""One tracker on one video: what the scan stores, and what is made of that afterwards."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from trackjax import settings
from trackjax.analysis import labels
from trackjax.interface import Calibration, Linked
from trackjax.io.checks import zoom_of
from trackjax.io.frames import FrameSource, resize
from trackjax.io.mask_folder import Makers
from trackjax.io.run_folder import RowLog
from trackjax.runner import rows
from trackjax.runner.setup import Setup
from trackjax.runner.stream import Chunk

Log = RowLog | list[pd.DataFrame]


@dataclasses.dataclass
class Run:
    """Call `add` for each chunk, then read `final_rows`, and then the rest."""

    setup: Setup
    calibration: Calibration
    source: FrameSource
    raw: Log = dataclasses.field(default_factory=list)
    label_runs: Log = dataclasses.field(default_factory=list)
    """The run lengths of the label images."""
    identities: Log = dataclasses.field(default_factory=list)
    """The final identity of each label in each frame."""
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
        return bool(self.calibration.source_labels or self.progress.get("labels"))

    def tabulate(self, chunk: Chunk) -> pd.DataFrame:
        """A chunk's raw rows."""
        zoom = zoom_of(self.source, self.calibration.scale)
        return rows.tabulate(chunk, zoom, self.setup.options.command)

    def add(self, chunk: Chunk) -> None:
        """Stores a chunk's rows and label images."""
        self.raw.append(self.tabulate(chunk))
        outputs: Any = chunk.outputs
        if outputs.labels is not None and not self.calibration.source_labels:
            self.label_runs.append(labels.encode(outputs.labels, outputs.tracklets, chunk.indices))
            self.progress["labels"] = True
        self.progress.setdefault("first", int(chunk.indices[0]))
        self.progress["last"] = int(chunk.indices[-1])
        self.progress["count"] = self.progress.get("count", 0) + len(chunk.indices)

    def final_rows(self) -> Iterator[pd.DataFrame]:
        """Links the raw rows, a block at a time."""
        self.linked = rows.link(self.setup, self.calibration, rows.Blocks(self.raw))
        key = "label" if self.calibration.source_labels else "tracklet"
        for block in self.linked.rows:
            if self.has_labels:
                self.identities.append(block[["frame", "id"]].assign(label=block[key]))
            yield block

    def label_images(self) -> Makers:
        """Each frame's label image at the source's size, with the final identities."""
        if not self.has_labels:
            return
        calibration, size = self.calibration, (self.source.width, self.source.height)
        blank = np.zeros((*size[::-1], 3), np.uint8)
        prepared = calibration.prepare(resize(blank, calibration.scale)).shape[1::-1]
        cover = prepared / zoom_of(self.source, calibration.scale)

        def make(frame: int, runs: Any, final: Any) -> np.ndarray:
            if final is None:
                return np.zeros(size[::-1], np.uint16)
            identities = final.drop_duplicates("label").set_index("label")["id"]
            if calibration.source_labels:
                return labels.relabel(calibration.source_labels(frame), identities)
            return labels.resample(labels.decode(runs, identities), cover, size)

        logs = (labels.by_frame(log, self.frames) for log in (self.label_runs, self.identities))
        for frame, runs, final in zip(self.frames, *logs, strict=True):
            yield frame, functools.partial(make, frame, runs, final)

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
            "frames": [frames.start, frames.stop, frames.step],
            "frame_count": len(frames),
            "warm_up_frames": calibration.warm_up,
            "calibration": calibration.facts,
            **self.linked.facts,
            "notes": calibration.notes + self.linked.notes,
        }
