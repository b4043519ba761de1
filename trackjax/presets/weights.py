"""Saving and loading the weights of any preset, as the pytrees that the pure form takes."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from trackjax.errors import InputError
from trackjax.filters.bank import FilterBank
from trackjax.io import banks
from trackjax.io.atomic import replacing
from trackjax.io.weights.tensors import encode_tensors, kind_of, load_tensors, require_like
from trackjax.multi.detector import files
from trackjax.multi.detector.network import Weights
from trackjax.networks.resnet import restore_kernels

KIND = "tracker's weights"
_PROVENANCE = {"made_by": "save_weights"}


def save_weights(path: str | os.PathLike[str], weights: Any) -> None:
    """Writes a safetensors file that `load_weights` and the commands read.

    Args:
        path: The file, which is replaced if it exists.
        weights: Those of any preset, as `load_preset`, `calibrate` or training gave them. The file
            is then a `--detector` or `--filters` of `track`, or the `--weights` of `follow`.
    """
    if not all(np.isfinite(np.float32(leaf)).all() for leaf in jax.tree.leaves(weights)):
        raise InputError("the weights hold NaN or infinite values")
    if isinstance(weights, Weights):
        data = files.encode_detector(files.as_learned(weights))
    elif isinstance(weights, FilterBank):
        data = encode_tensors(banks.KIND, {"filters": weights.filters}, _PROVENANCE)
    elif isinstance(weights, Mapping):
        tensors = flatten_dict(jax.tree.map(np.float32, dict(weights)), sep="/")
        data = encode_tensors(KIND, tensors, _PROVENANCE)
    else:
        raise InputError(
            f"weights are a detector's, a filter bank or nested dicts, not {type(weights).__name__}"
        )
    with replacing(Path(path).expanduser()) as draft:
        draft.write_bytes(data)


def load_weights(path: str | os.PathLike[str]) -> Any:
    """The pytree in a file of `save_weights`, a run's detector.safetensors or a bank's file."""
    path = Path(path).expanduser()
    kind = kind_of(path)
    if kind == files.KIND:
        return files.load_detector(path).weights
    if kind == banks.KIND:
        return banks.load_bank(path)
    return unflatten_dict(load_tensors(path, KIND)[0], sep="/")


def whole_or_loaded(load: Any, spec: Any, given: Any) -> Any:
    """The weights that are `given` whole, as dicts or their file, or else `load(spec, given)`."""
    if isinstance(given, str | os.PathLike) and kind_of(Path(given).expanduser()) == KIND:
        given = load_weights(given)
    if given is None or isinstance(given, str | os.PathLike):
        return load(spec, given)
    usual = load(spec, None)
    if isinstance(given, Mapping) and "backbone" in given:  # `calibrate` may have transformed it
        given = {**given, "backbone": restore_kernels(given["backbone"])}
    require_like(given, usual, "the given weights are not this preset's")
    return jax.tree.map(lambda leaf, like: np.asarray(leaf, like.dtype), given, usual)
