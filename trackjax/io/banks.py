"""Filter banks on disk: those that ship, and those that a user made."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from trackjax.errors import InputError
from trackjax.filters.bank import MAX_COUNT, MAX_SIZE, FilterBank
from trackjax.io.weights.tensors import ASSETS, load_tensors, save_tensors

KIND = "filter bank"
SHIPPED = ("crbm4", "crbm8", "crbm16", "crbm32")


def load_bank(name_or_path: str | Path) -> FilterBank:
    """A shipped bank by name, or a file from `learn-filters` or `select-filters`."""
    path = Path(name_or_path).expanduser()
    if name_or_path in SHIPPED:
        path = ASSETS / f"{name_or_path}.safetensors"
    elif not path.exists():
        raise InputError(f"{path}: no such file; the shipped banks are {', '.join(SHIPPED)}")
    return checked_bank(load_tensors(path, KIND)[0].get("filters", np.empty(0)), path)


def save_bank(path: Path, bank: FilterBank, provenance: Mapping[str, Any]) -> None:
    """Stores a bank with a JSON record of how it was made."""
    save_tensors(path, KIND, {"filters": bank.filters}, provenance)


def checked_bank(filters: np.ndarray, origin: str | Path) -> FilterBank:
    """A bank of the filters that were read from `origin`, if they can be one."""
    shape = filters.shape
    if len(shape) != 4 or shape[1] != shape[2] or shape[3] not in (1, 3) or not filters.size:
        raise InputError(
            f"{origin} holds filters of shape {shape}, not (count, size, size, 1 or 3)"
        )
    if shape[0] > MAX_COUNT or shape[1] > MAX_SIZE:
        raise InputError(f"{origin} is past the limit of {MAX_COUNT} filters of {MAX_SIZE} px")
    filters = filters.astype(np.float32)
    if not (np.isfinite(filters).all() and filters.any()):
        raise InputError(f"{origin} is damaged: its filters are NaN, infinite or all zero")
    return FilterBank(jax.device_put(filters))


def choose_bank(given: str | Path | FilterBank) -> FilterBank:
    """A bank from its name or file, or a checked copy of one that is in memory."""
    if isinstance(given, FilterBank):
        return checked_bank(np.asarray(given.filters), "the given bank")
    return load_bank(given)
