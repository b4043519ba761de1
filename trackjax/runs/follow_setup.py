"""What every way of following needs first: a preset and a key."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax

from trackjax import settings
from trackjax.errors import InputError
from trackjax.gated.default import settings as default
from trackjax.gated.paper import settings as paper
from trackjax.gated.tracker import Hparams, Spec
from trackjax.gated.vggm import Params
from trackjax.io.backbone import load_backbone, load_gate
from trackjax.io.vggm import load_vggm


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
    if name not in ("default", "paper"):
        raise InputError(f"unknown preset {name!r}; there are: default, paper")
    groups = (
        (paper.Spec(), paper.Hparams()) if name == "paper" else (default.Spec(), default.Hparams())
    )
    spec, hparams = settings.override(changes or {}, *groups)
    hparams.check()
    path = Path(weights) if weights else None
    if name == "paper":
        return Preset(spec, hparams, load_vggm(path, spec.network))
    gate = {"gate": load_gate()} if spec.gate else {}
    return Preset(spec, hparams, {"backbone": load_backbone(path), **gate})


def make_key(seed: int) -> jax.Array:
    """The key for any whole number."""
    return jax.random.key(seed % 2**32)
