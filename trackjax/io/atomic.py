"""Writing a file so that it appears whole or not at all."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from trackjax.errors import InputError


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a hidden path to write, with the same suffix, which becomes `path` on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.stem}.{os.getpid()}.partial{path.suffix}")
    try:
        yield draft
        commit(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def commit(draft: Path, path: Path) -> None:
    """Renames a draft once it is on the disk, where a full one may be reported only now."""
    if draft.is_file():
        with draft.open("ab") as file:
            os.fsync(file.fileno())
    draft.replace(path)


def refuse_existing(*paths: Path, overwrite: bool) -> None:
    """Stops before any work is done if a result would be replaced unasked."""
    for path in paths:
        if path.is_dir():
            raise InputError(f"{path} is a folder, where a file is to be written")
        if path.exists() and not overwrite:
            raise InputError(f"{path} already exists; pass --overwrite to replace it")
