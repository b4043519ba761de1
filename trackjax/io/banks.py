"""Filter banks on disk: those that ship, and those that a user made."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax.numpy as jnp

from trackjax.errors import InputError
from trackjax.filters.bank import FilterBank
from trackjax.io.tensors import ASSETS, load_tensors, save_tensors

KIND = "filter bank"
SHIPPED = ("crbm4", "crbm8", "crbm16", "crbm32")


def load_bank(name_or_path: str | Path) -> FilterBank:
    """A shipped bank by name, or a file from `learn-filters` or `select-filters`."""
    path = Path(name_or_path).expanduser()
    if name_or_path in SHIPPED:
        path = ASSETS / f"{name_or_path}.safetensors"
    elif not path.exists():
        raise InputError(f"{path}: no such file; the shipped banks are {', '.join(SHIPPED)}")
    filters = load_tensors(path, KIND)[0]["filters"]
    return FilterBank(jnp.asarray(filters, jnp.float32))


def save_bank(path: Path, bank: FilterBank, provenance: Mapping[str, Any]) -> None:
    """Stores a bank with a JSON record of how it was made."""
    save_tensors(path, KIND, {"filters": bank.filters}, provenance)
