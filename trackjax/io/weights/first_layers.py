"""The first convolutional layer of a trained network, as a filter bank."""

import re
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors

from trackjax.errors import InputError
from trackjax.filters.bank import FilterBank
from trackjax.io.banks import SHIPPED, checked_bank, load_bank
from trackjax.io.weights import hub

_OVERFEAT_FILE, _OVERFEAT_SHAPE = "net_weight_1", (96, 3, 7, 7)
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_FILE_SUFFIXES = (".safetensors", ".npz", ".npy", ".pt", ".pth", ".bin")


def read_candidates(name_or_path: str | Path) -> FilterBank:
    """The filters of a bank, OverFeat's file, a safetensors or npz file, or a model on the hub."""
    path = Path(name_or_path).expanduser()
    if _is_hub_name(name_or_path):
        path = hub.fetch(
            str(name_or_path), "it is not a file either; fetch it elsewhere and give its path"
        )
    if name_or_path in SHIPPED or not path.exists():
        return load_bank(name_or_path)
    if not path.is_file():
        raise InputError(f"{path} is not a file")
    try:
        if path.name == _OVERFEAT_FILE:
            return _overfeat(path)
        if zipfile.is_zipfile(path):
            with np.load(path, allow_pickle=False) as arrays:
                shapes = {name: np.shape(array) for name, array in arrays.items()}
                return _to_bank(arrays[_first_layer(shapes, path)], path)
        with safetensors.safe_open(path, "numpy") as file:
            if "trackjax" in (file.metadata() or {}):
                return load_bank(path)
            names = file.keys()
            shapes = {name: tuple(file.get_slice(name).get_shape()) for name in names}
            return _to_bank(file.get_tensor(_first_layer(shapes, path)), path)
    except (InputError, PermissionError):
        raise
    except Exception as error:  # zipfile and NumPy raise many kinds for a damaged file
        raise InputError(
            f"{path} is damaged, or is not safetensors, an npz of numbers or {_OVERFEAT_FILE}"
        ) from error


def _is_hub_name(name: str | Path) -> bool:
    """OWNER/MODEL, unless it is more likely a mistyped path."""
    path = Path(name)
    looks_local = path.parent.exists() or path.suffix in _FILE_SUFFIXES
    looks_local |= path.name == _OVERFEAT_FILE
    return isinstance(name, str) and bool(_HUB_NAME.fullmatch(name)) and not looks_local


def _overfeat(path: Path) -> FilterBank:
    """The accurate model's file is bare float32 values, and the first layer's weights lead."""
    weights = np.fromfile(path, "<f4", np.prod(_OVERFEAT_SHAPE)).reshape(_OVERFEAT_SHAPE)
    # With no header to check, only its values can tell another file, such as an error page.
    if not (np.abs(weights) < 100).all():
        raise InputError(f"{path} does not start with OverFeat's weights")
    return _to_bank(weights, path)


def _first_layer(shapes: Mapping[str, tuple[int, ...]], path: Path) -> str:
    """The name of the one convolution whose input is an image."""
    for channels in (3, 1):  # grey comes second, since depthwise layers have its shape too
        names = [name for name, shape in shapes.items() if _input_channels(shape) == channels]
        if len(names) == 1:
            return names[0]
        if names:
            raise InputError(
                f"{path} has {len(names)} arrays that could be the first layer "
                f"({', '.join(names[:4])}); save the right one alone"
            )
    raise InputError(f"{path} has no array of square filters with 1 or 3 input channels")


def _input_channels(shape: tuple[int, ...]) -> int | None:
    # A deeper layer such as (64, 64, 3, 3) would pass for a first one in the other layout.
    if len(shape) != 4 or (shape[0] == shape[1] and shape[2] == shape[3]):
        return None
    if _is_channels_first(shape):
        return shape[1]
    return shape[2] if shape[0] == shape[1] > 1 else None


def _is_channels_first(shape: tuple[int, ...]) -> bool:
    """PyTorch's (count, channels, size, size), and not Keras's (size, size, channels, count)."""
    return shape[2] == shape[3] > 1 and shape[1] in (1, 3)


def _to_bank(weights: np.ndarray, path: Path) -> FilterBank:
    order = (0, 2, 3, 1) if _is_channels_first(weights.shape) else (3, 0, 1, 2)
    return checked_bank(weights.transpose(order), path)
