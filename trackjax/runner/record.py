"""Running a tracker into a folder: checkpoints, the results, the run's record and its overlay."""

import contextlib
import functools
import importlib.metadata
import signal
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
from tqdm import tqdm

from trackjax.errors import InputError, note
from trackjax.interface import Options
from trackjax.io.atomic import refuse_existing, replacing
from trackjax.io.folders import describe_run
from trackjax.io.frames import FrameSource
from trackjax.io.mask_folder import MASKS, Makers, read_masks, write_masks
from trackjax.io.results import read_csv_chunks
from trackjax.io.run_folder import RowLog, RunFolder
from trackjax.io.sequences import Recording, find_sequences, is_data_set
from trackjax.runner import tables
from trackjax.runner.run import Run
from trackjax.runner.setup import Setup, calibrate, identity, load, open_source, require_one_video
from trackjax.runner.stream import scan
from trackjax.viz.overlay import write_overlay

CHECKPOINT_SECONDS = 5.0
OVERLAY, TRAJECTORIES = "overlay.mp4", "trajectories.png"
_PACKAGES = ["trackjax", "jax", "jaxlib", "flax", "numpy", "av"]


class Outputs(NamedTuple):
    """What is asked for besides the tables. None of it changes the tracks."""

    overlay: bool = False
    save_masks: bool = False
    overwrite: bool = False
    synthetic: bool = False
    """Whether to say, in the record and the pictures, that the video was rendered."""


def run_to_folder(
    path: Recording,
    out: Path,
    options: Options,
    outputs: Outputs | None = None,
    share: slice = slice(None),
) -> Iterator[dict[str, Any]]:
    """Runs, resumes or skips a `share` of the sequences under `path`, and yields their records.

    A sequence that fails gets a note, and the error comes once the others are done.
    """
    sequences, data_set = find_sequences(path), is_data_set(path)
    require_one_video(options, sequences)
    loaded = functools.cache(lambda: load(options))  # after the checks, since it may download
    failed = []

    @contextlib.contextmanager
    def surviving(name: str) -> Iterator[None]:
        try:
            yield
        except (InputError, PermissionError, FileNotFoundError) as error:
            if len(sequences) == 1:
                raise
            note(f"{name} failed: {error}")
            failed.append(name)

    for sequence in sequences[share]:
        with surviving(sequence.name):
            source, checked = open_source(sequence, options)
        if sequence.name in failed:
            continue
        setup, folder = loaded()._replace(options=checked), out / sequence.name if data_set else out
        about = {"sequence": sequence.name, "input": _spell(path)}
        with surviving(sequence.name):
            yield record_run(folder, setup, source, about, outputs or Outputs())
    if failed:
        count = len(sequences[share])
        raise InputError(f"{len(failed)} of {count} sequences failed: {', '.join(failed)}")
    if not sequences[share]:
        remedy = "if each has its own input, set TRACKJAX_PROCESSES=1"
        note(f"{_spell(path)} is left to other tasks; {remedy}")


def record_run(
    out: Path, setup: Setup, source: FrameSource, about: dict[str, Any], outputs: Outputs
) -> dict[str, Any]:
    """Runs, resumes or skips one sequence, and returns its record, with `skipped` added."""
    frames, name = setup.options.frames, about["sequence"]
    if outputs.overlay and not source.rereadable:
        raise InputError("an overlay needs the frames again, and a camera's are not kept")
    claim = identity(setup) | {
        "input_fingerprint": _fingerprint(
            source, name, {} if outputs.overwrite else describe_run(out)
        ),
        "frame_slice": [frames.start, frames.stop, frames.step],
        "source_fps": source.fps,
    }
    plotted = setup.options.command == "track"
    results = tables.table_names(setup) + [TRAJECTORIES] * plotted + [MASKS] * outputs.save_masks

    written = {(out / each).resolve() for each in [*results, OVERLAY, MASKS]}
    given = (value for value in setup.options.own.values() if isinstance(value, str | Path))
    for file in [*source.files, *map(Path, given)]:
        if not written.isdisjoint([file.resolve(), file.resolve().parent]):
            raise InputError(
                f"{file} is the input, and this run could replace it; choose another --out"
            )

    def draw(path: Path, run: Path, makers: Makers) -> None:
        rate = source.fps and source.fps / (frames.step or 1)
        caption = "synthetic" if outputs.synthetic else None
        with _progress_bar(f"{name} overlay", source, frames, iterable=source.read(frames)) as each:
            rows = read_csv_chunks(run / "tracks.csv")
            masks = (make() for _, make in makers)
            write_overlay(path, each, rows, rate, caption, masks, source.pixel_aspect)

    with RunFolder(out, claim, results, outputs.overwrite, setup.tracker.files) as folder:
        overlay = outputs.overlay and not (folder.finished and (out / OVERLAY).exists())
        if overlay and OVERLAY not in folder.earlier.get("files", []):
            refuse_existing(out / OVERLAY, overwrite=outputs.overwrite)
        if folder.finished:
            if overlay:
                with replacing(out / OVERLAY) as draft:
                    draw(draft, out, read_masks(out))
                folder.adopt(OVERLAY)
            if claim["input_fingerprint"] != source.fingerprint():
                note(
                    f"{out} is a run of 0.2.0, which recorded only samples of its input. They "
                    "match; if this is another recording all the same, pass --overwrite"
                )
            return folder.earlier | {"skipped": True}

        calibration = calibrate(setup, source, folder.kept())
        folder.keep(calibration.files)
        logs = folder.rows, folder.labels, RowLog(folder.work / "identities.npy")
        logs[-1].path.unlink(missing_ok=True)
        run, drafts = Run(setup, calibration, source, *logs), folder.drafts
        with contextlib.nullcontext() if source.rereadable else _ending_at_ctrl_c(source):
            fault = _scan(run, folder, name, outputs.save_masks)
        record = about | tables.write_tables(drafts, setup, run.final_rows())
        record |= run.describe() | _speed(run.progress) | describe_machine()
        record["synthetic"] = outputs.synthetic
        tables.write_files(drafts, run.files())
        if plotted:
            _plot(run, drafts, name + " (synthetic)" * outputs.synthetic)
        if outputs.save_masks:
            write_masks(drafts, run.label_images())
        if fault:
            folder.publish(record | {"error": str(fault)}, complete=False)
            raise fault
        if overlay:
            draw(drafts / OVERLAY, drafts, run.label_images())
        return folder.publish(record, complete=True) | {"skipped": False}


def describe_machine() -> dict[str, Any]:
    """The hardware and software, for a run's record."""
    return {
        "device": jax.devices()[0].device_kind,
        "versions": {package: importlib.metadata.version(package) for package in _PACKAGES},
    }


def _spell(path: Recording) -> str | list[str]:
    paths = list(map(str, path)) if isinstance(path, list) else [str(path)]
    return paths if len(paths) > 1 else paths[0]


def _fingerprint(source: FrameSource, name: str, earlier: dict[str, Any]) -> str:
    """What identifies the input, as the `earlier` run in the folder would have recorded it."""
    if not source.rereadable:
        return uuid.uuid4().hex  # no two recordings from a camera are the same
    read_alike = source.channel is None and source.pixel_aspect == 1
    if earlier.get("complete") and earlier.get("sequence") == name and read_alike:
        sampled = source.sampled_fingerprint()
        if earlier.get("input_fingerprint") == sampled:
            return sampled
    return source.fingerprint()


@contextlib.contextmanager
def _ending_at_ctrl_c(source: FrameSource) -> Iterator[None]:
    """A camera has no end of its own. A second Ctrl-C interrupts as usual."""

    def end(*_: object) -> None:
        source.stop()
        signal.signal(signal.SIGINT, usual)

    usual = signal.signal(signal.SIGINT, end)
    try:
        note("recording; press Ctrl-C to finish and write the results")
        yield
    finally:
        signal.signal(signal.SIGINT, usual)


def _scan(run: Run, folder: RunFolder, name: str, needs_labels: bool) -> InputError | None:
    """Tracks the frames after the last checkpoint. Returns the fault that ended them, if any."""
    leaves, stored = folder.resume()
    run.progress = progress = stored or {"count": 0, "seconds": 0.0, "compile_seconds": 0.0}
    chunks = scan(run.setup, run.calibration, run.source, None, leaves, progress["count"])
    done, saved = run.calibration.warm_up + progress["count"], time.perf_counter()
    with _progress_bar(name, run.source, run.setup.options.frames, initial=done) as bar:
        previous = saved
        try:
            for chunk in chunks:
                run.add(chunk)
                if needs_labels and not run.has_labels:
                    break
                now = time.perf_counter()
                progress["compile_seconds"] += chunk.compile_seconds
                progress["seconds"] += now - previous - chunk.compile_seconds
                previous = now
                if now - saved >= CHECKPOINT_SECONDS and run.source.rereadable:
                    folder.checkpoint(jax.tree.leaves(chunk.state), progress)
                    saved = now
                bar.update(len(chunk.indices))
        except InputError as error:
            if not progress["count"]:
                raise
            return error
    if needs_labels and not run.has_labels:
        raise InputError(f"the {run.setup.tracker.name} preset gives no masks to save here")
    return None


def _speed(progress: dict[str, Any]) -> dict[str, float]:
    return {
        "frames_per_second": round(progress["count"] / progress["seconds"], 2),
        "compile_seconds": round(progress["compile_seconds"], 2),
    }


def _plot(run: Run, folder: Path, title: str) -> None:
    from trackjax.viz.trajectories import plot_trajectories  # matplotlib is slow to import

    plot_trajectories(
        folder / TRAJECTORIES,
        run.source.first_image(run.setup.options.frames),
        read_csv_chunks(folder / "tracks.csv"),
        f"{title}, {'causal' if run.setup.causal else 'looking ahead'}",
        run.setup.options.pixels_per_mm,
        run.source.pixel_aspect,
    )


def _progress_bar(name: str, source: FrameSource, frames: slice, **options: Any) -> tqdm:
    total = source.length and len(range(source.length)[frames])
    return tqdm(desc=name, total=total, unit="frame", disable=None, leave=False, **options)
