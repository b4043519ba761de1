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
from trackjax.io.weights.tensors import ASSETS, encode_tensors, load_tensors, require_like
from trackjax.multi.detector.network import Params, Weights, choose_network, init_params
from trackjax.multi.settings import Spec

KIND, DETECTOR = "detector", "detector.safetensors"
PRETRAINED = ASSETS / "detector-rendered.safetensors"
_PARAMS, _BY_USER = "params", "user"


class Learned(NamedTuple):
    """All that is kept of a video's examples."""

    weights: Weights
    looks: np.ndarray
    """Each example's shape and colour, by which resting ones are found in a background."""
    provenance: dict[str, Any]

    @property
    def bare(self) -> bool:
        """Whether these are weights alone, so that the video must still be studied for examples."""
        return self.provenance.get("made_by") == _BY_USER


def as_learned(given: Weights | str | os.PathLike[str]) -> Learned:
    """A user's `detector`, which is weights or a file."""
    if isinstance(given, str | os.PathLike):
        return load_detector(given)
    if not isinstance(given, Weights):
        raise InputError(
            f"a detector is a file or a detector's Weights, not {type(given).__name__}"
        )
    if not all(0 < number < np.inf for number in (given.contrast, given.scale)):
        raise InputError("a detector's contrast and scale must be finite, and above 0")
    weights = jax.tree.map(np.float32, given)
    return Learned(weights, np.zeros((0, 6), np.float32), {"made_by": _BY_USER})


def require_fit(spec: Spec, weights: Weights) -> None:
    """Refuses weights that are not those of the network in `spec`."""
    if spec.network is None:  # whose shapes are known without tracing it
        usual = load_detector(PRETRAINED).weights.params
    else:
        usual = jax.eval_shape(lambda k: init_params(k, choose_network(spec)), jax.random.key(0))
    whose = "ours, and no `network` is set" if spec.network is None else "the `network` that is set"
    require_like(weights.params, usual, f"the detector is damaged, or is not {whose}")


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
    params = unflatten_dict(tensors, sep="/").get(_PARAMS)
    shapes = [np.shape(tensors.get(name, [])) for name in ("contrast", "scale", "looks")]
    if not params or shapes[:2] != [(), ()] or shapes[2][1:] != (6,):
        raise InputError(f"{path} is damaged: its arrays are not a detector's")
    edge = provenance.pop("edge", 1)  # the pre-trained weights have seen no real edges
    weights = Weights(params, *map(np.float32, (tensors["contrast"], tensors["scale"], edge)))
    return Learned(weights, tensors["looks"], provenance)


def starting_weights(spec: Spec, filters: Any) -> Weights:
    """Those that are given as `filters`, or else pre-trained or random ones under a first layer."""
    if isinstance(filters, Weights):
        require_fit(spec, filters)
        return filters
    weights = load_detector(PRETRAINED).weights
    params = weights.params
    if spec.network is not None and filters is not None:
        raise InputError("--filters starts the first layer of our network, not of your own")
    if spec.network is not None or not spec.pretrained:
        params = jax.jit(init_params, static_argnums=1)(jax.random.key(0), choose_network(spec))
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
