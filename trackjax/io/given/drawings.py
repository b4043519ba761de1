"""Which drawing belongs to which video, and which name to which zone."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ImageColor

from trackjax.errors import InputError
from trackjax.io.folders import list_folder
from trackjax.io.footage.images import IMAGE_SUFFIXES
from trackjax.io.given.masks import Drawing, Labels, zone_colours
from trackjax.io.text import legible

DRAWINGS = ("zones", "regions", "mask")
_SAME_COLOUR = 130
"""The distance in RGB within which a paint may be meant. Programs differ this much on green."""


def drawing_for(given: Drawing, kind: str, sequence: str | None) -> Drawing:
    """The drawing itself or, from a folder, the one that is named after the sequence.

    `kind` is its flag's name, which may follow the sequence's, as in trial1_zones.png.
    """
    if not isinstance(given, str | os.PathLike):
        return given
    path = Path(given).expanduser()
    if not path.exists():
        raise InputError(f"{given}, which was given as --{kind}, does not exist")
    if not path.is_dir():
        return path
    if sequence is None:
        raise InputError(f"{given} is a folder, and these frames have no name to find in it")
    images = [p for p in list_folder(path) if p.suffix.lower() in {*IMAGE_SUFFIXES, ".npy"}]
    for stems in ([f"{sequence}{mark}{kind}" for mark in "_-. "], [sequence]):
        found = [image for image in images if legible(image.stem) in stems]
        if len(found) > 1:
            raise InputError(f"{found[0]} and {found[1]} are both the {kind} of {sequence}")
        if found:
            return found[0]
    raise InputError(
        f"{given} has no {kind} for {sequence}; add {sequence}.png or {sequence}_{kind}.png"
    )


def with_own_drawings(options: Mapping[str, Any], sequence: str | None) -> dict[str, Any]:
    """The options, with each of the `DRAWINGS` that they have as `drawing_for` gives it."""
    given = (kind for kind in DRAWINGS if options.get(kind) is not None)
    return {**options, **{kind: drawing_for(options[kind], kind, sequence) for kind in given}}


def name_zones(
    names: Mapping[str, str] | None, zones: Labels | None, drawing: Drawing | None
) -> dict[str, str] | None:
    """The names by their zones' numbers, from names by number or by a colour of the `drawing`."""
    if not names:
        return None
    if zones is None:
        raise InputError("zones can have names only with --zones")
    numbers, named = np.setdiff1d(zones, 0).tolist(), dict[int, str]()
    for key, name in names.items():
        if not (isinstance(name, str) and name.strip() and name.isprintable()):
            raise InputError(f"the name of zone {key} must be one line of text, not {name!r}")
        number = int(key) if key.isdecimal() else _painted(key, zones, drawing)
        if number not in numbers:
            listed = ", ".join(map(str, numbers))
            raise InputError(f"there is no zone {key} to name {name!r}; there are: {listed}")
        if number in named:
            raise InputError(f"zone {number} is named both {named[number]!r} and {name!r}")
        named[number] = name
    labels = [named.get(number, str(number)) for number in numbers]
    for name in named.values():
        if labels.count(name) > 1:
            raise InputError(f"two zones would be named {name!r}; paint them alike, to join them")
        if f"{name}_latency" in labels:
            raise InputError(f"zones named {name!r} and '{name}_latency' would share a column")
    return {str(number): named[number] for number in sorted(named)}


def _painted(colour: str, zones: Labels, drawing: Drawing | None) -> int:
    try:
        wanted = ImageColor.getrgb(colour)[:3]
    except ValueError:
        raise InputError(
            f"a zone is known by its number or its colour, such as red or #ff0000, not {colour!r}"
        ) from None
    if drawing is None:
        raise InputError(f"a run keeps its zones' numbers only; to name {colour}, give --zones too")
    paints = zone_colours(drawing, zones)
    distances = {zone: np.linalg.norm(paint - wanted) for zone, paint in paints.items()}
    nearest = min(distances, key=distances.__getitem__)
    if distances[nearest] > _SAME_COLOUR:
        listed = ", ".join("#{:02x}{:02x}{:02x}".format(*paint) for paint in paints.values())
        raise InputError(f"no zone is painted {colour}; their colours are: {listed}")
    return nearest
