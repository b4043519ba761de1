"""The one rule of every writer: it replaces only its own unchanged files, and never an input.

A hidden ledger in each folder has a line for every file that was written there, with its SHA-256.
Lines are only added, and before the file appears, so a kill or a second process loses none.
"""

import contextlib
import os
import tempfile
import urllib.parse
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from trackjax.errors import InputError
from trackjax.io.atomic import commit, replacing
from trackjax.io.footage.fingerprints import digest_files

LEDGER = ".trackjax-written"


class Destination:
    """A folder in which results, which are files or folders of files, are put by name.

    `inputs` are the paths that the command reads. `older` says whether a path that the ledger does
    not know is a result of 0.3.0 or earlier, which kept none. Hidden files are never touched.
    """

    def __init__(
        self,
        folder: Path,
        inputs: Iterable[str | os.PathLike[str]] = (),
        older: Callable[[Path], bool] = lambda path: False,
    ) -> None:
        if folder.is_file():
            raise InputError(f"{folder} is a file, where a folder is to be written")
        self.folder, self._older = folder, older
        files = {Path(each).expanduser().resolve() for each in inputs}
        self._inputs = files.union(*(file.parents for file in files))

    def is_input(self, name: str) -> bool:
        """Whether it is one of the inputs, or holds one."""
        path = self.folder / name
        return path.exists() and path.resolve() in self._inputs

    def require_no_input(self, names: Iterable[str]) -> None:
        for name in filter(self.is_input, names):
            raise InputError(
                f"{self.folder / name} is an input, and this could replace it; choose another --out"
            )

    def require_free(self, names: Iterable[str], overwrite: bool) -> None:
        """Stops unless each name is unused or, with `overwrite`, may be replaced."""
        present = [name for name in names if os.path.lexists(self.folder / name)]
        self.require_no_input(present)
        lines = self._read_ledger()
        known = _names_in(lines)
        for name in present:
            if _spell(name) in known:
                self._require_unchanged(self.folder / name, lines)
            else:
                self._require_older(self.folder / name)
        if overwrite:
            return
        for path in (self.folder / name for name in present):
            if any(_files(path)):
                raise InputError(f"{path} already exists; pass --overwrite to replace it")

    def _require_unchanged(self, path: Path, lines: set[str]) -> None:
        for file in _files(path):
            line = _line(file, self.folder)
            # Read again, since another task of a job may have replaced it just now.
            if line not in lines and line not in self._read_ledger():
                raise InputError(
                    f"{file} already exists, and is not as trackjax left it; "
                    "move it away, so that it is not lost"
                )

    def _require_older(self, path: Path) -> None:
        remedy = "move it away, or choose another --out"
        if path.is_dir() and not self._older(path):
            raise InputError(f"{path} already exists, and is a folder; {remedy}")
        for file in _files(path):
            if not ((file.is_file() or _is_folder(file)) and self._older(file)):
                raise InputError(
                    f"{file} already exists, and trackjax has no record of writing it; {remedy}"
                )

    @contextlib.contextmanager
    def drafting(self, overwrite: bool, stale: Iterable[str] = ()) -> Iterator[Path]:
        """Yields an empty folder, whose entries are moved in on success, and the `stale` go."""
        new = not self.folder.exists()
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            with tempfile.TemporaryDirectory(prefix=".trackjax-", dir=self.folder) as work:
                yield Path(work)
                drafts = {draft.name: draft for draft in sorted(Path(work).iterdir())}
                stale = set(stale).difference(drafts)
                self.prepare(drafts, stale, overwrite)
                self.move_in(drafts, stale)
        finally:
            if new:
                _remove_if_empty(self.folder)

    def prepare(self, drafts: dict[str, Path], stale: Iterable[str], overwrite: bool) -> None:
        """Checks all that `move_in` would replace or remove, and enters the drafts as ours."""
        new = {
            name: {_line(file, draft, name) for file in _files(draft)}
            for name, draft in drafts.items()
        }
        paths = {name: self.folder / name for name in drafts}
        # Nothing is lost where a file gets the bytes that it has, whoever wrote it.
        same = {
            name
            for name, path in paths.items()
            if overwrite and path.is_file() and {_line(path, self.folder)} == new[name]
        }
        self.require_free(sorted({*drafts, *stale} - same), overwrite)
        # Files of an older release too, which a kill before the move would leave there.
        known = _names_in(self._read_ledger())
        unknown = (path for name, path in paths.items() if _spell(name) not in known)
        older = [file for path in unknown if path.exists() for file in _files(path)]
        self._enter({_line(file, self.folder) for file in older}.union(*new.values()))

    def move_in(self, drafts: dict[str, Path], stale: Iterable[str]) -> None:
        """Does what `prepare` has allowed."""
        for name in stale:
            _remove(self.folder / name)
        for name, draft in drafts.items():
            if (self.folder / name).is_dir() or draft.is_dir():
                _remove(self.folder / name)
            _move(draft, self.folder / name)

    def put(self, name: str, text: str) -> None:
        """Writes a small file, for a caller that has already made sure that it may."""
        with replacing(self.folder / name) as draft:
            draft.write_text(text, encoding="utf-8")
            self._enter({_line(draft, draft, name)})

    def _read_ledger(self) -> set[str]:
        with contextlib.suppress(FileNotFoundError, PermissionError):
            return set((self.folder / LEDGER).read_text("ascii", "replace").splitlines())
        return set()

    def _enter(self, lines: set[str]) -> None:
        ledger, new = self.folder / LEDGER, sorted(lines - self._read_ledger())
        if not new or ledger.is_symlink():
            return
        # In a shared folder it may be another user's. Our files then only count as not ours.
        with contextlib.suppress(PermissionError), ledger.open("ab", buffering=0) as file:
            file.write("\n".join(["", *new]).encode())  # after a line that a full disk has cut
            os.fsync(file.fileno())


def visible(folder: Path) -> list[Path]:
    """A folder's entries without the hidden ones, or none if there is no such folder."""
    return sorted(folder.glob("[!.]*"))


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _files(path: Path) -> Iterator[Path]:
    """The file itself, or all the visible ones in a folder, with its empty subfolders."""
    if _is_folder(path):
        for entry in visible(path):
            yield from list(_files(entry)) or [entry]
    else:
        yield path


def _spell(name: str) -> str:
    return urllib.parse.quote(os.fsencode(name))


def _names_in(lines: set[str]) -> set[str]:
    """The folder's own entries that these lines of a ledger are about, as it spells them."""
    return {line.partition(" ")[2].partition("/")[0] for line in lines}


def _line(file: Path, root: Path, name: str = "") -> str:
    """The ledger's line for a file, once `root` has this name in the folder."""
    digest = next(digest_files([file])).hex() if file.is_file() else "folder"
    return f"{digest} {_spell(Path(name, file.relative_to(root)).as_posix())}"


def _remove(path: Path) -> None:
    if _is_folder(path):
        for entry in visible(path):
            _remove(entry)
        _remove_if_empty(path)
    else:
        path.unlink(missing_ok=True)


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()


def _move(draft: Path, path: Path) -> None:
    if draft.is_dir() and path.is_dir():  # which hidden files have kept
        for entry in draft.iterdir():
            _move(entry, path / entry.name)
        draft.rmdir()
    else:
        commit(draft, path)
