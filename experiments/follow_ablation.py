"""Scores the default preset with one part changed at a time, on plain or altered sequences.

The tracker draws no random numbers. So that there is a spread to judge differences by, seeds after
the first move each side of the first box by up to 3% of its size.

./launch.sh experiments/follow_ablation.py DATASET --out=ablation.csv
./launch.sh experiments/follow_ablation.py DATASET --out=hard.csv --variants=default --seeds=1 \
    --alterations=backwards,rotation,zoom,blur,look_alike
"""

import itertools
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from absl import app, flags

from experiments.follow_clips import ALTERATIONS, Clip, load_clip
from trackjax import tracker
from trackjax.cli.shared_flags import define_path
from trackjax.frame import Frame, make_frame
from trackjax.geometry.boxes import to_corner
from trackjax.interface import LEAN
from trackjax.io.sequences import find_sequences
from trackjax.io.tables import write_table
from trackjax.metrics.one import score_one
from trackjax.presets.follow import Targets, to_canvas

VARIANTS: dict[str, dict[str, object]] = {
    "default": {},
    "with_gate": {"gate": True},
    "with_mmd": {"mmd": True},
    "no_refinement": {"refine": False},
    "no_recovery": {"recover": False},
    "no_fast_search": {"fast_search": False},
    "no_colour_drift": {"colour_trust": 1},
}
OUT = define_path("out", None, "The CSV file to write, with a row for each run.", required=True)
CHOSEN = flags.DEFINE_list("variants", list(VARIANTS), "The variants to run.")
ALTERED = flags.DEFINE_list("alterations", ["none"], f"Any of {', '.join(ALTERATIONS)}.")
ONLY = flags.DEFINE_list("sequences", [], "The sequences to use; all if not given.")
SEEDS = flags.DEFINE_integer("seeds", 3, "Runs of each.", lower_bound=1)
flags.register_validator(CHOSEN, lambda names: set(names) <= set(VARIANTS), "unknown variant")
flags.register_validator(
    ALTERED, lambda names: set(names) <= set(ALTERATIONS), "unknown alteration"
)

init = jax.jit(tracker.init, static_argnums=0, compiler_options=LEAN)
step = jax.jit(tracker.step, static_argnums=0, donate_argnums=3, compiler_options=LEAN)


def run(preset: tracker.Preset, clip: Clip, seed: int) -> np.ndarray:
    """The boxes of one run."""

    def frame(index: int) -> Frame:
        return make_frame(to_canvas(clip.images[index]), index)

    first, size = clip.truth[0], np.array(clip.images[0].shape[1::-1], np.float32)
    low, high = np.random.default_rng(seed).uniform(-0.03, 0.03, (2, 2)) * first[2:] * (seed > 0)
    moved = np.array([first + np.r_[low, high - low]], np.float32)
    state, boxes = init(*preset, jax.random.key(seed), frame(0), Targets(moved, size)), [first]
    for index in range(1, len(clip.images)):
        state, output = step(*preset, state, frame(index))
        boxes.append(np.asarray(to_corner(output.box[0, :4])))
    return np.array(boxes)


def main(argv: list[str]) -> None:
    if len(argv) != 2:
        raise app.UsageError("give one folder of annotated sequences")
    sequences = [s for s in find_sequences(argv[1]) if not ONLY.value or s.name in ONLY.value]
    rows = []
    for variant in CHOSEN.value:
        spec, *numbers = tracker.load_preset("default", VARIANTS[variant], command="follow")
        preset = tracker.Preset(spec, *jax.device_put(numbers))
        for sequence, alteration in itertools.product(sequences, ALTERED.value):
            clip = ALTERATIONS[alteration](load_clip(sequence))
            for seed in range(SEEDS.value):
                scores = score_one(run(preset, clip, seed), clip.truth)
                rows.append(
                    (variant, alteration, sequence.name, seed, scores["auc"], scores["precision"])
                )
                print(*rows[-1], file=sys.stderr)
    keys = ["variant", "alteration", "sequence", "seed"]
    table = pd.DataFrame(rows, columns=[*keys, "auc", "precision"])
    write_table(Path(OUT.value), table)
    means = table.groupby(["variant", "alteration", "seed"], sort=False)[
        ["auc", "precision"]
    ].mean()
    print(means.groupby(keys[:2], sort=False).agg(["mean", "min", "max"]).round(3).to_string())


if __name__ == "__main__":
    app.run(main)
