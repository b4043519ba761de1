"""Trains the extent network of the default `follow`, on the frozen ResNet-18's maps.

./launch.sh experiments/train_extent.py DATASET... --work=DIR \
    --out=trackjax/assets/resnet-extent.safetensors

The data sets hold annotated sequences, of one target or of many; OTB's footage is left out.
`--work` keeps the maps of the training patches, at 0.3 MB a group, for a second run to reuse.
"""

import sys
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from absl import app, flags
from flax.traverse_util import flatten_dict
from jaxtyping import Array

from experiments.extent.scenes import POSES, Example, Studio
from experiments.extent.things import gather
from trackjax.cli.shared_flags import define_path
from trackjax.gated.vggm import Params
from trackjax.geometry.boxes import overlap
from trackjax.interface import LEAN
from trackjax.io.training_videos import select_sequences
from trackjax.io.weights.backbone import EXTENT_KIND, load_backbone
from trackjax.io.weights.tensors import save_tensors
from trackjax.single import extent
from trackjax.single.colour import add_colour, count_colours
from trackjax.single.features import STRIDES, run_backbone, unit

OUT = define_path("out", None, "The file to write.", required=True)
WORK = define_path("work", None, "A folder for the training maps.", required=True)
GROUPS = flags.DEFINE_integer("groups", 8_000, "Targets to draw, each in four poses.")
STEPS = flags.DEFINE_integer("steps", 8_000, "Steps of AdamW.")
BATCH = 6
"""Groups in a step. One pose of each is its first frame, and another group gives a stranger."""

Group = dict[str, Array]


def describe(backbone: Params, examples: Example, shares: Array) -> Group:
    """The maps that the tracker would see. Each pose gets its colours from the others."""
    patches = jnp.asarray(examples.patch, float)
    counts = jax.vmap(count_colours)(patches, jnp.asarray(examples.rough + 2 * examples.box) / 3)
    shares *= 1 - jnp.eye(POSES)
    histograms = jnp.tensordot(shares / shares.sum(1, keepdims=True), counts, 1)
    pyramid = jax.tree.map(
        lambda maps: unit(maps)[:, None], run_backbone({"backbone": backbone}, patches)
    )
    pyramid = jax.vmap(add_colour, (0, 0, 0, None))(pyramid, patches[:, None], histograms, 1.0)
    packed = jax.tree.map(
        lambda maps: jnp.round(255 * jnp.sqrt(maps[:, 0])).astype("uint8"), pyramid
    )
    return packed | {
        "rough": examples.rough,
        "box": examples.box,
        "mask": examples.mask[:, ::2, ::2],
    }


def store_groups(studio: Studio, folder: Path, count: int) -> None:
    backbone = jax.device_put(load_backbone())
    described = jax.jit(describe, compiler_options=LEAN)
    files: dict[str, np.ndarray] = {}
    for index in range(count):
        examples = Example(*map(np.stack, zip(*studio.group(), strict=True)))
        group = described(backbone, examples, studio.random.exponential(size=(POSES, POSES)))
        for name, part in jax.device_get(group).items():
            if name not in files:
                layout = "w+", part.dtype, (count, *part.shape)
                files[name] = np.lib.format.open_memmap(folder / f"{name}.npy", *layout)
            files[name][index] = part


def group_loss(params: Params, group: Group, key: Array) -> tuple[Array, Array]:
    """The loss on three poses and a stranger, given the first pose; and the poses' overlaps."""
    keys = jax.random.split(key)
    pyramids = {name: jnp.square(group[name] / 255) for name in STRIDES}
    # People draw first boxes loosely, more often than tightly.
    noise, slack = jax.random.normal(keys[0], (2, 4))
    first = _moved(group["box"][0], (0.04 * noise).at[2:].add(0.08 * jnp.abs(slack[0] * slack[2:])))
    templates = extent.make_templates({name: maps[0] for name, maps in pyramids.items()}, first)

    def one(pyramid: Group, rough: Array, box: Array, mask: Array, key: Array) -> tuple:
        rough, pyramid = _mislead(rough, pyramid, key)
        found = extent.measure(params, templates, pyramid, rough)
        sides = jnp.concatenate([box[:2] - box[2:] / 2, box[:2] + box[2:] / 2])
        errors = jnp.abs(found.sides - sides) / jnp.tile(box[2:], 2)
        doubt = jax.lax.stop_gradient(errors) / found.errors + jnp.log(found.errors)
        wanted = extent.sample(mask[..., None] / 255, 2, rough, extent.FINE)[..., 0]
        outline = optax.sigmoid_binary_cross_entropy(found.mask, wanted).mean() * mask.any()
        loss = jnp.log(errors + 0.15).mean() + 0.1 * doubt.mean() + 2 * outline
        return loss, found.sameness, overlap(jnp.stack([rough, found.box()]), box)

    parts = pyramids, group["rough"], group["box"], group["mask"]
    later: Any = *jax.tree.map(lambda each: each[1:], parts), jax.random.split(keys[1], POSES)
    losses, sameness, overlaps = jax.vmap(one)(*later)
    mistaken = jax.nn.softplus(-sameness[:-1]).mean() + jax.nn.softplus(sameness[-1])
    right = ((sameness[:-1] > 0).mean() + (sameness[-1] < 0)) / 2
    return losses[:-1].mean() + 0.15 * mistaken, jnp.append(overlaps[:-1].mean(0), right)


def _mislead(rough: Array, pyramid: Group, key: Array) -> tuple[Array, Group]:
    """As a tracker goes wrong: its box slides onto a part, and its colours say nothing."""
    first, second = jax.random.split(key)
    noise, (slides, axis, share, pale) = (
        jax.random.normal(first, [5]),
        jax.random.uniform(second, [4]),
    )
    cut = 0.45 * share * (slides < 0.25) * (jnp.arange(2) == (axis < 0.5))
    change = 0.04 * noise[:4] + jnp.concatenate([jnp.sign(noise[4]) * cut, jnp.log1p(-cut)])
    colour = pyramid["layer1"][..., -1]
    colour += jnp.clip(4 * pale - 2.7, 0, 1) * (colour.mean() - colour)
    return _moved(rough, change), pyramid | {"layer1": pyramid["layer1"].at[..., -1].set(colour)}


def _moved(box: Array, change: Array) -> Array:
    return jnp.concatenate([box[:2] + 0.5 * change[:2] * box[2:], box[2:] * jnp.exp(change[2:])])


def train(groups: dict[str, np.ndarray], steps: int) -> Params:
    random, params = np.random.default_rng(0), extent.init_params(jax.random.key(0))
    rate = optax.warmup_cosine_decay_schedule(0, 3e-3, steps // 30, steps)
    optimizer = optax.chain(
        optax.clip_by_global_norm(1), optax.adamw(rate, b2=0.98, weight_decay=0.05)
    )

    def step(params: Params, moments: optax.OptState, batch: Group, index: int) -> tuple:
        def add(total: Params, each: tuple[Group, Array]) -> tuple[Params, Array]:
            gradient, overlaps = jax.grad(group_loss, has_aux=True)(params, *each)
            return optax.tree.add_scale(total, 1 / BATCH, gradient), overlaps

        # A group at a time stays in a CPU's cache, which more than doubles the speed.
        keys = jax.random.split(jax.random.key(index), BATCH)
        gradient, overlaps = jax.lax.scan(add, optax.tree.zeros_like(params), (batch, keys))
        updates, moments = optimizer.update(gradient, moments, params)
        return optax.apply_updates(params, updates), moments, overlaps.mean(0)

    descend, moments, history = jax.jit(step, compiler_options=LEAN), optimizer.init(params), []
    for index in range(1, steps + 1):
        poses = random.permuted(np.tile(np.arange(POSES), (BATCH, 1)), axis=1)
        chosen = random.integers(len(groups["box"]), size=(BATCH, 2)).repeat([POSES, 1], 1)
        batch = {name: each[chosen, np.c_[poses, poses[:, 0]]] for name, each in groups.items()}
        params, moments, overlaps = descend(params, moments, batch, index)
        history.append(np.asarray(overlaps))
        if index % 200 == 0:
            before, after, right = np.mean(history[-200:], 0)
            print(
                f"step {index}: IoU {before:.3f} becomes {after:.3f}; {right:.1%} told apart",
                file=sys.stderr,
            )
    return params


def main(argv: list[str]) -> None:
    if len(argv) < 2:
        raise app.UsageError("give one or more folders of annotated sequences")
    sequences = [each for path in argv[1:] for each in select_sequences(Path(path)).kept]
    folder = Path(WORK.value) / f"groups-{GROUPS.value}"
    if not folder.exists():
        (draft := folder.with_suffix(".part")).mkdir(parents=True, exist_ok=True)
        videos = list(gather(sequences, np.random.default_rng(0)))
        store_groups(Studio(videos, np.random.default_rng(1)), draft, GROUPS.value)
        draft.rename(folder)
    params = train({file.stem: np.load(file, "r") for file in folder.iterdir()}, STEPS.value)
    provenance = {
        "made_by": "experiments/train_extent.py",
        "groups": GROUPS.value,
        "steps": STEPS.value,
        "trained_on": [sequence.name for sequence in sequences],
    }
    tensors = flatten_dict(jax.tree.map(np.float16, params), sep="/")
    save_tensors(Path(OUT.value), EXTENT_KIND, tensors, provenance)


if __name__ == "__main__":
    app.run(main)
