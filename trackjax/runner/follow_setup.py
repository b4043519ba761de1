"""What every way of following needs first: a preset, a key and a canvas."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import jax
import numpy as np

from trackjax import settings
from trackjax.errors import InputError
from trackjax.gated import settings as paper
from trackjax.gated.vggm import Params
from trackjax.io.backbone import load_backbone, load_gate
from trackjax.io.vggm import load_vggm
from trackjax.runner.scan import LEAN
from trackjax.single import settings as default
from trackjax.single.targets import Hparams, Spec

_PRESETS = {
    "default": (default.Spec(), default.Hparams()),
    "paper": (paper.Spec(), paper.Hparams()),
}
_CANVASES = ((640, 480), (960, 720), (1280, 960), (1920, 1280))
"""Widths and heights that frames are padded to. Larger frames get a multiple of the first."""


class Preset(NamedTuple):
    """The first three arguments of `init` and `step`."""

    spec: Spec
    hparams: Hparams
    weights: Params


def load_preset(
    name: str = "default",
    changes: Mapping[str, Any] | None = None,
    weights: str | os.PathLike[str] | None = None,
) -> Preset:
    """A preset with some settings changed, and with `weights` in place of its usual ones."""
    spec, hparams = choose_settings(name, changes)
    return Preset(spec, hparams, choose_weights(spec, weights))


def choose_settings(name: str, changes: Mapping[str, Any] | None) -> tuple[Spec, Hparams]:
    """A preset's settings, with `changes` made and checked."""
    if name not in _PRESETS:
        raise InputError(f"unknown preset {name!r}; there are: {', '.join(_PRESETS)}")
    spec, hparams = settings.override(changes or {}, *_PRESETS[name])
    return spec, hparams


def choose_weights(spec: Spec, weights: str | os.PathLike[str] | None) -> Params:
    """The network that `spec` asks for, from the given file or else the usual one."""
    path = Path(weights).expanduser() if weights else None
    if isinstance(spec, paper.Spec):
        return load_vggm(path, spec.network)
    return {"backbone": load_backbone(path)} | ({"gate": load_gate()} if spec.gate else {})


def choose_compiler_options(spec: Spec) -> dict[str, Any] | None:
    """What XLA is told when it compiles this preset."""
    return None if isinstance(spec, paper.Spec) else LEAN


def to_canvas(image: np.ndarray) -> np.ndarray:
    """The image with its border repeated to one of a few sizes, so that few programs compile."""
    size = np.array(image.shape[1::-1])
    fitting = [canvas for canvas in _CANVASES if (size <= canvas).all()]
    right, below = fitting[0] - size if fitting else -size % _CANVASES[0]
    return cv2.copyMakeBorder(image, 0, below, 0, right, cv2.BORDER_REPLICATE)


def make_key(seed: int) -> jax.Array:
    """The key for any whole number."""
    return jax.random.key(seed % 2**32)
