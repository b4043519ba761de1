"""The ranges that settings must lie in."""

from typing import Any

from trackjax.errors import InputError
from trackjax.settings import as_dict, check_limits


def require_within(group: Any, **ranges: tuple[float, float]) -> None:
    """Refuses a setting outside its range, which includes both ends."""
    check_limits(as_dict(group), ranges)


def require_one_of(group: Any, **choices: tuple[Any, ...]) -> None:
    """Refuses a setting that is not among its choices."""
    for name, options in choices.items():
        if (value := getattr(group, name)) not in options:
            listed = ", ".join(map(str, options))
            raise InputError(f"{name} must be one of {listed}, not {value!r}")
