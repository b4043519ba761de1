"""Finding any tracker's result for a sequence, and what its run says about itself."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trackjax.errors import InputError
from trackjax.io.rows import read_text
from trackjax.io.runs.ctc import RESULT_TABLE
from trackjax.io.runs.run_folder import require_readable
from trackjax.io.sequences import Sequence
from trackjax.io.text import legible

_RUN_FILES = ("tracks.txt", "tracks.csv", "boxes.txt")


@dataclass(frozen=True)
class ResultFile:
    """A file of boxes. The other fields come from run.json, and are None without one."""

    path: Path
    frames: range | None = None
    """The source frames that the run covered."""
    preset: str | None = None
    causal: bool | None = None
    synthetic: bool | None = None
    origin: float | None = None
    """The coordinate of the image's corner in a `follow` run's boxes."""


def find_result(
    result: Path, sequence: Sequence, alone: bool, oriented: bool = False
) -> ResultFile:
    """The sequence's result in a file, a run, a folder of runs or a folder of <sequence>.txt.

    `alone` says that no other sequence is scored, so that `result` need not name this one.
    `oriented` prefers a run's oriented boxes to its upright ones.
    """
    if not result.exists():
        raise InputError(f"{result} does not exist")
    if sequence.has_one_target:
        names = ["boxes.txt"]
    else:
        names = ["tracks.csv", "tracks.txt"] if oriented else ["tracks.txt", "tracks.csv"]
    place = _entry(result, sequence) if result.is_dir() else None
    if place is None and not alone:
        raise InputError(f"{result} has no result for {sequence.name}; every sequence needs one")
    place = place or result
    if place.is_file():
        in_run = place.name.replace(".partial", "") in _RUN_FILES
        return _with_record(place, place.parent, sequence) if in_run else ResultFile(place)
    names.append(f"{sequence.name}_001.txt")  # as the got10k toolkit names its first repetition
    path = next((place / name for name in names if (place / name).is_file()), place / names[0])
    found = _with_record(path, place, sequence)
    if not path.is_file():
        raise InputError(f"{place} has no {names[0]}, nor a result named after {sequence.name}")
    return found


def find_cell_result(result: Path, sequence: Sequence, alone: bool) -> ResultFile | None:
    """The sequence's res_track.txt, or the tracks.csv of its run, if that saved its masks."""
    if not result.exists():
        raise InputError(f"{result} does not exist")
    places: list[Path | None] = []
    if result.is_dir():
        places += [result / f"{sequence.name}_RES", _entry(result, sequence)]
        if alone:
            places.append(result)
    if alone and result.name in ("masks", *_RUN_FILES, RESULT_TABLE):
        places.append(result.parent)
    for place in filter(None, places):
        if (place / RESULT_TABLE).is_file():
            return ResultFile(place / RESULT_TABLE)
        if (place / "masks").is_dir() and (place / "tracks.csv").is_file():
            return _with_record(place / "tracks.csv", place, sequence)
    return None


def _entry(folder: Path, sequence: Sequence) -> Path | None:
    """Collections spell one name Jogging-1, Jogging.1 and jogging_1."""
    entries = {
        path: legible(path.name if path.is_dir() else path.stem)
        for path in sorted(folder.iterdir())
        if (path.is_dir() or path.suffix.lower() in (".txt", ".csv"))
        and path.name not in _RUN_FILES
        and not (sequence.truth and _holds_truth(path, sequence.truth))
    }
    wanted = "human4" if sequence.name == "Human4-2" else None  # OTB scores its one target only
    found = [path for path, name in entries.items() if name == sequence.name] or [
        path for path, name in entries.items() if _loose(name) in (_loose(sequence.name), wanted)
    ]
    if len(found) > 1:
        raise InputError(f"{found[0]} and {found[1]} are both results for {sequence.name}")
    return found[0] if found else None


def _holds_truth(path: Path, truth: Path) -> bool:
    """True of a sequence kept inside its run's folder, unless the run was written into it."""
    inside = truth.resolve().is_relative_to(path.resolve())
    return inside and not any((path / name).is_file() for name in _RUN_FILES)


def _loose(name: str) -> str:
    return re.sub(r"[._]", "-", name.casefold())


def _with_record(path: Path, folder: Path, sequence: Sequence) -> ResultFile:
    record_path = folder / "run.json"
    if not record_path.is_file():
        return ResultFile(path)
    try:
        record = json.loads(read_text(record_path))
        require_readable(record, folder)
        if not record["complete"]:
            raise InputError(f"{folder} is an incomplete run; finish it before scoring it")
        command, frames = record["command"], range(*record["frames"])
        if frames.start < 0 or frames.step < 0:
            raise ValueError(frames)
        origin = float(record["box_origin"]) if "box_origin" in record else None
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError):
        raise InputError(f"{record_path} is damaged, or was not written by trackjax") from None
    if (command == "follow") != sequence.has_one_target:
        objects = "one target" if sequence.has_one_target else "many objects"
        raise InputError(f"{folder} is a `{command}` run, but {sequence.name} annotates {objects}")
    kinds = {"preset": str, "causal": bool, "synthetic": bool}
    facts: Any = {n: record[n] for n, kind in kinds.items() if isinstance(record.get(n), kind)}
    return ResultFile(path, frames, origin=origin, **facts)
