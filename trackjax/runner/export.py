"""Writing a finished run for another tool, whole or not at all."""

import tempfile
from pathlib import Path

from trackjax.analysis.exports import find_parents, write_ctc, write_poses
from trackjax.analysis.labels import label_images
from trackjax.errors import InputError
from trackjax.io.atomic import refuse_existing, replacing
from trackjax.io.ctc import RESULT_TABLE
from trackjax.io.mask_folder import MASK_NAME
from trackjax.io.run_folder import read_finished
from trackjax.runner.finished import Finished


def to_ctc(folder: Path, out: Path, overwrite: bool) -> str:
    """Returns what to tell the user."""
    run = Finished.open(folder)
    if run.archive.cover is None:
        raise InputError(f"{folder} has no masks, which this format needs; its tracker gave none")
    if out.is_file():
        raise InputError(f"{out} is a file; this format takes a folder")
    earlier = list(out.glob("[!.]*"))
    ours = all(path.name == RESULT_TABLE or MASK_NAME.fullmatch(path.name) for path in earlier)
    if earlier and not (ours and (out / RESULT_TABLE).exists()):
        raise InputError(f"{out} holds what no export made there; choose another --out")
    refuse_existing(out / RESULT_TABLE, overwrite=overwrite)
    out.absolute().parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".trackjax-", dir=out.absolute().parent) as work:
        (draft := Path(work, "new")).mkdir()
        rows = run.rows()
        write_ctc(draft, lambda: label_images(run.archive, rows), find_parents(rows))
        if out.exists():
            out.rename(Path(work, "old"))
        draft.rename(out)
    frames = run.archive.frames
    return f"wrote {out}: {len(frames)} label images, of which the first is frame {frames[0]}"


def to_movement(folder: Path, out: Path, overwrite: bool) -> str:
    """Returns what to tell the user."""
    record = read_finished(folder, "track")
    if out.suffix != ".csv":
        raise InputError(f"movement reads this format only from a .csv file, not from {out}")
    if not record["tracks"]:
        raise InputError(f"{folder} has no tracks to export")
    if out.resolve() in {(folder / name).resolve() for name in record["files"]}:
        raise InputError(f"{out} is one of the run's own files; choose another --out")
    refuse_existing(out, overwrite=overwrite)
    frames, rate = range(*record["frames"]), record.get("source_fps")
    with replacing(out) as draft:
        write_poses(draft, folder / "tracks.csv", frames, record.get("pixel_aspect", 1.0))
    fps = f", fps={rate / frames.step:g}" if rate else ""
    return f'wrote {out}; movement.io.load_dataset({str(out)!r}, "DeepLabCut"{fps}) reads it'


FORMATS = {"ctc": to_ctc, "movement": to_movement}
