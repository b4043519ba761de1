"""The paper preset's `init` and `step`."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, UInt32

from trackjax.branching import when
from trackjax.frame import Frame
from trackjax.gated import regression, sampling
from trackjax.gated.adaptation import Examples, adapting_layers, classify, run_pool5, take, update
from trackjax.gated.settings import Hparams, Spec
from trackjax.gated.vggm import Params, Pooled, Trunk
from trackjax.geometry.boxes import Box, Boxes, confine, from_corner, overlap
from trackjax.output import Output, one_object

_CROPS_AT_ONCE = 4  # conv1's maps then stay in a CPU's cache
_LATER_NEGATIVE_OVERLAP = 0.3  # stricter than at first, since the box is now only an estimate


class Memory(NamedTuple):
    """A ring of examples."""

    examples: Examples
    cursor: Int[Array, ""]


class State(NamedTuple):
    """One target's state."""

    box: Box
    first_size: Float[Array, "2"]
    frame_size: Float[Array, "2"]
    adapted: Params
    regressor: regression.Regressor
    positives: Memory
    negatives: Memory
    found: Bool[Array, ""]
    failed_lately: Bool[Array, ""]
    """Whether any frame has failed since the last update."""
    key: UInt32[Array, "2"]


def init(
    spec: Spec, hparams: Hparams, weights: Params, key: Array, frame: Frame, box: Float[Array, "4"]
) -> State:
    """Learns the target in `box`, which is x, y, width and height."""
    box = from_corner(box)
    layers_key, positive_key, negative_key, update_key, later_key = jax.random.split(key, 5)
    near = sampling.draw_positives(positive_key, box, spec.stored_positives)
    far = sampling.draw_negatives(negative_key, box, spec.stored_negatives)
    trunk, pool5 = _describe(spec, weights, frame, jnp.concatenate([near, far]))
    examples = Examples(trunk, pool5, classify(spec, weights, pool5))
    positives = take(examples, jnp.arange(spec.stored_positives))
    negatives = take(examples, jnp.arange(spec.stored_negatives) + spec.stored_positives)
    adapted, _ = jax.lax.scan(
        lambda now, key: (update(spec, hparams, now, key, positives, negatives), None),
        adapting_layers(spec, weights, layers_key),
        jax.random.split(update_key, spec.first_updates),
    )
    return State(
        box=box,
        first_size=box[2:],
        frame_size=jnp.array(frame.image.shape[1::-1], float),
        adapted=adapted,
        regressor=regression.fit(positives.trunk["conv3"], near, box, hparams.regression_ridge),
        positives=Memory(positives, jnp.int32(0)),
        negatives=Memory(negatives, jnp.int32(0)),
        found=jnp.bool_(True),
        failed_lately=jnp.bool_(False),
        key=jax.random.key_data(later_key),
    )


def step(
    spec: Spec, hparams: Hparams, weights: Params, state: State, frame: Frame
) -> tuple[State, Output]:
    """Moves to the mean of the best candidates, remembers some of them, and at times learns."""
    key = jax.random.fold_in(jax.random.wrap_key_data(state.key), frame.index)
    search_key, update_key = jax.random.split(key)
    shift = jnp.where(state.found, hparams.shift, hparams.lost_shift)
    boxes = sampling.draw_candidates(
        search_key, state.box, spec.candidates, shift, hparams.scale_step
    )
    boxes = jax.vmap(confine, (0, None, None))(boxes, state.first_size, state.frame_size)
    trunk, pool5 = _describe(spec, weights | state.adapted, frame, boxes)
    scores = classify(spec, state.adapted, pool5).score
    best_scores, best = jax.lax.top_k(scores, spec.best_candidates)
    score = jnp.nan_to_num(best_scores.mean(), nan=-jnp.inf)
    found = score > hparams.found_score
    # A failed frame keeps the size, which would otherwise wander while the target is hidden.
    mean = boxes[best].mean(0)
    box = mean.at[2:].set(jnp.where(found, mean[2:], state.box[2:]))

    # As in MDNet, the corrected box is reported, and the search goes on from the plain one.
    corrected = regression.correct(state.regressor, trunk["conv3"][best], boxes[best]).mean(0)
    reported = jnp.where(found, box + hparams.regression_gain * (corrected - box), box)

    remember = functools.partial(_remember, spec, weights, trunk, pool5)
    overlaps = overlap(boxes, box)
    is_positive = found & (overlaps >= sampling.POSITIVE_OVERLAP)
    is_negative = found & (overlaps <= _LATER_NEGATIVE_OVERLAP)
    state = state._replace(
        box=box,
        positives=remember(state.positives, is_positive, spec.frame_positives),
        negatives=remember(state.negatives, is_negative, spec.frame_negatives),
        found=found,
        failed_lately=state.failed_lately | ~found,
    )
    state = _learn_if_due(spec, hparams, state, update_key, frame.index)
    return state, one_object(reported, jax.nn.sigmoid(score), found)


def _describe(spec: Spec, layers: Params, frame: Frame, boxes: Boxes) -> tuple[Trunk, Pooled]:
    apply = functools.partial(spec.network.run, layers)
    padded = jnp.pad(boxes, ((0, -len(boxes) % _CROPS_AT_ONCE), (0, 0)), "edge")
    stems = jax.lax.map(
        lambda few: apply(sampling.cut_crops(frame.image, few), method="stem"),
        padded.reshape(-1, _CROPS_AT_ONCE, 4),
    )
    stem = jax.tree.map(lambda maps: maps.reshape(-1, *maps.shape[2:])[: len(boxes)], stems)
    trunk = jax.tree.map(lambda maps: maps.astype(jnp.float16), apply(stem, method="trunk"))
    return trunk, run_pool5(spec, layers, trunk)


def _remember(
    spec: Spec,
    weights: Params,
    trunk: Trunk,
    pool5: Pooled,
    memory: Memory,
    wanted: Bool[Array, " _"],
    most: int,
) -> Memory:
    chosen = sampling.first_true(wanted, most)
    trunk, pool5, wanted = take((trunk, pool5, wanted), chosen)
    new = Examples(trunk, pool5, classify(spec, weights, run_pool5(spec, weights, trunk)))
    size = len(memory.examples.pool5)
    slots = jnp.where(wanted, (memory.cursor + jnp.arange(most)) % size, size)
    ring = jax.tree.map(lambda old, new: old.at[slots].set(new, mode="drop"), memory.examples, new)
    return Memory(ring, (memory.cursor + wanted.sum()) % size)


def _learn_if_due(spec: Spec, hparams: Hparams, state: State, key: Array, index: Array) -> State:
    examples = state.positives.examples, state.negatives.examples
    phase = index % spec.update_interval
    due = (phase == 0) | ((phase == spec.update_interval // 2) & state.failed_lately)
    learn = functools.partial(update, spec, hparams, state.adapted, key, *examples)
    adapted = when(due, learn, state.adapted)
    return state._replace(adapted=adapted, failed_lately=state.failed_lately & ~due)
