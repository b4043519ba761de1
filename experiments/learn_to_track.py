"""Trains a CRBM's filters by gradient descent through CACTuS-FL, and scores them on other scenes.

A step runs one SEF over a short crop of a training sequence. The loss, which alone reads the truth,
is its overlap with an object. A crop's gradient is mostly noise, so training takes few, soft bins,
and each filter stays a mix of the first ones and of smooth cosines. A rerun does what is missing.

./launch.sh experiments/learn_to_track.py MOT13 --held_out=TUD-Campus,highway --out=learned
"""

import json
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import jax
import jax.numpy as jnp
import matplotlib as mpl
import numpy as np
import optax
import pandas as pd
import scipy
from absl import app, flags
from jaxtyping import Array, Bool, Float, UInt8
from matplotlib.figure import Figure

from experiments import filter_report, paper_runs, studies
from experiments.paper_runs import Variant
from trackjax import make_frame, tracker
from trackjax.cactus import paper
from trackjax.cli.shared_flags import define_path, parse_frames
from trackjax.columns import BOX
from trackjax.errors import InputError
from trackjax.filters.bank import FilterBank, respond, unit_norm
from trackjax.geometry.boxes import overlap
from trackjax.io.annotations import read_objects
from trackjax.io.banks import load_bank, save_bank
from trackjax.io.checks import open_sequence
from trackjax.io.frames import resize
from trackjax.io.results import upright
from trackjax.io.sequences import Sequence, gather_sequences
from trackjax.metrics.plots import STYLE
from trackjax.viz.bank_picture import draw_bank

OUT = define_path("out", None, "The folder for everything.", required=True)
HELD_OUT = flags.DEFINE_list(
    "held_out", None, "Sequences to score, and not train on.", required=True
)
START = flags.DEFINE_string("start", "crbm16", "The grey bank to start from.")
SEEDS = flags.DEFINE_integer("seeds", 3, "Trainings, each with its own draws.", lower_bound=1)
STEPS = flags.DEFINE_integer("steps", 700, "Steps of training, a crop each.", lower_bound=1)
RATE = flags.DEFINE_float("learning_rate", 0.02, "The first rate, for filters of norm 1.")
FRAMES = flags.DEFINE_string("frames", None, "A:B, the frames of each held-out sequence to score.")
SIDE, LENGTH, MOST_OBJECTS, CROPS_EACH, COSINES = 160, 8, 8, 100, 5


def mix_responses(mix: Any, responses: Array, stride: int) -> Array:
    """The features, from frames that hold the basis's responses in place of pixels."""
    return responses @ mix


SPEC = paper.Spec(
    columns=1,
    rows=1,
    stride=paper.USUAL_STRIDE,
    bins=6,
    soft_bins=True,
    features=mix_responses,
)
HPARAMS = paper.Hparams(histogram_floor=0.1)
Mix = Float[Array, "basis filters"]
BEFORE, AFTER = "CRBM", "Trained"


class Crop(NamedTuple):
    images: UInt8[np.ndarray, "frames side side"]
    boxes: Float[np.ndarray, "frames objects 4"]
    present: Bool[np.ndarray, "frames objects"]


def cut_crops(sequence: Sequence) -> list[Crop]:
    """Grey crops round random true boxes, scaled so that the fitted stride becomes `SPEC`'s."""
    assert sequence.truth is not None
    random, scale = np.random.default_rng(0), SPEC.cell / paper_runs.fitted_spec(sequence).cell
    truth = upright(read_objects(sequence.truth).query("scored"))
    truth[BOX[:4]] *= scale
    starts = truth[truth["frame"] <= truth["frame"].max() - LENGTH + 1]
    if starts.empty:
        raise InputError(f"{sequence.name} has fewer than {LENGTH} annotated frames to train on")
    starts = starts.sample(CROPS_EACH, replace=True, random_state=random)
    firsts = starts["frame"].to_numpy()
    corners = starts[BOX[:2]].to_numpy() - SIDE * random.uniform(0.3, 0.7, (CROPS_EACH, 2))
    images = np.zeros((CROPS_EACH, LENGTH, SIDE, SIDE), np.uint8)
    for image, index, _ in open_sequence(sequence).read(slice(firsts.max() + LENGTH)):
        grey = resize(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), scale)
        grey = np.pad(grey, [(0, max(SIDE - side, 0)) for side in grey.shape], "symmetric")
        corners = corners.clip(0, np.subtract(grey.shape[::-1], SIDE)).astype(int)
        for number in np.flatnonzero((firsts <= index) & (index < firsts + LENGTH)):
            x, y = corners[number]
            images[number, index - firsts[number]] = grey[y : y + SIDE, x : x + SIDE]
    places = zip(images, firsts, corners, strict=True)
    return [Crop(each, *_boxes_in(truth, first, corner)) for each, first, corner in places]


def _boxes_in(truth: pd.DataFrame, first: int, corner: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows = truth[truth["frame"].between(first, first + LENGTH - 1)]
    found = rows[BOX[:4]].to_numpy() - [*corner, 0, 0]
    inside = ((found[:, :2] > 0) & (found[:, :2] < SIDE)).all(1)
    slot = pd.factorize(rows["id"].where(inside))[0]
    kept = inside & (slot < MOST_OBJECTS)
    at = rows["frame"].to_numpy()[kept] - first, slot[kept]
    boxes = np.ones((LENGTH, MOST_OBJECTS, 4), np.float32)
    present = np.zeros(boxes.shape[:2], bool)
    boxes[at], present[at] = found[kept], True
    return boxes, present


def augment(random: np.random.Generator, crop: Crop) -> Crop:
    """Mirrors it, turns it and runs it backwards, each half of the time."""
    images, boxes, present = crop
    mirrored, turned, backwards = random.random(3) < 0.5
    if mirrored:
        images, boxes = images[..., ::-1], boxes * [-1, 1, 1, 1] + [SIDE, 0, 0, 0]
    if turned:
        images, boxes = images.swapaxes(1, 2), boxes[..., [1, 0, 3, 2]]
    order = slice(None, None, -1 if backwards else 1)
    return Crop(images[order], boxes[order].astype(np.float32), present[order])


def make_basis(bank: FilterBank) -> FilterBank:
    """The bank's own filters, and then the smoothest products of two cosines."""
    size = bank.filters.shape[1]
    waves = scipy.fft.dct(np.eye(size), axis=0, norm="ortho")[:COSINES]
    products = np.einsum("ay,bx->abyx", waves, waves).reshape(-1, size, size, 1)
    return FilterBank(jnp.concatenate([unit_norm(bank).filters, products]))


def loss(mix: Mix, basis: FilterBank, crop: Crop) -> Float[Array, ""]:
    """One less the SEF's mean IoU with the object that it follows best."""
    images = jnp.repeat(crop.images[..., None], 3, -1)
    frames = jax.vmap(make_frame)(jax.lax.map(lambda i: respond(basis, i, SPEC.cell), images))
    given = SPEC, HPARAMS, mix
    state = tracker.init(*given, jax.random.key(0), jax.tree.map(lambda each: each[0], frames))
    x, y, width, height, degrees = jnp.moveaxis(tracker.rollout(*given, state, frames)[1].box, 2, 0)
    cos, sin = jnp.cos(jnp.radians(degrees)), jnp.sin(jnp.radians(degrees))
    sides = jnp.hypot(width * cos, height * sin), jnp.hypot(width * sin, height * cos)
    found = jnp.stack([x, y, *sides], -1)  # upright, as they are scored
    return 1 - (overlap(jnp.asarray(crop.boxes), found) * crop.present).mean(0).max()


def optimiser() -> optax.GradientTransformation:
    # A crop in which the SEF wavers between two objects has a far larger gradient than the rest.
    rate = optax.linear_schedule(RATE.value, 0, STEPS.value)
    return optax.chain(optax.normalize_by_update_norm(), optax.sgd(rate, momentum=0.9))


@jax.jit
def train_step(mix: Mix, momentum: Any, basis: FilterBank, crop: Crop) -> tuple[Mix, Any, Array]:
    value, gradient = jax.value_and_grad(loss)(mix, basis, crop)
    change, momentum = optimiser().update(gradient, momentum)
    return mix + change, momentum, value


def train(bank: FilterBank, crops: list[Crop], seed: int) -> tuple[FilterBank, list[float]]:
    random, basis, losses = np.random.default_rng(seed), make_basis(bank), []
    mix = jnp.eye(len(basis.filters), len(bank.filters))
    momentum = optimiser().init(mix)
    for number in random.integers(len(crops), size=STEPS.value):
        mix, momentum, value = train_step(mix, momentum, basis, augment(random, crops[number]))
        losses.append(float(value))
    return unit_norm(FilterBank(jnp.einsum("kyxc,kn->nyxc", basis.filters, mix))), losses


@mpl.rc_context(STYLE)
def draw(curves: list[list[float]], before: FilterBank, after: FilterBank) -> Figure:
    figure = Figure(figsize=(11, 3), layout="constrained")
    plot, *pictures = figure.subplots(1, 3)
    for seed, losses in enumerate(curves):
        plot.plot(pd.Series(losses).rolling(span := len(losses) // 4 + 1).mean(), label=seed)
    plot.set(xlabel="Step", ylabel=f"Loss, mean of {span} steps")
    plot.legend(title="Seed")
    for axes, bank, title in zip(pictures, (before, after), ("Before", "After"), strict=True):
        axes.imshow(draw_bank(bank), cmap="gray")
        axes.set_title(f"{title}, seed 0")
        axes.set_axis_off()
    return figure


def main(argv: list[str]) -> None:
    if len(argv) < 2:
        raise app.UsageError("give folders of annotated sequences")
    out, frames = Path(OUT.value), parse_frames(FRAMES.value)
    sequences = {s.name: s for s in gather_sequences(argv[1:]) if s.truth and s.frames}
    if unknown := set(HELD_OUT.value) - set(sequences):
        raise InputError(f"--held_out names {min(unknown)}, which is not in the data set")
    if not (training := [name for name in sequences if name not in HELD_OUT.value]):
        raise InputError("--held_out leaves no sequence to train on")
    chosen: dict[str, Any] = {f.name: f.value for f in (START, SEEDS, STEPS, RATE, FRAMES)}
    if (start := load_bank(START.value)).filters.shape[-1] != 1:
        raise InputError(f"{START.value} is an RGB bank, and the crops are grey")
    studies.claim(out, chosen := chosen | {"training": training})
    crops: list[Crop] = []
    variants, curves = {(BEFORE, 0): Variant(start)}, []
    for seed in range(SEEDS.value):
        path, log = out / f"trained-{seed}.safetensors", out / f"losses-{seed}.json"
        if not path.exists():
            crops = crops or [crop for name in training for crop in cut_crops(sequences[name])]
            bank, losses = train(start, crops, seed)
            log.write_text(json.dumps(losses), encoding="utf-8")
            save_bank(path, bank, chosen | {"command": "learn_to_track", "seed": seed})
        variants[AFTER, seed] = Variant(load_bank(path))
        curves.append(json.loads(log.read_bytes()))
    figure = draw(curves, start, variants[AFTER, 0].bank)
    studies.save(out / "training.png", figure)
    runs = paper_runs.scored(out, [sequences[name] for name in HELD_OUT.value], variants, frames)
    filter_report.write_sequences(out, runs)
    filter_report.write_effects(out, "effects", runs, [(AFTER, BEFORE)])


if __name__ == "__main__":
    studies.run(main)
