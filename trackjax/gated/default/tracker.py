"""The default preset's `init` and `step`."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from trackjax.frame import Frame
from trackjax.gated.boxes import Box, confine, crop, from_corner, to_corner
from trackjax.gated.default import search
from trackjax.gated.default.colour import Histograms, add_colour, count_colours
from trackjax.gated.default.features import Pyramid, join, pixel_step, run_backbone
from trackjax.gated.default.heads import Head, box_head, location_head
from trackjax.gated.default.learning import Fit, fit_afresh, improve
from trackjax.gated.default.memory import Memory, first_views, remember, shares, start_memory
from trackjax.gated.default.settings import Hparams, Spec
from trackjax.gated.estimate import Estimate
from trackjax.gated.vggm import Params

_TAPS = 4
# Which head learns in each frame of a cycle, so that no frame is slow: location, box or neither.
_TURNS = (0, 1, 2, 0, 2, 0)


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


def init(
    spec: Spec, hparams: Hparams, weights: Params, key: Array, frame: Frame, box: Float[Array, "4"]
) -> State:
    """Learns the target in `box`, which is x, y, width and height. Nothing here is random."""
    box = from_corner(box)
    scale = pixel_step(hparams, box)
    patches, boxes = first_views(hparams, _cut(spec, frame, box[:2], scale), box[2:] / scale)
    colours = count_colours(patches[0], boxes[0])
    pyramid = _describe(spec, hparams, weights, patches, colours)
    return State(
        box=box,
        first_size=box[2:],
        frame_size=jnp.array(frame.image.shape[1::-1], float),
        colours=colours,
        memory=start_memory(spec, pyramid, boxes),
        location=fit_afresh(location_head(spec, hparams), pyramid, boxes, spec.first_rounds),
        shape=fit_afresh(box_head(spec, hparams), pyramid, boxes, spec.first_rounds),
        frames_lost=jnp.int32(0),
    )


def step(
    spec: Spec, hparams: Hparams, weights: Params, state: State, frame: Frame
) -> tuple[State, Estimate]:
    """Finds the target in one search region, fits its box, and does one round of learning."""
    scale = pixel_step(hparams, state.box)
    centre, needed = search.plan(hparams, state.box, state.frames_lost, state.frame_size)
    patch = _cut(spec, frame, centre, scale)
    pyramid = _describe(spec, hparams, weights, patch[None], state.colours)
    # This round needs only earlier frames, so XLA can run it beside the backbone.
    state = _learn(spec, hparams, state, frame.index - 1)
    seen, peak = search.locate(
        spec, hparams, state.location.filters, pyramid, state.box[2:] / scale
    )
    found = peak > needed
    trusted = found & (peak > hparams.learn_score)
    moves, learns = (found, trusted) if spec.recover else (jnp.bool_(True), jnp.bool_(True))
    if spec.refine:
        refined = search.refine(spec, hparams, state.shape.filters, pyramid, seen)
        seen = jnp.where(learns, refined, seen)
    box = jnp.concatenate([centre + seen[:2] * scale, seen[2:] * scale])
    box = jnp.where(moves, confine(box, state.first_size, state.frame_size), state.box)
    new_colours = count_colours(patch, seen) - state.colours
    wanted = learns & (frame.index % hparams.memory_interval == 0)
    state = state._replace(
        box=box,
        colours=state.colours + learns * hparams.colour_rate * new_colours,
        memory=remember(hparams, state.memory, pyramid, seen, wanted),
        frames_lost=jnp.where(moves, 0, state.frames_lost + 1),
    )
    return state, Estimate(to_corner(box), jnp.clip(peak, 0, 1), found)


def _cut(spec: Spec, frame: Frame, centre: Array, scale: Array) -> Float[Array, "size size 3"]:
    region = jnp.concatenate([centre, scale * spec.patch_size])
    return crop(frame.image, region, spec.patch_size, _TAPS)


def _describe(
    spec: Spec, hparams: Hparams, weights: Params, patches: Array, colours: Histograms
) -> Pyramid:
    pyramid = join(spec, weights, run_backbone(weights, patches))
    return add_colour(pyramid, patches, colours, hparams.colour_gain)


def _learn(spec: Spec, hparams: Hparams, state: State, index: Array) -> State:
    memory, mmd_weight = state.memory, hparams.mmd_weight if spec.mmd else None

    def improved(head: Head, fit: Fit) -> Fit:
        weighting = shares(memory, head.anchor)
        return improve(head, fit, memory.pyramid, memory.boxes, weighting, mmd_weight)

    location, shape = jax.lax.switch(
        jnp.where(index > 0, jnp.array(_TURNS)[index % len(_TURNS)], 2),
        [
            lambda: (improved(location_head(spec, hparams), state.location), state.shape),
            lambda: (state.location, improved(box_head(spec, hparams), state.shape)),
            lambda: (state.location, state.shape),
        ],
    )
    return state._replace(location=location, shape=shape)
