"""Trains the extent network of the default `follow`, on the frozen ResNet-18's maps.

./launch.sh experiments/train_extent.py DATASET... --work=DIR \
    --out=trackjax/assets/resnet-extent.safetensors

The data sets hold annotated sequences, of one target or of many; OTB's footage is left out.
`--work` keeps the maps of the training patches, at 0.3 MB a group, for a second run to reuse.
"""

import operator
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
from absl import app, flags
from flax.traverse_util import flatten_dict
from jaxtyping import Array

from experiments.extent.drift import POSES
from experiments.extent.filming import Example
from experiments.extent.scenes import Studio
from experiments.extent.things import gather
from trackjax.cli.shared_flags import define_path
from trackjax.gated.vggm import Params
from trackjax.geometry.boxes import overlap
from trackjax.interface import LEAN
from trackjax.io.training_videos import select_sequences
from trackjax.io.weights.backbone import EXTENT_KIND, load_backbone
from trackjax.io.weights.tensors import save_tensors
from trackjax.networks.resnet import transform_kernels
from trackjax.single import cues, extent
from trackjax.single.colour import add_colour, count_colours
from trackjax.single.extent import Extent
from trackjax.single.features import STRIDES, run_backbone, unit

OUT = define_path("out", None, "The file to write.", required=True)
WORK = define_path("work", None, "A folder for the training maps.", required=True)
GROUPS = flags.DEFINE_integer("groups", 28_000, "Targets to draw, each in four poses.")
STEPS = flags.DEFINE_integer("steps", 20_000, "Steps of Muon.")
BATCH = 10
"""Groups in a step."""
_FIRST_ODDS = (4, 1, 1, 1)
_CUES_ALONE = 0.1  # the share of groups in which the network is not shown the features

Group = dict[str, Array]


def describe(backbone: Params, examples: Example, shares: Array) -> Group:
    """The maps that the tracker would see. Each pose gets its colours from the others."""
    patches = jnp.asarray(examples.patch, float)
    counts = jax.vmap(count_colours)(patches, jnp.asarray(examples.rough + 2 * examples.box) / 3)
    shares *= 1 - jnp.eye(POSES)
    histograms = jnp.tensordot(shares / shares.sum(1, keepdims=True), counts, 1)
    maps = jax.lax.map(lambda patch: run_backbone({"backbone": backbone}, patch[None]), patches)
    pyramid = jax.tree.map(unit, maps)
    pyramid = jax.vmap(add_colour, (0, 0, 0, None))(pyramid, patches[:, None], histograms, 1.0)
    packed = jax.tree.map(
        lambda maps: jnp.round(255 * jnp.sqrt(maps[:, 0])).astype("uint8"), pyramid
    )
    return packed | {
        "rough": examples.rough,
        "box": examples.box,
        "mask": examples.mask[:, ::2, ::2],
        "visible": examples.visible,
    }


def store_groups(studio: Studio, folder: Path, count: int) -> None:
    backbone = jax.device_put(transform_kernels(load_backbone()))
    described = jax.jit(describe, compiler_options=LEAN)
    files: dict[str, np.ndarray] = {}
    for index in range(count):
        examples = jax.tree.map(lambda *poses: np.stack(poses), *studio.group())
        group = described(backbone, examples, studio.random.exponential(size=(POSES, POSES)))
        for name, part in jax.device_get(group).items():
            if name not in files:
                layout = "w+", part.dtype, (count, *part.shape)
                files[name] = np.lib.format.open_memmap(folder / f"{name}.npy", *layout)
            files[name][index] = part


def group_loss(params: Params, group: Group, key: Array) -> tuple[Array, Array]:
    """The loss on the later poses, given the first; and their overlaps before and after."""
    keys = jax.random.split(key, 3)
    first, later = (jax.tree.map(operator.itemgetter(at), group) for at in (0, slice(1, None)))
    # People draw first boxes loosely, more often than tightly.
    noise, slack = jax.random.normal(keys[0], (2, 4))
    given = _moved(first["box"], (0.04 * noise).at[2:].add(0.08 * jnp.abs(slack[0] * slack[2:])))
    exemplars = cues.make_exemplars(_unpacked(first), given)
    params = extent.scale_features(params, jax.random.uniform(keys[1]) > _CUES_ALONE)

    def one(pose: Group, noise: Array) -> tuple[Array, Array]:
        rough = _moved(pose["rough"], 0.05 * noise[:4])
        pyramid = _faded(_unpacked(pose), jnp.clip(2 * noise[4] - 1, 0, 1))
        found = extent.measure(params, exemplars, pyramid, rough)
        overlaps = overlap(jnp.stack([rough, found.box()]), pose["box"])
        return _pose_loss(found, pose, rough), overlaps

    losses, overlaps = jax.vmap(one)(later, jax.random.normal(keys[2], (POSES - 1, 5)))
    return losses.mean(), overlaps.mean(0)


def _pose_loss(found: Extent, pose: Group, rough: Array) -> Array:
    centre, size = pose["box"].reshape(2, 2)
    sides = jnp.concatenate([centre - size / 2, centre + size / 2])
    errors = jnp.abs(found.sides - sides) / jnp.tile(size, 2)
    doubt = jax.lax.stop_gradient(errors) / found.errors + jnp.log(found.errors)
    wanted = cues.sample(pose["mask"][..., None] / 255, 2, rough, cues.FINE)
    outline = optax.sigmoid_binary_cross_entropy(found.mask, wanted).mean()
    outline *= pose["mask"].any() | (pose["visible"] == 0)
    hidden = optax.sigmoid_binary_cross_entropy(found.visible, pose["visible"])
    return jnp.log(errors + 0.12).mean() + 0.1 * doubt.mean() + 3 * outline + 0.3 * hidden


def _unpacked(pose: Group) -> Group:
    return {name: jnp.square(pose[name] / 255) for name in STRIDES}


def _faded(pyramid: Group, share: Array) -> Group:
    """The maps with less of their colour channel, as when the light has changed."""
    early = pyramid["layer1"]
    colour = early[..., -1:] + share * (early[..., -1].mean() - early[..., -1:])
    return pyramid | {"layer1": jnp.concatenate([early[..., :-1], colour], -1)}


def _moved(box: Array, change: Array) -> Array:
    return jnp.concatenate([box[:2] + 0.5 * change[:2] * box[2:], box[2:] * jnp.exp(change[2:])])


def train(groups: dict[str, np.ndarray], steps: int) -> Params:
    random, params = np.random.default_rng(0), extent.init_params(jax.random.key(0))
    warm, cool = steps // 40, steps * 2 // 3
    rate = optax.piecewise_interpolate_schedule(
        "linear", 1e-4, {warm: 40, steps - cool: 1, steps: 0.01}
    )
    optimizer = optax.chain(
        optax.clip_by_global_norm(1), optax.contrib.muon(rate, weight_decay=0.1, consistent_rms=0.2)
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
        chosen = random.integers(len(groups["box"]), size=BATCH)
        # Any pose in which the target shows may come first, but most often the one meant to.
        odds = groups["visible"][chosen] ** 8 * _FIRST_ODDS
        poses = np.argsort(-odds / random.exponential(size=odds.shape))
        batch = {name: each[chosen[:, None], poses] for name, each in groups.items()}
        params, moments, overlaps = descend(params, moments, batch, index)
        history.append(np.asarray(overlaps))
        if index % 200 == 0:
            before, after = np.mean(history[-200:], 0)
            print(f"step {index}: IoU {before:.3f} becomes {after:.3f}", file=sys.stderr)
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
