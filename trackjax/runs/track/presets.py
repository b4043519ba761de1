"""The tracker's presets: settings and a filter bank, behind one `init` and `step`."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax

from trackjax import settings
from trackjax.cactus import paper
from trackjax.cactus.default import settings as default_settings
from trackjax.cactus.default import step as default
from trackjax.errors import InputError
from trackjax.filters.bank import FilterBank
from trackjax.frame import Frame
from trackjax.io.banks import load_bank
from trackjax.runs.link.settings import Linking

MOST_SUBTRACKERS = default_settings.MOST_SLOTS

_PRESETS: dict[str, tuple[tuple[Any, ...], str]] = {
    "default": ((default_settings.Spec(), default_settings.Hparams(), Linking()), "crbm8"),
    "paper": ((paper.Spec(), paper.Hparams()), "crbm16"),
}
_STAGES: dict[type, Any] = {default_settings.Spec: default, paper.Spec: paper}
_LIMITS: dict[str, tuple[float, float]] = {
    **dict.fromkeys(["slots", "columns", "rows"], (1, MOST_SUBTRACKERS)),
    **dict.fromkeys(["stride", "cell", "rivals", "rounds", "max_speed"], (1, 32)),
    **dict.fromkeys(["lattice", "shape_radius", "bins"], (4, 64)),
    "size_range": (1, 1000),
    "unclaimed": (1e-12, 1),
    "chosen_features": (1, 256),
}
_SHARES = {
    "histogram_floor",
    "target_memory",
    "velocity_floor",
    "box_threshold",
    "vote",
    "size_pull",
}
_ABOVE_ZERO = ("_time", "_doubt", "_sigma", "_sigmas", "_spread", "_floor", "_mass", "_margin")
"""Endings of the settings that are divided by, or that would make a box of no size."""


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
    if name not in _PRESETS:
        raise InputError(f"unknown preset {name!r}; there are: {', '.join(_PRESETS)}")
    groups, bank = _PRESETS[name]
    spec, hparams, *linking = settings.override(changes or {}, *groups)
    _check(settings.as_dict(spec, hparams, *linking))
    weights = filters if isinstance(filters, FilterBank) else load_bank(os.fspath(filters or bank))
    return Preset(spec, hparams, weights), linking


def init(spec: Any, hparams: Any, weights: FilterBank, key: jax.Array, frame: Frame) -> Any:
    """The state before the first frame, which `step` is then given too."""
    return _STAGES[type(spec)].init(spec, hparams, weights, key, frame)


def step(spec: Any, hparams: Any, weights: FilterBank, state: Any, frame: Frame) -> tuple[Any, Any]:
    """The state after a frame, and that frame's output."""
    return _STAGES[type(spec)].step(spec, hparams, weights, state, frame)


def _check(values: dict[str, Any]) -> None:
    limits = {
        name: (1e-6 if name.endswith(_ABOVE_ZERO) else 0, 0.999 if name in _SHARES else 1000)
        for name, value in values.items()
        if isinstance(value, float)
    }
    settings.check_limits(values, limits | {n: each for n, each in _LIMITS.items() if n in values})
    if values.get("columns", 1) * values.get("rows", 1) > MOST_SUBTRACKERS:
        raise InputError(f"columns times rows is past the limit of {MOST_SUBTRACKERS} subtrackers")
