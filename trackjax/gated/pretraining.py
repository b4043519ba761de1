"""Pre-training, with a last layer for each target (Nam and Han, 2016).

That layer is not stored but solved for, by ridge regression on one view of the target, and then
tested on another (Bertinetto et al., 2019). So there can be any number of targets.
"""

import dataclasses
import functools
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, UInt8

from trackjax.gated.sampling import cut_crops, draw_negatives, draw_positives
from trackjax.gated.vggm import CONV_LAYERS, Activations, Crops, GatedVggM, Params
from trackjax.settings import Share

PATCH_SIZE = 320
PATCH_CONTEXT = 5
"""A patch is this many times its target, which is in its middle."""
Views = UInt8[Array, "targets 2 size size 3"]
_RIDGE = 0.1
_SHARPNESS = 8.0  # log-odds for each unit of the regression


@dataclasses.dataclass(frozen=True)
class Recipe:
    """The settings of `pretrain`."""

    gate_source: str = "conv2"
    gate_size: int = 3
    steps: Annotated[int, (1, 10**7)] = 400
    batch_frames: Annotated[int, (1, 1024)] = 8
    """Frames in a step, two for each target; rounded up to the same number on every device."""
    positives: Annotated[int, (1, 128)] = 2
    """Crops of the target from each of those frames."""
    negatives: Annotated[int, (1, 128)] = 6
    made_up: Share = 0.5
    """The share of targets that are not annotated ones: boxes on anything, and pasted cut-outs."""
    frozen_layers: Annotated[int, (0, 5)] = 0
    """How many convolutions, from conv1 on, stay as they are, which saves time."""
    rate: Share = 5e-3
    """Adam's peak step for the gate and fc6 to fc8, as a share of each layer's typical weight."""
    conv_rate: Share = 5e-4
    """The same for conv1 to conv5."""
    frames_per_video: Annotated[int, (1, 10**6)] = 200
    """The most boxes to learn from in one video, spread evenly; but each object has three."""
    validation_videos: Annotated[int, (0, 10000)] = 2
    """How many videos are left out to measure on."""
    checkpoint_steps: Annotated[int, (1, 10**7)] = 50
    """Steps between checkpoints, each of which is also validated."""

    @property
    def network(self) -> GatedVggM:
        return GatedVggM(self.gate_source, self.gate_size)


class Training(NamedTuple):
    """All that is needed to go on."""

    params: Params
    optimizer: optax.OptState


def start_training(recipe: Recipe, params: Params) -> Training:
    """The state before the first step."""
    return Training(params, _optimizer(recipe).init(_learning(recipe, params)))


def train_step(
    recipe: Recipe, training: Training, key: Array, views: Views, objects: Bool[Array, " targets"]
) -> tuple[Training, Float[Array, ""]]:
    """One step of Adam, and its loss. If the targets are sharded over devices, so is the work."""
    crops, positive = _examples(recipe, key, views)

    def loss(layers: Params) -> Array:
        activations = _run(recipe, training.params | layers, crops)
        scores, own = _cross_scores(activations.fc7, positive)
        rivals = jax.nn.logsumexp(scores, 1, keepdims=True, where=~own)
        specific = jax.nn.softplus(rivals - scores).mean(where=own)
        # The shared fc8 learns what holds for any object: whether the box fits it.
        general = jax.nn.softplus(jnp.where(positive, -1, 1) * activations.score).mean((1, 2))
        return specific + (general * objects).mean()

    layers = _learning(recipe, training.params)
    value, gradient = jax.value_and_grad(loss)(layers)
    updates, optimizer = _optimizer(recipe).update(gradient, training.optimizer, layers)
    return Training(training.params | optax.apply_updates(layers, updates), optimizer), value


def validate(recipe: Recipe, params: Params, key: Array, views: Views) -> Float[Array, ""]:
    """How often a layer fitted on one view ranks the target above its background in the other."""
    crops, positive = _examples(recipe, key, views)
    scores, _ = _cross_scores(_run(recipe, params, crops).fc7, positive)
    own = jnp.einsum("vtct->vtc", scores.reshape(2, len(views), -1, len(views)))
    return (own[..., : recipe.positives, None] > own[..., None, recipe.positives :]).mean()


def _learning(recipe: Recipe, params: Params) -> Params:
    frozen = CONV_LAYERS[: recipe.frozen_layers]
    return {name: layer for name, layer in params.items() if name not in frozen}


def _examples(
    recipe: Recipe, key: Array, views: Views
) -> tuple[Float[Array, "targets 2 crops 96 96 3"], Bool[Array, " crops"]]:
    size = views.shape[2]
    box = jnp.array([size / 2, size / 2, size / PATCH_CONTEXT, size / PATCH_CONTEXT])

    def cut(key: Array, patch: Array) -> Crops:
        first, second = jax.random.split(key)
        positives = draw_positives(first, box, recipe.positives)
        negatives = draw_negatives(second, box, recipe.negatives)
        return cut_crops(patch, jnp.concatenate([positives, negatives]))

    crops = jax.vmap(jax.vmap(cut))(jax.random.split(key, views.shape[:2]), views)
    return crops, jnp.arange(crops.shape[2]) < recipe.positives


def _run(recipe: Recipe, params: Params, crops: Float[Array, "... 96 96 3"]) -> Activations:
    activations = recipe.network.run(params, crops.reshape(-1, *crops.shape[-3:]))
    return jax.tree.map(lambda rows: rows.reshape(*crops.shape[:-3], -1), activations)


def _cross_scores(
    features: Float[Array, "targets 2 crops 512"], positive: Bool[Array, " crops"]
) -> tuple[Float[Array, "2 rows targets"], Bool[Array, "rows targets"]]:
    """Every crop's score under each target's layer from the other view, and which are its own."""
    own = jnp.kron(jnp.eye(len(features)), positive[:, None])
    views = features.swapaxes(0, 1).reshape(2, len(own), -1)
    dot = functools.partial(jnp.matmul, precision=jax.lax.Precision.HIGHEST)

    def score(seen: Array, unseen: Array) -> Array:
        seen, unseen = seen - seen.mean(0), unseen - seen.mean(0)
        gram = dot(seen, seen.T)
        ridge = (_RIDGE * gram.diagonal().mean() + 1e-6) * jnp.eye(len(gram))
        return _SHARPNESS * dot(dot(unseen, seen.T), jnp.linalg.solve(gram + ridge, own))

    return jax.vmap(score)(views, views[::-1]), own > 0


def _optimizer(recipe: Recipe) -> optax.GradientTransformation:
    def relative_adam(rate: float, least_scale: float) -> optax.GradientTransformation:
        # Relative steps suit both distilled and MatConvNet weights, whose scales differ widely.
        warm_up = recipe.steps // 20
        schedule = optax.warmup_cosine_decay_schedule(0, rate, warm_up, recipe.steps + 1)
        return optax.chain(
            optax.scale_by_adam(),
            optax.scale_by_param_block_rms(least_scale),
            optax.scale_by_learning_rate(schedule),
        )

    return optax.partition(
        {"conv": relative_adam(recipe.conv_rate, 1e-4), "new": relative_adam(recipe.rate, 1e-2)},
        lambda params: {name: "conv" if name in CONV_LAYERS else "new" for name in params},
    )
