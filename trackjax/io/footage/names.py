"""What the names of image files say: their order, the gaps in it, and the series that they form."""

import contextlib
import dataclasses
import datetime
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from trackjax.errors import InputError, note

_NUMBER = re.compile(r"((?:(?<![^_= ])-)?\d+(?:[.,]\d+)?)")
_CHANNEL = re.compile(r"(?<![a-z])(c|ch|chan|channel|w|wave|wavelength)[-_ =]?$")
_PLACE = re.compile(
    r"(?<![a-z])(cam|camera|pos|position|p|xy|z|slice|s|site|well|fov|view)[-_ =]?$"
)
_DEPTH = re.compile(r"(?<![a-z])(?:z|slice)[-_ =]?(\d+)", re.IGNORECASE)
_TIME = re.compile(r"(?<![a-z])(t|tp|time|timepoint|frame)[-_ =]?$")

_GAP = r"(?:[-_.: ]|[ymdht]_?| at )?"
_HOUR = rf"(?P<hour>\d\d){_GAP}(?P<minute>\d\d)"
_SECOND = rf"{_GAP}(?P<second>\d\d)"
_DAY_TIMES = [rf"{_HOUR}{_SECOND}[-_.]?(?P<part>\d{{3}}|\d{{6}})", rf"{_HOUR}{_SECOND}", _HOUR]
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_DATES = [
    rf"{_YEAR}{_GAP}(?P<month>\d\d){_GAP}(?P<day>\d\d)",
    rf"(?P<day>\d\d)[-_.](?P<month>\d\d)[-_.]{_YEAR}",
    rf"(?P<month>\d\d)[-_.](?P<day>\d\d)[-_.]{_YEAR}",
]
_CLOCKS = [
    *(rf"{date}{_GAP}{time}" for time in _DAY_TIMES for date in _DATES),
    *_DATES,
    r"(?P<hour>\d\d)[-.:](?P<minute>\d\d)[-.:](?P<second>\d\d)(?:[-_.](?P<part>\d{3}|\d{6}))?",
    r"(?:(?P<days>\d+)d_?)?(?P<hour>\d+)h_?(?P<minute>\d+)(?:m_?(?P<second>\d+)s)?",
    r"(?P<minute>\d+)m_?(?P<second>\d+)s",
]
_SECONDS = {"days": 86400, "hour": 3600, "minute": 60, "second": 1}
_STAMP = "\0"  # marks a number that was a date or a time of day; no file's name holds it

_JITTER = 0.25  # of a step, by which a stated time may miss its place
_BREAK = 10  # a gap of this many times the whole series lies between two series
_LISTED = 8

Item = TypeVar("Item")


class Series(NamedTuple):
    """The files of one channel, place and camera."""

    pattern: str
    """Their name, with * for what changes."""
    paths: list[Path]
    """In time order."""
    numbers: list[Fraction]
    """Each file's number or stated time; empty if the names have none in common."""
    place: tuple[Fraction, ...] = ()
    """The numbers that set it apart and are not a channel's."""
    stamped: bool = False


class _Name(NamedTuple):
    path: Path
    parts: list[str]
    """Text and numbers by turns, with text first and last."""


@dataclasses.dataclass
class _Field:
    """A number that differs between names which are otherwise alike."""

    at: int
    label: str
    values: list[Fraction]

    @property
    def distinct(self) -> int:
        return len(set(self.values))

    @property
    def likeness_to_time(self) -> tuple[bool, int, Fraction]:
        ordered = sorted(set(self.values))
        slots = (ordered[-1] - ordered[0]) / min(np.diff(np.array(ordered)))
        return bool(_TIME.search(self.label)), self.distinct, -slots


def choose_series(paths: Sequence[Path], channel: int | None) -> tuple[Series, int]:
    """The one series among the files, and the number from which `channel` chose it."""
    found = _find_series(paths)
    if len(found) == 1:
        return found[0], 1
    listed = ", ".join(f"{n}: {s.pattern} ({len(s.paths)})" for n, s in enumerate(found[:_LISTED]))
    holds = f"{paths[0].parent} holds {len(found)} series of images, {listed}"
    if len(found) > _LISTED:
        holds += ", ..."
    if len({series.place for series in found}) > 1:
        if (depths := len(split_depths(paths))) > 1:
            holds += f"; choose a plane with --z=0 to {depths - 1} or --z=max, or else"
        else:
            holds += ";"
        raise InputError(f"{holds} give the files of one, as in {_example(found[0])}")
    if channel is None or channel >= len(found):
        raise InputError(f"{holds}; choose one with --channel=0 to {len(found) - 1}")
    return found[channel], len(found)


def split_depths(paths: Sequence[Path]) -> list[list[Path]]:
    """The files of each plane in order, if the names number a depth, as in t001_z03."""
    planes = defaultdict(list)
    for path in paths:
        if numbers := _DEPTH.findall(path.stem):
            planes[int(numbers[-1])].append(path)
    return [planes[number] for number in sorted(planes)]


def count_steps(series: Series) -> list[int] | None:
    """Each file's distance from the first in frame intervals, or None if they all follow on."""
    if len(series.numbers) < 3:
        return None
    ticks, where = _ticks(series.numbers), f"{series.paths[0].parent}: the numbers in the names"
    if ticks is None:
        note(f"{where} are not evenly spaced, but the frames are timed as if they were")
        return None
    steps = np.diff(ticks)
    if steps.max() == 1:
        return None
    widest = int(steps.argmax())
    jump = f"from {series.paths[widest].name} to {series.paths[widest + 1].name}"
    if steps[widest] > _BREAK * len(ticks) and 0 < widest < len(steps) - 1 and not series.stamped:
        raise InputError(
            f"{where} jump {jump}, as between two series or where a counter starts again; "
            "give the files of one series, or number them in order"
        )
    note(f"{where} skip {ticks[-1] + 1 - len(ticks)} frames, most {jump}; times allow for them")
    return ticks


def _ticks(numbers: Sequence[Fraction]) -> list[int] | None:
    """Rising numbers as whole steps from the first, if they lie on a grid."""
    gaps = np.diff(np.array(numbers)).astype(float)
    if gaps.min() <= 0:
        return None
    single = gaps < (1 + 2 * _JITTER) * gaps.min()
    steps = gaps / gaps[single].mean()
    on_grid = np.abs(steps - steps.round()) <= _JITTER * np.maximum(1, steps / 10)
    if not on_grid.all() or single.mean() < 0.25:
        return None
    return [0, *np.cumsum(steps.round()).astype(int).tolist()]


def _example(series: Series) -> str:
    return str(series.paths[0].parent / series.pattern)


def _group(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _find_series(paths: Sequence[Path]) -> list[Series]:
    names = [_Name(path, _NUMBER.split(path.stem.lower())) for path in paths]
    groups = _group(names, lambda name: tuple(name.parts[::2]))
    strays = [group[0].path for group in groups if len(group) == 1]
    if 2 * len(strays) >= len(paths):  # names without a pattern, such as words or hashes
        return [Series("*", list(paths), [])]
    if strays:
        note(
            f"{paths[0].parent}: left out {len(strays)} named unlike the frames: "
            + ", ".join(path.name for path in strays[:_LISTED])
        )
    return [series for group in groups if len(group) > 1 for series in _split_group(group)]


def _split_group(names: list[_Name]) -> list[Series]:
    if len({name.path.stem for name in names}) < len(names):  # each frame in two formats
        formats = _group(names, lambda name: name.path.suffix)
        if len(formats) > 1:
            return [series for group in formats for series in _split_group(group)]
    names = _read_clocks(names)
    for at in reversed(range(1, len(names[0].parts), 2)):
        if not _is_one_number(names, at):
            for _, parts in names:
                whole, mark, rest = re.split("([.,])", parts[at] + ".0", maxsplit=2)[:3]
                parts[at : at + 1] = [whole, mark, rest]
    return _split(names, ())


def _read_clocks(names: list[_Name]) -> list[_Name]:
    """The names with a date or a time of day, if they all have one, as a number of seconds."""
    for index, clock in enumerate(_CLOCKS):
        if (stamped := _stamp(names, clock)) is None:
            continue
        is_day_first = clock.startswith("(?P<day>")
        swapped = _stamp(names, _CLOCKS[index + 1]) if is_day_first else None
        if swapped and _order(swapped) != _order(stamped):
            raise InputError(
                f"{names[0].path.parent}: the order of the frames depends on whether the day or "
                "the month comes first in their names; put the year first"
            )
        return [_Name(n.path, _NUMBER.split(s)) for n, s in zip(names, stamped, strict=True)]
    return names


def _order(stems: list[str]) -> list[int]:
    return sorted(range(len(stems)), key=stems.__getitem__)


def _stamp(names: list[_Name], clock: str) -> list[str] | None:
    pattern, stems, hours = re.compile(rf"(?<!\d){clock}(?!\d)"), [], set()
    for name in names:
        match = pattern.search(name.path.stem.lower())
        if match is None or (seconds := _seconds(match.groupdict(""))) is None:
            return None
        hours.add(match.groupdict().get("hour"))
        before, after = match.string[: match.start()], match.string[match.end() :]
        stems.append(
            f"{before}{_STAMP}{seconds:012}.{match.groupdict('').get('part') or 0} {after}"
        )
    # Four digits after a date may be a counter, and within one hour they can be read as such.
    return None if clock.endswith(_HOUR) and len(hours) == 1 else stems


def _seconds(clock: dict[str, str]) -> int | None:
    whole = defaultdict(int, {unit: int(text) for unit, text in clock.items() if text})
    seconds = sum(whole[unit] * size for unit, size in _SECONDS.items())
    if max(whole["minute"], whole["second"]) > 60 or (whole["year"] and whole["hour"] > 23):
        return None
    with contextlib.suppress(ValueError):
        date = [whole[unit] if whole["year"] else 1 for unit in ("year", "month", "day")]
        return seconds + 86400 * datetime.date(*date).toordinal()
    return None


def _values(texts: Sequence[str]) -> list[Fraction]:
    """A dash is a sign only if some numbers lack it."""
    dashed = all(text.startswith("-") for text in texts)
    return [Fraction(text[dashed:].replace(",", ".")) for text in texts]


def _is_one_number(names: list[_Name], at: int) -> bool:
    """Whether a point is a decimal one, as in t_0.25, or parts two numbers, as in cam1.10."""
    texts = sorted({name.parts[at] for name in names})
    pairs = [text.replace(",", ".").partition(".")[::2] for text in texts]
    fractions = [fraction for _, fraction in pairs]
    if not any(fractions) or _STAMP in names[0].parts[at - 1]:
        return True
    values = _values(texts)
    ordered = sorted(range(len(texts)), key=values.__getitem__)
    if len(set(map(len, fractions))) == 1:  # then only a leap at each whole number tells
        steps = np.diff(np.array(sorted(values))).astype(float)
        carried = np.diff([int(pairs[index][0]) for index in ordered]) != 0
        label = names[0].parts[at - 1]
        if _CHANNEL.search(label) or _PLACE.search(label):
            return False
        return bool(not carried.any() or steps[carried].min() <= 3 * np.median(steps))
    if any(len(fraction) > 1 and fraction.endswith("0") for fraction in fractions):
        return False
    as_pairs = sorted(range(len(texts)), key=lambda n: (int(pairs[n][0]), int(pairs[n][1] or 0)))
    padded = any(len(fraction) > 1 and fraction.startswith("0") for fraction in fractions)
    even = (ticks := _ticks(sorted(values))) and ticks[-1] < 2 * len(ticks)
    if padded or even or not all(fractions) or ordered == as_pairs:
        return True
    first, second = next((a, b) for a, b in zip(ordered, as_pairs, strict=True) if a != b)
    raise InputError(
        f"{names[0].path.parent}: it is unclear whether {texts[first]} or {texts[second]} comes "
        "first in the names; give the numbers the same count of digits"
    )


def _split(names: list[_Name], place: tuple[Fraction, ...]) -> list[Series]:
    """One field is time. Any other whose values recur sets series apart."""
    parts = names[0].parts
    fields = [
        _Field(at, parts[at - 1], _values([name.parts[at] for name in names]))
        for at in range(1, len(parts), 2)
    ]
    fields = [field for field in fields if field.distinct > 1]
    if not fields:
        return [Series(name.path.name, [name.path], [], place) for name in names]
    recurring = [field for field in fields if 2 * field.distinct <= len(names) + 1]
    keys = [f for f in recurring if _CHANNEL.search(f.label) or _PLACE.search(f.label)]
    time = max([f for f in fields if f not in keys] or fields, key=lambda f: f.likeness_to_time)
    unique = time.distinct == len(names)
    keys += [f for f in recurring if not (unique and _STAMP in f.label)] if unique else fields
    if key := next((field for field in keys if field is not time), None):
        is_channel = _CHANNEL.search(key.label) or key.label in "_-. "
        groups = _group(sorted(zip(key.values, names, strict=True)), lambda pair: pair[0])
        return [
            series
            for group in groups
            for series in _split(
                [name for _, name in group], place if is_channel else (*place, group[0][0])
            )
        ]
    numbers, paths = zip(
        *sorted(zip(time.values, (n.path for n in names), strict=True)), strict=True
    )
    return [Series(_pattern(paths), list(paths), list(numbers), place, _STAMP in time.label)]


def _pattern(paths: Sequence[Path]) -> str:
    columns = zip(*(re.split(r"(\d+)", path.name) for path in paths), strict=False)
    return "".join(column[0] if len(set(column)) == 1 else "*" for column in columns)
