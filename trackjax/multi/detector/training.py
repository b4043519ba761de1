"""The detector's loss, and one pure step of training on freshly pasted scenes."""

import functools
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from trackjax.gated.mmd import linear_mmd
from trackjax.interface import LEAN
from trackjax.multi.detector.network import STRIDE, Maps, Network, Params, make_inputs
from trackjax.multi.detector.pasting import (
    CANVAS,
    LABELLED,
    PASTED,
    Augmentations,
    Material,
    Scene,
    paste_scene,
)

BATCH = 8
_LEAST_AREA = 12
"""Pixels of an object that must show for it to have a centre to find."""
_MUON_GAIN = 6.0
"""Muon's learning rate over Adam's."""


def _kernel_axes(params: Params) -> Params:
    """Muon has the convolutions' kernels, and Adam the rest."""
    axes = optax.contrib.MuonDimensionNumbers((0, 1, 2), 3)
    return jax.tree.map(lambda leaf: axes if leaf.ndim == 4 else None, params)


_OPTIMISER = optax.chain(
    optax.clip_by_global_norm(2.0),
    optax.contrib.muon(
        _MUON_GAIN,
        ns_steps=3,
        beta=0.9,
        weight_decay=0.02,
        adam_learning_rate=1.0,
        muon_weight_dimension_numbers=_kernel_axes,
    ),
)


class Training(NamedTuple):
    params: Params
    optimiser: optax.OptState


class Targets(NamedTuple):
    """What the maps should be, in each cell."""

    heat: Float[Array, "rows columns"]
    offset: Float[Array, "rows columns 2"]
    size: Float[Array, "rows columns"]
    weight: Float[Array, "rows columns"]
    """Sums to 1 over each object, so that small ones count as much as large ones."""


def start_training(params: Params) -> Training:
    return Training(params, _OPTIMISER.init(params))


def learning_rate(peak: float, step: int, steps: int) -> float:
    """It rises quickly, holds for the first third of the steps, and then falls to nothing."""
    return peak * min((step + 1) / 15, 1, 1.5 * (steps - step) / steps)


def make_targets(scene: Scene) -> Targets:
    """Each cell's object is that of its pixels; centres are those of the parts that show."""
    cells = CANVAS // STRIDE
    labels = scene.labels.reshape(cells, STRIDE, cells, STRIDE).max((1, 3)).ravel()
    cover = scene.foreground.reshape(cells, STRIDE, cells, STRIDE).sum((1, 3)).ravel()
    y, x = (jnp.indices((cells, cells)).reshape(2, -1) + 0.5) * STRIDE
    member = (labels == 1 + jnp.arange(LABELLED + PASTED)[:, None]).astype(float)
    dot = functools.partial(jnp.matmul, precision="highest")
    sums = dot(member, (cover * jnp.stack([x**0, x, y, x * x, x * y, y * y])).T).T
    area = sums[0] + 1e-3
    mean_x, mean_y, xx, xy, yy = (sums[1:] / area)[..., None]
    # A peak has the shape of its object, at a third of its size, and is never under a cell wide.
    xx, xy, yy = (xx - mean_x**2) / 9 + 1.5, (xy - mean_x * mean_y) / 9, (yy - mean_y**2) / 9 + 1.5
    dx, dy = x - mean_x, y - mean_y
    distance = (yy * dx * dx - 2 * xy * dx * dy + xx * dy * dy) / (xx * yy - xy**2)
    distance -= distance.min(1, keepdims=True)
    heat = jnp.exp(-0.5 * jnp.where(area[:, None] > _LEAST_AREA, distance, 99).min(0))
    facts = jnp.stack([mean_x[:, 0], mean_y[:, 0], jnp.sqrt(area), (area > _LEAST_AREA) / area])
    to_x, to_y, size, weight = dot(facts, member)
    flat = Targets(heat, jnp.stack([to_x - x, to_y - y], -1), jnp.maximum(size, 1), weight * cover)
    return jax.tree.map(lambda each: each.reshape(cells, cells, *each.shape[1:]), flat)


def detection_loss(maps: Maps, scenes: Scene, targets: Targets) -> Float[Array, ""]:
    """Cross-entropy of the foreground, a focal loss on the heat, and L1 on votes and sizes."""
    objects = targets.weight.sum() + len(scenes.image)

    def entropy(log_odds: Array, target: Array) -> Array:
        return jax.nn.softplus(log_odds) - log_odds * target

    outline = (entropy(maps.foreground, scenes.foreground) * scenes.known).sum()
    focus = (jax.nn.sigmoid(maps.heat) - targets.heat) ** 2 * scenes.known[:, ::STRIDE, ::STRIDE]
    centres = (focus * entropy(maps.heat, targets.heat)).sum()
    votes = jnp.abs(maps.offset - targets.offset).sum(-1) / jnp.maximum(targets.size, 8)
    sizes = jnp.abs(maps.log_size - jnp.log(targets.size))
    return (outline / 60 + centres + (targets.weight * (3 * votes + sizes)).sum()) / objects


@functools.partial(jax.jit, static_argnums=0, donate_argnums=1, compiler_options=LEAN)
def train_step(
    network: Network,
    training: Training,
    how: Augmentations,
    material: Material,
    key: Array,
    step: Array,
    rate: Array,
    anchor: tuple[Params, float] | None = None,
) -> tuple[Training, Float[Array, ""]]:
    """One step of Muon. An `anchor` is frozen weights, and the weight of the MMD from them.

    Call it in a Python loop: on a CPU, a convolution's gradient is ten times slower in a `scan`.
    """
    keys = jax.random.split(jax.random.fold_in(key, step), BATCH)
    paste = jax.jit(functools.partial(paste_scene, how, material))
    # Without a loop round them, a CPU pastes the scenes again for each use.
    in_turn = functools.partial(jax.lax.map, paste)
    scenes = jax.lax.platform_dependent(keys, cpu=in_turn, default=jax.vmap(paste))
    targets = jax.vmap(make_targets)(scenes)
    image, background = scenes.image.swapaxes(0, 1), scenes.background.swapaxes(0, 1)
    level = background.mean((0, 2, 3), keepdims=True)
    inputs = make_inputs(image, background, level, material.contrast)

    def see(params: Params) -> tuple[Maps, Array]:
        maps, features = cast(tuple[Maps, Array], network.apply({"params": params}, inputs))
        return maps, features.reshape(-1, features.shape[-1])

    def loss(params: Params) -> Array:
        maps, features = see(params)
        drift = anchor[1] * linear_mmd(see(anchor[0])[1], features) if anchor else 0
        return detection_loss(maps, scenes, targets) + drift

    value, gradients = jax.value_and_grad(loss)(training.params)
    updates, optimiser = _OPTIMISER.update(gradients, training.optimiser, training.params)
    params = jax.tree.map(lambda old, update: old + rate * update, training.params, updates)
    return Training(params, optimiser), value
