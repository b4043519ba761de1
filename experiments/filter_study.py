"""The study of Stamatescu et al.: which bank of 24 filters lets CACTuS-FL track best?

It trains CRBM banks of 4 to 32 px, selects a multi-scale bank and grey and RGB banks from a CNN,
tracks with each, and writes the counterparts of the paper's Tables 1-4 and Figures 1-5 and 7-11.
It gives an effect and an interval for each claim, against features that no bank makes, and with
--alterations for each of our alterations to the method.
No bank learns from, or is selected on, the scene that it is scored on. Given Neovision2's Tower
sequences, it uses the paper's split and half-size frames. A rerun does only what is missing.

./launch.sh experiments/filter_study.py MOT --same_scene=flies-2,flies-3 --out=out/filter-study
./launch.sh experiments/filter_study.py Neovision2/Tower --cnn=net_weight_1 --out=out/neovision
"""

import itertools
import re
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from absl import app, flags

import trackjax
from experiments import filter_report, paper_runs, sef_features, studies
from experiments.filter_report import USUAL
from experiments.paper_runs import Key, Variant
from trackjax.cactus import paper
from trackjax.cactus.settings import USUAL_STRIDE
from trackjax.cli.shared_flags import define_path, parse_frames
from trackjax.errors import InputError
from trackjax.filters.bank import FilterBank
from trackjax.filters.unlearned import gabor_bank, random_bank
from trackjax.io.banks import load_bank
from trackjax.io.checks import open_sequence
from trackjax.io.sequences import Sequence, find_sequences, gather_sequences
from trackjax.io.weights.first_layers import read_candidates
from trackjax.multi.detector.files import DETECTOR, load_detector
from trackjax.runner import hosts
from trackjax.sweeps.filters import BANK, POOLED
from trackjax.sweeps.folder import run_path
from trackjax.training.select_filters import select_filters

OUT = define_path("out", None, "The folder for everything.", required=True)
SAME_SCENE = flags.DEFINE_multi_string("same_scene", [], "A,B are of one scene; may repeat.")
TRAIN = define_path("train", None, "Annotated footage to make all banks from, not other scenes.")
TRAIN_SCALE = flags.DEFINE_float("train_scale", 1.0, "The scale of that footage.")
CNN = define_path("cnn", "timm/resnet18.tv_in1k", "A network, as select-filters takes it.")
SEEDS = flags.DEFINE_integer("seeds", 3, "Banks of each random kind.", lower_bound=1)
STEPS = flags.DEFINE_integer("steps", 3000, "Steps of each CRBM's training.")
SHIPPED = flags.DEFINE_bool("shipped", False, "Take the shipped CRBMs. Select only on --train.")
DETECTORS = define_path("detectors", None, "Runs of `track` on the sequences, for their features.")
ALTERATIONS = flags.DEFINE_bool("alterations", False, "Compare our alterations, and not banks.")
WITHOUT = flags.DEFINE_list("without", [], "Rows of the tables to leave out, by name.")
FRAMES = flags.DEFINE_string("frames", None, "A:B, the frames of each sequence to track.")
SIZES = (4, 8, 16, 32)
PYRAMID, MULTI = "CRBM 8 px at half size", "CRBM multi-scale"
RESTORED: dict[str, dict[str, Any]] = {
    "Eq. 1 as written": {"mask_lead": 0},
    "Eq. 3 as written": {"ratio_saturation": 0},
    "Eq. 5 as written": {"target_tempering": 0},
    "Evidence not squared": {"evidence_power": 1},
    "Evidence with its mean": {"evidence_offset": 0},
    "All as written": paper.AS_WRITTEN,
    "A fixed window": {"stride": USUAL_STRIDE},
}
CONTROLS = {
    "Colours": sef_features.colours,
    "Local contrast": sef_features.contrast,
    "Noise": sef_features.noise,
}
CLAIMS: list[filter_report.Contrast] = [
    *((USUAL, other) for other in ("CRBM 4 px", "CRBM 8 px", "CRBM 32 px", MULTI, PYRAMID)),
    ("CRBM 8 px", "CNN grey"),
    (MULTI, "CNN grey"),
    ("CNN grey", "CNN RGB"),
    ((USUAL, "CRBM 4 px"), ("CRBM 8 px", "CNN grey")),
    ((USUAL, "CRBM 4 px"), ("CNN grey", "CNN RGB")),
]


class Footage(NamedTuple):
    """What filters are learned from and selected on."""

    sequences: list[Sequence]
    frames: slice = slice(None)
    scale: float = 1.0


class Fold(NamedTuple):
    """Sequences to score, and footage of other scenes."""

    scored: list[Sequence]
    others: Footage
    scale: float = 1.0


def make_folds(sequences: list[Sequence]) -> list[Fold]:
    if TRAIN.value:
        return [Fold(sequences, Footage(find_sequences(TRAIN.value), scale=TRAIN_SCALE.value))]
    if SHIPPED.value:
        return [Fold(sequences, Footage([]))]
    tower = {
        int(match[1]): sequence
        for sequence in sequences
        if (match := re.search(r"Tower-(\d+)$", sequence.name)) and sequence.kind == "neovision2"
    }
    if 1 in tower and (others := [tower[n] for n in range(10, 25) if n in tower]):
        return [Fold([tower[1]], Footage(others, slice(1), 0.5), 0.5)]
    scene_of = {sequence.name: sequence.name for sequence in sequences}
    for names in (text.split(",") for text in SAME_SCENE.value):
        if unknown := set(names) - set(scene_of):
            raise InputError(f"--same_scene names {min(unknown)}, which is not in the data set")
        scene_of |= dict.fromkeys(names, names[0])
    if len(scenes := dict.fromkeys(scene_of.values())) < 2:
        raise InputError("the study needs two scenes, to select filters on one and score another")
    owns = ([s for s in sequences if scene_of[s.name] == scene] for scene in scenes)
    return [Fold(own, Footage([s for s in sequences if s not in own])) for own in owns]


def learn(out: Path, footage: Footage) -> dict[Key, Path]:
    """Every CRBM bank's file."""
    sequences, frames, scale = footage
    seeds = range(SEEDS.value)
    vary: list[Any] = [
        {"size": SIZES, "scale": [scale], "seed": seeds},
        {"size": [8], "scale": [scale / 2], "seed": seeds},
    ]
    options: dict[str, Any] = {"frames": frames, "changes": {"steps": STEPS.value}}
    table = trackjax.sweep("learn-filters", sequences, vary, out, **options).table
    return {
        (f"CRBM {row.size} px" if row.scale == scale else PYRAMID, row.seed): (
            run_path(out, row.setting, POOLED) / BANK
        )
        for row in table.itertuples()
    }


def select(path: Path, candidates: list[Any], footage: Footage, grey: bool = False) -> Path:
    def work() -> None:
        if not path.exists():
            options: dict[str, Any] = {"frames": footage.frames, "scale": footage.scale}
            changes = {"grey": grey}
            select_filters(
                candidates, footage.sequences, path, changes=changes, overwrite=True, **options
            )

    hosts.on_first(work)
    return path


def make_banks(folder: Path, footage: Footage) -> dict[Key, FilterBank]:
    """The CRBMs, the banks that are selected on any footage, and those that learned nothing."""
    files: dict[Key, Any] = {(f"CRBM {size} px", 0): f"crbm{size}" for size in SIZES}
    if not SHIPPED.value:
        files = learn(folder / "crbm", footage)
    if footage.sequences and not ALTERATIONS.value:
        for seed in [seed for name, seed in files if name == USUAL]:
            sizes = [files[f"CRBM {size} px", seed] for size in SIZES]
            files[MULTI, seed] = select(folder / f"multi-{seed}.safetensors", sizes, footage)
        files["CNN grey", 0] = select(folder / "grey.safetensors", [CNN.value], footage, grey=True)
        files["CNN RGB", 0] = select(folder / "rgb.safetensors", [CNN.value], footage)
    banks = {key: load_bank(path) for key, path in files.items()}
    banks |= {("Random 16 px", seed): random_bank(16, seed) for seed in range(SEEDS.value)}
    return banks | {("Gabor 16 px", 0): gabor_bank(16)}


def make_variants(banks: dict[Key, FilterBank]) -> dict[Key, Variant]:
    """All features under the preset, or the usual bank with each alteration taken back."""
    if ALTERATIONS.value:
        variants = {
            (name, seed): Variant(banks[USUAL, seed], RESTORED.get(name, {}))
            for name in (USUAL, *RESTORED)
            for bank, seed in banks
            if bank == USUAL
        }
    else:
        variants = {key: Variant(bank, halved=key[0] == PYRAMID) for key, bank in banks.items()}
        if DETECTORS.value:
            variants["Detector", 0] = Variant(sef_features.detector(Path(DETECTORS.value)))
        variants |= {(name, 0): Variant(features) for name, features in CONTROLS.items()}
    optional = {name for name, _ in variants} - {USUAL}
    if unknown := set(WITHOUT.value) - optional:
        raise InputError(
            f"--without cannot name {min(unknown)}, only {', '.join(sorted(optional))}"
        )
    return {key: variant for key, variant in variants.items() if key[0] not in WITHOUT.value}


def compare(out: Path, folds: list[Fold], banks: list[dict[Key, FilterBank]]) -> None:
    frames, (shown, *_), scale = parse_frames(FRAMES.value), folds[0].scored, folds[0].scale
    runs = pd.concat(
        paper_runs.scored(out, fold.scored, make_variants(own), frames, fold.scale)
        for fold, own in zip(folds, banks, strict=True)
    )
    filter_report.write_sequences(out, runs)
    if ALTERATIONS.value:
        filter_report.write_effects(out, "alterations", runs, [(USUAL, name) for name in RESTORED])
        return
    if (sample := folds[0].others).sequences:
        cnn = read_candidates(CNN.value)
        filter_report.write_banks(out, cnn, banks[0], sample.sequences[0], sample.scale)
    first = itertools.islice(open_sequence(shown).read(frames), filter_report.SHOWN_FRAME + 1)
    numbers = [frame.index for frame in first]
    start = slice(numbers[0], numbers[-1] + 1, frames.step)
    usual = paper_runs.track(shown, {(USUAL, 0): Variant(banks[0][USUAL, 0])}, start, scale)
    filter_report.write_tracking(out, runs, shown, usual[USUAL, 0].rows)
    filter_report.write_information(out, runs)
    others = runs["bank"].unique()
    filter_report.write_effects(out, "features", runs, [(n, USUAL) for n in others if n != USUAL])
    filter_report.write_effects(out, "claims", runs, CLAIMS)


def main(argv: list[str]) -> None:
    if len(argv) < 2:
        raise app.UsageError("give folders of annotated sequences")
    out = Path(OUT.value)
    folds = make_folds([s for s in gather_sequences(argv[1:]) if s.truth and s.frames])
    scenes = [[s.name for s in fold.scored] for fold in folds]
    # Mistakes in these would otherwise show only after the training.
    if any(fold.others.sequences for fold in folds):
        read_candidates(CNN.value)
    for name in itertools.chain(*scenes) if DETECTORS.value else ():
        load_detector(Path(DETECTORS.value, name, DETECTOR))
    fixed = TRAIN, TRAIN_SCALE, CNN, SEEDS, STEPS, SHIPPED, DETECTORS, FRAMES
    studies.claim(out, {flag.name: flag.value for flag in fixed} | {"scenes": scenes})
    banks = [make_banks(out / "banks" / fold.scored[0].name, fold.others) for fold in folds]
    hosts.on_first(lambda: compare(out, folds, banks))


if __name__ == "__main__":
    studies.run(main)
