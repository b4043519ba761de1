"""Weights of the gated VGG-M: our own files, and MatConvNet's imagenet-vgg-m.mat."""

from pathlib import Path
from typing import Any

import jax
import numpy as np
import scipy
from flax.traverse_util import flatten_dict, unflatten_dict

from trackjax.errors import InputError
from trackjax.gated.vggm import CONV_LAYERS, MEAN_COLOUR, NEW_LAYERS, GatedVggM, Params
from trackjax.io.weights.tensors import ASSETS, load_tensors, save_tensors

SHIPPED = ASSETS / "gated-vggm.safetensors"
KIND = "gated VGG-M"


def save_vggm(path: Path, network: GatedVggM, params: Params, provenance: dict[str, Any]) -> None:
    """Stores the parameters in float16."""
    tensors = {name: np.float16(value) for name, value in flatten_dict(params, sep="/").items()}
    save_tensors(path, KIND, tensors, provenance | {"gate": _gate_name(network)})


def load_vggm(path: Path | None, network: GatedVggM) -> Params:
    """Parameters for `network`. A gate other than the file's starts at zero."""
    path = path or SHIPPED
    if path.suffix.lower() == ".mat":
        raise InputError(f"{path} is not pre-trained yet: give it to `trackjax pretrain --weights`")
    tensors, provenance = load_tensors(path, KIND)
    shapes = flatten_dict(jax.eval_shape(network.fresh, jax.random.key(0)), sep="/")
    if provenance.get("gate") != _gate_name(network):
        tensors |= {name: np.zeros(like.shape) for name, like in shapes.items() if "gate" in name}
    for name, like in shapes.items():
        if name not in tensors or tensors[name].shape != like.shape:
            raise InputError(f"{path} is damaged: it has no {name} of shape {like.shape}")
    return unflatten_dict({name: tensors[name].astype(np.float32) for name in shapes}, sep="/")


def read_matconvnet(path: Path, network: GatedVggM, key: jax.Array) -> Params:
    """conv1 to conv5 from MatConvNet's VGG-M, with untrained layers above them."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    params = jax.eval_shape(network.fresh, key)
    try:
        if scipy.io.matlab.matfile_version(path)[0] != 1:  # any bytes pass for the oldest format
            raise ValueError(path)
        model = scipy.io.loadmat(path, simplify_cells=True)
        layers = {layer["name"]: layer for layer in model["layers"]}
        for name in CONV_LAYERS:
            layer = layers[name]
            kernel, bias = (
                layer["weights"] if "weights" in layer else (layer["filters"], layer["biases"])
            )
            found = {"kernel": np.float32(kernel), "bias": np.float32(bias)}
            for part, value in found.items():
                if value.shape != params[name][part].shape or not np.isfinite(value).all():
                    raise ValueError(name)
            params[name] = found
        average = model.get("meta", model)["normalization"]["averageImage"]
        shift = MEAN_COLOUR - np.reshape(average, (-1, 3)).mean(0)
    except Exception as error:  # SciPy raises many kinds for a damaged file
        raise InputError(f"{path} is damaged, or is not MatConvNet's VGG-M") from error
    # conv1 has no padding, so its bias can absorb the difference between the two means.
    params["conv1"]["bias"] += np.float32(shift @ params["conv1"]["kernel"].sum((0, 1)))
    return params | network.fresh(key, NEW_LAYERS)


def _gate_name(network: GatedVggM) -> str:
    return f"{network.gate_source} {network.gate_size}x{network.gate_size}"
