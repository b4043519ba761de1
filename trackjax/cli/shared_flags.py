"""Flags that mean the same on every command that has them."""

import functools
from collections.abc import Callable

from absl import flags

from trackjax.errors import InputError

_DEFINITIONS: dict[str, Callable[..., object]] = {
    name: functools.partial(define, name, default, help=text)
    for name, define, default, text in [
        ("out", flags.DEFINE_string, None, "Where to write."),
        ("preset", flags.DEFINE_string, "default", "'default' is our best; 'paper' is published."),
        ("set", flags.DEFINE_multi_string, [], "NAME=VALUE changes one setting; may repeat."),
        ("frames", flags.DEFINE_string, None, "A:B, a Python slice of the frames."),
        ("scale", flags.DEFINE_float, None, "Work on resized frames; output is in source pixels."),
        ("fps", flags.DEFINE_float, None, "Frames per second, in place of the video's own times."),
        ("pixels_per_mm", flags.DEFINE_float, None, "Add columns in millimetres."),
        ("seed", flags.DEFINE_integer, 0, "The same seed on the same CPU gives the same bytes."),
        ("filters", flags.DEFINE_string, None, "A filter bank: a shipped name, or a file."),
        ("weights", flags.DEFINE_string, None, "A file of network weights."),
        ("exclude", flags.DEFINE_list, [], "Sequences to leave out; 'otb' means its overlaps."),
        ("overlay", flags.DEFINE_bool, False, "Also write overlay.mp4."),
        ("overwrite", flags.DEFINE_bool, False, "Replace a finished result, on success."),
    ]
}


def define(values: flags.FlagValues, *names: str) -> None:
    """Adds the named shared flags to a command."""
    for name in names:
        _DEFINITIONS[name](flag_values=values)


def required(values: flags.FlagValues, name: str) -> str:
    """The value of a flag that must be given."""
    if not values[name].value:
        raise InputError(f"--{name} is required")
    return values[name].value


def parse_settings(assignments: list[str]) -> dict[str, str]:
    """The names and values of `--set`."""
    for text in assignments:
        if "=" not in text:
            raise InputError(f"--set takes NAME=VALUE, not {text!r}")
    return {name.strip(): value for name, value in (text.split("=", 1) for text in assignments)}


def parse_frames(text: str | None) -> slice:
    """The slice that `--frames` spells."""
    if text is None:
        return slice(None)
    try:
        parts = [int(part) if part.strip() else None for part in text.split(":")]
    except ValueError:
        parts = []
    if len(parts) not in (2, 3):
        raise InputError(f"--frames takes A:B or A:B:STEP in whole numbers, not {text!r}")
    return slice(*parts)
