"""Writing a file so that it appears whole or not at all."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path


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
