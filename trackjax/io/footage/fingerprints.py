"""Telling one recording from another by its content, wherever it lies."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from trackjax.io.footage.pixels import spread

_PROBES = 16
_PROBE_BYTES = 2**14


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


def probe_files(paths: Sequence[Path]) -> Iterator[bytes]:
    """The files' sizes and a few blocks of their content, which is all that 0.2.0's runs record."""
    sizes = [path.stat().st_size for path in paths]
    yield str(sizes).encode()
    for index in spread(range(len(paths)), _PROBES):
        with paths[index].open("rb") as file:
            for offset in spread(range(max(1, sizes[index] - _PROBE_BYTES + 1)), _PROBES):
                file.seek(offset)
                yield file.read(_PROBE_BYTES)
