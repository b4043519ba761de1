"""Running a job into a folder: progress, checkpoints, the run's record and its overlay."""

import dataclasses
import importlib.metadata
import itertools
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import jax
import pandas as pd
from tqdm import tqdm

from trackjax.errors import InputError
from trackjax.io.atomic import refuse_existing, replacing
from trackjax.io.frames import FrameSource
from trackjax.io.results import read_csv_chunks
from trackjax.io.run_folder import RunFolder
from trackjax.runner.stream import Job, stream
from trackjax.viz.overlay import write_overlay

CHECKPOINT_SECONDS = 5.0
OVERLAY = "overlay.mp4"
_PACKAGES = ["trackjax", "jax", "jaxlib", "flax", "numpy", "av"]

Writer = Callable[[Path, Iterable[pd.DataFrame]], dict[str, Any]]
"""Given a folder and the raw rows, writes results; returns facts for run.json."""


def record_run(
    out: Path,
    source: FrameSource,
    identity: dict[str, Any],
    results: list[str],
    start: Callable[[], tuple[Job, Writer]],
    *,
    name: str,
    frames: slice = slice(None),
    overlay: bool = False,
    caption: str | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Runs, resumes or skips one sequence, and returns its record, with `skipped` added.

    `identity` holds `command` and whatever else decides the result, besides the source and the
    frames. `results` are the files that the writer makes, `tracks.csv` among them. `start` is
    called only if there is work to do, and must give the same job each time.
    """
    identity = identity | {
        "input_fingerprint": source.fingerprint(),
        "frame_slice": [frames.start, frames.stop, frames.step],
        "source_fps": source.fps,
    }
    with RunFolder(out, identity, results, overwrite) as folder:
        draw = overlay and not (folder.finished and (out / OVERLAY).exists())
        if draw and OVERLAY not in folder.earlier.get("files", []):
            refuse_existing(out / OVERLAY, overwrite=overwrite)
        if folder.finished:
            if draw:
                with replacing(out / OVERLAY) as draft:
                    _draw(draft, out, source, frames, name, caption)
                folder.adopt(OVERLAY)
            return folder.earlier | {"skipped": True}
        job, write = start()
        progress, fault = _track(folder, job, source, frames, name)
        record = _describe(name, source, frames, progress)
        record |= write(folder.drafts, folder.rows)
        if fault:
            folder.publish(record | {"error": str(fault)}, complete=False)
            raise fault
        if draw:
            _draw(folder.drafts / OVERLAY, folder.drafts, source, frames, name, caption)
        return folder.publish(record, complete=True) | {"skipped": False}


def _track(
    folder: RunFolder, job: Job, source: FrameSource, frames: slice, name: str
) -> tuple[dict[str, Any], InputError | None]:
    leaves, progress = folder.resume()
    if leaves is not None:
        job = dataclasses.replace(
            job, state=jax.tree.unflatten(jax.tree.structure(job.state), leaves)
        )
    progress = progress or {"count": 0, "seconds": 0.0, "compile_seconds": job.compile_seconds}
    fault = None
    tracked = itertools.islice(source.read(frames), job.warm_up, None)
    saved = previous = time.perf_counter()
    with _progress_bar(name, source, frames, initial=job.warm_up + progress["count"]) as bar:
        try:
            for chunk in stream(job, tracked, skip=progress["count"]):
                folder.rows.append(chunk.rows)
                now = time.perf_counter()
                progress.setdefault(
                    "first", int(chunk.indices[0]) - job.warm_up * (frames.step or 1)
                )
                progress["last"] = int(chunk.indices[-1])
                progress["count"] += len(chunk.indices)
                progress["compile_seconds"] += chunk.compile_seconds
                progress["seconds"] += now - previous - chunk.compile_seconds
                previous = now
                if now - saved >= CHECKPOINT_SECONDS:
                    folder.checkpoint(jax.tree.leaves(chunk.state), progress)
                    saved = now
                bar.update(len(chunk.indices))
        except InputError as error:
            if not progress["count"]:
                raise
            fault = error
    return progress, fault


def _describe(
    name: str, source: FrameSource, frames: slice, progress: dict[str, Any]
) -> dict[str, Any]:
    covered = [progress["first"], progress["last"] + 1, frames.step or 1]
    return {
        "sequence": name,
        "width": source.width,
        "height": source.height,
        "frames": covered,
        "frame_count": len(range(*covered)),
        "frames_per_second": round(progress["count"] / progress["seconds"], 2),
        "compile_seconds": round(progress["compile_seconds"], 2),
        **describe_machine(),
    }


def describe_machine() -> dict[str, Any]:
    """The hardware and software, for a run's record."""
    return {
        "device": jax.devices()[0].device_kind,
        "versions": {package: importlib.metadata.version(package) for package in _PACKAGES},
    }


def _draw(
    path: Path, run: Path, source: FrameSource, frames: slice, name: str, caption: str | None
) -> None:
    rate = source.fps and source.fps / (frames.step or 1)
    with _progress_bar(f"{name} overlay", source, frames, iterable=source.read(frames)) as images:
        write_overlay(path, images, read_csv_chunks(run / "tracks.csv"), rate, caption)


def _progress_bar(name: str, source: FrameSource, frames: slice, **options: Any) -> tqdm:
    total = source.length and len(range(source.length)[frames])
    return tqdm(desc=name, total=total, unit="frame", disable=None, leave=False, **options)
