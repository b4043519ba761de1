"""A detector's file, and the weights that training starts from."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from trackjax.errors import InputError
from trackjax.io.banks import choose_bank
from trackjax.io.weights.tensors import ASSETS, encode_tensors, load_tensors
from trackjax.multi.detector.network import Params, Weights, init_params
from trackjax.multi.settings import Spec

KIND, DETECTOR = "detector", "detector.safetensors"
PRETRAINED = ASSETS / "detector-rendered.safetensors"
_PARAMS = "params"


class Learned(NamedTuple):
    """All that is kept of a video's examples."""

    weights: Weights
    looks: np.ndarray
    """Each example's shape and colour, by which resting ones are found in a background."""
    provenance: dict[str, Any]


def encode_detector(learned: Learned) -> bytes:
    params, contrast, scale, edge = learned.weights
    tensors = flatten_dict({_PARAMS: params}, sep="/")
    tensors |= {"contrast": contrast, "scale": scale, "looks": learned.looks}
    return encode_tensors(KIND, tensors, learned.provenance | {"edge": float(edge)})


def load_detector(path: str | os.PathLike[str]) -> Learned:
    """What `encode_detector` gave."""
    if (path := Path(path).expanduser()).is_dir():
        raise InputError(f"{path} is a folder; give its {DETECTOR}")
    tensors, provenance = load_tensors(path, KIND)
    shapes = {name: tensor.shape for name, tensor in load_tensors(PRETRAINED, KIND)[0].items()}
    shapes["looks"] = *np.shape(tensors.get("looks", 0))[:1], 6
    if {name: tensor.shape for name, tensor in tensors.items()} != shapes:
        raise InputError(f"{path} is damaged: its layers are not the detector's")
    params = unflatten_dict(tensors, sep="/")[_PARAMS]
    edge = provenance.pop("edge", 1)  # the pre-trained weights have seen no real edges
    weights = Weights(params, *map(np.float32, (tensors["contrast"], tensors["scale"], edge)))
    return Learned(weights, tensors["looks"], provenance)


def starting_weights(spec: Spec, filters: Any) -> Weights:
    """The weights that were pre-trained on rendered scenes, or random ones, under a first layer."""
    weights = load_detector(PRETRAINED).weights
    params = weights.params if spec.pretrained else jax.jit(init_params)(jax.random.key(0))
    if filters is not None:
        params = _with_first_layer(params, np.asarray(choose_bank(filters).filters))
    return weights._replace(params=params)


def _with_first_layer(params: Params, filters: np.ndarray) -> Params:
    """Every other unit sees the difference through a filter. The rest keep its level and size."""
    kernel = np.array(params["down0"]["kernel"])
    side = kernel.shape[:2]
    for unit, weights in zip(range(0, kernel.shape[-1], 2), filters, strict=False):
        small = np.atleast_3d(cv2.resize(weights, side, interpolation=cv2.INTER_AREA)) * np.ones(3)
        strength = np.linalg.norm(kernel[..., unit]) / (np.linalg.norm(small) + 1e-9)
        kernel[..., unit] = np.pad(strength * small, [(0, 0), (0, 0), (3, 1)])
    return params | {"down0": params["down0"] | {"kernel": kernel}}
