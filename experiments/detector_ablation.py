"""What each ingredient of `track`'s detector is worth, before any tracking.

For each sequence and trial it learns a detector, and scores its raw detections on the sampled
frames by HOTA's DetA. Scores are kept in DIR/scores.csv, and a rerun does those missing.

Example: ./launch.sh experiments/detector_ablation.py data/mot data/mot-more --out=out/ablation
"""

import dataclasses
import functools
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
from absl import app, flags

from experiments import studies
from experiments.held_out import classifier_without
from trackjax import settings
from trackjax.cli.shared_flags import define_path
from trackjax.interface import LEAN, Options
from trackjax.io.annotations import read_objects
from trackjax.io.checks import open_sequence
from trackjax.io.frames import resize
from trackjax.io.sequences import Sequence, gather_sequences
from trackjax.metrics.many import score_many
from trackjax.multi import teaching
from trackjax.multi.detector.files import starting_weights
from trackjax.multi.detector.lanes import Lane
from trackjax.multi.evidence.observe import detect
from trackjax.multi.hints import read_hints
from trackjax.multi.settings import Hparams, Spec
from trackjax.multi.study import look_ahead
from trackjax.training.learn_filters import learn_filters

TRIALS: dict[str, dict[str, Any]] = {
    "everything": {},
    "everything, another seed": {"seed": 1},
    "blobs in place of SAM": {"outlines": "blobs"},
    "no adaptation": {"steps": 0},
    "no self-training": {"self_training": 0},
    "adaptation under MMD": {"mmd_weight": 1.0},
    "no pre-training": {"pretrained": False},
    "no pre-training, CRBM first layer": {"pretrained": False, "crbm": True},
    "no pre-training, no gate": {"pretrained": False, "skips": False},
}
CONTRASTS = [
    ("no pre-training, CRBM first layer", "no pre-training"),
    ("no pre-training", "no pre-training, no gate"),
    ("adaptation under MMD", "everything"),
    ("everything", "no adaptation"),
    ("everything, another seed", "everything"),
]
_OUT = define_path("out", None, "The folder for scores.csv.", required=True)
_TRIALS = flags.DEFINE_multi_enum("trial", list(TRIALS), list(TRIALS), "Which to run; may repeat.")
_STEPS = flags.DEFINE_integer("steps", Spec.steps, "Steps of training in each trial.")
_detect = jax.jit(detect, static_argnums=0, compiler_options=LEAN)


def score_trials(sequence: Sequence, names: list[str], path: Path) -> None:
    assert sequence.truth and isinstance(sequence.frames, Path)
    source = open_sequence(sequence)
    hints = read_hints(source, Options())
    study = look_ahead(Spec(), source, slice(None))
    frames = study.origins[:, 0].astype(int).tolist()
    if study.moving_camera:
        raise app.UsageError(f"{sequence.name} needs a fixed camera")
    truth = read_objects(sequence.truth).query("frame in @frames")

    usual = Spec(steps=_STEPS.value, classifier=classifier_without(sequence.name))

    @functools.cache
    def prepared(outlines: str, seed: int) -> teaching.Prepared:
        spec = dataclasses.replace(usual, outlines=outlines)
        if video := teaching.prepare(spec, study, source, hints, seed, None):
            return video
        raise app.UsageError(f"{sequence.name} has no examples")

    for name in names:
        changes, bank = dict(TRIALS[name]), None
        if changes.pop("crbm", False):
            bank = path.with_name(f"{sequence.name}.safetensors")
            learn_filters([sequence.frames], bank, 4, scale=0.5, overwrite=True)
        seed = changes.pop("seed", 0)
        spec, hparams = settings.override(changes, usual, Hparams())
        video = prepared(spec.outlines, seed)
        lane = Lane(hparams, video.footage, seed)
        (learned,) = teaching.learn(spec, starting_weights(spec, bank), [lane])
        scale, empty = video.scale, video.empty.image
        rows, shapes = [], Spec(detections=256, skips=spec.skips)
        for frame, sample in zip(frames, study.background.samples, strict=True):
            images = (resize(image, scale / study.scale) for image in (sample, empty))
            seen = jax.device_get(_detect(shapes, Hparams(), learned.weights, *images)[2])
            start_at, end = np.split(seen.bounds[seen.score > Hparams().birth_score] / scale, 2, 1)
            rows += [(frame, *box, 0.0) for box in np.c_[(start_at + end) / 2, end - start_at]]
        boxes = pd.DataFrame(rows, columns=["frame", "cx", "cy", "width", "height", "angle_deg"])
        accuracy = score_many(boxes.assign(id=boxes.groupby("frame").cumcount() + 1), truth)["deta"]
        row = pd.DataFrame([{"trial": name, "sequence": sequence.name, "deta": accuracy}])
        row.to_csv(path, mode="a", header=not path.exists(), index=False)


def main(argv: list[str]) -> None:
    path = Path(_OUT.value) / "scores.csv"
    path.parent.mkdir(parents=True, exist_ok=True)
    read = functools.partial(pd.read_csv, path, dtype={"sequence": str})
    done = set(read().set_index(["trial", "sequence"]).index) if path.exists() else set()
    for sequence in gather_sequences(argv[1:]):
        if names := [name for name in _TRIALS.value if (name, sequence.name) not in done]:
            score_trials(sequence, names, path)
    table = read().pivot_table("deta", "trial", "sequence", sort=False)
    print(table.assign(mean=table.mean(axis=1)).round(3).to_string())
    for more, less in CONTRASTS:
        if {more, less} <= set(table.index):
            both = table.loc[[more, less]].dropna(axis="columns")
            print(f"{more} - {less}: {studies.paired(both.loc[more], both.loc[less]):.3f}")


if __name__ == "__main__":
    app.run(main)
