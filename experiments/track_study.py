"""The default preset of `track` on annotated sequences: as it is, causal, and on altered footage.

Each run is a whole command, kept in DIR/TRIAL/SEQUENCE. Scores are kept in DIR/scores.csv, and a
rerun does only those that are missing. It prints a table for each measure. A sequence that the
shipped classifier learned from is tracked with one that did not.

Example: ./launch.sh experiments/track_study.py data/mot data/mot-more --out=out/study \\
    --divide=HeLa-01,SIM-02
"""

import dataclasses
import functools
import time
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from absl import app, flags

import trackjax
from experiments.held_out import settings_without
from trackjax.cli import main as command
from trackjax.cli.shared_flags import define_path
from trackjax.io.annotations import read_objects
from trackjax.io.checks import open_sequence
from trackjax.io.runs.encoding import write_video
from trackjax.io.runs.results import append_mot
from trackjax.io.sequences import Sequence, gather_sequences


@dataclasses.dataclass(frozen=True)
class Trial:
    """A change to the footage, to the command's flags, or to neither."""

    flags: tuple[str, ...] = ()
    shake: float = 0.0
    """The standard deviation in pixels of each frame's own random shift."""
    pan: float = 0.0
    """The share of its width that the view moves by over the whole video."""
    marked: bool = False


TRIALS = {
    "seed-0": Trial(),
    "seed-1": Trial(("--seed=1",)),
    "marks-0": Trial(marked=True),
    "marks-1": Trial(("--seed=1",), marked=True),
    "causal": Trial(("--causal",)),
    "blobs": Trial(("--set=outlines=blobs",)),
    "shaken": Trial(shake=3),
    "panned": Trial(pan=0.1),
}
_MEASURES = ["hota", "deta", "idf1", "seg", "tra", "seconds"]
_OUT = define_path("out", None, "The folder for the runs and scores.csv.", required=True)
_TRIALS = flags.DEFINE_list("trials", ["seed-0", "seed-1", "causal"], f"Any of {list(TRIALS)}.")
_DIVIDE = flags.DEFINE_list("divide", [], "The sequences whose objects divide.")


def move_camera(sequence: Sequence, trial: Trial, folder: Path) -> tuple[Path, Path]:
    """Writes the video that a moving camera would have taken, and its truth."""
    assert sequence.truth
    source, truth = open_sequence(sequence), read_objects(sequence.truth)
    count, size = sum(1 for _ in source.read()), (source.width, source.height)
    shifts = np.random.default_rng(0).normal(0, trial.shake, (count, 2))
    shifts[:, 0] += np.linspace(-0.5, 0.5, count) * trial.pan * source.width
    warp = functools.partial(cv2.warpAffine, dsize=size, borderMode=cv2.BORDER_REPLICATE)
    images = (warp(frame.image, np.c_[np.eye(2), shifts[frame.index]]) for frame in source.read())
    write_video(folder / "video.mp4", images, source.fps or 25, crf=16)
    truth[["cx", "cy"]] += shifts[truth["frame"]]
    shown = truth["cx"].between(0, source.width) & truth["cy"].between(0, source.height)
    (folder / "gt.txt").unlink(missing_ok=True)
    append_mot(folder / "gt.txt", truth.assign(confidence=1 * (truth["scored"] & shown)))
    return folder / "video.mp4", folder / "gt.txt"


def three_marks(truth: Path) -> pd.DataFrame:
    """The true box of median area, a quarter, a half and three quarters of the way through."""
    boxes = read_objects(truth).query("scored")
    frames, chosen = boxes["frame"].to_numpy(), []
    for quarter in (1, 2, 3):
        frame = frames[np.abs(frames - (frames.max() + 1) * quarter // 4).argmin()]
        shown = boxes[frames == frame]
        chosen.append(
            shown.iloc[np.argsort(shown.eval("width * height").to_numpy())[len(shown) // 2]]
        )
    marks = pd.DataFrame(chosen).eval("x = cx - width / 2\ny = cy - height / 2")
    return marks[["frame", "x", "y", "width", "height"]].assign(label="object")


def run_trial(sequence: Sequence, trial: Trial, out: Path) -> dict[str, float | None]:
    assert sequence.frames and sequence.truth
    video, truth = sequence.frames, sequence.truth.parents[1]
    if trial.shake or trial.pan:
        video, truth = move_camera(sequence, trial, out.with_name(f"{out.name}-footage"))
    given = [*trial.flags, *["--divide"] * (sequence.name in _DIVIDE.value)]
    given += ["--save_masks"] * (truth / "ctc").is_dir()
    given += [f"--set={name}={value}" for name, value in settings_without(sequence.name).items()]
    if trial.marked:
        out.parent.mkdir(parents=True, exist_ok=True)
        three_marks(sequence.truth).to_csv(marks := out.with_name(f"{out.name}.csv"), index=False)
        given += [f"--marks={marks}"]
    start = time.perf_counter()
    if command.main(["track", str(video), f"--out={out}", "--overwrite", *given]):
        return {"hota": 0, "deta": 0, "idf1": 0}  # it was refused, and has said why
    return {"seconds": time.perf_counter() - start} | trackjax.score(out, truth)


def main(argv: list[str]) -> None:
    if len(argv) < 2 or not set(_TRIALS.value) <= set(TRIALS):
        raise app.UsageError(f"give folders of sequences, and trials from {list(TRIALS)}")
    sequences, path = gather_sequences(argv[1:]), Path(_OUT.value) / "scores.csv"
    if unlabelled := [sequence.name for sequence in sequences if not sequence.truth]:
        raise app.UsageError(f"{unlabelled[0]} has no truth")
    read = functools.partial(pd.read_csv, path, dtype={"sequence": str})
    done = set(read().set_index(["trial", "sequence"]).index) if path.exists() else set()
    for name in _TRIALS.value:
        for sequence in (each for each in sequences if (name, each.name) not in done):
            scores = run_trial(sequence, TRIALS[name], path.parent / name / sequence.name)
            row = {"trial": name, "sequence": sequence.name} | {n: scores.get(n) for n in _MEASURES}
            path.parent.mkdir(parents=True, exist_ok=True)
            pd.DataFrame([row]).to_csv(path, mode="a", header=not path.exists(), index=False)
    for measure in _MEASURES:
        table = read().pivot_table(measure, "sequence", "trial", sort=False)
        print(f"\n{measure}\n{pd.concat([table, table.mean().to_frame('mean').T]).round(3)}")


if __name__ == "__main__":
    app.run(main)
