"""The default preset's `init` and `step`."""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float

from trackjax.branching import when
from trackjax.frame import Frame
from trackjax.gated.vggm import Params
from trackjax.geometry.boxes import Box, confine, from_corner, scaled
from trackjax.output import Output, one_object
from trackjax.single import distractors, motion
from trackjax.single.colour import count_colours
from trackjax.single.detection import Search, fast_search, full_search
from trackjax.single.features import pixel_step, thickening
from trackjax.single.fitting import learn_extent
from trackjax.single.heads import location_head
from trackjax.single.learning import Fit, fit_afresh, improve, score_targets
from trackjax.single.memory import (
    add_slots,
    augment,
    fill_slot,
    remember,
    shares,
    start_memory,
    take_samples,
)
from trackjax.single.patches import Example, cut, describe, no_example
from trackjax.single.settings import Hparams, Spec
from trackjax.single.state import Detection, State, given_box
from trackjax.single.template import cut_template

_RATE_AT_THE_EDGE = 0.2  # there a box more often shrinks because its target is leaving
_COASTING_FRAMES, _HOMING_RATE = 8, 0.2
_SETTLED_SHARE = 0.85  # of the first search's score, which is high since so little has changed
_CROWDED = 0.5  # beyond this, a template may well follow the wrong one of two objects
_STILL_FAMILIAR = 0.55  # below this, quick learning would more often learn an occluder
_FAMILIARITY_POWER = 6  # so that the long-term filters hardly move for anything unfamiliar


def init(
    spec: Spec,
    hparams: Hparams,
    weights: Params,
    key: Array,
    frame: Frame,
    box: Float[Array, "4"],
    frame_size: Float[Array, "2"],
) -> State:
    """Learns the target in `box`, which is x, y, width and height.

    `frame_size` is the image's width and height without its padding. `key` is not used, since
    nothing here is random.
    """
    given = from_corner(box)
    box = scaled(given, thickening(given[2:]))
    scale = pixel_step(hparams, box)
    patch = cut(frame, box[:2], scale, spec.patch_size)
    patches, boxes = augment(hparams, patch, box[2:] / scale)
    colours = count_colours(patches[0], boxes[0])
    pyramid = describe(spec, hparams, weights, patches, colours)
    samples = take_samples(pyramid, boxes)
    location = fit_afresh(location_head(spec, hparams), *samples, spec.first_rounds)
    location = location._replace(scores=add_slots(spec, location.scores))
    zero, no = jnp.float32(0), jnp.bool_(False)
    return State(
        box=given,
        first_size=given[2:],
        last_found=box,
        frame_size=frame_size,
        motion=motion.start_motion(spec, frame, frame_size),
        distractors=distractors.no_distractors(spec),
        colours=jnp.stack([colours] * 2),
        template=cut_template(frame, box, colours),
        memory=start_memory(spec, samples),
        location=location,
        long_term=location.filters,
        reference=learn_extent(weights, pyramid, boxes[0]) if spec.refine else None,
        frames_lost=jnp.int32(0),
        last_full_search=given_box(box, no),
        last_full_index=jnp.int32(0),
        usual_score=zero,
        just_remembered=no,
    )


def step(
    spec: Spec, hparams: Hparams, weights: Params, state: State, frame: Frame
) -> tuple[State, Output]:
    """Finds the target, by a fast search if that will do or else by a full one, and learns.

    Frame 0, which `init` has learned from, gives back the first box.
    """
    # That frame takes the usual path with no search, since a branch round it would copy the memory.
    first, before = frame.index == 0, state
    state = enter_frame(state, frame)
    due = frame.index % hparams.memory_interval == 0
    seen = given_box(state.box, first)
    if spec.fast_search:
        steady = ~due & state.last_full_search.reliable
        steady &= distractors.crowding(state.distractors, state.box) < _CROWDED
        seen = when(steady, lambda: fast_search(spec, hparams, state, frame), seen)
    searched = ~seen.reliable
    search = Search(seen, no_example(spec), state.distractors)
    search = when(searched, lambda: full_search(spec, hparams, weights, state, frame), search)
    seen = search.seen
    if not spec.recover:
        seen = seen._replace(found=jnp.bool_(True), reliable=jnp.bool_(True))
    found = seen.found & (is_in_view(hparams, state, seen.box) | (not spec.recover))
    state = learn(spec, hparams, state, frame, search._replace(seen=seen), searched)
    state = advance(hparams, state, seen)
    state = state._replace(
        box=jnp.where(first, before.box, state.box),
        motion=jax.tree.map(lambda *both: jnp.where(first, *both), before.motion, state.motion),
    )
    return state, one_object(state.box, jnp.clip(seen.score, 0, 1), found | first)


def is_in_view(hparams: Hparams, state: State, box: Box) -> Bool[Array, ""]:
    """Whether the box's part of the frame is large enough to be most of the target."""
    low = jnp.clip(box[:2] - box[2:] / 2, 0, state.frame_size)
    high = jnp.clip(box[:2] + box[2:] / 2, 0, state.frame_size)
    usual = jnp.minimum(state.last_found[2:], state.frame_size)
    return (high - low).prod() > hparams.least_visible * usual.prod()


def thickened(state: State) -> State:
    """The state as the searches take it, with the thicker box round a thin target."""
    return state._replace(box=scaled(state.box, thickening(state.first_size)))


def enter_frame(state: State, frame: Frame) -> State:
    """A `thickened` state, with the camera's move measured and the distractors moved on."""
    moved = motion.follow_camera(state.motion, frame, state.frame_size)
    others = distractors.coast(state.distractors, moved.camera)
    return thickened(state)._replace(motion=moved, distractors=others)


def advance(hparams: Hparams, state: State, seen: Detection) -> State:
    """Moves a state that `enter_frame` gave to what was seen in that frame."""
    # A clear target moves the usual size, and a lost one's size goes back towards that.
    usual, size = state.last_found[2:], seen.box[2:]
    whole = (jnp.abs(2 * seen.box[:2] - state.frame_size) + size < state.frame_size).all()
    rate = hparams.size_rate * jnp.where(whole, 1, _RATE_AT_THE_EDGE)
    usual = jnp.where(seen.reliable, usual + rate * (size - usual), usual)
    size = jnp.where(seen.found, size, (size + usual) / 2)

    thicker = thickening(state.first_size)
    box = confine(seen.box.at[2:].set(size), state.first_size * thicker, state.frame_size)
    moved = motion.correct(hparams, state.motion, state.box, box, seen.gain)

    # Cameras keep up with their targets, so one that is long unseen is sought where it last was.
    homing = _HOMING_RATE * ((seen.gain == 0) & (state.motion.coasted > _COASTING_FRAMES))
    box = box.at[:2].add(homing * (state.last_found - box)[:2])
    return state._replace(
        box=scaled(box, 1 / thicker),
        last_found=jnp.where(seen.found, box, state.last_found).at[2:].set(usual),
        frames_lost=jnp.where(seen.found, 0, state.frames_lost + 1),
        motion=moved,
    )


def learn(
    spec: Spec,
    hparams: Hparams,
    state: State,
    frame: Frame,
    search: Search,
    searched: Bool[Array, ""],
) -> State:
    """Keeps what is worth keeping of this frame, and gives the location head a round if it is due.

    If there was no full search, which `searched` says, only `search.seen` means anything.
    """
    seen = search.seen
    clear = searched & seen.reliable
    due = frame.index % hparams.memory_interval == 0
    changing = (seen.score < hparams.changing_score) & (seen.familiarity > _STILL_FAMILIAR)
    wanted = clear & (due | changing)
    # The head reads the memory before it is written, so that it can be written in place.
    state = _train_head(spec, hparams, state, frame.index)
    state = _store_example(spec, hparams, state, search.example, seen, wanted)

    usual_score = jnp.where(
        state.usual_score == 0,
        _SETTLED_SHARE * seen.score,
        state.usual_score + hparams.score_rate * (seen.score - state.usual_score),
    )
    return state._replace(
        template=when(
            clear, lambda: cut_template(frame, seen.box, state.histograms()), state.template
        ),
        distractors=search.distractors,
        last_full_search=when(searched, lambda: seen, state.last_full_search),
        just_remembered=wanted,
        last_full_index=jnp.where(searched, frame.index, state.last_full_index),
        usual_score=jnp.where(searched, usual_score, state.usual_score),
    )


def _store_example(
    spec: Spec, hparams: Hparams, state: State, example: Example, seen: Detection, wanted: Array
) -> State:
    """Remembers a frame, with the target where it was seen, if it is wanted."""
    head, fit = location_head(spec, hparams), state.location

    def measure() -> tuple:
        target = example.to_patch(seen.box)
        samples = take_samples(example.pyramid, target[None])
        scores = score_targets(head, fit.filters, *samples)
        return samples, scores, count_colours(example.patch, target)

    blank = jax.tree.map(lambda rows: jnp.zeros_like(rows[:1]), (state.memory.samples, fit.scores))
    unchanged: tuple = (*blank, state.colours[1])
    samples, scores, colours = when(wanted, measure, unchanged)
    rate = hparams.long_term_rate * seen.familiarity**_FAMILIARITY_POWER
    rate = wanted * (rate + hparams.least_long_term_rate)
    return state._replace(
        long_term=optax.incremental_update(state.location.filters, state.long_term, rate),
        colours=state.colours.at[1].add(hparams.colour_rate * (colours - state.colours[1])),
        memory=remember(hparams, state.memory, samples, wanted, seen.gain),
        location=fit._replace(scores=fill_slot(state.memory, fit.scores, scores, wanted)),
    )


def _train_head(spec: Spec, hparams: Hparams, state: State, index: Array) -> State:
    """A round of conjugate gradients, if one is due."""
    head, mmd_weight = location_head(spec, hparams), hparams.mmd_weight if spec.mmd else None
    weights = shares(state.memory, head.anchor)

    def improved() -> Fit:
        return improve(head, state.location, *state.memory.samples, weights, mmd_weight)

    due = state.just_remembered | ((index - 1) % hparams.location_interval == 0)
    return state._replace(location=when(due, improved, state.location))
