"""Trains a CRBM's filters by gradient descent through CACTuS-FL, and scores them on other scenes.

A step starts one SEF near a true object and runs it over a short clip. The loss compares its
posterior image with the truth in every cell of every frame. A clip's gradient is mostly noise, so
each filter stays a mix of the first ones and of a few smooth ones. A rerun does what is missing.

./launch.sh experiments/learn_to_track.py MOT13 --held_out=TUD-Campus,highway --out=learned
"""

import functools
import json
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import matplotlib as mpl
import numpy as np
import optax
from absl import app, flags
from jaxtyping import Array, Float
from matplotlib.figure import Figure

from experiments import filter_report, paper_runs, studies
from experiments.paper_runs import Variant
from experiments.training_clips import CELLS, Clip, cut_clips
from trackjax.cactus import detection, paper, sef
from trackjax.cli.shared_flags import define_path, parse_frames
from trackjax.errors import InputError
from trackjax.filters.bank import FilterBank, join, split, unit_norm
from trackjax.geometry.moments import offsets
from trackjax.interface import LEAN
from trackjax.io.banks import load_bank, save_bank
from trackjax.io.sequences import gather_sequences
from trackjax.metrics.plots import STYLE
from trackjax.viz.bank_picture import draw_bank

OUT = define_path("out", None, "The folder for everything.", required=True)
HELD_OUT = flags.DEFINE_list(
    "held_out", None, "Sequences to score, and not train on.", required=True
)
START = flags.DEFINE_string("start", "crbm16", "The grey bank to start from.")
SIZE = flags.DEFINE_integer("size", 32, "The side that a filter may grow to.", 4, 64)
SEEDS = flags.DEFINE_integer("seeds", 3, "Trainings, each with its own draws.", lower_bound=1)
STEPS = flags.DEFINE_integer("steps", 2400, "Steps of training, a clip each.", lower_bound=1)
RATE = flags.DEFINE_float("learning_rate", 0.005, "Adam's first rate, for filters of norm 1.")
FRAMES = flags.DEFINE_string("frames", None, "A:B, the frames of each held-out sequence to score.")
MOST_CLIPS, WATCHED, CHECKS = 700, 100, 6
SPEC, HPARAMS = paper.Spec(columns=1, rows=1), paper.Hparams()
Mix = Float[Array, "basis filters"]
BEFORE, AFTER = "CRBM", "Trained"


class Example(NamedTuple):
    clip: Clip
    clutter: Clip
    """Another clip, which shows through the first."""
    strength: Float[np.ndarray, ""]
    start: Float[np.ndarray, "2"]
    """Where the SEF starts, in cells."""


def draw_example(random: np.random.Generator, clips: list[Clip]) -> Example:
    """Half of them run backwards, and half have clutter."""
    clip, clutter = (clips[number] for number in random.integers(len(clips), size=2))
    if random.random() < 0.5:
        clip = clip._replace(responses=clip.responses[::-1].copy(), boxes=clip.boxes[::-1])
    strength = max(0, random.uniform(-0.6, 0.6)) * clip.contrast / clutter.contrast
    start = (clip.boxes[0, :2] + random.uniform(-2, 2, 2)).clip(0, CELLS - 1)
    return Example(clip, clutter, np.array(strength, np.float32), start)


def make_basis(bank: FilterBank, size: int) -> FilterBank:
    """The bank's own filters, and then Gaussians of four widths times circular harmonics."""
    y, x = np.indices((size, size)) - (size - 1) / 2
    angle = np.arctan2(y, x)
    waves = [1, *(wave(turns * angle) for turns in (1, 2) for wave in (np.cos, np.sin))]
    spots = [np.exp(-(x**2 + y**2) / (2 * sigma**2)) for sigma in size / np.array([24, 12, 6, 3])]
    smooth = [(spot * wave)[..., None] for spot in spots for wave in waves]
    return unit_norm(join([*split(bank), *smooth]))


def mismatch(posterior: sef.Sef, box: Float[Array, "4"]) -> Float[Array, ""]:
    """One less the cosine between a SEF's image and the soft ellipse in a true box."""
    image = sef.to_peak(sef.predicted_image(posterior)) ** 2  # which all but drops its floor
    cells = posterior.centre[:, None] + 0.5 + offsets(len(image))
    across, down = (2 * (cells - box[:2, None]) / box[2:, None]) ** 2
    truth = jax.nn.sigmoid(4 * (1 - across - down[:, None]))
    return 1 - (image * truth).sum() / jnp.sqrt((image**2).sum() * ((truth**2).sum() + 1))


def loss(mix: Mix, example: Example) -> Float[Array, ""]:
    """The mean mismatch over a clip. Its gradient passes through every step of the SEF."""
    clip, clutter, strength, start = example
    seen = clip.responses.astype(np.float32) + strength * clutter.responses
    responses = (seen.reshape(-1, len(mix)) @ mix).reshape(-1, CELLS, mix.shape[1])
    # In tracking the bins follow the whole frame's contrast, and not the clip's.
    binned = detection.place_in_bins(responses, SPEC.bins, HPARAMS.bin_knee / clip.contrast)
    binned = binned.reshape(*seen.shape[:3], -1)

    def advance(state: paper.Subtracker, frame: tuple[Array, Array]) -> tuple[Any, Array]:
        state, _ = paper.update(SPEC, HPARAMS, state, frame[0])
        return state, jax.vmap(mismatch, (0, None))(state.sef, frame[1])

    state = paper.on_a_grid(SPEC, HPARAMS, binned.shape[1:])
    state = state._replace(sef=state.sef._replace(centre=jnp.asarray(start, int)[None]))
    return jax.lax.scan(advance, state, (binned, jnp.asarray(clip.boxes)))[1].mean()


_loss, _gradient = (jax.jit(f, compiler_options=LEAN) for f in (loss, jax.grad(loss)))


def train(
    basis: FilterBank, count: int, clips: list[Clip], seed: int, steps: int, rate: float
) -> tuple[FilterBank, list[tuple[int, float]]]:
    """The bank that the basis's first `count` filters become, and the loss on fixed examples."""
    # A clip in which the SEF wavers between two objects has a far larger gradient than the rest.
    schedule = optax.linear_schedule(rate, 0, steps - steps // 2, steps // 2)
    optimiser = optax.chain(optax.normalize_by_update_norm(), optax.adam(schedule, b1=0.975))
    mixed = functools.partial(jnp.einsum, "kyxc,kn->nyxc", basis.filters)

    @jax.jit
    def descend(mix: Mix, moments: Any, gradient: Mix) -> tuple[Mix, Any]:
        change, moments = optimiser.update(gradient, moments)
        return (mix + change) / jnp.sqrt((mixed(mix + change) ** 2).sum((1, 2, 3))), moments

    def watched_loss(mix: Mix) -> float:
        same = np.random.default_rng([0, 1])
        examples = (draw_example(same, clips) for _ in range(min(WATCHED, len(clips))))
        return float(np.mean([float(_loss(mix, example)) for example in examples]))

    random, mix = np.random.default_rng(seed), jnp.eye(len(basis.filters), count)
    moments, curve = optimiser.init(mix), [(0, watched_loss(mix))]
    for step in range(1, steps + 1):
        mix, moments = descend(mix, moments, _gradient(mix, draw_example(random, clips)))
        if step % -(-steps // CHECKS) == 0:
            curve.append((step, watched_loss(mix)))
    return FilterBank(mixed(mix)), curve


@mpl.rc_context(STYLE)
def draw(curves: list[list[tuple[int, float]]], before: FilterBank, after: FilterBank) -> Figure:
    figure = Figure(figsize=(11, 3), layout="constrained")
    plot, *pictures = figure.subplots(1, 3)
    for seed, curve in enumerate(curves):
        plot.plot(*np.transpose(curve), ".-", label=seed)
    plot.set(xlabel="Step", ylabel="Loss on fixed training clips")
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
    chosen: dict[str, Any] = {f.name: f.value for f in (START, SIZE, SEEDS, STEPS, RATE, FRAMES)}
    if (start := load_bank(START.value)).filters.shape[-1] != 1:
        raise InputError(f"{START.value} is an RGB bank, and the clips are grey")
    studies.claim(out, chosen := chosen | {"training": training})
    basis, count, clips = make_basis(start, SIZE.value), len(start.filters), list[Clip]()
    variants, curves = {(BEFORE, 0): Variant(start)}, []
    for seed in range(SEEDS.value):
        path, log = out / f"trained-{seed}.safetensors", out / f"losses-{seed}.json"
        if not path.exists():
            footage = [sequences[name] for name in training]
            clips = clips or cut_clips(footage, basis, min(MOST_CLIPS, STEPS.value))
            bank, losses = train(basis, count, clips, seed, STEPS.value, RATE.value)
            log.write_text(json.dumps(losses), encoding="utf-8")
            save_bank(path, bank, chosen | {"command": "learn_to_track", "seed": seed})
        variants[AFTER, seed] = Variant(load_bank(path))
        curves.append(json.loads(log.read_bytes()))
    first = load_bank(out / "trained-0.safetensors")
    figure = draw(curves, FilterBank(basis.filters[:count]), first)
    studies.save(out / "training.png", figure)
    runs = paper_runs.scored(out, [sequences[name] for name in HELD_OUT.value], variants, frames)
    filter_report.write_sequences(out, runs)
    filter_report.write_effects(out, "effects", runs, [(AFTER, BEFORE)])


if __name__ == "__main__":
    studies.run(main)
