"""Reading and changing named settings.

Settings live in groups. A static group (`Spec`) is a frozen dataclass, and a traced group
(`Hparams`) is a NamedTuple of numbers. Groups are flat, and no name is in two of them.
"""

import dataclasses
import difflib
import math
from collections.abc import Mapping
from typing import Any

from trackjax.errors import InputError

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


def as_dict(*groups: Any) -> dict[str, Any]:
    """Every setting of the groups, by name."""
    return {name: getattr(group, name) for group in groups for name in _names(group)}


def override(changes: Mapping[str, Any], *groups: Any) -> tuple[Any, ...]:
    """Copies of the groups with `changes` made. Text takes the type of the value it replaces."""
    current = as_dict(*groups)
    for name in changes:
        if name not in current:
            near = difflib.get_close_matches(name, current, n=4, cutoff=0.5)
            hint = f"near ones: {', '.join(near)}" if near else f"there are: {', '.join(current)}"
            raise InputError(f"unknown setting {name!r}; {hint}")
    parsed = {name: _convert(name, value, current[name]) for name, value in changes.items()}
    return tuple(
        _replace(group, {name: parsed[name] for name in _names(group) if name in parsed})
        for group in groups
    )


def check_limits(settings: Mapping[str, Any], limits: Mapping[str, tuple[float, float]]) -> None:
    """Refuses a setting that is outside its lowest and highest values."""
    for name, (low, high) in limits.items():
        if not low <= settings[name] <= high:
            raise InputError(f"{name} must be from {low} to {high}, not {settings[name]}")


def _names(group: Any) -> list[str]:
    if dataclasses.is_dataclass(group):
        # Stages are functions, which a researcher swaps in code and no flag can spell.
        fields = dataclasses.fields(group)
        return [field.name for field in fields if not callable(getattr(group, field.name))]
    return list(group._fields)


def _replace(group: Any, changes: dict[str, Any]) -> Any:
    if isinstance(group, tuple):
        return group._replace(**changes)  # type: ignore[attr-defined]
    return dataclasses.replace(group, **changes)


def _convert(name: str, value: Any, old: Any) -> Any:
    text = str(value).strip()
    kind = {bool: "true or false", int: "a whole number", float: "a finite number"}.get(type(old))
    if kind is None:
        return value
    try:
        new = _BOOLEANS[text.lower()] if isinstance(old, bool) else float(text)
        if math.isfinite(new) and type(old)(new) == new:
            return type(old)(new)
    except (KeyError, ValueError):
        pass
    raise InputError(f"setting {name} takes {kind}, not {text!r}")
