"""The trackers, by command and name. Their host stages import what they need when called."""

from typing import Any

from trackjax.errors import InputError
from trackjax.interface import Tracker
from trackjax.multi.preset import DEFAULT
from trackjax.presets import cactus, follow

TRACKERS: dict[tuple[str, str], Tracker] = {}


def register(tracker: Tracker) -> None:
    """Makes a tracker a preset of its command, in this process."""
    TRACKERS[tracker.command, tracker.name] = tracker


def find(command: str, name: str) -> Tracker:
    """The preset of that name."""
    if (command, name) not in TRACKERS:
        names = ", ".join(name for job, name in TRACKERS if job == command)
        raise InputError(f"unknown preset {name!r} of {command!r}; there are: {names or 'none'}")
    return TRACKERS[command, name]


def owner_of(spec: Any) -> Tracker:
    """The tracker that has settings of this class."""
    owners = [tracker for tracker in TRACKERS.values() if type(tracker.spec) is type(spec)]
    if len({(each.init, each.observe, each.update) for each in owners}) != 1:
        raise InputError(f"{type(spec)} must be the spec of one registered tracker")
    return owners[0]


for _each in (DEFAULT, cactus.PAPER, follow.DEFAULT, follow.PAPER, follow.PRECISE):
    register(_each)
