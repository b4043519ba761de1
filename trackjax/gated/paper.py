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
from trackjax.gated.vggm import Params
from trackjax.geometry.boxes import Box, Boxes, confine, from_corner, overlap
from trackjax.output import Output, one_object

_CPU_CROPS = 8  # at once: no slower on a CPU than all, and 900 MB less on the first frame
_LATER_NEGATIVE_OVERLAP = 0.3  # stricter than at first, since the box is now only an estimate


class Memory(NamedTuple):
    """Examples, of which the first few stay from the first frame, and the rest are a ring."""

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
    key: UInt32[Array, "2"]


def init(
    spec: Spec,
    hparams: Hparams,
    weights: Params,
    key: Array,
    frame: Frame,
    box: Float[Array, "4"],
    frame_size: Float[Array, "2"],
) -> State:
    """Learns the target in `box`: x, y, width and height. `frame_size` leaves out any padding."""
    box = from_corner(box)
    layers_key, positive_key, negative_key, update_key, later_key = jax.random.split(key, 5)
    near = sampling.draw_positives(positive_key, box, spec.stored_positives)
    far = sampling.draw_negatives(negative_key, box, spec.stored_negatives)
    examples = _describe(spec, weights, frame, jnp.concatenate([near, far]))
    positives = take(examples, jnp.arange(spec.stored_positives))
    negatives = take(examples, jnp.arange(spec.stored_negatives) + spec.stored_positives)
    adapted, _ = jax.lax.scan(
        lambda now, key: (update(spec, hparams, weights, now, key, positives, negatives), None),
        adapting_layers(spec, weights, layers_key),
        jax.random.split(update_key, spec.first_updates),
    )
    return State(
        box=box,
        first_size=box[2:],
        frame_size=frame_size,
        adapted=adapted,
        regressor=regression.fit(positives.trunk["conv3"], near, box, hparams.regression_ridge),
        positives=Memory(positives, jnp.int32(0)),
        negatives=Memory(negatives, jnp.int32(0)),
        found=jnp.bool_(True),
        key=jax.random.key_data(later_key),
    )


def step(
    spec: Spec, hparams: Hparams, weights: Params, state: State, frame: Frame
) -> tuple[State, Output]:
    """Moves to the mean of the best candidates, remembers some of them, and at times learns."""
    key = jax.random.fold_in(jax.random.wrap_key_data(state.key), frame.index)
    search_key, update_key = jax.random.split(key)
    boxes, examples, scores = _search(spec, hparams, weights, state, search_key, frame)
    best, located, score = locate(spec, boxes, scores)
    found = score > hparams.found_score
    # The size would wander in failed frames, and the centre too while the target is hidden.
    moves = jnp.stack([score > hparams.hidden_score, found]).repeat(2) | found
    box = jnp.where(moves, located, state.box)

    # As in MDNet, the corrected box is reported, and the search goes on from the plain one.
    corrected = regression.correct(
        state.regressor, examples.trunk["conv3"][best], boxes[best]
    ).mean(0)
    reported = jnp.where(found, box + hparams.regression_gain * (corrected - box), box)

    remember = functools.partial(_remember, spec, examples)
    overlaps = overlap(boxes, box)
    is_positive = found & (overlaps >= sampling.POSITIVE_OVERLAP)
    is_negative = found & (overlaps <= _LATER_NEGATIVE_OVERLAP)
    positives = remember(state.positives, is_positive, overlaps, spec.frame_positives)
    negatives = remember(state.negatives, is_negative, scores, spec.frame_negatives)

    # Only the first of several failures has new examples to learn from.
    due = jnp.where(found, frame.index % spec.update_interval == 0, state.found)
    stored = positives.examples, negatives.examples
    learn = functools.partial(update, spec, hparams, weights, state.adapted, update_key, *stored)
    state = state._replace(
        box=box,
        adapted=when(due, learn, state.adapted),
        positives=positives,
        negatives=negatives,
        found=found,
    )
    return state, one_object(reported, jax.nn.sigmoid(score), found)


def locate(
    spec: Spec, boxes: Boxes, scores: Float[Array, " candidates"]
) -> tuple[Int[Array, " best"], Box, Float[Array, ""]]:
    """The `best_candidates` boxes of highest score: their indices, mean box and mean score."""
    best_scores, best = jax.lax.top_k(scores, spec.best_candidates)
    return best, boxes[best].mean(0), jnp.nan_to_num(best_scores.mean(), nan=-jnp.inf)


def _search(
    spec: Spec, hparams: Hparams, weights: Params, state: State, key: Array, frame: Frame
) -> tuple[Boxes, Examples, Float[Array, " candidates"]]:
    """Scores candidates round the last box, and then the fine ones round the best of those."""

    def score(key: Array, box: Box, count: int, reach: Array) -> tuple[Boxes, Examples, Array]:
        boxes = sampling.draw_candidates(key, box, count, reach, hparams.scale_step)
        boxes = jax.vmap(confine, (0, None, None))(boxes, state.first_size, state.frame_size)
        examples = _describe(spec, weights | state.adapted, frame, boxes)
        return boxes, examples, classify(spec, state.adapted, examples.pool5).score

    first, second = jax.random.split(key)
    size, fine = state.box[2:], int(spec.fine_share * spec.candidates)
    shift = jnp.where(state.found, hparams.shift, hparams.lost_shift)
    boxes, _, scores = coarse = score(first, state.box, spec.candidates - fine, shift * size.mean())
    if not fine:
        return coarse
    best = boxes[scores.argmax()].at[2:].set(size)
    refined = score(second, best, fine, hparams.fine_shift * size)
    return jax.tree.map(lambda *parts: jnp.concatenate(parts), coarse, refined)


def _describe(spec: Spec, layers: Params, frame: Frame, boxes: Boxes) -> Examples:
    at_once = functools.partial(_stem, spec, layers, frame)
    in_batches = functools.partial(_stem_in_batches, spec, layers, frame)
    stem = jax.lax.platform_dependent(boxes, cpu=in_batches, default=at_once)
    trunk = spec.network.run(layers, stem, method="trunk")
    trunk = jax.tree.map(lambda maps: maps.astype(jnp.float16), trunk)
    return Examples(trunk, run_pool5(spec, layers, trunk))


def _stem(spec: Spec, layers: Params, frame: Frame, boxes: Boxes) -> dict[str, Array]:
    return spec.network.run(layers, sampling.cut_crops(frame.image, boxes), method="stem")


def _stem_in_batches(spec: Spec, layers: Params, frame: Frame, boxes: Boxes) -> dict[str, Array]:
    padded = jnp.pad(boxes, ((0, -len(boxes) % _CPU_CROPS), (0, 0)), "edge")
    stem = functools.partial(_stem, spec, layers, frame)
    stems = jax.lax.map(stem, padded.reshape(-1, _CPU_CROPS, 4))
    return jax.tree.map(lambda maps: maps.reshape(-1, *maps.shape[2:])[: len(boxes)], stems)


def _remember(
    spec: Spec,
    examples: Examples,
    memory: Memory,
    wanted: Bool[Array, " candidates"],
    merit: Float[Array, " candidates"],
    most: int,
) -> Memory:
    chosen = jax.lax.top_k(jnp.where(wanted, merit, -jnp.inf), most)[1]
    new, wanted = take((examples, wanted), chosen)
    size = len(memory.examples.pool5)
    kept = min(int(spec.first_share * size), size - most)
    slots = jnp.where(wanted, kept + (memory.cursor + jnp.arange(most)) % (size - kept), size)
    ring = jax.tree.map(lambda old, new: old.at[slots].set(new, mode="drop"), memory.examples, new)
    return Memory(ring, (memory.cursor + wanted.sum()) % (size - kept))
