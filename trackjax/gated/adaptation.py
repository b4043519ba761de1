"""Online learning: logistic loss + lambda * (MMD^2 at fc7 + MMD^2 at fc8)."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from trackjax.gated.mmd import KERNELS
from trackjax.gated.settings import Hparams, Spec
from trackjax.gated.vggm import FROZEN_LAYERS, Activations, Params, Trunk

FRESH_LAYERS = ("fc7", "fc8")


def adapting_layers(spec: Spec, weights: Params, key: Array) -> Params:
    """The layers that learn online, with fc7 and fc8 re-initialised."""
    kept = {name: layer for name, layer in weights.items() if name not in FROZEN_LAYERS}
    return kept | spec.network.fresh(key, FRESH_LAYERS)


def run_head(spec: Spec, weights: Params, adapted: Params, samples: Trunk) -> Activations:
    """The network above its frozen layers, with `adapted` in place of the pre-trained ones."""
    samples = jax.tree.map(lambda maps: maps.astype(jnp.float32), samples)
    return spec.network.run(weights | adapted, samples, method="head")


def discrepancy(spec: Spec, reference: Activations, adapted: Activations) -> Float[Array, ""]:
    """MMD^2 at fc7 plus MMD^2 at fc8."""
    mmd = KERNELS[spec.mmd_kernel]
    return mmd(reference.fc7, adapted.fc7) + mmd(reference.fc8, adapted.fc8)


def update(
    spec: Spec,
    hparams: Hparams,
    weights: Params,
    adapted: Params,
    key: Array,
    positives: Trunk,
    negatives: Trunk,
) -> Params:
    """Mines hard negatives once, then takes `update_steps` steps of SGD with momentum."""
    positive_key, mining_key, steps_key = jax.random.split(key, 3)
    # Every batch comes from one small pool, so the frozen network sees each example just once.
    pool_positives = min(2 * spec.batch_positives, spec.stored_positives)
    pool_negatives = min(2 * spec.batch_negatives, spec.mined_negatives)
    mined = take(negatives, _choose(mining_key, spec.stored_negatives, spec.mined_negatives))
    _, hardest = jax.lax.top_k(run_head(spec, weights, adapted, mined).score, pool_negatives)
    pool = jax.tree.map(
        lambda *parts: jnp.concatenate(parts),
        take(positives, _choose(positive_key, spec.stored_positives, pool_positives)),
        take(mined, hardest),
    )
    reference = run_head(spec, weights, {}, pool)
    optimizer = _optimizer(hparams)

    def loss(adapted: Params, batch: Array) -> Array:
        activations = run_head(spec, weights, adapted, take(pool, batch))
        signs = jnp.where(batch < pool_positives, 1.0, -1.0)
        penalty = discrepancy(spec, take(reference, batch), activations)
        return spec.loss(activations.score, signs).mean() + hparams.mmd_weight * penalty

    def descend(carry: tuple[Params, Any], key: Array) -> tuple[tuple[Params, Any], None]:
        (adapted, momentum), (first, second) = carry, jax.random.split(key)
        batch = jnp.concatenate(
            [
                _choose(first, pool_positives, spec.batch_positives),
                _choose(second, pool_negatives, spec.batch_negatives) + pool_positives,
            ]
        )
        steps, momentum = optimizer.update(jax.grad(loss)(adapted, batch), momentum, adapted)
        return (optax.apply_updates(adapted, steps), momentum), None

    keys = jax.random.split(steps_key, spec.update_steps)
    return jax.lax.scan(descend, (adapted, optimizer.init(adapted)), keys)[0][0]


def take(tree: Any, indices: Array) -> Any:
    """Some rows of every array."""
    return jax.tree.map(lambda rows: rows[indices], tree)


def _choose(key: Array, total: int, count: int) -> Array:
    return jax.random.choice(key, total, (count,), replace=False)


def _optimizer(hparams: Hparams) -> optax.GradientTransformation:
    sgd = functools.partial(optax.sgd, momentum=hparams.momentum)
    return optax.chain(
        optax.clip_by_global_norm(hparams.gradient_limit),
        optax.add_decayed_weights(hparams.weight_decay),
        optax.partition(
            {"fresh": sgd(hparams.fresh_rate), "tuned": sgd(hparams.tuning_rate)},
            lambda layers: {name: "fresh" if name in FRESH_LAYERS else "tuned" for name in layers},
        ),
    )
