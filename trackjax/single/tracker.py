"""The default preset's `init` and `step`."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from trackjax.branching import when
from trackjax.frame import Frame
from trackjax.gated.vggm import Params
from trackjax.geometry.boxes import confine, from_corner, scaled
from trackjax.output import Output, one_object
from trackjax.single import search
from trackjax.single.colour import count_colours
from trackjax.single.detection import cut, describe, fast_search, full_search
from trackjax.single.features import pixel_step, thickening
from trackjax.single.heads import Head, box_head, location_head
from trackjax.single.learning import Fit, fit_afresh, improve, score_targets
from trackjax.single.memory import (
    add_slots,
    augment,
    fill_slot,
    remember,
    shares,
    start_memory,
)
from trackjax.single.settings import Hparams, Spec
from trackjax.single.state import Detection, Example, State


def init(
    spec: Spec, hparams: Hparams, weights: Params, key: Array, frame: Frame, box: Float[Array, "4"]
) -> State:
    """Learns the target in `box`, which is x, y, width and height. Nothing here is random."""
    given = from_corner(box)
    box = scaled(given, thickening(given[2:]))
    scale = pixel_step(hparams, box)
    patch = cut(frame, box[:2], scale, spec.patch_size)
    patches, boxes = augment(hparams, patch, box[2:] / scale)
    colours = count_colours(patches[0], boxes[0])
    pyramid = describe(spec, hparams, weights, patches, colours)

    def fit(head: Head) -> Fit:
        fitted = fit_afresh(head, pyramid, boxes, spec.first_rounds)
        return fitted._replace(scores=add_slots(spec, fitted.scores))

    zero, no = jnp.float32(0), jnp.bool_(False)
    return State(
        box=given,
        first_size=given[2:],
        frame_size=jnp.array(frame.image.shape[1::-1], float),
        colours=colours,
        memory=start_memory(spec, pyramid, boxes),
        location=fit(location_head(spec, hparams)),
        shape=fit(box_head(spec, hparams)),
        frames_lost=jnp.int32(0),
        last_full_search=Detection(box, zero, zero, no, no),
        move=jnp.zeros(2),
    )


def step(
    spec: Spec, hparams: Hparams, weights: Params, state: State, frame: Frame
) -> tuple[State, Output]:
    """Finds the target, by a fast search if that will do or else by a full one, and learns."""
    thicker = thickening(state.first_size)
    state = state._replace(box=scaled(state.box, thicker))
    due = frame.index % hparams.memory_interval == 0
    seen = state.last_full_search._replace(reliable=jnp.bool_(False))
    if spec.fast_search:
        steady = ~due & state.last_full_search.reliable
        steady &= search.suits_fast_search(spec, hparams, state.box, state.move)
        seen = when(steady, lambda: fast_search(spec, hparams, weights, state, frame), seen)
    searches = ~seen.reliable
    nothing = jax.tree.map(lambda maps: jnp.zeros_like(maps[:1]), state.memory.pyramid)
    seen, example = when(
        searches,
        lambda: full_search(spec, hparams, weights, state, frame),
        (seen, Example(nothing, state.box, state.colours)),
    )
    state = learn(spec, hparams, state, frame.index)

    moves = seen.found | (not spec.recover)
    changing = searches & (seen.score < hparams.changing_score)
    learns = (due | changing) & (seen.reliable | (not spec.recover))
    box = confine(seen.box, state.first_size * thicker, state.frame_size)
    state = store_example(spec, hparams, state, example, learns)._replace(
        box=scaled(box, 1 / thicker),
        frames_lost=jnp.where(moves, 0, state.frames_lost + 1),
        last_full_search=jax.tree.map(
            lambda *both: jnp.where(searches, *both), seen, state.last_full_search
        ),
        move=(box[:2] - state.box[:2]) * (state.frames_lost == 0),
    )
    return state, one_object(state.box, jnp.clip(seen.score, 0, 1), seen.found)


def store_example(
    spec: Spec, hparams: Hparams, state: State, example: Example, wanted: Array
) -> State:
    """Remembers a frame for the heads to learn from, if it is wanted."""

    def with_scores(head: Head, fit: Fit) -> Fit:
        given = fit.filters, example.pyramid, example.box[None]
        unused = {name: scores[:1] for name, scores in fit.scores.items()}
        new = when(wanted, lambda: score_targets(head, *given), unused)
        return fit._replace(scores=fill_slot(state.memory, fit.scores, new, wanted))

    return state._replace(
        colours=state.colours + wanted * hparams.colour_rate * (example.colours - state.colours),
        memory=remember(hparams, state.memory, example.pyramid, example.box, wanted),
        location=with_scores(location_head(spec, hparams), state.location),
        shape=with_scores(box_head(spec, hparams), state.shape),
    )


def learn(spec: Spec, hparams: Hparams, state: State, index: Array) -> State:
    """A round of learning for each head that is due one."""
    memory, mmd_weight = state.memory, hparams.mmd_weight if spec.mmd else None

    def improved(head: Head, fit: Fit, due: Array) -> Fit:
        given = memory.pyramid, memory.boxes, shares(memory, head.anchor), mmd_weight
        return when(due, lambda: improve(head, fit, *given), fit)

    # The heads learn in different frames, so that none is slow.
    locating, shaping = (index - 1) % hparams.location_interval, (index - 6) % hparams.box_interval
    return state._replace(
        location=improved(location_head(spec, hparams), state.location, locating == 0),
        shape=improved(box_head(spec, hparams), state.shape, shaping == 0),
    )
