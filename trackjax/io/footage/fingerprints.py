"""Telling one recording from another by its content, wherever it lies."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path


def hash_blocks(heading: str, blocks: Iterable[bytes]) -> str:
    hasher = hashlib.sha256(heading.encode())
    for block in blocks:
        hasher.update(block)
    return hasher.hexdigest()


def digest_files(paths: Sequence[Path]) -> Iterator[bytes]:
    """A digest of every byte of each file."""
    for path in paths:
        with path.open("rb") as file:
            yield hashlib.file_digest(file, "sha256").digest()
