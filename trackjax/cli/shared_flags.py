"""Flags that mean the same on every command that has them."""

import os
import re
from collections.abc import Callable
from typing import Any

from absl import flags

from trackjax.errors import InputError


class _PathParser(flags.ArgumentParser):
    """Shells leave the ~ in --out=~/run as it is."""

    def parse(self, argument: str) -> str:
        return os.path.expanduser(argument)  # noqa: PTH111 - a Path would drop a leading ./


def define_path(name: str, default: str | None, text: str, **options: Any) -> flags.FlagHolder:
    """`flags.DEFINE_string`, for a file or folder."""
    serializer = flags.ArgumentSerializer[str]()
    return flags.DEFINE(_PathParser(), name, default, text, serializer=serializer, **options)


class _DepthParser(flags.ArgumentParser):
    def parse(self, argument: str) -> int | str:
        if argument != "max" and not argument.isdecimal():
            raise ValueError("give a plane's number from 0, or max")
        return argument if argument == "max" else int(argument)


def _define_depth(name: str, default: None, text: str, **options: Any) -> flags.FlagHolder:
    serializer = flags.ArgumentSerializer[Any]()
    return flags.DEFINE(_DepthParser(), name, default, text, serializer=serializer, **options)


_FLAGS: list[tuple[str, Callable[..., object], object, str]] = [
    ("out", define_path, None, "Where to write."),
    ("preset", flags.DEFINE_string, "default", "'default' is our best; 'paper' is published."),
    ("set", flags.DEFINE_multi_string, [], "NAME=VALUE changes one setting; may repeat."),
    ("frames", flags.DEFINE_string, None, "A:B, a Python slice of the frames."),
    ("scale", flags.DEFINE_float, None, "Work on resized frames; output is in source pixels."),
    ("fps", flags.DEFINE_float, None, "Frames per second, in place of the video's own times."),
    ("pixels_per_mm", flags.DEFINE_float, None, "Add columns in millimetres."),
    ("frame_interval", flags.DEFINE_float, None, "Seconds between frames, in place of --fps."),
    ("um_per_pixel", flags.DEFINE_float, None, "A pixel's size; adds columns in microns too."),
    ("channel", flags.DEFINE_integer, None, "The channel to work in, from 0."),
    ("z", _define_depth, None, "A stack's plane, from 0, or max for its brightest projection."),
    ("seed", flags.DEFINE_integer, 0, "The same seed on the same CPU gives the same bytes."),
    ("filters", define_path, None, "A filter bank: a shipped name, or a file."),
    ("weights", define_path, None, "A file of network weights."),
    ("size", flags.DEFINE_integer, 16, "A filter's side in pixels."),
    ("box", flags.DEFINE_multi_string, [], "X,Y,W,H in the first frame, from 0; may repeat."),
    ("marks", define_path, None, "A CSV of boxes or clicks to learn from, as `review` saves it."),
    ("causal", flags.DEFINE_bool, False, "Use no later frame to track any frame, as when live."),
    ("object_size", flags.DEFINE_float, None, "The objects' length in pixels."),
    ("objects", flags.DEFINE_integer, None, "Keep this many objects, the best supported."),
    ("mask", define_path, None, "An image, painted where to track; or a folder, as for zones."),
    ("detector", define_path, None, "An earlier run's detector.safetensors, in place of learning."),
    ("detections", define_path, None, "Link your own: MOTChallenge rows, a CSV or label images."),
    (
        "regions",
        define_path,
        None,
        "An image of wells that no identity leaves; or a folder of them.",
    ),
    ("objects_per_region", flags.DEFINE_integer, None, "As --objects, in each of the regions."),
    ("divide", flags.DEFINE_bool, False, "Objects may divide. Daughters get a parent."),
    ("zones", define_path, None, "An image of zones, or a folder with one named after each video."),
    ("zone_name", flags.DEFINE_multi_string, [], "NUMBER=NAME or COLOUR=NAME; may repeat."),
    ("bin_seconds", flags.DEFINE_float, None, "Also write bins.csv: a summary of each stretch."),
    ("immobile_speed", flags.DEFINE_string, None, "Such as 20mm/s or 5px/s; else 0.25lengths/s."),
    ("immobile_seconds", flags.DEFINE_float, None, "The shortest bout of immobility; else 1."),
    ("contact_gap", flags.DEFINE_string, None, "Outlines this near, such as 3px or 5mm, touch."),
    ("one_detector", flags.DEFINE_bool, False, "Learn one detector for a whole folder of videos."),
    ("video", define_path, None, "The run's input, if it has moved."),
    ("exclude", flags.DEFINE_list, [], "Sequences to leave out, besides OTB's."),
    ("keep_otb", flags.DEFINE_bool, False, "Learn from sequences named as OTB-100's footage too."),
    ("overlay", flags.DEFINE_bool, False, "Also write overlay.mp4."),
    ("save_masks", flags.DEFINE_bool, False, "Also write masks/: a label image for each frame."),
    ("overwrite", flags.DEFINE_bool, False, "Replace a finished, unedited result, on success."),
]
_COMMON = ["preset", "set", "seed", "frames", "scale", "fps", "pixels_per_mm", "box"]
_COMMON += ["frame_interval", "um_per_pixel", "channel", "z"]
OPTIONS = {
    "track": [
        *_COMMON,
        "filters",
        "causal",
        "object_size",
        "objects",
        "mask",
        "marks",
        "detector",
        "detections",
        "regions",
        "objects_per_region",
        "divide",
    ],
    "follow": [*_COMMON, "weights"],
    "learn-filters": ["set", "seed", "frames", "scale", "size", "channel", "z"],
}
"""The flags that decide each command's result, which a sweep of it takes too."""
RULES = ["zone_name", "bin_seconds", "immobile_speed", "immobile_seconds", "contact_gap"]
"""The flags of `track` and `correct` that decide how the tracks are measured."""


def define(values: flags.FlagValues, *names: str) -> None:
    """Adds the named shared flags to a command."""
    for name, definer, default, text in _FLAGS:
        if name in names:
            definer(name, default, text, flag_values=values)


def keywords(values: flags.FlagValues, command: str) -> dict[str, Any]:
    """Those of a command's `OPTIONS` that were given, as the library takes them."""
    given: dict[str, Any] = {
        n: values[n].value for n in OPTIONS[command] if n in values and values[n].present
    }
    if "box" in given:
        given["box"] = list(map(parse_box, given["box"]))
    changes, frames = parse_settings(given.pop("set", [])), parse_frames(given.get("frames"))
    return given | {"changes": changes, "frames": frames}


def rule_keywords(values: flags.FlagValues) -> dict[str, Any]:
    """The `RULES`, as the library takes them."""
    given: dict[str, Any] = {name: values[name].value for name in RULES}
    names: dict[str, str] = {}
    for text in given.pop("zone_name"):
        zone, sign, name = text.partition("=")
        if not (zone.strip() and sign):
            raise InputError(f"--zone_name takes NUMBER=NAME or COLOUR=NAME, not {text!r}")
        if names.setdefault(zone.strip(), name) != name:
            raise InputError(f"--zone_name gives zone {zone} two names")
    return given | {"zone_names": names or None}


def required(values: flags.FlagValues, name: str) -> str:
    """The value of a flag that must be given."""
    if not values[name].value:
        raise InputError(f"--{name} is required")
    return str(values[name].value)


def parse_settings(assignments: list[str], flag: str = "--set") -> dict[str, str]:
    """The names and values of a flag such as `--set`."""
    for text in assignments:
        if "=" not in text:
            raise InputError(f"{flag} takes NAME=VALUE, not {text!r}")
    return {name.strip(): value for name, value in (text.split("=", 1) for text in assignments)}


def parse_box(text: str) -> list[float]:
    """The numbers of a `--box`."""
    try:
        x, y, width, height = map(float, re.split(r"\s*[,;\s]\s*", text.strip("()[] \t\r\n")))
    except ValueError:
        raise InputError(f"--box takes four numbers, X,Y,W,H, not {text!r}") from None
    return [x, y, width, height]


def spell_box(box: list[int]) -> str:
    return f"--box={','.join(map(str, box))}"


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
