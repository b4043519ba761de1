"""From what a user asks to vary to a list of settings."""

import dataclasses
import itertools
import math
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from trackjax import settings
from trackjax.errors import InputError

MOST_SETTINGS = 10_000
_RANGE = re.compile(r"(lin|log)\s*:", re.IGNORECASE)

Grid = Mapping[str, Any]
"""For each name, a list of values, a dict of them by label, or the text that `--vary` takes."""


class Choice(NamedTuple):
    label: Any
    """What tables and plots call it."""
    value: Any


Setting = dict[str, Choice]


@dataclasses.dataclass(frozen=True)
class _Range:
    low: float
    high: float
    count: int | None
    log: bool
    whole: bool

    def at(self, shares: np.ndarray) -> list[Choice]:
        if self.log:
            values = self.low * (self.high / self.low) ** shares
        else:
            values = self.low + (self.high - self.low) * shares
        # Rounded, so that the table, the flag file and the run all hold the same number.
        rounded = [round(value) if self.whole else float(f"{value:.6g}") for value in values]
        return [Choice(value, value) for value in rounded]


def expand(
    vary: Grid | list[Grid], defaults: Mapping[str, Any], draws: int | None, seed: int
) -> list[Setting]:
    """Every combination in each grid, or else `draws` random ones, each under every seed."""
    if draws is not None and draws < 1:
        raise InputError(f"a random search needs at least 1 draw, not {draws}")
    chosen: list[Setting] = []
    for grid in [vary] if isinstance(vary, Mapping) else vary:
        settings.require_known(grid, defaults)
        axes = {name: _axis(name, values, defaults) for name, values in grid.items()}
        drawn = {name: axes.pop(name) for name in grid if draws and name != "seed"}
        lists = {name: _listed(name, axis) for name, axis in axes.items()}
        _check_size(len(chosen) + (draws or 1) * math.prod(map(len, lists.values())))
        for start in _draw(drawn, draws or 1, seed):
            combinations = itertools.product(*lists.values())
            chosen += [start | dict(zip(lists, each, strict=True)) for each in combinations]
    if not chosen or not all(chosen):
        raise InputError("there is nothing to sweep; give --vary=NAME=A,B,C")
    return chosen


def _check_size(count: int) -> None:
    if count > MOST_SETTINGS:
        raise InputError(f"{count:,} settings are past a sweep's limit of {MOST_SETTINGS:,}")


def _axis(name: str, values: Any, defaults: Mapping[str, Any]) -> list[Choice] | _Range:
    if isinstance(values, str):
        if _RANGE.match(values.strip()):
            return _range(name, values, defaults[name])
        values = [part.strip() for part in values.split(",")] if values.strip() else []
        if "" in values:
            raise InputError(f"the list for {name} has an empty value")
    if not isinstance(values, Iterable):
        raise InputError(f"{name} takes a list of values, not {values!r}")
    pairs = values.items() if isinstance(values, Mapping) else ((None, each) for each in values)
    choices = []
    for label, given in itertools.islice(pairs, MOST_SETTINGS + 1):
        value = settings.parse({name: given}, defaults)[name]
        choices.append(Choice(_label(name, value) if label is None else str(label), value))
    if not choices:
        raise InputError(f"the list for {name} is empty")
    if len({choice.label for choice in choices}) < len(choices):
        raise InputError(f"the list for {name} holds one value, or one name, twice")
    return choices


def _label(name: str, value: Any) -> Any:
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    if isinstance(value, int | float):
        return value
    if hasattr(value, "__name__"):
        return value.__name__
    raise InputError(f"the values of {name} need names; give them as a dict")


def _range(name: str, text: str, default: Any) -> _Range:
    kind, *parts = (part.strip() for part in text.lower().split(":"))
    try:
        low, high = map(float, parts[:2])
        count = int(":".join(parts[2:])) if parts[2:] else None
    except ValueError:
        raise InputError(f"a range is {kind}:LOW:HIGH:COUNT, not {text!r}") from None
    if settings.kind_of(default) not in (int, float):
        raise InputError(f"{name} is not a number, so it takes a list, not a range")
    if not (low < high and math.isfinite(high - low)) or (count is not None and count < 2):
        raise InputError(f"the range {text!r} needs LOW below HIGH, and a COUNT of at least 2")
    if kind == "log" and not (low > 0 and math.isfinite(high / low)):
        raise InputError(f"the range {text!r} must start above 0")
    return _Range(low, high, count, kind == "log", settings.kind_of(default) is int)


def _listed(name: str, axis: list[Choice] | _Range) -> list[Choice]:
    if isinstance(axis, list):
        return axis
    if axis.count is None:
        raise InputError(f"the range of {name} needs a COUNT, unless the search is --random")
    _check_size(axis.count)
    return list(dict.fromkeys(axis.at(np.linspace(0, 1, axis.count))))


def _draw(axes: dict[str, list[Choice] | _Range], draws: int, seed: int) -> list[Setting]:
    """Settings drawn evenly from each list or range, without those that came up before."""
    random, columns = np.random.default_rng(seed % 2**32), {}
    for name, axis in axes.items():
        if isinstance(axis, _Range) and axis.count is None:
            columns[name] = axis.at(random.random(draws))
        else:
            choices = _listed(name, axis)
            columns[name] = [choices[i] for i in random.integers(len(choices), size=draws)]
    drawn = [{name: column[i] for name, column in columns.items()} for i in range(draws)]
    return list({tuple(choice.label for choice in each.values()): each for each in drawn}.values())
