"""The tracker's presets: settings and a filter bank, behind one `init` and `step`."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from trackjax import settings
from trackjax.cactus import paper
from trackjax.errors import InputError
from trackjax.filters.bank import FilterBank
from trackjax.frame import Frame
from trackjax.io.banks import checked_bank, load_bank
from trackjax.multi import settings as default_settings
from trackjax.multi import step as default
from trackjax.multi.link.settings import Linking

MOST_SUBTRACKERS = default_settings.MOST_SLOTS

_PRESETS: dict[str, tuple[tuple[Any, ...], str]] = {
    "default": ((default_settings.Spec(), default_settings.Hparams(), Linking()), "crbm8"),
    "paper": ((paper.Spec(), paper.Hparams()), "crbm16"),
}
_STAGES: dict[type, Any] = {default_settings.Spec: default, paper.Spec: paper}


class Preset(NamedTuple):
    spec: Any
    hparams: Any
    weights: FilterBank


def load_preset(
    name: str = "default",
    changes: Mapping[str, Any] | None = None,
    filters: str | os.PathLike[str] | FilterBank | None = None,
) -> Preset:
    """A preset's `spec`, `hparams` and `weights`, with the named settings and the bank changed."""
    return load_settings(name, changes, filters)[0]


def load_settings(
    name: str,
    changes: Mapping[str, Any] | None,
    filters: str | os.PathLike[str] | FilterBank | None,
) -> tuple[Preset, list[Linking]]:
    """The preset, and the settings of its look-ahead if it has one."""
    spec, hparams, *linking = choose_settings(name, changes)
    return Preset(spec, hparams, choose_bank(name, filters)), linking


def choose_settings(name: str, changes: Mapping[str, Any] | None) -> tuple[Any, ...]:
    """A preset's groups of settings, with `changes` made and checked."""
    if name not in _PRESETS:
        raise InputError(f"unknown preset {name!r}; there are: {', '.join(_PRESETS)}")
    groups = settings.override(changes or {}, *_PRESETS[name][0])
    if name == "paper" and groups[0].columns * groups[0].rows > MOST_SUBTRACKERS:
        raise InputError(f"columns times rows is past the limit of {MOST_SUBTRACKERS} subtrackers")
    return groups


def choose_bank(name: str, filters: str | os.PathLike[str] | FilterBank | None) -> FilterBank:
    """The given bank, or else the preset's own."""
    if isinstance(filters, FilterBank):
        return checked_bank(np.asarray(filters.filters), "the given bank")
    return load_bank(os.fspath(filters or _PRESETS[name][1]))


def init(spec: Any, hparams: Any, weights: FilterBank, key: jax.Array, frame: Frame) -> Any:
    """The state before the first frame, which `step` is then given too."""
    return _STAGES[type(spec)].init(spec, hparams, weights, key, frame)


def step(spec: Any, hparams: Any, weights: FilterBank, state: Any, frame: Frame) -> tuple[Any, Any]:
    """The state after a frame, and that frame's output."""
    return _STAGES[type(spec)].step(spec, hparams, weights, state, frame)
