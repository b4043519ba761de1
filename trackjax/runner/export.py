"""Writing a finished run for another tool, whole or not at all."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from trackjax.analysis.exports import find_parents, write_ctc, write_poses
from trackjax.analysis.graph import require_geff, write_geff
from trackjax.analysis.labels import label_images
from trackjax.errors import InputError
from trackjax.io.destination import Destination, visible
from trackjax.io.runs.ctc import RESULT_TABLE
from trackjax.io.runs.mask_folder import MASK_NAME
from trackjax.io.runs.results import read_csv_chunks
from trackjax.io.runs.run_folder import read_finished
from trackjax.runner.finished import Finished


def to_ctc(folder: Path, out: Path, overwrite: bool) -> str:
    """Returns what to tell the user."""
    run = Finished.open(folder)
    if run.archive.cover is None:
        raise InputError(f"{folder} has no masks, which this format needs; its tracker gave none")
    if out.is_file():
        raise InputError(f"{out} is a file; this format takes a folder")
    destination = Destination(out, _own_files(folder, run.record))
    earlier = [path.name for path in visible(out)]
    if not all(name == RESULT_TABLE or MASK_NAME.fullmatch(name) for name in earlier):
        raise InputError(f"{out} holds what no export made there; choose another --out")
    if not overwrite:
        destination.require_free(earlier, overwrite)
    with destination.drafting(overwrite, stale=earlier) as drafts:
        rows = run.rows()
        write_ctc(drafts, lambda: label_images(run.archive, rows), find_parents(rows))
    frames = run.archive.frames
    return f"wrote {out}: {len(frames)} label images, of which the first is frame {frames[0]}"


def to_movement(folder: Path, out: Path, overwrite: bool) -> str:
    """Returns what to tell the user."""
    record = read_finished(folder, "track")
    if out.suffix != ".csv":
        raise InputError(f"movement reads this format only from a .csv file, not from {out}")
    if not record["tracks"]:
        raise InputError(f"{folder} has no tracks to export")
    destination = Destination(out.parent, _own_files(folder, record))
    destination.require_no_input([out.name])
    frames, rate = range(*record["frames"]), record.get("source_fps")
    with destination.drafting(overwrite) as drafts:
        aspect = record.get("pixel_aspect", 1.0)
        write_poses(drafts / out.name, folder / "tracks.csv", frames, aspect)
    fps = f", fps={rate / frames.step:g}" if rate else ""
    return f'wrote {out}; movement.io.load_dataset({str(out)!r}, "DeepLabCut"{fps}) reads it'


def to_geff(folder: Path, out: Path, overwrite: bool) -> str:
    """Returns what to tell the user."""
    record = read_finished(folder, "track")
    rows = read_csv_chunks(folder / "tracks.csv")
    save_geff(out, rows, record, overwrite, _own_files(folder, record))
    return f"wrote {out}; geff.read({str(out)!r}) reads it"


def save_geff(
    out: Path,
    rows: Iterable[pd.DataFrame],
    record: dict[str, Any],
    overwrite: bool,
    inputs: Iterable[Path] = (),
) -> None:
    """Writes blocks of `tracks.csv` as one folder, which appears when it is whole."""
    require_geff()
    if not record["tracks"]:
        raise InputError("the run has no tracks to export")
    if out.suffix not in (".geff", ".zarr"):
        raise InputError(f"this format is a folder whose name ends in .geff or .zarr, not {out}")
    destination = Destination(out.parent, inputs)
    destination.require_free([out.name], overwrite)
    with destination.drafting(overwrite) as drafts:
        write_geff(drafts / out.name, rows, record)


def _own_files(folder: Path, record: dict[str, Any]) -> list[Path]:
    return [folder / name for name in record["files"]]


FORMATS = {"ctc": to_ctc, "geff": to_geff, "movement": to_movement}
