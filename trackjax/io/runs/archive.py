"""A run's `archive.zip`: all that tracking found, from which every result can be written again."""

import contextlib
import dataclasses
import hashlib
import io
import json
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import pandas as pd
from PIL import Image

from trackjax.columns import BOX
from trackjax.errors import InputError
from trackjax.io.runs.run_folder import pack_rows, unpack_rows

ARCHIVE = "archive.zip"
_FACTS, _PICTURE = "facts.json", "first.jpg"
_TABLES = {
    "rows": {"frame", "time_s", "id", *BOX, "confidence"},
    "outlines": {"frame", "outline", "length", "columns"},
}
"""The entries that hold rows, with the columns that every block has."""
_READ_BYTES = 2**20
_MOST_PIXELS = 2**28
"""Of a label image: 16,384 on each side."""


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
    path: Path
    archive: zipfile.ZipFile
    name: str

    def __iter__(self) -> Iterator[pd.DataFrame]:
        with _reading(self.path), self.archive.open(self.name) as file:
            for block in unpack_rows(file):
                _require(_TABLES[self.name].issubset(block.columns))
                if self.name == "outlines":
                    _require(_are_images(block))
                yield block


def write_archive(file: Path | IO[bytes], archive: Archive) -> str:
    """Returns a name for these very rows, which no spreadsheet takes for a number."""
    hasher, frames = hashlib.sha256(), archive.frames
    with zipfile.ZipFile(file, "w") as packed:
        for name in _TABLES:
            # A ZipInfo has a fixed date, so that the same run gives the same bytes.
            with packed.open(zipfile.ZipInfo(name), "w", force_zip64=True) as entry:
                for chunk in map(pack_rows, getattr(archive, name)):
                    entry.write(chunk)
                    hasher.update(chunk)
        facts = {name: getattr(archive, name) for name in ("size", "cover", "exact", "steps")}
        facts["frames"] = frames.start, frames.stop, frames.step
        facts["id"] = _name(hasher.hexdigest())
        packed.writestr(zipfile.ZipInfo(_FACTS), json.dumps(facts))
        packed.writestr(zipfile.ZipInfo(_PICTURE), archive.picture)
    return facts["id"]


def read_archive(path: Path, record: Mapping[str, Any]) -> Archive:
    """The archive of the run that has this record, if it is whole."""
    with _reading(path):
        packed = zipfile.ZipFile(path)
        entries = packed.infolist()
        # It may have been zipped again, but most of it is compressed already.
        _require(all(each.compress_type <= zipfile.ZIP_DEFLATED for each in entries))
        _require(sum(each.file_size for each in entries) <= 4 * path.stat().st_size + _READ_BYTES)
        hasher = hashlib.sha256()
        for name in _TABLES:
            for piece in _pieces(packed, name):
                hasher.update(piece)
        facts = json.loads(b"".join(_pieces(packed, _FACTS)))
        _require(facts.pop("id") == record["archive_id"] == _name(hasher.hexdigest()))
        _require(facts["frames"] == record["frames"])
        facts |= {"frames": range(*facts["frames"]), "size": tuple(facts["size"])}
        picture = b"".join(_pieces(packed, _PICTURE))
        with Image.open(io.BytesIO(picture)) as image:
            _require(image.size == facts["size"] == (record["width"], record["height"]))
        rows, outlines = (_Entry(path, packed, name) for name in _TABLES)
        return Archive(rows, outlines, **facts, picture=picture)


def _name(digest: str) -> str:
    return f"run-{digest[:12]}"


def _pieces(packed: zipfile.ZipFile, name: str) -> Iterator[bytes]:
    """Reading an entry whole would inflate it past the size that it states."""
    with packed.open(name) as file:
        while piece := file.read(_READ_BYTES):
            yield piece


def _are_images(runs: pd.DataFrame) -> bool:
    """Whether each frame's run lengths fill whole rows of an image that can be held."""
    frames = runs.astype("int64").groupby("frame")
    pixels, columns = frames["length"].sum(), frames["columns"].first()
    whole = (columns > 0) & (pixels % columns == 0) & (pixels <= _MOST_PIXELS)
    return bool(whole.all() and runs["length"].between(0, _MOST_PIXELS).all())


def _require(sound: bool) -> None:
    if not sound:
        raise ValueError("this is not as trackjax writes an archive")


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except PermissionError:
        raise
    except Exception as error:  # zipfile, zlib and NumPy raise many kinds for a damaged file
        raise InputError(
            f"{path} is missing, damaged or another run's; track the video again"
        ) from error
