"""Learning a detector, as a pure function: first from pasted examples, then from real tiles too."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from trackjax.multi.detector.network import Params, Weights, choose_network
from trackjax.multi.detector.pasting import Augmentations, Material, Tiles
from trackjax.multi.detector.survey import SURVEYED, Survey, survey, tile_spec
from trackjax.multi.detector.training import Training, learning_rate, start_training, train_step
from trackjax.multi.settings import Hparams, Spec

_TRIMS, _FLAT_TOP = np.linspace(0, 0.4, 11, dtype=np.float32), 0.99


class TrainingSet(NamedTuple):
    """All that a detector is learned from. Its shapes are the same for every video."""

    material: Material
    """What scenes are pasted from."""
    real: Tiles
    """Of real objects, which are all `DOUBTFUL` but for pixels that are known to be background."""
    differences: UInt8[Array | np.ndarray, "tiles side side"]
    """Of those tiles from their backgrounds."""
    suited: Augmentations
    """Factors from 0 to 1, by which the augmentations are tempered for these examples."""
    scale: Float[Array, ""] | np.float32
    """Working pixels in a pixel of the video."""


def learn(
    spec: Spec,
    hparams: Hparams,
    weights: Weights,
    data: TrainingSet,
    key: Array,
    *,
    scan: bool = False,
    watch: Callable[[Array], object] = lambda loss: None,
) -> Weights:
    """Trains a detector. It is pure, and all but `spec` may be traced, as by `jax.vmap`.

    Args:
        spec: Fixes the network, the `steps`, and the share of them that is `self_training`.
        hparams: Gives `learning_rate`, `sure_score`, `mmd_weight` and the `paste_` settings.
        weights: Those to start from.
        data: The examples and tiles of a video.
        key: Draws the pasted scenes.
        scan: Loops with `lax.scan`, which `jax.jit` needs. Otherwise a Python loop calls one
            compiled step, which is several times quicker on a CPU.
        watch: Is given each step's loss.
    """
    weights = Weights(weights.params, data.material.contrast, data.scale)
    network, how = choose_network(spec), _augmentations(hparams, data.suited)
    unanchored = isinstance(hparams.mmd_weight, int | float) and hparams.mmd_weight == 0
    anchor = None if unanchored else (jax.device_put(weights.params), hparams.mmd_weight)
    take_step = inspect.unwrap(train_step) if scan else train_step

    def train(training: Training, material: Material, steps: np.ndarray) -> Training:
        def advance(training: Training, now: tuple[Any, Any]) -> tuple[Training, None]:
            step, rate = now[0], hparams.learning_rate * now[1]
            training, loss = take_step(network, training, how, material, key, step, rate, anchor)
            watch(loss)
            return training, None

        schedule = steps, np.array([learning_rate(1, step, spec.steps) for step in steps])
        if scan:
            return jax.lax.scan(advance, training, schedule)[0]
        for now in zip(*schedule, strict=True):
            training, _ = advance(training, now)
        return training

    pasted, mixed = np.split(np.arange(spec.steps), [round((1 - spec.self_training) * spec.steps)])
    material = jax.device_put(data.material)
    training = train(_start(weights.params), material, pasted)
    if len(mixed):
        labelled = label_tiles(spec, hparams, weights._replace(params=training.params), data, scan)
        training = train(training, material._replace(tiles=_mix(material.tiles, labelled)), mixed)
    weights = weights._replace(params=training.params)
    return weights._replace(edge=find_edge(spec, weights, data, scan))


@jax.jit
def _start(params: Params) -> Training:
    """New arrays, since a step takes over the memory of those that it is given.

    Under `vmap` the optimiser's zeros get the lanes of `params`, or the step would compile twice.
    """
    zero = 0 * jax.tree.leaves(params)[0].ravel()[0]
    return jax.tree.map(lambda x: x + zero if x.dtype.kind == "f" else x, start_training(params))


def _augmentations(hparams: Hparams, suited: Augmentations) -> Augmentations:
    factors = suited._asdict().items()
    return Augmentations(*(getattr(hparams, f"paste_{name}") * factor for name, factor in factors))


@jax.jit
def _mix(tiles: Tiles, labelled: Tiles) -> Tiles:
    """The labelled tiles take the place of the first ones."""
    return jax.tree.map(lambda old, new: jnp.concatenate([old[len(new) :], new]), tiles, labelled)


def label_tiles(
    spec: Spec, hparams: Hparams, weights: Weights, data: TrainingSet, scan: bool = False
) -> Tiles:
    """The real tiles with the detector's confident objects, and with its doubtful ones left out."""

    def label(batch: tuple[Tiles, Array]) -> Array:
        return _survey(spec, np.float32(0), hparams.sure_score, weights, *batch, scan).targets

    real = data.real, data.differences
    batches = jax.tree.map(lambda each: each.reshape(-1, SURVEYED, *each.shape[1:]), real)
    return data.real._replace(labels=_map(label, batches, scan).reshape(data.real.labels.shape))


def find_edge(
    spec: Spec, weights: Weights, data: TrainingSet, scan: bool = False
) -> Float[Array, ""]:
    """The `trim` at which the difference from the background falls most across the outlines."""
    tiles, differences = jax.tree.map(lambda each: each[:SURVEYED], (data.real, data.differences))

    def measure(trim: Array) -> Array:
        found = _survey(spec, trim, 1.0, weights, tiles, differences, scan)
        return _steepness(found.fall, found.length)

    return _steepest(_map(measure, _TRIMS, scan), weights.edge)


@jax.jit
def _steepness(fall: Array, length: Array) -> Array:
    return fall.sum() / (length.sum() + 1)


@jax.jit
def _steepest(steepness: Array, otherwise: Array) -> Array:
    # The top is flat, and on a curved edge lies a little inside, so take its outer end.
    top = steepness >= _FLAT_TOP * steepness.max()
    return jnp.where(steepness.max() > 0, jnp.asarray(_TRIMS)[top.argmax()], otherwise)


def _survey(
    spec: Spec,
    trim: Any,
    sure_score: float,
    weights: Weights,
    tiles: Tiles,
    differences: Array,
    scan: bool,
) -> Survey:
    run = inspect.unwrap(survey) if scan else survey
    return run(tile_spec(spec), trim, sure_score, weights, tiles, differences)


def _map(function: Callable[[Any], Array], stacked: Any, scan: bool) -> Array:
    if scan:
        return jax.lax.map(function, stacked)
    return jnp.stack([function(row) for row in unstack(stacked)])


def unstack(tree: Any) -> list[Any]:
    """A tree for each entry of the leaves' first axis."""
    leaves, structure = jax.tree.flatten(tree)
    return [jax.tree.unflatten(structure, row) for row in zip(*leaves, strict=True)]
