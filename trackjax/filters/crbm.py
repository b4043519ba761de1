"""The convolutional restricted Boltzmann machine of Lee et al. (2009), and its training.

Visible units `v` are Gaussian and hidden units `h` binary, with at most one on in each pooling
block of each filter's map. With `#` for correlation, the energy is

    E(v, h) = (|v|^2 / 2 - sum_k h_k . (v # W_k + b_k)) / sigma^2.
"""

import dataclasses
import functools
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray
from scipy.fft import next_fast_len

from trackjax.errors import InputError
from trackjax.filters.bank import MAX_SIZE, FilterBank, unit_norm
from trackjax.filters.correlation import correlate_each
from trackjax.settings import Part, Share
from trackjax.shapes import require_shape


@dataclasses.dataclass(frozen=True)
class Spec:
    """The settings that fix shapes."""

    size: Annotated[int, (2, MAX_SIZE)] = 16
    """A filter's side in pixels."""
    count: Annotated[int, (1, 256)] = 24
    """The number of filters."""
    pooling: Annotated[int, (1, 8)] = 2
    """A pooling block's side in hidden units."""
    patch_size: int = 64
    """The side of the patch that one step learns from."""
    patch_count: int = 3000
    """How many patches are cut from the frames."""
    sample_frames: Annotated[int, (1, 1024)] = 64
    """How many frames they are cut from, shared among the sequences."""
    steps: Annotated[int, (1, 10**7)] = 3000
    """Updates, of one patch each."""


class Hparams(NamedTuple):
    """The settings that are traced, so that `vmap` trains many banks at once."""

    learning_rate: Annotated[float, (0, 100)] = 0.05
    final_rate: Share = 0.05
    """The share of the learning rate that is left at the last step, after a cosine decay."""
    gradient_limit: Annotated[float, (0, 100)] = 0.05
    """The norm that each filter's gradient is clipped to, lest a burst of activity run away."""
    off_centre: Annotated[float, (0, 100)] = 1.0
    """How far, in pixels, a filter's energy may drift from its centre before it is moved back."""
    weight_decay: Share = 0.01
    """The L2 penalty on the filters."""
    sparsity: Share = 0.002
    """The share of each filter's hidden units that should be on."""
    sparsity_gain: Annotated[float, (0, 100)] = 5.0
    """How hard the biases are pushed towards that share."""
    first_momentum: Part = 0.5
    momentum: Part = 0.9
    warm_up: Share = 0.05
    """The share of the steps that use `first_momentum`."""
    first_sigma: Annotated[float, (0.0001, 100)] = 0.2
    """The visible units' noise at the start. It falls geometrically to `sigma`."""
    sigma: Annotated[float, (0.0001, 100)] = 0.1
    annealing: Share = 0.7
    """The share of the steps that this fall takes."""
    input_variance: Annotated[float, (0.0001, 100)] = 0.1
    """The variance that the pre-processed images are scaled to."""
    first_weight: Annotated[float, (0.0001, 100)] = 0.01
    """The deviation of the random weights that training starts from."""
    first_bias: float = -0.1


class Model(NamedTuple):
    filters: Float[Array, "count size size"]
    biases: Float[Array, " count"]


class State(NamedTuple):
    model: Model
    optimiser: optax.OptState
    steps_taken: Int[Array, ""]


class Info(NamedTuple):
    error: Float[Array, "..."]
    """The reconstruction's mean squared error, as a share of the images' variance."""
    activity: Float[Array, "... count"]
    """The share of each filter's hidden units that are on."""


def settings_for(size: int) -> tuple[Spec, Hparams]:
    """The defaults at any size. A small filter explains few pixels, so it must be on more often."""
    spec, hparams = Spec(), Hparams()
    patch_size = next_fast_len(spec.patch_size - spec.size + size, real=True)
    return (
        dataclasses.replace(spec, size=size, patch_size=patch_size),
        hparams._replace(sparsity=hparams.sparsity * spec.size / size),
    )


def hidden_probabilities(
    model: Model, visible: Float[Array, "side side"], sigma: float | Array, pooling: int
) -> Float[Array, "count hidden hidden"]:
    """`P(h = 1 | v)`: a softmax over each block's units and the state in which all are off."""
    hidden = (len(visible) - model.filters.shape[-1] + 1) // pooling * pooling
    drive = correlate_each(visible, model.filters, hidden) + model.biases[:, None, None]
    logits = _to_units(drive / sigma**2, pooling)
    rows = logits.reshape(pooling**2, -1)  # XLA vectorises `exp` only along long rows
    peak = jnp.maximum(rows.max(0), 0)
    odds = jnp.exp(rows - peak)
    return _to_maps((odds / (odds.sum(0) + jnp.exp(-peak))).reshape(logits.shape), pooling)


def sample_hidden(
    key: PRNGKeyArray, probabilities: Float[Array, "count hidden hidden"], pooling: int
) -> Float[Array, "count hidden hidden"]:
    """Turns on at most one unit of each block."""
    units = _to_units(probabilities, pooling)
    remainder = jax.random.uniform(key, units[0].shape)
    on = []
    for probability in units:
        on.append((remainder >= 0) & (remainder < probability))
        remainder -= probability
    return _to_maps(jnp.stack(on), pooling).astype(probabilities.dtype)


def visible_mean(
    model: Model, hidden: Float[Array, "count hidden hidden"], side: int
) -> Float[Array, "side side"]:
    """`E[v | h]`: a copy of its filter under each unit that is on."""
    drive = functools.partial(correlate_each, kernels=model.filters, extent=hidden.shape[-1])
    return jax.linear_transpose(drive, jnp.zeros((side, side)))(hidden)[0]


def statistics(
    visible: Float[Array, "side side"], hidden: Float[Array, "count hidden hidden"], size: int
) -> Model:
    """`-sigma^2 dE / d(model)` per hidden position: what contrastive divergence compares."""
    return Model(correlate_each(visible, hidden, size) / hidden[0].size, hidden.mean((1, 2)))


def recentre(weights: Float[Array, "size size"], limit: float) -> Float[Array, "size size"]:
    """Moves a filter one pixel towards its centre if its energy is over `limit` pixels away."""
    size = len(weights)
    offsets, energy = jnp.arange(size) - (size - 1) / 2, weights**2
    moment = jnp.stack([(energy.sum(1) * offsets).sum(), (energy.sum(0) * offsets).sum()])
    shift = jnp.where(jnp.abs(moment) > limit * energy.sum(), jnp.sign(moment), 0).astype(int)
    return jax.lax.dynamic_slice(jnp.pad(weights, 1), 1 + shift, weights.shape)


def init(spec: Spec, hparams: Hparams, key: PRNGKeyArray) -> State:
    """A model with small random filters, which `key` draws."""
    filters = hparams.first_weight * jax.random.normal(key, (spec.count, spec.size, spec.size))
    model = Model(filters, jnp.full(spec.count, hparams.first_bias, jnp.float32))
    return State(model, _optimiser(hparams, 0).init(model), jnp.int32(0))


def step(
    spec: Spec, hparams: Hparams, key: PRNGKeyArray, state: State, patch: Float[Array, "side side"]
) -> tuple[State, Info]:
    """One update by contrastive divergence (CD-1), on a grey patch of a pre-processed image.

    `key` samples the hidden units.
    """
    require_shape("a CRBM's grey patch", patch, "side", "side")
    require_shape("this spec's filters", state.model.filters, spec.count, spec.size, spec.size)
    if len(patch) < (least := spec.size + spec.pooling - 1):
        raise InputError(f"filters of {spec.size} px need patches of {least} px, not {len(patch)}")
    model, progress = state.model, state.steps_taken / spec.steps
    cooled = jnp.where(progress < hparams.annealing, progress / hparams.annealing, 1)
    sigma = hparams.first_sigma * (hparams.sigma / hparams.first_sigma) ** cooled

    visible = patch * jnp.sqrt(hparams.input_variance)
    hidden = hidden_probabilities(model, visible, sigma, spec.pooling)
    reconstruction = visible_mean(model, sample_hidden(key, hidden, spec.pooling), len(patch))
    seen = statistics(visible, hidden, spec.size)
    negative = statistics(
        reconstruction, hidden_probabilities(model, reconstruction, sigma, spec.pooling), spec.size
    )

    gradient = Model(
        _clip(negative.filters - seen.filters, hparams.gradient_limit)
        + hparams.weight_decay * model.filters,
        negative.biases - seen.biases + hparams.sparsity_gain * (seen.biases - hparams.sparsity),
    )
    updates, optimiser = _optimiser(hparams, progress).update(gradient, state.optimiser)
    error = ((reconstruction - visible) ** 2).mean() / hparams.input_variance
    model = optax.apply_updates(model, updates)
    model = model._replace(filters=jax.vmap(recentre, (0, None))(model.filters, hparams.off_centre))
    return State(model, optimiser, state.steps_taken + 1), Info(error, seen.biases)


def learn(
    spec: Spec,
    hparams: Hparams,
    key: PRNGKeyArray,
    state: State,
    patches: Float[Array, "patches side side"],
    count: int | Array,
) -> tuple[State, Info]:
    """One step on one of the first `count` patches, drawn by the key and the step's number."""
    patch_key, step_key = jax.random.split(jax.random.fold_in(key, state.steps_taken))
    return step(
        spec, hparams, step_key, state, patches[jax.random.randint(patch_key, (), 0, count)]
    )


@functools.partial(jax.jit, static_argnames=("spec", "steps"))
def train(
    spec: Spec,
    hparams: Hparams,
    key: PRNGKeyArray,
    state: State,
    patches: Float[Array, "patches side side"],
    steps: int,
) -> tuple[State, Info]:
    """Takes `steps` more steps, each on one of the `patches`, such as `draw_patches` gives.

    The schedules run over `spec.steps`, so one long call equals several short ones with its `key`.
    """
    require_shape("a CRBM's grey patches", patches, "count", "side", "side")
    return jax.lax.scan(
        lambda now, _: learn(spec, hparams, key, now, patches, len(patches)), state, length=steps
    )


def to_bank(model: Model) -> FilterBank:
    """The model's filters as a grey bank, each of unit norm."""
    return unit_norm(FilterBank(model.filters[..., None]))


def _optimiser(hparams: Hparams, progress: float | Array) -> optax.GradientTransformation:
    momentum = jnp.where(progress < hparams.warm_up, hparams.first_momentum, hparams.momentum)
    decay = hparams.final_rate + (1 - hparams.final_rate) * jnp.cos(jnp.pi / 2 * progress) ** 2
    return optax.sgd(hparams.learning_rate * decay, momentum)


def _clip(gradients: Array, limit: float) -> Array:
    norms = jnp.linalg.norm(gradients, axis=(1, 2), keepdims=True)
    return gradients * jnp.where(norms > limit, limit / norms, 1)


def _to_units(maps: Array, pooling: int) -> Float[Array, "places count rows columns"]:
    """The places in a block come first: XLA reduces over short last axes slowly."""
    count, side = len(maps), maps.shape[-1] // pooling
    blocks = maps.reshape(count, side, pooling, side, pooling)
    return blocks.transpose(2, 4, 0, 1, 3).reshape(-1, count, side, side)


def _to_maps(units: Float[Array, "places count rows columns"], pooling: int) -> Array:
    _, count, rows, columns = units.shape
    blocks = units.reshape(pooling, pooling, count, rows, columns)
    return blocks.transpose(2, 3, 0, 4, 1).reshape(count, rows * pooling, columns * pooling)
