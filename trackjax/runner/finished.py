"""Opening a finished run of `track` again: its archive, corrections, zones and video."""

import dataclasses
import io
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import tifffile

from trackjax.analysis.corrections import correct
from trackjax.analysis.labels import label_images
from trackjax.errors import InputError
from trackjax.io.checks import open_sequence
from trackjax.io.folders import describe_run
from trackjax.io.footage.camera import camera_number
from trackjax.io.footage.images import read_image
from trackjax.io.frames import FrameSource
from trackjax.io.given.corrections import Correction
from trackjax.io.runs.archive import ARCHIVE, Archive, read_archive
from trackjax.io.runs.mask_folder import MASKS, Makers, read_masks
from trackjax.io.runs.run_folder import read_finished, require_readable
from trackjax.io.sequences import Recording, Sequence, find_sequences

ZONES = "zones_used.tif"
REVIEW, FOOTAGE = "review.html", "review.mp4"


@dataclasses.dataclass(frozen=True)
class Finished:
    folder: Path
    record: dict[str, Any]
    archive: Archive

    @classmethod
    def open(cls, folder: Path, unfinished: bool = False) -> Self:
        """`unfinished` accepts a run that was stopped while its results were being replaced."""
        require_readable(record := describe_run(folder), folder)
        if not (unfinished and ARCHIVE in record.get("files", []) and "archive_id" in record):
            record = read_finished(folder, "track")
        if "archive_id" not in record:
            raise InputError(
                f"{folder} was written by trackjax 0.2.0 or earlier, which kept no {ARCHIVE} of "
                "the masks and the linker's choices; track the video again"
            )
        return cls(folder, record, read_archive(folder / ARCHIVE, record))

    @property
    def corrections(self) -> dict[str, Correction]:
        """Those that were last applied."""
        made = enumerate(self.record.get("corrections", []), 1)
        return {f"{self.folder}, correction {n}": Correction(**each) for n, each in made}

    def rows(self) -> Iterable[pd.DataFrame]:
        """The archive's, corrected."""
        return correct(self.archive.rows, self.archive.frames, self.corrections)

    def zones(self) -> np.ndarray | None:
        return read_image(self.folder / ZONES) if self.record.get("zones") else None

    def video(self, moved: str | None = None) -> FrameSource:
        """The frames that were tracked, from where they were or from where they have `moved`."""
        return self._find(moved, "give its path as --video")[2]

    def sequence(self, moved: list[str], remedy: str) -> tuple[Recording, Sequence]:
        """The input that holds those frames, and their sequence in it."""
        return self._find(moved or None, remedy)[:2]

    def _find(
        self, moved: Recording | None, remedy: str
    ) -> tuple[Recording, Sequence, FrameSource]:
        record = self.record
        known = [each for each in (record.get("input_path"), record.get("input")) if each]
        found = [each for each in known if all(map(os.path.exists, np.atleast_1d(each)))]
        if not (moved or found):
            where = f"is no longer at {known[0]}" if "input_path" in record else "was not a file"
            raise InputError(f"this needs the video of {self.folder}, which {where}; {remedy}")
        path = moved or found[0]
        sequences = find_sequences(path)
        named = [each for each in sequences if each.name == record.get("sequence")]
        read_as = record.get("source_fps"), record["channel"], record.get("z")
        sequence = (named or sequences)[0]
        source = open_sequence(sequence, *read_as)
        same = (source.width, source.height) == self.archive.size
        if not same or record.get("input_fingerprint") not in (None, source.fingerprint()):
            raise InputError(f"{path} is not the video that {self.folder} tracked; {remedy}")
        return path, sequence, source


def finished_masks(folder: Path) -> Makers:
    """The label images of a finished run of either command, if it has any."""
    record = describe_run(folder)
    if MASKS in record["files"]:
        return read_masks(folder)
    if "archive_id" not in record:
        return ()
    run = Finished.open(folder)
    return label_images(run.archive, run.rows())


def describe_input(given: Any) -> dict[str, Any]:
    """A run's record of where its frames are: as they were given, and from any folder."""
    parts = given if isinstance(given, list) else [given]
    if not all(isinstance(part, str | os.PathLike | int) for part in parts):
        return {}
    paths = {"input": list(map(str, parts))}
    if camera_number(parts[0]) is None:
        paths["input_path"] = [str(Path(part).absolute()) for part in paths["input"]]
    return {name: each if len(each) > 1 else each[0] for name, each in paths.items()}


def zone_files(zones: np.ndarray | None) -> dict[str, bytes | pd.DataFrame]:
    """The run's own copy of its zones, as the numbers that they were given."""
    if zones is None:
        return {}
    tifffile.imwrite(file := io.BytesIO(), zones, compression="zlib")
    return {ZONES: file.getvalue()}
