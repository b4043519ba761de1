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
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def refuse_existing(*paths: Path, overwrite: bool) -> None:
    """Stops before any work is done if a result would be replaced unasked."""
    for path in paths:
        if path.is_dir():
            raise InputError(f"{path} is a folder, where a file is to be written")
        if path.exists() and not overwrite:
            raise InputError(f"{path} already exists; pass --overwrite to replace it")
