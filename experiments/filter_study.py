"""The study of Stamatescu et al.: which bank of 24 filters lets CACTuS-FL track best?

It trains CRBM banks of 4 to 32 px, selects a multi-scale bank and grey and RGB banks from a CNN,
tracks with each, and writes the counterparts of the paper's Tables 1-4 and Figures 1-5 and 7-11.
No bank learns from, or is selected on, the scene that it is scored on. Given Neovision2's Tower
sequences, it uses the paper's split and half-size frames. A rerun does only what is missing.

./launch.sh experiments/filter_study.py MOT --same_scene=flies-2,flies-3 --out=out/filter-study
./launch.sh experiments/filter_study.py Neovision2/Tower --cnn=net_weight_1 --out=out/neovision
"""

import functools
import re
from pathlib import Path
from typing import Any, NamedTuple

import jax.numpy as jnp
import pandas as pd
from absl import app, flags
from jaxtyping import Array

import trackjax
from experiments import filter_report, studies
from trackjax.cli.shared_flags import define_path, parse_frames
from trackjax.errors import InputError
from trackjax.filters.bank import FilterBank, respond
from trackjax.filters.unlearned import gabor_bank, random_bank
from trackjax.io.banks import load_bank
from trackjax.io.first_layers import read_candidates
from trackjax.io.sequences import Sequence, find_sequences
from trackjax.runner import hosts
from trackjax.sweeps.filters import BANK, POOLED
from trackjax.sweeps.folder import run_path
from trackjax.training.select_filters import select_filters

OUT = define_path("out", None, "The folder for everything.", required=True)
SAME_SCENE = flags.DEFINE_multi_string("same_scene", [], "A,B are of one scene; may repeat.")
TRAIN = define_path("train", None, "Other footage for the CRBMs, in place of other scenes.")
TRAIN_SCALE = flags.DEFINE_float("train_scale", 1.0, "The scale of that footage.")
CNN = define_path("cnn", "timm/resnet18.tv_in1k", "A network, as select-filters takes it.")
SEEDS = flags.DEFINE_integer("seeds", 3, "Banks of each random kind.", lower_bound=1)
STEPS = flags.DEFINE_integer("steps", 3000, "Steps of each CRBM's training.")
FRAMES = flags.DEFINE_string("frames", None, "A:B, the frames of each sequence to track.")
SIZES = (4, 8, 16, 32)
PYRAMID = "CRBM 8 px at half size"


class Fold(NamedTuple):
    """The sequences of one scene, and those from which its filters may come."""

    scored: list[Sequence]
    others: list[Sequence]
    other_frames: slice = slice(None)
    scale: float = 1.0


def make_folds(sequences: list[Sequence]) -> list[Fold]:
    tower = {
        int(match[1]): sequence
        for sequence in sequences
        if (match := re.search(r"Tower-(\d+)$", sequence.name)) and sequence.kind == "neovision2"
    }
    if 1 in tower and (others := [tower[n] for n in range(10, 25) if n in tower]):
        return [Fold([tower[1]], others, slice(1), 0.5)]
    scene_of = {sequence.name: sequence.name for sequence in sequences}
    for names in (text.split(",") for text in SAME_SCENE.value):
        if unknown := set(names) - set(scene_of):
            raise InputError(f"--same_scene names {min(unknown)}, which is not in the data set")
        scene_of |= dict.fromkeys(names, names[0])
    if len(scenes := dict.fromkeys(scene_of.values())) < 2:
        raise InputError("the study needs two scenes, to select filters on one and score another")
    owns = ([s for s in sequences if scene_of[s.name] == scene] for scene in scenes)
    return [Fold(own, [s for s in sequences if s not in own]) for own in owns]


def at_half_size(bank: FilterBank, image: Array, stride: int) -> Array:
    """The second level of an image pyramid, sampled at the same cells as the first."""
    even = jnp.pad(image, [(0, side % 2) for side in image.shape[:2]] + [(0, 0)], "edge")
    half = even.reshape(len(even) // 2, 2, -1, 2, 3).mean((1, 3))
    return respond(bank, half, stride // 2)


def learn(out: Path, footage: Any, scale: float, frames: slice) -> dict[tuple[str, int], Path]:
    """Every CRBM bank's file, by its name and seed."""
    seeds = range(SEEDS.value)
    vary: list[Any] = [
        {"size": SIZES, "scale": [scale], "seed": seeds},
        {"size": [8], "scale": [scale / 2], "seed": seeds},
    ]
    options: dict[str, Any] = {"frames": frames, "changes": {"steps": STEPS.value}}
    table = trackjax.sweep("learn-filters", footage, vary, out, **options).table
    return {
        (f"CRBM {row.size} px" if row.scale == scale else PYRAMID, row.seed): (
            run_path(out, row.setting, POOLED) / BANK
        )
        for row in table.itertuples()
    }


def select(path: Path, candidates: list[Any], fold: Fold, grey: bool = False) -> Path:
    def work() -> None:
        if not path.exists():
            options: dict[str, Any] = {"frames": fold.other_frames, "scale": fold.scale}
            changes = {"grey": grey}
            select_filters(
                candidates, fold.others, path, changes=changes, overwrite=True, **options
            )

    hosts.on_first(work)
    return path


def make_banks(out: Path, folder: Path, fold: Fold) -> dict[tuple[str, int], FilterBank]:
    if TRAIN.value:
        files = learn(out / "crbm", TRAIN.value, TRAIN_SCALE.value, slice(None))
    else:
        files = learn(folder / "crbm", fold.others, fold.scale, fold.other_frames)
    for seed in range(SEEDS.value):
        sizes = [files[f"CRBM {size} px", seed] for size in SIZES]
        files["CRBM multi-scale", seed] = select(folder / f"multi-{seed}.safetensors", sizes, fold)
    files["CNN grey", 0] = select(folder / "grey.safetensors", [CNN.value], fold, grey=True)
    files["CNN RGB", 0] = select(folder / "rgb.safetensors", [CNN.value], fold)
    banks = {key: load_bank(path) for key, path in files.items()}
    banks |= {("Random 16 px", seed): random_bank(16, seed) for seed in range(SEEDS.value)}
    return banks | {("Gabor 16 px", 0): gabor_bank(16)}


def track(folder: Path, fold: Fold, banks: dict[tuple[str, int], FilterBank]) -> pd.DataFrame:
    """A row for each bank, seed and sequence, with its `scores` and the folder of its `run`."""
    keys = {f"{name}, seed {seed}": (name, seed) for name, seed in banks}
    plain, halved = (
        {label: banks[key] for label, key in keys.items() if (key[0] == PYRAMID) == wanted}
        for wanted in (False, True)
    )
    vary: list[Any] = [{"filters": plain}, {"filters": halved, "features": [at_half_size]}]
    options: dict[str, Any] = {"scale": fold.scale, "frames": parse_frames(FRAMES.value)}
    table = trackjax.sweep(
        "track", fold.scored, vary, folder, preset="paper", keep=True, **options
    ).table
    rows = list(table.itertuples()) if hosts.is_first() else []
    return pd.DataFrame(
        [
            (*keys[row.filters], row.sequence, run_path(folder, row.setting, row.sequence))
            for row in rows
        ],
        columns=["bank", "seed", "sequence", "run"],
    ).assign(scores=list(map(functools.partial(studies.full_scores, folder), rows)))


def main(argv: list[str]) -> None:
    if len(argv) != 2:
        raise app.UsageError("give one folder of annotated sequences")
    out = Path(OUT.value)
    folds = make_folds([s for s in find_sequences(argv[1]) if s.truth and s.frames])
    cnn = read_candidates(CNN.value)
    chosen = {flag.name: flag.value for flag in (TRAIN, TRAIN_SCALE, CNN, SEEDS, STEPS)}
    studies.claim(out, chosen | {"scenes": [[s.name for s in fold.scored] for fold in folds]})
    banks, runs = [], []
    for fold in folds:
        folder = out / "scenes" / fold.scored[0].name
        banks.append(make_banks(out, folder, fold))
        runs.append(track(folder / "tracks", fold, banks[-1]))
    if hosts.is_first():
        table = pd.concat(runs, ignore_index=True)
        filter_report.write_banks(out, cnn, banks[0], folds[0].others[0], folds[0].scale)
        filter_report.write_tracking(out, table, folds[0].scored[0])


if __name__ == "__main__":
    studies.run(main)
