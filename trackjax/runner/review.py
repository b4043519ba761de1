"""Writing a run's review page."""

import shlex
from pathlib import Path
from typing import Any

from trackjax.analysis.corrections import find_stretches
from trackjax.analysis.moments import find_moments
from trackjax.io.corrections import HEADER
from trackjax.io.run_folder import RunFolder
from trackjax.io.text import legible
from trackjax.runner.finished import Finished
from trackjax.runner.pictures import progress_bar
from trackjax.viz.clips import cut_clips, plan_clips
from trackjax.viz.palette import identity_colour
from trackjax.viz.review import review_page

REVIEW = "review.html"


def write_review(
    path: Path, most: int, video: str | None, overwrite: bool
) -> tuple[Path, int, int]:
    """Returns the page, the number of moments on it, and the number that were found."""
    Finished.open(path)  # before a lock is left in what may be no run
    with RunFolder.amend(path, overwrite) as folder, folder.adding(REVIEW) as draft:
        data = gather(Finished.open(path), most, video)
        draft.write_text(review_page(data), "utf-8", newline="\n")
    return path / REVIEW, len(data["moments"]), data["found"]


def gather(run: Finished, most: int, video: str | None) -> dict[str, Any]:
    """What the page shows. It has the uncorrected tracks, and makes the corrections itself."""
    source, archive, corrections = run.video(video), run.archive, run.corrections.values()
    frames = archive.frames
    moments = find_moments(archive.rows, frames.step, archive.size)
    clips = plan_clips(moments[:most], archive.rows, frames, archive.size)
    tracked = slice(frames.start, frames.stop, frames.step)
    with progress_bar("review", source, tracked, iterable=source.read(tracked)) as each:
        cut_clips(clips, each)
    stretches = find_stretches(archive.rows, frames.step)
    identities = {*stretches["id"].tolist(), *(each.other_id for each in corrections)}
    name = legible(run.folder.resolve().name)  # and no path, since the page is sent to others
    return {
        "name": name,
        "folder": shlex.quote(name),
        "id": run.record["archive_id"],
        "header": HEADER,
        "step": frames.step,
        "divides": "parent" in next(iter(archive.rows)),
        "colours": {each: f"rgb{identity_colour(each)}" for each in sorted(identities)},
        "stretches": stretches[["id", "first", "last", "region"]].to_numpy().tolist(),
        "corrections": [each._asdict() for each in corrections],
        "found": len(moments),
        "moments": clips,
    }
