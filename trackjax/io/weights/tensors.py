"""Safetensors files that say what they hold, in which format version, and how they were made."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from trackjax.errors import InputError
from trackjax.io.atomic import replacing
from trackjax.io.destination import Destination
from trackjax.io.footage.fingerprints import hash_blocks

ASSETS = Path(__file__).parents[2] / "assets"
FORMAT_VERSION = 1


def save_tensors(
    path: Path, kind: str, tensors: Mapping[str, Any], provenance: Mapping[str, Any]
) -> None:
    """Stores arrays of one `kind`, such as "filter bank", with a JSON record of their origin."""
    with replacing(path) as draft:
        draft.write_bytes(encode_tensors(kind, tensors, provenance))


def encode_tensors(kind: str, tensors: Mapping[str, Any], provenance: Mapping[str, Any]) -> bytes:
    """The bytes of such a file."""
    header = {"kind": kind, "format_version": FORMAT_VERSION, "provenance": provenance}
    # safetensors scrambles strided arrays, and orders several metadata keys at random.
    arrays = {name: np.array(tensor, order="C") for name, tensor in tensors.items()}
    header["sha256"] = _checksum(header, arrays)
    return safetensors.numpy.save(arrays, {"trackjax": json.dumps(header)})


def load_tensors(path: Path, kind: str) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The arrays and provenance that `save_tensors` stored."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {})["trackjax"])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 - no dict
        found, version, provenance = header["kind"], header["format_version"], header["provenance"]
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged, or is not a trackjax {kind} file") from error
    if found != kind:
        raise InputError(f"{path} is a {found} file, not a {kind} file")
    if version != FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}; upgrade trackjax to read it")
    stored = header.pop("sha256", None)  # which 0.3.0 and earlier did not write
    if stored is not None and stored != _checksum(header, tensors):
        raise InputError(f"{path} is damaged: its checksum does not match; copy or make it again")
    if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
        raise InputError(f"{path} is damaged: it holds NaN or infinite values")
    return tensors, provenance


def kind_of(path: Path) -> str | None:
    """What a file says that it holds, or None if it is not one of ours."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return str(json.loads((file.metadata() or {})["trackjax"])["kind"])
    except (safetensors.SafetensorError, OSError, KeyError, TypeError, ValueError):
        return None


def require_like(given: Any, usual: Any, fault: str) -> None:
    """Refuses a pytree unless it has the `usual` one's names and shapes, and finite values."""
    import jax  # which the commands that only read files do without

    found, wanted = (
        {jax.tree_util.keystr(path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}
        for tree in (given, usual)
    )
    for name, like in wanted.items():
        if name not in found or np.shape(found[name]) != like.shape:
            raise InputError(f"{fault}: there is no {name} of shape {like.shape}")
        if not np.isfinite(np.float32(found[name])).all():
            raise InputError(f"{fault}: {name} holds NaN or infinite values")
    if extra := sorted(found.keys() - wanted.keys()):
        raise InputError(f"{fault}: {extra[0]} is not one of its arrays")


def _checksum(header: Mapping[str, Any], tensors: Mapping[str, np.ndarray]) -> str:
    """Of the header too, since some numbers that a network needs are in its provenance."""
    names = sorted(tensors)
    layout = [(name, tensors[name].dtype.name, tensors[name].shape) for name in names]
    return hash_blocks(json.dumps([header, layout]), (tensors[name].tobytes() for name in names))


def destination_of(path: Path, kind: str, inputs: Iterable[str | Path | None]) -> Destination:
    """Where a trained file goes, with its pictures. One of an older release says what it is."""

    def is_older(other: Path) -> bool:
        try:
            load_tensors(path, kind)
        except InputError:
            return False
        return other.is_file()

    return Destination(path.parent, filter(None, inputs), is_older)


def digest(arrays: list[Any]) -> str:
    """SHA-256 of the arrays' shapes and values, for a run's record."""
    hasher = hashlib.sha256()
    for array in map(np.asarray, arrays):
        hasher.update(str(array.shape).encode() + array.tobytes())
    return hasher.hexdigest()
