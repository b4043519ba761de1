"""The default preset's `init` and `step`."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from trackjax.branching import when
from trackjax.frame import Frame
from trackjax.gated.vggm import Params
from trackjax.geometry.boxes import Box, confine, from_corner, scaled
from trackjax.output import Output, one_object
from trackjax.single import search
from trackjax.single.colour import count_colours
from trackjax.single.detection import cut, describe, fast_search, full_search
from trackjax.single.features import pixel_step, thickening
from trackjax.single.fitting import learn_extent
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

_RATE_AT_THE_EDGE = 0.2  # there a box more often shrinks because its target is leaving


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
        last_found=box,
        frame_size=jnp.array(frame.image.shape[1::-1], float),
        colours=jnp.stack([colours] * 2),
        memory=start_memory(spec, pyramid, boxes),
        location=fit(location_head(spec, hparams)),
        shape=fit(box_head(spec, hparams)),
        reference=learn_extent(weights, pyramid, boxes[0]) if "extent" in weights else None,
        frames_lost=jnp.int32(0),
        last_full_search=Detection(box, zero, zero, no, no),
        move=jnp.zeros(2),
    )


def step(
    spec: Spec, hparams: Hparams, weights: Params, state: State, frame: Frame
) -> tuple[State, Output]:
    """Finds the target, by a fast search if that will do or else by a full one, and learns."""
    state = thickened(state)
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
        (seen, Example(nothing, state.box, state.colours[1])),
    )
    if not spec.recover:
        seen = seen._replace(found=jnp.bool_(True), reliable=jnp.bool_(True))
    found = seen.found & (is_in_view(hparams, state, seen.box) | (not spec.recover))
    last = jax.tree.map(lambda *both: jnp.where(searches, *both), seen, state.last_full_search)
    state = advance(spec, hparams, state, frame.index, seen, example, due)
    output = one_object(state.box, jnp.clip(seen.score, 0, 1), found)
    return state._replace(last_full_search=last), output


def is_in_view(hparams: Hparams, state: State, box: Box) -> Bool[Array, ""]:
    """Whether the box's part of the frame is large enough to be most of the target."""
    low, high = (jnp.clip(box[:2] + half * box[2:], 0, state.frame_size) for half in (-0.5, 0.5))
    usual = jnp.minimum(state.last_found[2:], state.frame_size)
    return (high - low).prod() > hparams.least_visible * usual.prod()


def thickened(state: State) -> State:
    """The state as the searches take it, with the thicker box round a thin target."""
    return state._replace(box=scaled(state.box, thickening(state.first_size)))


def advance(
    spec: Spec,
    hparams: Hparams,
    state: State,
    index: Array,
    seen: Detection,
    example: Example,
    due: Bool[Array, ""],
) -> State:
    """Learns, and moves a `thickened` state to what was seen. A `due` example may be remembered."""
    state = _learn(spec, hparams, state, index)
    state = _store_example(spec, hparams, state, example, due & seen.reliable)

    # A clear target moves the usual size, and a lost one's size goes back towards that.
    usual, size = state.last_found[2:], seen.box[2:]
    whole = (jnp.abs(2 * seen.box[:2] - state.frame_size) + size < state.frame_size).all()
    rate = hparams.size_rate * jnp.where(whole, 1, _RATE_AT_THE_EDGE)
    usual += seen.reliable * rate * (size - usual)
    size, thicker = jnp.where(seen.found, size, (size + usual) / 2), thickening(state.first_size)
    box = confine(seen.box.at[2:].set(size), state.first_size * thicker, state.frame_size)
    return state._replace(
        box=scaled(box, 1 / thicker),
        last_found=jnp.where(seen.found, box, state.last_found).at[2:].set(usual),
        frames_lost=jnp.where(seen.found, 0, state.frames_lost + 1),
        move=(box[:2] - state.box[:2]) * (state.frames_lost < 3),
    )


def _store_example(
    spec: Spec, hparams: Hparams, state: State, example: Example, wanted: Array
) -> State:
    """Remembers a frame for the heads to learn from, if it is wanted."""

    def with_scores(head: Head, fit: Fit) -> Fit:
        given = fit.filters, example.pyramid, example.box[None]
        unused = {name: scores[:1] for name, scores in fit.scores.items()}
        new = when(wanted, lambda: score_targets(head, *given), unused)
        return fit._replace(scores=fill_slot(state.memory, fit.scores, new, wanted))

    change = wanted * hparams.colour_rate * (example.colours - state.colours[1])
    return state._replace(
        colours=state.colours.at[1].add(change),
        memory=remember(hparams, state.memory, example.pyramid, example.box, wanted),
        location=with_scores(location_head(spec, hparams), state.location),
        shape=with_scores(box_head(spec, hparams), state.shape),
    )


def _learn(spec: Spec, hparams: Hparams, state: State, index: Array) -> State:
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
