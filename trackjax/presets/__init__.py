"""The trackers, by command and name. Their host stages import what they need when called."""

import dataclasses
from typing import Any

from trackjax import settings
from trackjax.errors import InputError
from trackjax.interface import Tracker
from trackjax.multi.preset import DEFAULT
from trackjax.presets import cactus, follow

TRACKERS: dict[tuple[str, str], Tracker] = {}


def register(tracker: Tracker) -> None:
    """Makes a tracker a preset of its command, in this process.

    The pure form knows a tracker by the class of its `spec`. So one that has another preset's class
    is given a subclass of its own, which `load_preset` hands out.
    """
    key, kind = (tracker.command, tracker.name), type(tracker.spec)
    if any(type(other.spec) is kind for name, other in TRACKERS.items() if name != key):
        own = type(kind.__name__, (kind,), {"__module__": kind.__module__})
        tracker = dataclasses.replace(tracker, spec=own(**settings.with_stages(tracker.spec)))
    TRACKERS[key] = tracker


def variant(name: str, base: str = "default", *, command: str = "track", **stages: Any) -> None:
    """Registers a copy of a preset with some stages replaced, and leaves that preset as it is.

    Args:
        name: What `preset=` is to call the copy.
        base: The preset to copy.
        command: The command that both belong to.
        stages: Fields of `Tracker`, such as `observe`, `update` or `link`.
    """
    if name == base:
        raise InputError(f"a variant of the {base} preset needs a name of its own")
    fields = [field.name for field in dataclasses.fields(Tracker)]
    if unknown := [stage for stage in stages if stage not in fields]:
        raise InputError(f"a tracker has no {unknown[0]!r}; it has: {', '.join(fields)}")
    register(dataclasses.replace(find(command, base), name=name, **stages))


def find(command: str, name: str) -> Tracker:
    """The `Tracker` that is the preset `name` of `command`."""
    if (command, name) not in TRACKERS:
        names = ", ".join(name for job, name in TRACKERS if job == command)
        raise InputError(f"unknown preset {name!r} of {command!r}; there are: {names or 'none'}")
    return TRACKERS[command, name]


def owner_of(spec: Any) -> Tracker:
    """The tracker that has settings of this class."""
    for tracker in TRACKERS.values():
        if type(tracker.spec) is type(spec):
            return tracker
    raise InputError(f"{type(spec)} is not the spec of a registered tracker")


for _each in (DEFAULT, cactus.PAPER, follow.DEFAULT, follow.PAPER, follow.PRECISE):
    register(_each)
