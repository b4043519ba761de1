"""A run's folder: one writer at a time, resumable, and finished results appear only when whole."""

import contextlib
import io
import itertools
import json
import os
import shutil
import threading
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, Self

import filelock
import numpy as np
import pandas as pd

from trackjax.errors import InputError
from trackjax.io.atomic import replacing
from trackjax.io.destination import Destination
from trackjax.io.runs.mask_folder import MASK_NAME
from trackjax.provenance import CODE

FORMAT_VERSION = 1
RECORD = "run.json"
_WORK, _LOCK = ".trackjax-work", ".trackjax-lock"
_CORRECTABLE = {"pixels_per_mm", "source_fps", "zones", "zone_names", "bin_seconds"}
_CORRECTABLE |= {"immobile_speed", "immobile_seconds", "contact_gap"}
_BEST_RATIO = 256
"""zlib's level 1 packs a run of zeros about 230 to 1."""
_SMALL_CHUNK = 2**22
_GATHERED_ROWS = 20_000
_LOADING = threading.Lock()
"""NumPy reads a header with `ast`, which two threads cannot use at once before Python 3.11.8."""


def pack_rows(rows: pd.DataFrame, level: int = 1) -> bytes:
    """One chunk of a log, compressed at that level of zlib."""
    columns = {name: column.to_numpy() for name, column in rows.items()}
    # Text gets a fixed width, since NumPy would pickle it otherwise.
    columns |= {name: each.astype(str) for name, each in columns.items() if each.dtype == object}
    records = np.empty(len(rows), [(name, each.dtype) for name, each in columns.items()])
    for name, each in columns.items():
        records[name] = each
    # Through memory, since NumPy's own writing does not say that a disk is full.
    np.save(data := io.BytesIO(), records, False)
    packed = zlib.compress(data.getbuffer(), level)
    return len(packed).to_bytes(8) + packed


def unpack_rows(file: IO[bytes]) -> Iterator[pd.DataFrame]:
    """The chunks that `pack_rows` gave."""
    return map(pd.DataFrame, _unpack_records(file))


def _gathered(chunks: Iterator[np.ndarray], least: int) -> Iterator[np.ndarray]:
    """Successive chunks of one type, joined until they have so many rows."""
    held: list[np.ndarray] = []
    for chunk in chunks:
        if held and (sum(map(len, held)) >= least or chunk.dtype != held[0].dtype):
            yield _join(held)
            held = []
        held.append(chunk)
    if held:
        yield _join(held)


def _join(chunks: list[np.ndarray]) -> np.ndarray:
    """As bytes, since NumPy would copy a field at a time."""
    return np.concatenate([each.view(np.uint8) for each in chunks]).view(chunks[0].dtype)


def _unpack_records(file: IO[bytes]) -> Iterator[np.ndarray]:
    while size := int.from_bytes(file.read(8)):
        packed, inflater = file.read(size), zlib.decompressobj()
        data = inflater.decompress(packed, _SMALL_CHUNK + _BEST_RATIO * len(packed))
        if not inflater.eof:
            raise zlib.error("a chunk is cut short, or inflates as none that we write can")
        with _LOADING:
            records = np.load(io.BytesIO(data), max_header_size=1 << 20)
        yield records


class RowLog:
    """Rows on disk, which can be read any number of times, a chunk at a time.

    With `gather`, short chunks come back joined, which saves pandas' cost for each.
    """

    def __init__(self, path: Path, gather: bool = False) -> None:
        self.path, self._least = path, _GATHERED_ROWS if gather else 0

    def append(self, rows: pd.DataFrame) -> None:
        # Measurements hardly shrink, whereas the integers of run lengths do.
        measured = any(dtype.kind == "f" for dtype in rows.dtypes)
        with self.path.open("ab") as file:
            file.write(pack_rows(rows, level=0 if measured else 1))

    def __iter__(self) -> Iterator[pd.DataFrame]:
        with self.path.open("rb") as file:
            yield from map(pd.DataFrame, _gathered(_unpack_records(file), self._least))

    def sync(self) -> int:
        """Makes the rows safe from a kill, and returns their size in bytes."""
        with self.path.open("ab") as file:
            os.fsync(file.fileno())
            return file.tell()

    def truncate(self, size: int) -> None:
        with self.path.open("ab") as file:
            if file.tell() < size:
                raise EOFError(f"{self.path} is cut short")
            file.truncate(size)


class RunFolder:
    """Work happens in a hidden subfolder, from which `publish` moves the results out.

    `identity` is everything that decides the result. `results` names the files that the run
    writes, and `extras` those that it may write, so that it can refuse at once to replace someone
    else's. `inputs` are the paths that it reads. An `amending` writer adds to a finished run.
    """

    def __init__(
        self,
        path: Path,
        identity: dict[str, Any],
        results: list[str],
        overwrite: bool,
        extras: Sequence[str] = (),
        inputs: Iterable[str | os.PathLike[str]] = (),
        amending: bool = False,
    ) -> None:
        if path.is_file():
            raise InputError(f"{path} is a file; --out takes a folder")
        self.destination, self._amending = Destination(path, inputs, self._is_listed), amending
        self.path, self.results, self.overwrite, self.extras = path, results, overwrite, extras
        self.identity = json.loads(json.dumps(identity))
        self.work = path / _WORK
        self.drafts = self.work / "drafts"
        self.logs = [
            RowLog(self.work / f"{name}.npy", gather=True) for name in ("rows", "labels", "shapes")
        ]
        self.rows = self.logs[0]
        self._checkpoint, self._kept = self.work / "checkpoint.npz", self.work / "kept.npz"
        self._lock = filelock.FileLock(path / _LOCK, blocking=False)
        self.earlier: dict[str, Any] = {}
        """The record that was in the folder before this run."""

    @classmethod
    def amend(
        cls, path: Path, overwrite: bool, inputs: Iterable[str | os.PathLike[str]] = ()
    ) -> Self:
        """For adding to a run of `track`, or writing its results again."""
        return cls(path, {"command": "track"}, [], overwrite, inputs=inputs, amending=True)

    def __enter__(self) -> Self:
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except filelock.Timeout:
            raise InputError(f"another run is writing to {self.path}") from None
        try:
            self._claim()
        except BaseException:
            self._lock.release()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        if not (self._checkpoint.exists() or self._kept.exists()):
            shutil.rmtree(self.work, ignore_errors=True)
        self._lock.release()

    @property
    def finished(self) -> bool:
        """Whether this very run is already there, and is to be left alone."""
        whole = all((self.path / name).exists() for name in self.results)
        return whole and bool(self.earlier.get("complete")) and not self.overwrite

    def _claim(self) -> None:
        self.earlier = _read_record(self.path / RECORD)
        if not self.overwrite:
            require_readable(self.earlier, self.path)
        unfinished = _read_record(self.work / RECORD)
        if not (self.overwrite or self._amending):
            if self.earlier.get("complete"):
                self._require_same(self.earlier, "a finished run")
            elif unfinished and self._checkpoint.exists():
                self._require_same(unfinished, "an unfinished run")
        if not (self.finished or self._amending):
            if self.earlier.get("corrections") and not self.overwrite:
                raise InputError(
                    f"{self.path} has corrections, which tracking again would lose; "
                    "`trackjax correct` writes its files again, or pass --overwrite"
                )
            optional = {*self.extras, *self._listed}
            unread = [name for name in sorted(optional) if not self.destination.is_input(name)]
            self.require_free([*self.results, *unread, RECORD])
        # Work that other code began is done again, so that no result is a mixture of the two.
        if self._differences(unfinished) or unfinished.get("code") != CODE:
            shutil.rmtree(self.work, ignore_errors=True)
        elif not self._is_sound():
            if not (self.overwrite or self.finished or self._amending):
                raise InputError(
                    f"the checkpoint in {self.work} is damaged; pass --overwrite to start again"
                )
            shutil.rmtree(self.work)
        shutil.rmtree(self.drafts, ignore_errors=True)
        self.drafts.mkdir(parents=True)
        with replacing(self.work / RECORD) as draft:
            draft.write_text(_as_json(self.identity | {"code": CODE}), encoding="utf-8")

    def _is_sound(self) -> bool:
        """Whether all that an interrupted run left can be read. It all has checksums."""
        try:
            self.kept()
            self.resume()
            for _ in itertools.chain(*self.logs):
                pass
        except PermissionError:
            raise
        except Exception:  # zipfile, zlib and NumPy raise many kinds for a damaged file
            return False
        return True

    @property
    def _listed(self) -> set[str]:
        """The names of the earlier run's files."""
        return {Path(name).name for name in self.earlier.get("files", [])} - {"", ".."}

    def _is_listed(self, path: Path) -> bool:
        """Whether the earlier record has it. In a folder, that means the numbered entries."""
        name, *inside = path.relative_to(self.path).parts
        numbered = not inside or inside[0].isdigit() or bool(MASK_NAME.fullmatch(inside[0]))
        return name in self._listed and numbered

    def require_free(self, names: Sequence[str]) -> None:
        """Stops before the work if these may not be written. The run's own need no --overwrite."""
        listed = self._listed
        self.destination.require_free([n for n in names if n not in listed], self.overwrite)
        self.destination.require_free([n for n in names if n in listed], overwrite=True)

    def _differences(self, record: dict[str, Any]) -> list[str]:
        if automatic := dict.fromkeys(record.get("automatic", []), "auto"):
            record = record | {"settings": record["settings"] | automatic}  # as they were asked for
        return [name for name, value in self.identity.items() if record.get(name) != value]

    def _require_same(self, record: dict[str, Any], what: str) -> None:
        if differences := self._differences(record):
            remedy = "choose another --out, or pass --overwrite"
            if "archive_id" in record and _CORRECTABLE.issuperset(differences):
                remedy = f"`trackjax correct` changes that with no new tracking; or {remedy}"
            raise InputError(
                f"{self.path} holds {what} that differs in {', '.join(differences)}; {remedy}"
            )

    def keep(self, files: Mapping[str, bytes]) -> None:
        """Stores files that were costly to make, until the run is complete."""
        if files:
            arrays: Any = {name: np.frombuffer(data, np.uint8) for name, data in files.items()}
            with replacing(self._kept) as draft:
                np.savez(draft, **arrays)

    def kept(self) -> dict[str, bytes]:
        """What an interrupted run gave to `keep`."""
        if not self._kept.exists():
            return {}
        with _LOADING, np.load(self._kept) as stored:
            return {name: stored[name].tobytes() for name in stored.files}

    def resume(self) -> tuple[list[np.ndarray] | None, dict[str, Any]]:
        """The last checkpoint's state and progress, if any. Drops the rows written after it."""
        leaves, progress, sizes = None, {}, [0] * len(self.logs)
        if self._checkpoint.exists():
            with _LOADING, np.load(self._checkpoint) as stored:
                progress, sizes = json.loads(stored["progress"].item()), stored["sizes"].tolist()
                leaves = [stored[name] for name in stored.files if name.startswith("arr_")]
        for log, size in zip(self.logs, sizes, strict=True):
            log.truncate(size)
        return leaves, progress

    def checkpoint(self, leaves: list[Any], progress: dict[str, Any]) -> None:
        """Makes the rows so far safe from a kill, with the state that follows them."""
        sizes = [log.sync() for log in self.logs]
        with replacing(self._checkpoint) as draft:
            np.savez(draft, *leaves, progress=json.dumps(progress), sizes=sizes)

    def publish(
        self, record: dict[str, Any], complete: bool, staying: Sequence[str] = ()
    ) -> dict[str, Any]:
        """Moves the drafts into place, the record last, and returns that record.

        Incomplete results get `.partial` in their names, and never replace finished ones. Of the
        earlier run's files, all go but the inputs and those that are `staying`.
        """
        if not complete and self.earlier.get("complete"):
            return self.earlier
        drafts = {
            draft.name if complete else f"{draft.stem}.partial{draft.suffix}": draft
            for draft in sorted(self.drafts.iterdir())
        }
        inputs = filter(self.destination.is_input, self._listed)
        files = [*sorted({*drafts, *staying, *inputs} - {RECORD}), RECORD]
        record = {"format_version": FORMAT_VERSION, **self.identity, **record, "files": files}
        stale = self._listed.difference(files)
        self.destination.prepare(drafts, stale, overwrite=True)
        # A kill between the moves must not leave a mixture that calls itself complete.
        self._write_record(record | {"complete": False, "files": [*files, *stale]})
        self.destination.move_in(drafts, stale)
        record["complete"] = complete
        self._write_record(record)
        if complete:
            self._checkpoint.unlink(missing_ok=True)
            self._kept.unlink(missing_ok=True)
        self.earlier = record
        return record

    @contextlib.contextmanager
    def adding(self, name: str) -> Iterator[Path]:
        """Yields the path at which to write one more file of a finished run."""
        self.require_free([name])
        with self.destination.drafting(overwrite=True) as drafts:
            yield drafts / name
        self.earlier["files"] = sorted({*self.earlier["files"], name})
        self._write_record(self.earlier)

    def _write_record(self, record: dict[str, Any]) -> None:
        self.destination.put(RECORD, _as_json(record))


def remove_work(folder: Path) -> None:
    """Removes a folder that served only for work in progress, unless someone has added to it."""
    shutil.rmtree(folder / _WORK, ignore_errors=True)
    with contextlib.suppress(OSError):
        (folder / _LOCK).unlink(missing_ok=True)
        folder.rmdir()


def require_readable(record: dict[str, Any], folder: Path) -> None:
    """Refuses a run that a later release wrote in another format."""
    if (version := record.get("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
        raise InputError(f"{folder} has format version {version}; upgrade trackjax to read it")


def read_finished(folder: Path, command: str) -> dict[str, Any]:
    """The record of a complete run of this command."""
    if folder.is_file():
        raise InputError(f"{folder} is a file; give the folder that `{command} --out` wrote")
    record = _read_record(folder / RECORD)
    require_readable(record, folder)
    if not record and any(folder.glob(f"[!.]*/{RECORD}")):
        raise InputError(f"{folder} is a folder of runs; give one of the folders inside it")
    if record.get("command") != command or not record.get("complete") or "files" not in record:
        raise InputError(f"{folder} holds no finished `{command}` run")
    return record


def _read_record(path: Path) -> dict[str, Any]:
    try:
        record = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
    return record if isinstance(record, dict) and "command" in record else {}


def _as_json(record: dict[str, Any]) -> str:
    return json.dumps(record, indent=2, ensure_ascii=True) + "\n"
