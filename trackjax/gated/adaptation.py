"""Online learning: logistic loss + lambda * (MMD^2 at fc7 + MMD^2 at fc8)."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from trackjax.gated.mmd import KERNELS
from trackjax.gated.settings import Hparams, Spec
from trackjax.gated.vggm import FROZEN_LAYERS, Activations, Params, Pooled, Trunk
from trackjax.shapes import require_shape

FRESH_LAYERS = ("fc7", "fc8")
DENSE_LAYERS = ("fc6", *FRESH_LAYERS)


class Examples(NamedTuple):
    """Crops, as far through the network as they need not be run again."""

    trunk: Trunk
    pool5: Pooled
    """As the slowly learning convolutions gave it when the crop was seen."""


def adapting_layers(spec: Spec, weights: Params, key: Array) -> Params:
    """The layers that learn online, with fc7 and fc8 re-initialised."""
    kept = {name: layer for name, layer in weights.items() if name not in FROZEN_LAYERS}
    return kept | spec.network.fresh(key, FRESH_LAYERS)


def run_pool5(spec: Spec, layers: Params, trunk: Trunk) -> Pooled:
    """conv4, conv5 and the gate."""
    trunk = jax.tree.map(lambda maps: maps.astype(jnp.float32), trunk)
    return spec.network.run(layers, trunk, method="pool5")


def classify(spec: Spec, layers: Params, pool5: Pooled) -> Activations:
    """fc6, fc7 and fc8."""
    return spec.network.run(layers, pool5, method="classify")


def discrepancy(spec: Spec, reference: Activations, adapted: Activations) -> Float[Array, ""]:
    """MMD^2 at fc7 plus MMD^2 at fc8."""
    mmd = KERNELS[spec.mmd_kernel]
    return mmd(reference.fc7, adapted.fc7) + mmd(reference.fc8, adapted.fc8)


def loss(
    spec: Spec,
    hparams: Hparams,
    reference: Activations,
    adapted: Activations,
    labels: Float[Array, " batch"],
) -> Float[Array, ""]:
    """The paper's L: the mean logistic loss, plus `mmd_weight` times the `discrepancy`.

    `reference` comes from the pre-trained network, and `adapted` from the one that learns. Each of
    the latter's crops has a label: 1 for the target, and -1 for background.
    """
    require_shape("the labels", labels, len(adapted.score))
    logistic = spec.loss(adapted.score, labels).mean()
    return logistic + hparams.mmd_weight * discrepancy(spec, reference, adapted)


def update(
    spec: Spec,
    hparams: Hparams,
    weights: Params,
    adapted: Params,
    key: Array,
    positives: Examples,
    negatives: Examples,
) -> Params:
    """Mines hard negatives, then takes `update_steps` steps of SGD with momentum.

    Only the last `conv_steps` go down to the convolutions, as such a step costs thirty others.
    `weights` are the pre-trained network's, and `adapted` the layers that learn.
    """
    mining_key, steps_key = jax.random.split(key)
    mined = _choose(mining_key, spec.stored_negatives, spec.mined_negatives)
    scores = classify(spec, adapted, negatives.pool5[mined]).score
    hardest = mined[jax.lax.top_k(scores, min(2 * spec.batch_negatives, len(mined)))[1]]
    signs = jnp.concatenate([jnp.ones(spec.batch_positives), -jnp.ones(spec.batch_negatives)])
    optimizer = _optimizer(hparams)

    def draw_batch(key: Array) -> Examples:
        first, second = jax.random.split(key)
        return jax.tree.map(
            lambda *parts: jnp.concatenate(parts),
            take(positives, _choose(first, spec.stored_positives, spec.batch_positives)),
            take(negatives, hardest[_choose(second, len(hardest), spec.batch_negatives)]),
        )

    # The MMD compares distributions, so one batch through the pre-trained network serves all steps.
    keys = jax.random.split(steps_key, spec.update_steps)
    reference = classify(spec, weights, run_pool5(spec, weights, draw_batch(keys[-1]).trunk))

    def batch_loss(layers: Params, key: Array) -> Array:
        batch = draw_batch(key)
        pool5 = run_pool5(spec, layers, batch.trunk) if "conv5" in layers else batch.pool5
        return loss(spec, hparams, reference, classify(spec, layers, pool5), signs)

    def descend(carry: tuple[Params, Any], key: Array) -> tuple[tuple[Params, Any], None]:
        layers, momentum = carry
        steps, momentum = optimizer.update(jax.grad(batch_loss)(layers, key), momentum, layers)
        return (optax.apply_updates(layers, steps), momentum), None

    shallow = spec.update_steps - spec.conv_steps
    for names, some in ((DENSE_LAYERS, keys[:shallow]), (tuple(adapted), keys[shallow:])):
        layers = {name: adapted[name] for name in names}
        adapted = adapted | jax.lax.scan(descend, (layers, optimizer.init(layers)), some)[0][0]
    return adapted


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
