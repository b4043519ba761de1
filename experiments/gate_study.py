"""The study of Kokul et al.: does the gate help, from which layer, and does the MMD term?

Each gate, and none, gets the same pre-training from one trunk. Every variant then follows the same
short clips with the same random numbers, so that their differences are paired. The default preset's
own gate and MMD term can be tried too. A rerun does only what is missing.

The paper's whole protocol:
./launch.sh experiments/gate_study.py OTB100 --train=VOT --trunk=imagenet-vgg-m.mat --steps=20000 \
    --length=0 --stride=1 --clips=3 --out=out/gate-study
"""

import dataclasses
import itertools
from pathlib import Path

import cv2
import jax
import numpy as np
import pandas as pd
from absl import app, flags

from experiments import studies
from trackjax import tracker
from trackjax.cli.shared_flags import define_path, parse_settings
from trackjax.errors import InputError
from trackjax.frame import Frame, make_frame
from trackjax.gated.settings import Hparams, Spec
from trackjax.gated.vggm import FROZEN_LAYERS, GATE_SOURCES
from trackjax.geometry.boxes import to_corner
from trackjax.interface import LEAN
from trackjax.io.annotations import read_target_boxes
from trackjax.io.checks import open_sequence
from trackjax.io.sequences import Sequence, gather_sequences
from trackjax.io.tables import write_table
from trackjax.metrics.one import score_one
from trackjax.presets.follow import Targets
from trackjax.runner import hosts
from trackjax.training.distil import distil_to_file
from trackjax.training.pretrain import pretrain

OUT = define_path("out", None, "The folder for everything.", required=True)
TRAIN = flags.DEFINE_multi_string("train", [], "Annotated videos to pre-train on; may repeat.")
TRUNK = define_path("trunk", None, "The weights to start from; distilled if not given.")
STEPS = flags.DEFINE_integer("steps", 300, "Steps of pre-training for each gate.")
GATES = flags.DEFINE_list("gates", list(GATE_SOURCES), "The sources to compare with conv2.")
PRESETS = flags.DEFINE_list("presets", ["paper", "default"], "Which to study.")
ONLY = flags.DEFINE_list("sequences", [], "The sequences to follow; all if not given.")
CLIPS = flags.DEFINE_integer("clips", 1, "Clips of each sequence.", lower_bound=1)
flags.DEFINE_alias("seeds", "clips")  # each clip has its own
LENGTH = flags.DEFINE_integer("length", 15, "Frames in a clip; 0 for all.", lower_bound=0)
STRIDE = flags.DEFINE_integer("stride", 2, "A clip has every nth frame.", lower_bound=1)
LAMBDAS = flags.DEFINE_list(
    "lambdas", ["0.01", "0.1"], "Weights of the MMD term to compare with 0."
)
CHANGES = flags.DEFINE_multi_string("set", [], "NAME=VALUE for the paper preset; may repeat.")

Variants = dict[str, tracker.Preset]
Claims = dict[str, tuple[str, str]]
"""The two variants whose difference answers each question."""

init = jax.jit(tracker.init, static_argnums=0, compiler_options=LEAN)
step = jax.jit(tracker.step, static_argnums=0, donate_argnums=3, compiler_options=LEAN)


def train_gates(out: Path) -> dict[str, Path]:
    """Each gate's weights. They share the layers that are frozen online."""
    if not TRAIN.value:
        raise InputError("the paper preset needs --train")
    trunk = Path(TRUNK.value or out / "weights" / "trunk.safetensors")
    studies.claim(out / "weights", {flag.name: flag.value for flag in (TRAIN, TRUNK, STEPS)})
    if not TRUNK.value:
        hosts.on_first(lambda: trunk.exists() or distil_to_file(TRAIN.value, trunk))
    gates = [*GATES.value, Spec.gate_source]
    files = {gate: out / "weights" / f"{gate}.safetensors" for gate in gates}
    recipe = {"steps": STEPS.value, "frozen_layers": len(FROZEN_LAYERS)}
    for gate, path in files.items():
        if not hosts.on_first(path.exists):
            changes = recipe | {"gate_source": gate}
            pretrain(TRAIN.value, path, weights=trunk, changes=changes, overwrite=True)
    return files


def label(gate: str, weight: float) -> str:
    return f"gate {gate}, lambda {weight:g}"


def paper_variants(out: Path, lambdas: list[float]) -> tuple[Variants, Claims]:
    files, usual, own = train_gates(out), Hparams().mmd_weight, Spec.gate_source
    variants = {}
    for gate, weight in [(g, usual) for g in files] + [(own, w) for w in [0, *lambdas]]:
        changes = parse_settings(CHANGES.value) | {"gate_source": gate, "mmd_weight": weight}
        variants[label(gate, weight)] = tracker.load_preset(
            "paper", changes, command="follow", weights=files[gate]
        )
    claims = {f"gate {own} - {g}": (label(own, usual), label(g, usual)) for g in files if g != own}
    return variants, claims | {f"lambda {w:g} - 0": (label(own, w), label(own, 0)) for w in lambdas}


def default_variants(out: Path, lambdas: list[float]) -> tuple[Variants, Claims]:
    variants = {}
    for gate, weight in [("layer2", 0.0)] + [("none", w) for w in [0, *lambdas]]:
        changes = {"gate": gate != "none", "mmd": True, "mmd_weight": weight}
        variants[label(gate, weight)] = tracker.load_preset("default", changes, command="follow")
    plain = label("none", 0)
    claims = {f"lambda {w:g} - 0": (label("none", w), plain) for w in lambdas}
    return variants, {"gate layer2 - none": (label("layer2", 0), plain)} | claims


@dataclasses.dataclass(frozen=True)
class Clip:
    """A few frames, padded to one size for all so that each variant compiles once."""

    frames: list[Frame]
    truth: np.ndarray
    start: Targets


def read_clip(sequence: Sequence, number: int, canvas: np.ndarray) -> Clip:
    """Clips start where the target is visible, and spread evenly however many are taken."""
    truth = read_target_boxes(sequence)
    span = (LENGTH.value - 1) * STRIDE.value + 1 if LENGTH.value else len(truth)
    visible = np.flatnonzero(np.isfinite(truth[:, 0]))
    starts = visible[: max((visible + span <= len(truth)).sum(), 1)]
    first = int(starts[int((0.5 + number * (5**0.5 - 1) / 2) % 1 * len(starts))])
    chosen = slice(first, first + span, STRIDE.value)
    video = open_sequence(sequence)
    size = np.array([video.width, video.height])
    right, below = canvas - size
    frames = [
        make_frame(cv2.copyMakeBorder(frame.image, 0, below, 0, right, cv2.BORDER_REPLICATE), i)
        for i, frame in enumerate(video.read(chosen))
    ]
    return Clip(frames, truth[chosen], Targets(truth[[first]], size))


def follow(preset: tracker.Preset, clip: Clip, seed: int) -> float:
    """The success AUC over the frames after the first in which the target is visible."""
    state, boxes = init(*preset, jax.random.key(seed), clip.frames[0], clip.start), []
    for frame in clip.frames[1:]:
        state, output = step(*preset, state, frame)
        boxes.append(np.asarray(to_corner(output.box[0, :4])))
    visible = np.isfinite(clip.truth[1:, 0])
    if not visible.any():
        return np.nan
    return score_one(np.array(boxes)[visible], clip.truth[1:][visible])["auc"]


def follow_clips(out: Path, variants: Variants, sequences: list[Sequence]) -> pd.DataFrame:
    """A row for each clip, with each variant's AUC. It is saved as it grows."""
    path, keys = out / "clips.csv", ["sequence", "clip"]
    saved = pd.read_csv(path, dtype={"sequence": str}).to_dict("records") if path.exists() else []
    rows = {(row["sequence"], row["clip"]): row for row in saved}
    videos = (open_sequence(sequence) for sequence in sequences)
    canvas = np.max([(video.width, video.height) for video in videos], 0)
    wanted = []
    for number, sequence in itertools.product(range(CLIPS.value), sequences):
        wanted.append(key := (sequence.name, number))
        row = rows.setdefault(key, dict(zip(keys, key, strict=True)))
        if missing := [name for name in variants if pd.isna(row.get(name))]:
            clip = read_clip(sequence, number, canvas)
            row |= {name: follow(variants[name], clip, number) for name in missing}
            write_table(path, pd.DataFrame(rows.values()))
    return pd.DataFrame(rows[key] for key in wanted).set_index(keys)[list(variants)].dropna()


def report(out: Path, preset: str, clips: pd.DataFrame, claims: Claims) -> None:
    # Clips of one sequence are alike, so the sequence is the unit that is redrawn.
    scores = clips.groupby("sequence").mean()
    title = f"{preset} preset, {len(clips)} clips of {len(scores)} sequences"
    means = scores.mean().round(3).rename_axis("variant").to_frame("auc")
    studies.publish(out, preset, title, means)
    effects = {
        claim: (f"{studies.paired(scores[a], scores[b]):.3f}", (scores[a] > scores[b]).sum())
        for claim, (a, b) in claims.items()
    }
    table = pd.DataFrame.from_dict(effects, "index", columns=["auc", "sequences won"])
    studies.publish(out, f"{preset}-effects", "with 95% intervals", table.rename_axis("difference"))


VARIANTS = {"paper": paper_variants, "default": default_variants}


def main(argv: list[str]) -> None:
    if len(argv) < 2 or not set(PRESETS.value) <= set(VARIANTS):
        raise app.UsageError("give folders of annotated sequences, and presets paper or default")
    found = {sequence.name: sequence for sequence in gather_sequences(argv[1:])}
    if unknown := [name for name in ONLY.value if name not in found]:
        raise InputError(f"there is no sequence {unknown[0]}")
    out, sequences = Path(OUT.value), [found[name] for name in ONLY.value or found]
    for preset in PRESETS.value:
        choices = (LENGTH, STRIDE, CHANGES) if preset == "paper" else (LENGTH, STRIDE)
        studies.claim(out / preset, {flag.name: flag.value for flag in choices})
        variants, claims = VARIANTS[preset](out, [float(weight) for weight in LAMBDAS.value])
        if hosts.is_first():
            on_device = {
                n: tracker.Preset(p[0], *jax.device_put(p[1:])) for n, p in variants.items()
            }
            report(out, preset, follow_clips(out / preset, on_device, sequences), claims)


if __name__ == "__main__":
    studies.run(main)
