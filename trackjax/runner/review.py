"""Writing a run's review page, and keeping it true when the run is corrected."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from trackjax.analysis.corrections import find_stretches
from trackjax.analysis.moments import find_moments
from trackjax.io.given import corrections, marks
from trackjax.io.given.corrections import Correction
from trackjax.io.runs.run_folder import RunFolder
from trackjax.io.text import legible
from trackjax.runner import collection
from trackjax.runner.finished import FOOTAGE, REVIEW, Finished
from trackjax.runner.pictures import progress_bar
from trackjax.viz import footage
from trackjax.viz.palette import identity_colour
from trackjax.viz.review import review_page, with_applied

MOST_EMBEDDED = 16 * 2**20
"""The bytes of video that the page holds itself, so that it can still be sent by mail."""
_SPARE_COLOURS = 200
"""For the identities that splits will make."""


def write_review(path: Path, most: int, video: str | None, overwrite: bool) -> dict[str, Any]:
    """Writes the page, and a long video's frames beside it. Returns what the page shows."""
    Finished.open(path)  # before a lock is left in what may be no run
    with RunFolder.amend(path, overwrite) as folder:
        run = Finished.open(path)
        folder.require_free([REVIEW, FOOTAGE])
        embedded = b""
        # Tracking again removes it, so one that is there has this run's frames.
        if not (FOOTAGE in run.record["files"] and (path / FOOTAGE).exists()):
            embedded = _write_footage(run, video, folder)
        data = gather(run, most)
        with folder.adding(REVIEW) as draft:
            page = review_page(data, run.corrections.values(), embedded)
            draft.write_text(page, "utf-8", newline="\n")
    return data


def _write_footage(run: Finished, video: str | None, folder: RunFolder) -> bytes:
    """Returns a short video's bytes. A long one is added to the run."""
    source, frames, file = run.video(video), slice(*run.record["frames"]), folder.drafts / FOOTAGE
    with progress_bar("review", source, frames, iterable=source.read(frames)) as each:
        footage.write_footage(file, each, run.archive.size)
    if file.stat().st_size <= MOST_EMBEDDED:
        return file.read_bytes()
    with folder.adding(FOOTAGE) as draft:
        file.rename(draft)
    return b""


def renew_review(run: Finished, drafts: Path, applied: Iterable[Correction]) -> None:
    """Drafts the run's page with these corrections, if it has one that can take them."""
    if REVIEW in run.record["files"] and (run.folder / REVIEW).is_file():
        page = with_applied((run.folder / REVIEW).read_text("utf-8", "replace"), applied)
        if page:
            (drafts / REVIEW).write_text(page, "utf-8", newline="\n")


def gather(run: Finished, most: int) -> dict[str, Any]:
    """What the page shows. It has the uncorrected tracks, and makes the corrections itself.

    There is no path among it, since the page is sent to others.
    """
    archive, record, frames = run.archive, run.record, run.archive.frames
    moments = find_moments(archive.rows, frames.step, archive.size)
    stretches = find_stretches(archive.rows, frames.step)
    identities = range(stretches["id"].to_numpy().max(initial=0) + _SPARE_COLOURS)
    sentences = record.get("doubts", [])
    doubt_frames = record.get("doubt_frames") or [[] for _ in sentences]
    return {
        "name": legible(run.folder.resolve().name),
        "sequence": record.get("sequence"),
        "oneOfSeveral": collection.has_summary(run.folder.resolve().parent),
        "id": record["archive_id"],
        "input": record.get("input_fingerprint"),
        "headers": {"corrections": corrections.HEADER, "marks": marks.HEADER},
        "frames": {"first": frames.start, "step": frames.step, "count": len(frames)},
        "size": archive.size,
        "aspect": record["pixel_aspect"],
        "video": {
            "file": FOOTAGE,
            "rate": footage.RATE,
            "scale": footage.video_scale(archive.size),
        },
        "divides": "parent" in next(iter(archive.rows)),
        "learns": "detector" in record,
        "linked": bool(record.get("detections")),
        "colours": ["#{:02x}{:02x}{:02x}".format(*identity_colour(each)) for each in identities],
        "stretches": stretches[["id", "first", "last", "region", "parent"]].to_numpy().tolist(),
        "blocks": footage.pack_blocks(archive.rows),
        "found": len(moments),
        "moments": moments[:most].to_dict("records"),
        "doubts": list(zip(sentences, doubt_frames, strict=True)),
        "examples": record.get("calibration", {}).get("example_boxes", []),
        "marks": record.get("marks"),
    }
