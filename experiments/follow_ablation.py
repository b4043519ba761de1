"""Scores the default preset with one part changed at a time, on plain or altered sequences.

The tracker draws no random numbers. So that there is a spread to judge differences by, seeds from 1
move each side of the first box by up to 3% of its size; seed 0 leaves it as it is.

./launch.sh experiments/follow_ablation.py DATASET... --out=ablation.csv
./launch.sh experiments/follow_ablation.py DATASET --out=hard.csv --variants=default --seeds=0 \
    --alterations=backwards,rotation,zoom,blur,faint,look_alike

Run it again to resume.
"""

import itertools
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from absl import app, flags

from experiments.follow_clips import (
    ALTERATIONS,
    Clip,
    absences,
    jittered,
    load_clips,
    presence_rates,
)
from experiments.studies import paired
from trackjax import enable_cache, tracker
from trackjax.cli.shared_flags import define_path
from trackjax.frame import Frame
from trackjax.geometry.boxes import to_corner
from trackjax.interface import LEAN
from trackjax.io.sequences import find_sequences
from trackjax.io.tables import read_table, write_table
from trackjax.metrics.one import score_one
from trackjax.presets.follow import Targets, for_this_device, to_canvas

VARIANTS: dict[str, dict[str, object]] = {
    "default": {},
    "with_gate": {"gate": True},
    "with_mmd": {"mmd": True},
    "no_extent": {"refine": False},
    "no_fast_search": {"fast_search": False},
    "no_camera": {"camera": False},
    "no_distractors": {"distractor_weight": 0},
    "no_jump_cost": {"jump_cost": 0},
    "no_tentative_box": {"hunch_score": 1},
}
OUT = define_path("out", None, "The CSV file to write, with a row for each run.", required=True)
CHOSEN = flags.DEFINE_list("variants", list(VARIANTS), "The variants to run.")
ALTERED = flags.DEFINE_list("alterations", ["none"], f"Any of {', '.join(ALTERATIONS)}.")
ONLY = flags.DEFINE_list("sequences", [], "The sequences to use; all if not given.")
SEEDS = flags.DEFINE_list("seeds", ["1", "2", "3"], "The jitters of the first box.")
flags.register_validator(CHOSEN, lambda names: set(names) <= set(VARIANTS), "unknown variant")
flags.register_validator(
    ALTERED, lambda names: set(names) <= set(ALTERATIONS), "unknown alteration"
)

init = jax.jit(tracker.init, static_argnums=0, compiler_options=LEAN)
step = jax.jit(tracker.step, static_argnums=0, donate_argnums=3, compiler_options=LEAN)


KEYS = ["variant", "alteration", "set", "sequence", "seed"]


def run(preset: tracker.Preset, clip: Clip, seed: int) -> dict[str, float]:
    """The scores of one run, and how often it knew whether the target was there."""

    def frame(index: int) -> Frame:
        return Frame(to_canvas(clip.images[index]), np.int32(index), np.float32(0), np.True_)  # type: ignore[arg-type]

    first, size = clip.truth[0], np.array(clip.images[0].shape[1::-1], np.float32)
    start = Targets(np.array([jittered(first, seed)], np.float32), size)
    state = init(*preset, jax.random.key(seed), frame(0), start)
    boxes, found = [], []
    for index in range(len(clip.images)):
        state, output = step(*preset, state, frame(index))
        boxes.append(np.asarray(output.box)[0, :4])
        found.append(np.asarray(output.seen)[0])
    scores = score_one(np.vstack([first, to_corner(jnp.asarray(np.array(boxes)))[1:]]), clip.truth)
    counts = absences(np.array(found), clip.truth)
    return {"auc": scores["auc"], "precision": scores["precision"]} | counts


def report(table: pd.DataFrame) -> None:
    means = table.groupby([*KEYS[:3], "seed"], sort=False)[["auc", "precision"]].mean()
    print(means.groupby(KEYS[:3], sort=False).agg(["mean", "min", "max"]).round(3).to_string())
    plain = table.query("alteration == 'none'").set_index(["variant", "sequence", "seed"])["auc"]
    variants = plain.index.unique("variant")
    for variant in variants.drop("default") if "default" in variants else ():
        aucs = plain[variant].unstack()
        effect = paired(aucs, plain["default"].unstack()[aucs.columns])
        print(f"{variant}, less the default: {effect:.3f}")
    print(presence_rates(table.query("variant == 'default' and alteration == 'none'")))


def main(argv: list[str]) -> None:
    if len(argv) < 2:
        raise app.UsageError("give one or more folders of annotated sequences")
    enable_cache()
    out = Path(OUT.value)
    rows = read_table(out, KEYS[:-1]).to_dict("records") if out.exists() else []
    done = {tuple(row[key] for key in KEYS) for row in rows}
    sets = [(Path(path).name, each) for path in argv[1:] for each in find_sequences(path)]
    for variant in CHOSEN.value:
        spec, hparams, weights = tracker.load_preset("default", VARIANTS[variant], command="follow")
        preset = tracker.Preset(spec, *jax.device_put((hparams, for_this_device(weights))))
        for (name, sequence), alteration in itertools.product(sets, ALTERED.value):
            keys = [(variant, alteration, name, sequence.name, int(seed)) for seed in SEEDS.value]
            if set(keys) <= done or sequence.name not in (ONLY.value or [sequence.name]):
                continue
            ((_, plain),) = load_clips(sequence)
            clip = ALTERATIONS[alteration](plain)
            for key in (key for key in keys if key not in done):
                rows.append(dict(zip(KEYS, key, strict=True)) | run(preset, clip, key[-1]))
                print(*key, f"{rows[-1]['auc']:.3f}", file=sys.stderr)
            write_table(out, pd.DataFrame(rows))
    report(pd.DataFrame([row for row in rows if row["variant"] in ("default", *CHOSEN.value)]))


if __name__ == "__main__":
    app.run(main)
