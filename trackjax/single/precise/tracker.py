"""The precise preset's `init` and `step`.

The default's heads say where to look, and SAM outlines what it remembers there. The heads then
learn from the joined box, and prompt SAM afresh when it has lost the target or taken another.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from trackjax.branching import when
from trackjax.frame import Frame
from trackjax.geometry.boxes import Box, confine, overlap, scaled
from trackjax.networks.sam import Embedding, Params, embed, video
from trackjax.networks.sam.memory import Bank
from trackjax.output import Output, one_object
from trackjax.single import search
from trackjax.single import tracker as default
from trackjax.single.colour import count_colours
from trackjax.single.detection import cut, full_search
from trackjax.single.features import pixel_step, thickening
from trackjax.single.precise import masks
from trackjax.single.precise.masks import Mask
from trackjax.single.precise.settings import Hparams, Spec

HEADS = default.Spec(), default.Hparams(distant_score=0.3)
"""The default preset's settings, but bolder far from a lost target, since SAM checks the find."""


class State(NamedTuple):
    """One target's state."""

    heads: default.State
    """The default preset's state, which holds the box."""
    bank: Bank
    mask: Mask
    """The latest, which is empty while the target is lost."""
    margins: Box
    """The first box, in units of the first mask's bounds and from their centre."""
    usual_size: Float[Array, "2"]


class Reading(NamedTuple):
    """A mask of SAM's, and the box that it implies."""

    outline: video.Outline
    box: Box
    filled: Bool[Array, ""]
    """Whether the mask has any pixel in the frame."""


def init(
    spec: Spec,
    hparams: Hparams,
    weights: Params,
    key: Array,
    frame: Frame,
    box: Float[Array, "4"],
    frame_size: Float[Array, "2"],
) -> State:
    """Learns the target in `box`, which is x, y, width and height. Nothing here is random."""
    heads = default.init(*HEADS, weights, key, frame, box)._replace(frame_size=frame_size)
    box = scaled(heads.box, thickening(heads.first_size))
    window = _window(hparams, box, frame_size)
    embedding = embed(weights["sam"], masks.cut(frame.image, window, spec.crop_size, frame_size))
    outlines = _prompt(weights, embedding, window, box)
    first = _choose(outlines, window, frame_size, _no_margins(), box, 1.0)
    bank = video.start_bank(weights["sam"], embedding, first.outline, spec.memories)
    margins = _within(box, first.box[:2], first.box[2:])
    return State(heads, bank, Mask(first.outline.logits, window), margins, box[2:])


def step(
    spec: Spec, hparams: Hparams, weights: Params, state: State, frame: Frame
) -> tuple[State, Output]:
    """Finds and outlines the target, and remembers it if it is clear."""
    thicker, frame_size = thickening(state.heads.first_size), state.heads.frame_size
    heads = state.heads._replace(box=scaled(state.heads.box, thicker))
    seen, example = full_search(*HEADS, weights, heads, frame)
    expected = jnp.where(seen.found, seen.box, heads.box)

    # A target that is being hidden shrinks, and the crop must not close in on what is left.
    window = _window(hparams, expected.at[2:].max(state.usual_size), frame_size)
    embedding = embed(weights["sam"], masks.cut(frame.image, window, spec.crop_size, frame_size))

    def choose(outlines: video.Outline, weight: float) -> Reading:
        return _choose(outlines, window, frame_size, state.margins, expected, weight)

    recalled = choose(video.recall(weights["sam"], embedding, state.bank), hparams.overlap_weight)
    centre, _ = search.choose_region(HEADS[1], heads.box, heads.frames_lost, frame_size)
    scale = pixel_step(HEADS[1], heads.box)
    place = _within(recalled.box.at[2:].set(heads.box[2:]), centre, scale)
    support = search.support(*HEADS, heads.location.filters, example.pyramid, place)

    agreed = seen.found & (overlap(recalled.box, seen.box) > hparams.agreeing_overlap)
    present = recalled.filled & (recalled.outline.presence > hparams.found_presence)
    present &= (heads.frames_lost == 0) | agreed | _is_clear(hparams, recalled)
    upheld = present & (agreed | (support > hparams.rival_share * seen.score))
    needed = jnp.where(heads.frames_lost == 0, hparams.sure_score, hparams.sure_regain_score)
    overruled = seen.found & (seen.score > needed) & ~upheld
    reading = when(
        overruled, lambda: choose(_prompt(weights, embedding, window, seen.box), 1.0), recalled
    )
    found = present | overruled
    clear = found & _is_clear(hparams, reading)

    share = jnp.where(agreed, hparams.mask_share * overlap(state.margins, _no_margins()), 1)
    box = jnp.where(overruled, seen.box, seen.box + share * (reading.box - seen.box))
    box = jnp.where(found, box, heads.box.at[2:].set(state.usual_size))
    box = confine(box, heads.first_size * thicker, frame_size)

    target = _within(box, centre, scale)
    patch = cut(frame, centre, scale, HEADS[0].patch_size)
    example = example._replace(box=target, colours=count_colours(patch, target))
    due = (frame.index % HEADS[1].memory_interval == 0) | (seen.score < HEADS[1].changing_score)
    in_patch = jnp.abs(target[:2]).max() < HEADS[0].patch_size / 2 - HEADS[1].target_size / 2
    heads = default.learn(*HEADS, heads, frame.index)
    heads = default.store_example(*HEADS, heads, example, clear & due & in_patch)._replace(
        box=scaled(box, 1 / thicker),
        frames_lost=jnp.where(found, 0, heads.frames_lost + 1),
        move=(box[:2] - heads.box[:2]) * (heads.frames_lost == 0),
    )
    remembered = weights["sam"], embedding, reading.outline, state.bank
    state = state._replace(
        heads=heads,
        bank=when(clear, lambda: video.remember(*remembered), state.bank),
        mask=Mask(jnp.where(found, reading.outline.logits, masks.OFF), window),
        usual_size=state.usual_size + clear * hparams.size_rate * (box[2:] - state.usual_size),
    )
    confidence = reading.outline.iou * jax.nn.sigmoid(reading.outline.presence)
    return state, one_object(heads.box, confidence, found)


def _window(hparams: Hparams, box: Box, frame_size: Float[Array, "2"]) -> Box:
    side = jnp.minimum(hparams.context * jnp.sqrt(box[2:].prod()), frame_size.min())
    least = jnp.maximum(hparams.least_context * box[2:].max(), hparams.least_crop)
    return box.at[2:].set(jnp.maximum(side, least))


def _prompt(weights: Params, embedding: Embedding, window: Box, box: Box) -> video.Outline:
    inner = _within(box, window[:2], window[2:])
    corners = 0.5 + inner[:2] + jnp.array([[-0.5], [0.5]]) * inner[2:]
    return video.prompt(weights["sam"], embedding, corners * 16 * len(embedding.coarse))


def _choose(
    outlines: video.Outline,
    window: Box,
    frame_size: Float[Array, "2"],
    margins: Box,
    expected: Box,
    overlap_weight: float,
) -> Reading:
    """The best of SAM's readings. An empty one implies the box that was expected."""

    def read(outline: video.Outline) -> Reading:
        logits = masks.main_part(outline.logits)
        tight, filled = masks.bounds(Mask(logits, window), frame_size)
        box = scaled(tight.at[:2].add(margins[:2] * tight[2:]), margins[2:])
        return Reading(outline._replace(logits=logits), jnp.where(filled, box, expected), filled)

    readings = jax.vmap(read)(outlines)
    merits = (outlines.iou + overlap_weight * overlap(readings.box, expected)) * readings.filled
    return jax.tree.map(lambda each: each[merits.argmax()], readings)


def _is_clear(hparams: Hparams, reading: Reading) -> Bool[Array, ""]:
    outline = reading.outline
    sure = (outline.presence > hparams.clear_presence) & (outline.iou > hparams.clear_iou)
    return reading.filled & sure


def _within(box: Box, origin: Float[Array, "2"], unit: Float[Array, "2"]) -> Box:
    return jnp.concatenate([(box[:2] - origin) / unit, box[2:] / unit])


def _no_margins() -> Box:
    return jnp.array([0.0, 0, 1, 1])
