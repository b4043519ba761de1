"""The default preset's `init` and `step`."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from trackjax.frame import Frame
from trackjax.gated.boxes import Box, confine, crop, from_corner, to_corner
from trackjax.gated.branching import when
from trackjax.gated.default import search
from trackjax.gated.default.colour import (
    Histograms,
    add_colour,
    count_colours,
    follow_colour,
    is_colourful,
)
from trackjax.gated.default.features import STRIDES, Pyramid, join, pixel_step, run_backbone
from trackjax.gated.default.heads import Head, box_head, location_head
from trackjax.gated.default.learning import Fit, fit_afresh, improve
from trackjax.gated.default.memory import Memory, first_views, remember, shares, start_memory
from trackjax.gated.default.settings import Hparams, Spec
from trackjax.gated.estimate import Estimate
from trackjax.gated.vggm import Params

_TAPS = 4
_EARLY = ("layer1", "layer2")


class Sighting(NamedTuple):
    """The best guess at the target in one search region."""

    box: Box
    """In the image's pixels."""
    score: Float[Array, ""]
    early_score: Float[Array, ""]
    """What layer 2 added to the score of the last full look, for glances to be measured against."""
    found: Bool[Array, ""]
    trusted: Bool[Array, ""]
    """Whether the target is clear enough to be measured and learned from."""


class Lesson(NamedTuple):
    """What a full look offers to learn from."""

    pyramid: Pyramid
    box: Box
    """In the patch's pixels."""
    colours: Histograms


class State(NamedTuple):
    """What the tracker knows of its target."""

    box: Box
    first_size: Float[Array, "2"]
    frame_size: Float[Array, "2"]
    colours: Histograms
    memory: Memory
    location: Fit
    shape: Fit
    """The box head."""
    frames_lost: Int[Array, ""]
    last_look: Sighting
    move: Float[Array, "2"]
    """From the frame before, in the image's pixels."""


def init(
    spec: Spec, hparams: Hparams, weights: Params, key: Array, frame: Frame, box: Float[Array, "4"]
) -> State:
    """Learns the target in `box`, which is x, y, width and height. Nothing here is random."""
    box = from_corner(box)
    scale = pixel_step(hparams, box)
    patch = _cut(frame, box[:2], scale, spec.patch_size)
    patches, boxes = first_views(hparams, patch, box[2:] / scale)
    colours = count_colours(patches[0], boxes[0])
    pyramid = _describe(spec, hparams, weights, patches, colours)
    zero, no = jnp.float32(0), jnp.bool_(False)
    return State(
        box=box,
        first_size=box[2:],
        frame_size=jnp.array(frame.image.shape[1::-1], float),
        colours=colours,
        memory=start_memory(spec, pyramid, boxes),
        location=fit_afresh(location_head(spec, hparams), pyramid, boxes, spec.first_rounds),
        shape=fit_afresh(box_head(spec, hparams), pyramid, boxes, spec.first_rounds),
        frames_lost=jnp.int32(0),
        last_look=Sighting(box, zero, zero, no, no),
        move=jnp.zeros(2),
    )


def step(
    spec: Spec, hparams: Hparams, weights: Params, state: State, frame: Frame
) -> tuple[State, Estimate]:
    """Finds the target, by a glance if that will do or else by a full look, and learns."""
    due = frame.index % hparams.memory_interval == 0
    seen = state.last_look._replace(trusted=jnp.bool_(False))
    if spec.glance:
        calm = (
            ~due
            & state.last_look.trusted
            & search.suits_a_glance(spec, hparams, state.box, state.move)
        )
        seen = when(calm, lambda: _glance(spec, hparams, weights, state, frame), seen)
    looks = ~seen.trusted
    nothing = jax.tree.map(lambda maps: jnp.zeros_like(maps[:1]), state.memory.pyramid)
    seen, lesson = when(
        looks,
        lambda: _look(spec, hparams, weights, state, frame),
        (seen, Lesson(nothing, state.box, state.colours)),
    )
    state = _learn(spec, hparams, state, frame.index)

    moves = seen.found | (not spec.recover)
    changing = looks & (seen.score < hparams.changing_score)
    learns = (due | changing) & (seen.trusted | (not spec.recover))
    box = confine(seen.box, state.first_size, state.frame_size)
    state = state._replace(
        box=box,
        colours=state.colours + learns * hparams.colour_rate * (lesson.colours - state.colours),
        memory=remember(hparams, state.memory, lesson.pyramid, lesson.box, learns),
        frames_lost=jnp.where(moves, 0, state.frames_lost + 1),
        last_look=jax.tree.map(lambda *both: jnp.where(looks, *both), seen, state.last_look),
        move=(box[:2] - state.box[:2]) * (state.frames_lost == 0),
    )
    return state, Estimate(to_corner(box), jnp.clip(seen.score, 0, 1), seen.found)


def _look(
    spec: Spec, hparams: Hparams, weights: Params, state: State, frame: Frame
) -> tuple[Sighting, Lesson]:
    scale = pixel_step(hparams, state.box)
    centre, needed = search.plan(hparams, state.box, state.frames_lost, state.frame_size)
    patch = _cut(frame, centre, scale, spec.patch_size)
    pyramid = _describe(spec, hparams, weights, patch[None], state.colours)
    box, score, early = search.locate(
        spec, hparams, state.location.filters, pyramid, state.box[2:] / scale
    )
    # A weak peak far from the target's path is more likely a neighbour, while the target is hidden.
    jump = jnp.minimum(*(jnp.linalg.norm(box[:2] - ahead) for ahead in (0, state.move / scale)))
    found = (
        score > needed + hparams.jump_cost * (state.frames_lost == 0) * jump / hparams.target_size
    )
    trusted = found & (score > hparams.learn_score)
    refined = search.refine(spec, hparams, state.shape.filters, pyramid, box)
    box = jnp.where(trusted | (not spec.recover), refined, box)
    placed = _in_image(box, centre, scale)
    if spec.recover:
        # A target that bends or turns scores as low as a hidden one, but its colours remain.
        shift, contrast = follow_colour(pyramid["layer1"][0, ..., -1], hparams.target_size)
        drawn = is_colourful(state.colours) & (
            contrast > hparams.colour_gain * hparams.colour_trust
        )
        drawn &= (centre == state.box[:2]).all()
        placed = jnp.where(found, placed, state.box.at[:2].add(drawn * shift * scale))
    seen = Sighting(placed, score, early, found, trusted)
    return seen, Lesson(pyramid, box, count_colours(patch, box))


def _glance(spec: Spec, hparams: Hparams, weights: Params, state: State, frame: Frame) -> Sighting:
    """A small region, and the early layers alone. It is trusted if little seems to have changed."""
    scale, last = pixel_step(hparams, state.box), state.last_look
    centre = state.box[:2]
    patch = _cut(frame, centre, scale, spec.glance_size)
    pyramid = _describe(spec, hparams, weights, patch[None], state.colours, _EARLY)
    box, _, early = search.locate(
        spec, hparams, state.location.filters, pyramid, state.box[2:] / scale
    )
    likeness = early / jnp.maximum(last.early_score, 1e-3)
    near = jnp.abs(box[:2]).max() < hparams.glance_reach * hparams.target_size
    score = last.score * jnp.minimum(likeness, 1)
    trusted = near & (likeness > hparams.glance_likeness) & (score > hparams.learn_score)
    box = search.refine(spec, hparams, state.shape.filters, pyramid, box)
    return Sighting(_in_image(box, centre, scale), score, last.early_score, trusted, trusted)


def _in_image(box: Box, centre: Array, scale: Array) -> Box:
    return jnp.concatenate([centre + box[:2] * scale, box[2:] * scale])


def _cut(frame: Frame, centre: Array, scale: Array, size: int) -> Float[Array, "size size 3"]:
    return crop(frame.image, jnp.concatenate([centre, scale * size]), size, _TAPS)


def _describe(
    spec: Spec,
    hparams: Hparams,
    weights: Params,
    patches: Array,
    colours: Histograms,
    layers: tuple[str, ...] = tuple(STRIDES),
) -> Pyramid:
    pyramid = join(spec, weights, run_backbone(weights, patches))
    pyramid = add_colour(pyramid, patches, colours, hparams.colour_gain)
    return {name: pyramid[name] for name in layers}  # XLA drops the work for the rest


def _learn(spec: Spec, hparams: Hparams, state: State, index: Array) -> State:
    memory, mmd_weight = state.memory, hparams.mmd_weight if spec.mmd else None

    def improved(head: Head, fit: Fit, due: Array) -> Fit:
        given = memory.pyramid, memory.boxes, shares(memory, head.anchor), mmd_weight
        return when(due, lambda: improve(head, fit, *given), fit)

    # The heads learn in different frames, so that none is slow.
    return state._replace(
        location=improved(
            location_head(spec, hparams),
            state.location,
            (index - 1) % hparams.location_interval == 0,
        ),
        shape=improved(
            box_head(spec, hparams), state.shape, (index - 6) % hparams.box_interval == 0
        ),
    )
