"""Running a tracker into a folder: checkpoints, the results, the run's record and its overlay."""

import concurrent.futures
import contextlib
import functools
import importlib.metadata
import signal
import threading
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax

from trackjax.analysis.labels import label_images
from trackjax.analysis.rules import Rules
from trackjax.errors import InputError, note
from trackjax.interface import Options
from trackjax.io.frames import FrameSource
from trackjax.io.runs.archive import ARCHIVE, write_archive
from trackjax.io.runs.mask_folder import MASKS, write_masks
from trackjax.io.runs.run_folder import RowLog, RunFolder
from trackjax.io.sequences import Recording, Sequence, find_sequences, is_data_set
from trackjax.io.threads import in_parallel
from trackjax.provenance import fingerprint
from trackjax.runner import collection, convoy, hosts, tables
from trackjax.runner.finished import ZONES, describe_input, finished_masks, zone_files
from trackjax.runner.pictures import (
    OCCUPANCY,
    OVERLAY,
    TRAJECTORIES,
    draw_overlay,
    plot_paths,
    prepare_to_plot,
    progress_bar,
)
from trackjax.runner.run import Run
from trackjax.runner.setup import (
    Setup,
    calibrate,
    check_marks,
    choose,
    for_sequence,
    given_paths,
    identity,
    load,
    open_source,
    option_files,
    require_one_video,
)
from trackjax.runner.shared import learn_once

CHECKPOINT_SECONDS = 5.0
_MOST_MEASURING = 3
"""Chunks whose rows and masks are measured at once."""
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
    sequences, data_set, outputs = find_sequences(path), is_data_set(path), outputs or Outputs()
    require_one_video(options, sequences)
    check_marks(options, sequences)
    Rules.among(vars(options))
    for sequence in sequences:  # so that a missing drawing stops the run before any work
        for_sequence(options, sequence.name)
    loaded = functools.cache(lambda: load(options))  # after the checks, since it may download
    together = data_set and options.job.measured
    given = given_paths(options)
    if together:
        collection.require_free(out, given, outputs.overwrite, bool(options.bin_seconds))
    shared = {}
    if options.one_detector and len(sequences) > 1:
        shared = learn_once(out, options, sequences, outputs.overwrite)
    failed, loading, stopped = [], threading.Lock(), threading.Event()

    @contextlib.contextmanager
    def surviving(name: str) -> Iterator[None]:
        try:
            yield
        except (InputError, PermissionError, FileNotFoundError) as error:
            if len(sequences) == 1:
                raise
            note(f"{name} failed: {error}")
            failed.append(name)

    def attempt(sequence: Sequence) -> dict[str, Any] | None:
        with surviving(sequence.name):
            source, checked = open_source(sequence, options)
        if sequence.name in failed:
            return None
        with loading:
            setup = loaded()._replace(options=checked)
        folder = out / sequence.name if data_set else out
        about = {"sequence": sequence.name} | describe_input(path)
        about["option_files"] = option_files(options)
        with surviving(sequence.name):
            return record_run(folder, setup, source, about, outputs, shared, stopped, given)
        return None

    with convoy.spread(attempt, sequences[share], choose(options).runtime) as records:
        try:
            yield from filter(None, records)
        finally:
            stopped.set()
    if together:
        collection.write_summary(out)
    if failed:
        count = len(sequences[share])
        raise InputError(f"{len(failed)} of {count} sequences failed: {', '.join(sorted(failed))}")
    if not sequences[share]:
        remedy = "if each has its own input, set TRACKJAX_PROCESSES=1"
        note(f"{describe_input(path)['input']} is left to other tasks; {remedy}")


def record_run(
    out: Path,
    setup: Setup,
    source: FrameSource,
    about: dict[str, Any],
    outputs: Outputs,
    shared: Mapping[str, bytes] | None = None,
    stopped: threading.Event | None = None,
    given: Iterable[Path] = (),
) -> dict[str, Any]:
    """Runs, resumes or skips one sequence, and returns its record, with `skipped` added.

    `shared` is what was learned from a whole data set. Another thread interrupts it by `stopped`.
    `given` are the paths that it reads besides the frames.
    """
    frames, zones, name = setup.options.frames, setup.options.zones, about["sequence"]
    if outputs.overlay and not source.rereadable:
        raise InputError("an overlay needs the frames again, and a camera's are not kept")
    claim = identity(setup) | {
        # No two recordings from a camera are the same.
        "input_fingerprint": source.fingerprint() if source.rereadable else uuid.uuid4().hex,
        "frame_slice": [frames.start, frames.stop, frames.step],
        "source_fps": source.fps,
        "shared_sha256": fingerprint(dict(shared)) if shared else None,
    }
    plotted = setup.options.job.measured
    results, extras = tables.table_names(setup), list(setup.tracker.runtime.files)
    if plotted:
        results.append(TRAJECTORIES)
        extras += [ARCHIVE, OCCUPANCY, *tables.FURTHER]
    if outputs.save_masks:
        results.append(MASKS)
    if zones is not None:
        results.append(ZONES)
    folder = RunFolder(out, claim, results, outputs.overwrite, extras, [*source.files, *given])
    # Other inputs may stay in the run, but these two would pass for the new tracks' own.
    folder.destination.require_no_input([OVERLAY, MASKS])
    with folder:
        overlay = outputs.overlay and not (folder.finished and (out / OVERLAY).exists())
        folder.require_free([OVERLAY] if overlay else [])
        if folder.finished:
            if overlay:
                with folder.adding(OVERLAY) as draft:
                    draw_overlay(draft, out, folder.earlier, source, finished_masks(out))
            return folder.earlier | {"skipped": True}

        if plotted:
            prepare_to_plot()
        calibration = calibrate(setup, source, shared or folder.kept())
        folder.keep(calibration.files)
        final = RowLog(folder.work / "final.npy")
        final.path.unlink(missing_ok=True)
        logs: Any = *folder.logs, final
        run, drafts = Run(setup, calibration, source, *logs), folder.drafts
        with contextlib.nullcontext() if source.rereadable else _ending_at_ctrl_c(source):
            fault = _scan(run, folder, name, outputs.save_masks, stopped)
        archive = run.archive()
        with concurrent.futures.ThreadPoolExecutor(1) as beside:
            packing = beside.submit(write_archive, drafts / ARCHIVE, archive) if plotted else None
            record = about | tables.write_tables(drafts, run, archive.rows, archive)
            record |= run.describe() | _speed(run.progress) | describe_machine()
            record["synthetic"] = outputs.synthetic
            tables.write_files(drafts, run.files() | zone_files(zones))
            if packing:
                plot_paths(drafts, claim | record, archive.picture, zones)
                record["archive_id"] = packing.result()
        if outputs.save_masks:
            write_masks(drafts, label_images(archive, archive.rows))
        if fault:
            folder.publish(record | {"error": str(fault)}, complete=False)
            raise fault
        if overlay:
            masks = label_images(archive, archive.rows)
            draw_overlay(drafts / OVERLAY, drafts, claim | record, source, masks)
        return folder.publish(record, complete=True) | {"skipped": False}


def describe_machine() -> dict[str, Any]:
    """The hardware and software, for a run's record."""
    return {
        "device": jax.devices()[0].device_kind,
        "versions": {package: importlib.metadata.version(package) for package in _PACKAGES},
    }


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


def _scan(
    run: Run, folder: RunFolder, name: str, needs_labels: bool, stopped: threading.Event | None
) -> InputError | None:
    """Tracks the frames after the last checkpoint. Returns the fault that ended them, if any."""
    leaves, stored = folder.resume()
    run.progress = progress = stored or {"count": 0, "seconds": 0.0, "compile_seconds": 0.0}
    most = _MOST_MEASURING if run.source.rereadable and hosts.has_spare_cores() else 1
    chunks = in_parallel(lambda chunk: (chunk, run.tables(chunk)), run.scan(None, leaves), most)
    done, saved = run.calibration.warm_up + progress["count"], time.perf_counter()
    with progress_bar(name, run.source, run.setup.options.frames, initial=done) as bar:
        previous = saved
        try:
            for chunk, made in chunks:
                if stopped and stopped.is_set():
                    raise KeyboardInterrupt
                run.add(chunk, made)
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
