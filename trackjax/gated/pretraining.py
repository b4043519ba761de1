"""Pre-training on annotated videos, with one last layer for each (Nam and Han, 2016)."""

import dataclasses
import functools
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, UInt8

from trackjax.gated.sampling import cut_crops, draw_negatives, draw_positives
from trackjax.gated.vggm import CONV_LAYERS, Crops, GatedVggM, Params
from trackjax.settings import Share

PATCH_SIZE = 320
PATCH_CONTEXT = 5
"""A patch is this many times its target, which is in its middle."""
Patches = UInt8[Array, "frames size size 3"]


@dataclasses.dataclass(frozen=True)
class Recipe:
    """The settings of `pretrain`."""

    gate_source: str = "conv2"
    gate_size: int = 3
    steps: Annotated[int, (1, 10**7)] = 400
    batch_frames: Annotated[int, (1, 1024)] = 8
    """Frames in a step, each from a random video; rounded up to a multiple of the devices."""
    positives: Annotated[int, (1, 128)] = 2
    """Crops of the target from each of those frames."""
    negatives: Annotated[int, (1, 128)] = 6
    rate: Share = 5e-3
    """Adam's peak step for the gate and fc6 to fc8, as a share of each layer's typical weight."""
    conv_rate: Share = 5e-4
    """The same for conv1 to conv5."""
    frames_per_video: Annotated[int, (1, 10**6)] = 200
    """The most frames to learn from in one video, spread evenly."""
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
    """The network's, and under "videos" what each video adds to the shared last layer."""
    optimizer: optax.OptState


def start_training(recipe: Recipe, params: Params, videos: int) -> Training:
    """The state before the first step."""
    params = params | {"videos": jnp.zeros((videos, len(params["fc8"]["kernel"]) + 1))}
    return Training(params, _optimizer(recipe).init(params))


@functools.partial(jax.jit, static_argnums=0)
def train_step(
    recipe: Recipe, training: Training, key: Array, patches: Patches, videos: Int[Array, " frames"]
) -> tuple[Training, Float[Array, ""]]:
    """One step of Adam, and its loss. If the frames are sharded over devices, so is the work."""
    crops, signs = _examples(recipe, key, patches)
    owners = videos.repeat(len(signs) // len(videos))

    def loss(params: Params) -> tuple[Array, Array]:
        fc7 = recipe.network.run(params, crops).fc7
        own = params["videos"][owners]
        shared = jax.lax.stop_gradient(params["fc8"])
        specific = _score(shared, fc7) + (own[:, :-1] * fc7).sum(1) + own[:, -1]
        # The shared layer only reads the features: a target in one video is background in another.
        general = _score(params["fc8"], jax.lax.stop_gradient(fc7))
        reported, fitted = (jax.nn.softplus(-signs * s).mean() for s in (specific, general))
        return reported + fitted, reported

    gradient, value = jax.grad(loss, has_aux=True)(training.params)
    updates, optimizer = _optimizer(recipe).update(gradient, training.optimizer, training.params)
    return Training(optax.apply_updates(training.params, updates), optimizer), value


@functools.partial(jax.jit, static_argnums=0)
def validate(recipe: Recipe, params: Params, key: Array, patches: Patches) -> Float[Array, ""]:
    """How often the shared last layer ranks a frame's target above its background."""
    crops, _ = _examples(recipe, key, patches)
    scores = recipe.network.run(params, crops).score.reshape(len(patches), -1)
    return (scores[:, : recipe.positives, None] > scores[:, None, recipe.positives :]).mean()


def _score(layer: Params, features: Array) -> Array:
    return jnp.diff(features @ layer["kernel"] + layer["bias"])[:, 0]


def _examples(recipe: Recipe, key: Array, patches: Patches) -> tuple[Crops, Array]:
    size = patches.shape[1]
    box = jnp.array([size / 2, size / 2, size / PATCH_CONTEXT, size / PATCH_CONTEXT])

    def cut(key: Array, patch: Array) -> Crops:
        positive, negative, mirror, colours = jax.random.split(key, 4)
        patch = jnp.where(jax.random.bernoulli(mirror), patch[:, ::-1], patch)
        boxes = [
            draw_positives(positive, box, recipe.positives),
            draw_negatives(negative, box, recipe.negatives),
        ]
        # Shuffled colours keep the network from learning these few targets by heart.
        return cut_crops(patch, jnp.concatenate(boxes))[..., jax.random.permutation(colours, 3)]

    crops = jax.vmap(cut)(jax.random.split(key, len(patches)), patches)
    signs = jnp.where(jnp.arange(crops.shape[1]) < recipe.positives, 1.0, -1.0)
    return crops.reshape(-1, *crops.shape[2:]), jnp.tile(signs, len(patches))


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
