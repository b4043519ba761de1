"""Reading and changing named settings.

Settings live in groups. A static group (`Spec`) is a frozen dataclass, and a traced group
(`Hparams`) is a NamedTuple of numbers. Groups are flat, and no name is in two of them. A field
declares its range as `Annotated[float, (lowest, highest)]`, or through one of the types here.
"""

import dataclasses
import difflib
import functools
import math
from collections.abc import Collection, Iterable, Mapping
from typing import Annotated, Any, get_type_hints

from trackjax.errors import InputError

Amount = Annotated[float, (0, 1000)]
Positive = Annotated[float, (1e-6, 1000)]
"""For a number that is divided by, or that would make a box of no size."""
Share = Annotated[float, (0, 1)]
Part = Annotated[float, (0, 0.999)]
"""A share that must leave something over."""

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


class Auto(str):
    """The value "auto" of a static setting that calibration chooses, unless the user does."""

    kind: type


def auto(kind: type) -> Any:
    """The default of such a setting, whose other values are of this type."""
    value = Auto("auto")
    value.kind = kind
    return value


def resolve(group: Any, **chosen: Any) -> Any:
    """The group with these values in those of its settings that are still "auto"."""
    return replace(group, {n: v for n, v in chosen.items() if isinstance(getattr(group, n), Auto)})


def kind_of(value: Any) -> type:
    """The type that a setting with this value takes."""
    return value.kind if isinstance(value, Auto) else type(value)


def as_dict(*groups: Any) -> dict[str, Any]:
    """Every setting of the groups, by name, less the stages."""
    return {name: value for name, value in with_stages(*groups).items() if not callable(value)}


def with_stages(*groups: Any) -> dict[str, Any]:
    """The settings, and the functions that a researcher may replace in code."""
    return {name: getattr(group, name) for group in groups for name in _names(group)}


def override(changes: Mapping[str, Any], *groups: Any) -> tuple[Any, ...]:
    """Copies of the groups with `changes` made and checked.

    Text takes the type of the value it replaces.
    """
    parsed = parse(changes, with_stages(*groups))
    for group in groups:
        check_limits(as_dict(group) | parsed, _ranges(group.__class__))
    return tuple(replace(group, parsed) for group in groups)


def replace(group: Any, values: Mapping[str, Any]) -> Any:
    """The group with those of the values that are its own, unchecked."""
    if not (own := {name: values[name] for name in _names(group) if name in values}):
        return group
    return (
        group._replace(**own) if hasattr(group, "_replace") else dataclasses.replace(group, **own)
    )


def parse(changes: Mapping[str, Any], current: Mapping[str, Any]) -> dict[str, Any]:
    """The changes, each as the type of the `current` value that it replaces."""
    require_known(changes, current)
    return {name: _convert(name, value, current[name]) for name, value in changes.items()}


def require_known(names: Iterable[str], known: Collection[str]) -> None:
    """Refuses an unknown setting, and lists the near ones."""
    for name in names:
        if name not in known:
            near = difflib.get_close_matches(name, known, n=4, cutoff=0.5)
            hint = f"near ones: {', '.join(near)}" if near else f"there are: {', '.join(known)}"
            raise InputError(f"unknown setting {name!r}; {hint}")


def check_limits(settings: Mapping[str, Any], limits: Mapping[str, tuple[float, float]]) -> None:
    """Refuses a setting that is outside its lowest and highest values."""
    for name, (low, high) in limits.items():
        if not isinstance(settings[name], Auto) and not low <= settings[name] <= high:
            raise InputError(f"{name} must be from {low} to {high}, not {settings[name]}")


def require_within(group: Any, **ranges: tuple[float, float]) -> None:
    """The same for settings whose range depends on others."""
    check_limits(as_dict(group), ranges)


def require_one_of(group: Any, **choices: tuple[Any, ...]) -> None:
    """Refuses a setting that is not among its choices."""
    for name, options in choices.items():
        if (value := getattr(group, name)) not in options:
            listed = ", ".join(map(str, options))
            raise InputError(f"{name} must be one of {listed}, not {value!r}")


@functools.cache
def _ranges(kind: type) -> dict[str, tuple[float, float]]:
    hints = get_type_hints(kind, include_extras=True).items()
    return {name: hint.__metadata__[0] for name, hint in hints if hasattr(hint, "__metadata__")}


def _names(group: Any) -> list[str]:
    if dataclasses.is_dataclass(group):
        return [field.name for field in dataclasses.fields(group)]
    return list(getattr(group, "_fields", ()))


def _convert(name: str, value: Any, old: Any) -> Any:
    if callable(old) and not callable(value):
        raise InputError(f"setting {name} takes a function, so it can be changed only in Python")
    text, kind = str(value).strip(), kind_of(old)
    wanted = {bool: "true or false", int: "a whole number", float: "a finite number"}.get(kind)
    if isinstance(old, Auto) and text.lower() == old:
        return old
    if wanted is None:
        return value
    try:
        new = _BOOLEANS[text.lower()] if kind is bool else float(text)
        if math.isfinite(new) and kind(new) == new:
            return kind(new)
    except (KeyError, ValueError):
        pass
    raise InputError(
        f"setting {name} takes {'auto, or ' * isinstance(old, Auto)}{wanted}, not {text!r}"
    )
