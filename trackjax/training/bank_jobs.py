"""What learning and selecting filters have in common: their limits, footage and outputs."""

import importlib.metadata
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from trackjax.errors import InputError
from trackjax.filters.bank import FilterBank, unit_norm
from trackjax.io.banks import KIND, save_bank
from trackjax.io.footage.pixels import spread
from trackjax.io.sequences import Sequence
from trackjax.io.weights.tensors import destination_of
from trackjax.viz.bank_picture import bank_png


def share_frames(sequences: list[Sequence], total: int) -> tuple[list[Sequence], int]:
    """The sequences to read, and how many frames of each make about `total`."""
    chosen = [sequences[index] for index in spread(range(len(sequences)), total)]
    return chosen, math.ceil(total / len(chosen))


def picture_path(out: Path) -> Path:
    return out.with_suffix(".png")


def check_outputs(out: Path, inputs: Iterable[str | Path], overwrite: bool) -> None:
    """Stops before the work if the bank or its picture could not be written."""
    destination = destination_of(out, KIND, inputs)
    destination.require_free([out.name], overwrite)
    picture = picture_path(out)
    if out.suffix.lower() == picture.suffix:
        raise InputError(f"{out} is a picture's name; give the bank's, such as bank.safetensors")
    destination.require_free([picture.name], overwrite)


def write_outputs(
    out: Path, bank: FilterBank, frames: slice, scale: float, record: Mapping[str, Any]
) -> None:
    """Writes the bank, with unit norms and a record that names no folder, and its picture."""
    provenance = {
        **record,
        "frames": [frames.start, frames.stop, frames.step],
        "scale": scale,
        "versions": {name: importlib.metadata.version(name) for name in ("trackjax", "jax")},
    }
    with destination_of(out, KIND, []).drafting(overwrite=True) as drafts:
        picture_path(drafts / out.name).write_bytes(bank_png(bank))
        save_bank(drafts / out.name, unit_norm(bank), provenance)
