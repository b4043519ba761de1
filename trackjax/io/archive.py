"""A run's `archive.zip`: all that tracking found, from which every result can be written again."""

import dataclasses
import hashlib
import json
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO

import pandas as pd

from trackjax.errors import InputError
from trackjax.io.run_folder import pack_rows, unpack_rows

ARCHIVE = "archive.zip"
_FACTS, _PICTURE = "facts.json", "first.jpg"


@dataclasses.dataclass(frozen=True)
class Archive:
    """Its blocks can be read any number of times."""

    rows: Iterable[pd.DataFrame]
    """The linker's, with what was measured of each one's mask, and that mask's `outline`."""
    outlines: Iterable[pd.DataFrame]
    """The run lengths of the label images."""
    frames: range
    size: tuple[int, int]
    """The source's width and height."""
    cover: Sequence[float] | None
    """How far the label images reach, in source pixels, or None if there are none."""
    exact: bool = False
    """Whether they are the user's own, which are not to be smoothed."""
    steps: Sequence[int] | None = None
    """As `FrameSource.steps`."""
    picture: bytes = b""
    """The first frame, as a JPEG."""


@dataclasses.dataclass(frozen=True)
class _Entry:
    archive: zipfile.ZipFile
    name: str

    def __iter__(self) -> Iterator[pd.DataFrame]:
        with self.archive.open(self.name) as file:
            yield from unpack_rows(file)


def write_archive(file: Path | IO[bytes], archive: Archive) -> str:
    """Returns a name for these very rows, which no spreadsheet takes for a number."""
    hasher, frames = hashlib.sha256(), archive.frames
    with zipfile.ZipFile(file, "w") as packed:
        for name in ("rows", "outlines"):
            # A ZipInfo has a fixed date, so that the same run gives the same bytes.
            with packed.open(zipfile.ZipInfo(name), "w", force_zip64=True) as entry:
                for chunk in map(pack_rows, getattr(archive, name)):
                    entry.write(chunk)
                    hasher.update(chunk)
        facts = {name: getattr(archive, name) for name in ("size", "cover", "exact", "steps")}
        facts["frames"] = frames.start, frames.stop, frames.step
        facts["id"] = f"run-{hasher.hexdigest()[:12]}"
        packed.writestr(zipfile.ZipInfo(_FACTS), json.dumps(facts))
        packed.writestr(zipfile.ZipInfo(_PICTURE), archive.picture)
    return facts["id"]


def read_archive(file: Path | IO[bytes], identity: str) -> Archive:
    """The archive that has this name, if it is whole."""
    try:
        packed = zipfile.ZipFile(file)
        facts = json.loads(packed.read(_FACTS))
        sound = facts.pop("id") == identity and packed.testzip() is None
    except (zipfile.BadZipFile, zlib.error, FileNotFoundError, KeyError, ValueError, EOFError):
        sound = False
    if not sound:
        name = file if isinstance(file, Path) else ARCHIVE
        raise InputError(f"{name} is missing, damaged or another run's; track the video again")
    facts |= {"frames": range(*facts["frames"]), "size": tuple(facts["size"])}
    blocks = _Entry(packed, "rows"), _Entry(packed, "outlines")
    return Archive(*blocks, **facts, picture=packed.read(_PICTURE))
