"""Learning once for all the videos of a data set."""

from collections.abc import Iterator
from pathlib import Path

import filelock

from trackjax.analysis.rules import Rules
from trackjax.errors import InputError, note
from trackjax.interface import Options
from trackjax.io.footage.pixels import spread
from trackjax.io.frames import FrameSource
from trackjax.io.given.drawings import DRAWINGS
from trackjax.io.given.marks import marked_sequences
from trackjax.io.runs.run_folder import RECORD, RunFolder
from trackjax.io.sequences import Sequence
from trackjax.runner.setup import given_paths, identity, load, open_source, paths_among
from trackjax.runner.tables import write_files

SHARED = "one-detector"
_MOST_VIDEOS = 8


def learn_once(
    out: Path, options: Options, sequences: list[Sequence], overwrite: bool
) -> dict[str, bytes]:
    """The files that every run is calibrated with. Videos that are added later get the same."""
    setup = load(options)
    if setup.tracker.runtime.learn_once is None:
        raise InputError(f"the {setup.tracker.name} preset learns no detector to share")
    if any(sequence.name == SHARED for sequence in sequences):
        raise InputError(f"a video is named {SHARED}, as the detector's folder is; rename it")
    names = []

    def sources() -> Iterator[FrameSource]:
        faults = {}
        for index in _chosen(sequences, options):
            try:
                yield open_source(sequences[index], options)[0]
                names.append(sequences[index].name)
            except InputError as error:
                faults[sequences[index].name] = error
        if not names:  # as for a mistake in the options, which is the same in every video
            raise next(iter(faults.values()))
        for name, fault in faults.items():
            note(f"{name} is not learned from: {fault}")

    claim = identity(setup) | {"command": "learn", "pixels_per_mm": None, "zones": None}
    claim |= dict.fromkeys(Rules._fields)
    # A folder of drawings grows with the videos, and that must not change the detector.
    folders = [
        kind for kind in DRAWINGS if any(map(Path.is_dir, paths_among([options.own.get(kind)])))
    ]
    claim |= dict.fromkeys(folders, "one for each video")
    out.mkdir(parents=True, exist_ok=True)
    # The other tasks of a job wait for the first, where a second writer would be refused.
    waiting = filelock.FileLock(out / ".trackjax-learning")
    folder = RunFolder(out / SHARED, claim, [], overwrite, inputs=given_paths(options))
    with waiting, folder:
        if not folder.finished:
            files = setup.tracker.runtime.learn_once(
                setup.spec, setup.hparams, setup.weights, sources(), options
            )
            write_files(folder.drafts, files)
            folder.publish({"sequences": names}, complete=True)
        kept = (Path(name).name for name in folder.earlier["files"] if name != RECORD)
        return {name: (folder.path / name).read_bytes() for name in kept}


def _chosen(sequences: list[Sequence], options: Options) -> list[int]:
    """The videos to learn from: a few from all over the folder, and every one that has marks."""
    names = [sequence.name for sequence in sequences]
    marked = marked_sequences(options.own["marks"], names) if "marks" in options.own else set()
    few = spread(range(len(names)), _MOST_VIDEOS)
    return [index for index, name in enumerate(names) if index in few or name in marked]
