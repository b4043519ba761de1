"""The study of Kokul et al.: does the gate help, from which layer, and does the MMD term?

Each gate, and none, gets the same pre-training from one trunk. Each then follows the targets at the
usual lambda, and the paper's conv2 gate does so at every lambda. The default preset's own gate and
MMD term are tried too. A rerun does only what is missing.

The paper's whole protocol:
./launch.sh experiments/gate_study.py OTB100 --train=VOT --trunk=imagenet-vgg-m.mat --steps=20000 \
    --seeds=3 --out=out/gate-study
"""

from pathlib import Path
from typing import Any

import pandas as pd
from absl import app, flags

import trackjax
from experiments import studies
from trackjax.cli.shared_flags import define_path, parse_frames, parse_settings
from trackjax.errors import InputError
from trackjax.gated.settings import Hparams, Spec
from trackjax.gated.vggm import GATE_SOURCES
from trackjax.io.sequences import Sequence, find_sequences
from trackjax.metrics.one import average_one
from trackjax.metrics.plots import precision_plot, success_plot
from trackjax.runner import hosts
from trackjax.training.distil import distil_to_file
from trackjax.training.pretrain import pretrain

OUT = define_path("out", None, "The folder for everything.", required=True)
TRAIN = define_path("train", None, "Annotated videos, less OTB's, to pre-train on.")
TRUNK = define_path("trunk", None, "The weights to start from; distilled if not given.")
STEPS = flags.DEFINE_integer("steps", 100, "Steps of pre-training for each gate.")
PRESETS = flags.DEFINE_list("presets", ["paper", "default"], "Which to study.")
ONLY = flags.DEFINE_list("sequences", [], "The sequences to follow; all if not given.")
FRAMES = flags.DEFINE_string("frames", None, "A:B, the frames of each sequence.")
LAMBDAS = flags.DEFINE_list("lambdas", ["0", "0.01", "0.1", "1"], "The weights of the MMD term.")
CHANGES = flags.DEFINE_multi_string("set", [], "NAME=VALUE for the paper preset; may repeat.")
SEEDS = flags.DEFINE_integer("seeds", 1, "Runs of each paper variant.", lower_bound=1)


def train_gates(out: Path) -> dict[str, Path]:
    if not TRAIN.value:
        raise InputError("the paper preset needs --train")
    data, trunk = Path(TRAIN.value), Path(TRUNK.value or out / "weights" / "trunk.safetensors")
    studies.claim(out, {flag.name: flag.value for flag in (TRAIN, TRUNK, STEPS)})
    if not TRUNK.value:
        hosts.on_first(lambda: trunk.exists() or distil_to_file(data, trunk))
    files = {gate: out / "weights" / f"{gate}.safetensors" for gate in GATE_SOURCES}
    for gate, path in files.items():
        if not hosts.on_first(path.exists):
            changes = {"gate_source": gate, "steps": STEPS.value}
            pretrain(data, path, weights=trunk, changes=changes, overwrite=True)
    return files


def paper_variants(out: Path) -> tuple[list[Any], dict[str, Any]]:
    usual = [Hparams().mmd_weight]
    grids = [
        {
            "gate_source": [gate],
            "weights": {gate: path},
            "mmd_weight": LAMBDAS.value if gate == Spec.gate_source else usual,
            "seed": range(SEEDS.value),
        }
        for gate, path in train_gates(out).items()
    ]
    return grids, {"changes": parse_settings(CHANGES.value)}


def default_variants(out: Path) -> tuple[list[Any], dict[str, Any]]:
    """This preset draws no random numbers, so it has one seed."""
    grid = {"gate": [False, True], "mmd_weight": LAMBDAS.value, "seed": [0]}
    return [grid], {"changes": {"mmd": True}}


def follow(out: Path, preset: str, sequences: list[Sequence]) -> pd.DataFrame:
    """A row for each variant, seed and sequence, with its `scores`."""
    vary, options = VARIANTS[preset](out)
    options |= {"preset": preset, "frames": parse_frames(FRAMES.value), "keep": True}
    table = trackjax.sweep("follow", sequences, vary, out / preset, **options).table
    rows = []
    for row in table.itertuples() if hosts.is_first() else ():
        gate = row.gate_source if preset == "paper" else ["none", "layer2"][row.gate]
        name = f"gate {gate}, lambda {row.mmd_weight:g}"
        rows.append((name, row.seed, row.sequence, studies.full_scores(out / preset, row)))
    return pd.DataFrame(rows, columns=["variant", "seed", "sequence", "scores"])


def report(out: Path, preset: str, runs: pd.DataFrame) -> None:
    runs = runs.join(pd.DataFrame(runs["scores"].tolist())[["auc", "precision"]])
    by_seed = runs.groupby(["variant", "seed"], sort=False)[["auc", "precision"]].mean()
    table = by_seed.groupby("variant", sort=False).agg(studies.with_spread, 3)
    each = runs.pivot_table("auc", "variant", "sequence", sort=False).round(3)
    title = f"{preset} preset: success AUC, precision, and each sequence's AUC"
    studies.publish(out, preset, title, pd.concat([table, each], axis="columns"))
    curves = {
        n: average_one(own.tolist()) for n, own in runs.groupby("variant", sort=False)["scores"]
    }
    for name, plot in (("success", success_plot), ("precision", precision_plot)):
        heading = f"{preset} preset, {each.shape[1]} sequences"
        studies.save(out / f"{preset}-{name}.png", plot(curves, heading))


VARIANTS = {"paper": paper_variants, "default": default_variants}


def main(argv: list[str]) -> None:
    if len(argv) != 2 or not set(PRESETS.value) <= set(VARIANTS):
        raise app.UsageError("give one folder of annotated sequences, and presets paper or default")
    found = {sequence.name: sequence for sequence in find_sequences(argv[1])}
    if unknown := [name for name in ONLY.value if name not in found]:
        raise InputError(f"{argv[1]} has no sequence {unknown[0]}")
    out = Path(OUT.value)
    for preset in PRESETS.value:
        runs = follow(out, preset, [found[name] for name in ONLY.value or found])
        if hosts.is_first():
            report(out, preset, runs)


if __name__ == "__main__":
    studies.run(main)
