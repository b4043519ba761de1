"""The input and the options of a finished run, for tracking its video again."""

from pathlib import Path
from typing import Any

from trackjax import settings
from trackjax.analysis.rules import Rules
from trackjax.errors import InputError, note
from trackjax.io.checks import open_sequence
from trackjax.io.sequences import Recording, Sequence, find_sequences, is_data_set
from trackjax.presets import find
from trackjax.runner.finished import Finished
from trackjax.units import resolve_units

_PLAIN = ["preset", "seed", "scale", "pixels_per_mm", "microns", "channel", "z", "object_size"]
_PLAIN += ["objects", "objects_per_region", "divide"]
_FILES = ["mask", "regions", "detector", "detections", "marks"]
_NOT_WITH_MARKS = ["detections", "causal"]


def recall(
    folder: Path, moved: list[str], keywords: dict[str, Any]
) -> tuple[Recording, dict[str, Any]]:
    """The run's video, unless it has `moved`, and its keywords with these given over them."""
    run = Finished.open(folder)
    record = run.record
    path, sequence = run.sequence(moved, "give its path as track's INPUT")
    given = resolve_units(keywords)
    earlier = {name: record.get(name) for name in _PLAIN} | Rules.among(record).given()
    earlier |= {"box": record.get("boxes"), "zones": run.zones()}
    earlier |= {"causal": record["causal"] and find("track", record["preset"]).link is not None}
    if (
        record["source_fps"]
        != open_sequence(sequence, None, record["channel"], record.get("z")).fps
    ):
        earlier["fps"] = record["source_fps"]
    files = record.get("option_files", {})
    # In a folder of videos, this one may have had no marks.
    earlier |= {name: files.get(name) for name in _FILES if record.get(name)}
    earlier["filters"] = files.get("filters")
    for name in _NOT_WITH_MARKS if "marks" in given else ():
        if record.get(name) and name in earlier:
            note(f"--{name} is left out, since marks are for learning a detector")
            del earlier[name]
    for name in _FILES:
        if name in earlier and not (earlier[name] or name in given):
            raise InputError(f"{folder} does not say where its {name} came from; give --{name}")
    if given["frames"] == slice(None):
        given["frames"] = slice(*record.get("frame_slice", record["frames"]))
    given["changes"] = _changed_settings(record) | given["changes"]
    return _path_of(sequence, path), earlier | given


def _changed_settings(record: dict[str, Any]) -> dict[str, Any]:
    tracker = find("track", record["preset"])
    usual = settings.as_dict(tracker.spec, tracker.hparams, tracker.linking)
    asked = usual.keys() - set(record["automatic"])
    used = record["settings"].items()
    return {name: value for name, value in used if name in asked and value != usual[name]}


def _path_of(sequence: Sequence, path: Recording) -> Recording:
    """The path that gives this sequence alone, where `path` may hold others too."""
    if not is_data_set(path):
        return path
    first = Path(str(sequence.frames[0] if isinstance(sequence.frames, list) else sequence.frames))
    for candidate in [first, *first.parents[:2]]:
        if not is_data_set(candidate) and find_sequences(candidate) == [sequence]:
            return candidate
    raise InputError(f"{sequence.name} has no folder of its own; track {path} again as a whole")
