"""The precise preset's `init` and `step`.

The default preset says where to look, and SAM outlines what it remembers there. While the two
agree each keeps its own sense of the box, and their errors partly cancel. Otherwise one corrects
the other.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from trackjax.branching import when
from trackjax.frame import Frame
from trackjax.geometry.boxes import Box, confine, overlap, placed, scaled, within
from trackjax.networks.sam import Embedding, Params, embed, video
from trackjax.networks.sam.memory import Bank
from trackjax.output import Output, one_object
from trackjax.single import search
from trackjax.single import tracker as default
from trackjax.single.detection import Search, full_search
from trackjax.single.features import thickening
from trackjax.single.precise import masks
from trackjax.single.precise.masks import Mask
from trackjax.single.precise.settings import Hparams, Spec

LOCATOR = default.Spec(), default.Hparams(least_visible=0.4)
"""The default preset's settings, which here allow for a mask's covering only what shows."""


class State(NamedTuple):
    """One target's state."""

    locator: default.State
    """The default preset's state."""
    box: Box
    bank: Bank
    mask: Mask
    """The latest, which is empty while the target is lost."""
    margins: Box
    """What is kept of the first box's margins round the first mask's bounds."""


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
    locator = default.init(*LOCATOR, weights, key, frame, box, frame_size)
    box = default.thickened(locator).box
    window = _window(hparams, box, frame_size)
    embedding = embed(weights["sam"], masks.cut(frame.image, window, spec.crop_size, frame_size))
    outlines = _prompt(weights, embedding, window, box)
    first = _choose(outlines, window, frame_size, _no_margins(), box, 1.0)
    bank = video.start_bank(weights["sam"], embedding, first.outline, spec.memories)
    margins = within(box, first.box[:2], first.box[2:])
    margins = _no_margins() + hparams.margin_share * (margins - _no_margins())
    return State(locator, locator.box, bank, Mask(first.outline.logits, window), margins)


def step(
    spec: Spec, hparams: Hparams, weights: Params, state: State, frame: Frame
) -> tuple[State, Output]:
    """Finds and outlines the target, and remembers it if it is clear."""
    locator, thicker = (
        default.enter_frame(state.locator, frame),
        thickening(state.locator.first_size),
    )
    unmoved, frame_size = scaled(state.box, thicker), locator.frame_size
    last = unmoved.at[:2].add(locator.motion.camera)
    searched = full_search(*LOCATOR, weights, locator, frame)
    seen, example = searched.seen, searched.example
    expected = jnp.where(seen.found, seen.box, last)

    # A target that is being hidden shrinks, and the crop must not close in on what is left.
    window = _window(hparams, expected.at[2:].max(locator.last_found[2:]), frame_size)
    embedding = embed(weights["sam"], masks.cut(frame.image, window, spec.crop_size, frame_size))

    def choose(outlines: video.Outline, weight: float) -> Reading:
        return _choose(outlines, window, frame_size, state.margins, expected, weight)

    recalled = choose(video.recall(weights["sam"], embedding, state.bank), hparams.overlap_weight)
    place = example.to_patch(recalled.box.at[2:].set(locator.box[2:]))
    support = search.support(*LOCATOR, locator.location.filters, example.pyramid, place)

    agreed = seen.found & (overlap(recalled.box, seen.box) > hparams.agreeing_overlap)
    present = recalled.filled & (recalled.outline.presence > hparams.found_presence)
    present &= (locator.frames_lost == 0) | agreed | _is_clear(hparams, recalled)
    upheld = present & (agreed | (support > hparams.rival_share * seen.score))
    needed = jnp.where(locator.frames_lost == 0, hparams.sure_score, hparams.sure_regain_score)
    strayed = (overlap(recalled.box, last) == 0) & (overlap(seen.box, last) > 0)
    overruled = seen.found & ((seen.score > needed) | strayed) & ~upheld
    reading = when(
        overruled, lambda: choose(_prompt(weights, embedding, window, seen.box), 1.0), recalled
    )
    found = present | overruled
    largest = jnp.maximum(last[2:].prod(), locator.last_found[2:].prod())
    spilled = reading.box[2:].prod() > hparams.most_growth * largest
    clear = found & _is_clear(hparams, reading) & ~spilled

    # An unclear mask has often spilled onto a neighbour: it neither wins a dispute nor teaches.
    fit = overlap(state.margins, _no_margins())
    share = jnp.where(
        agreed, hparams.mask_share * fit, (clear | ~seen.found) & ~overruled & ~spilled
    )
    joined = seen.box + share * (reading.box - seen.box)
    # A lost target's box stays put, since the scene's motion may now be an occluder's.
    box = jnp.where(found, joined, unmoved.at[2:].set(locator.last_found[2:]))
    box = confine(box, locator.first_size * thicker, frame_size)
    taught = jnp.where(agreed & found, seen.box + clear * hparams.teaching * (box - seen.box), box)
    verdict = seen._replace(box=taught, found=found, reliable=clear, gain=1.0 * found)

    remembered = weights["sam"], embedding, reading.outline, state.bank
    state = state._replace(
        locator=_teach(hparams, locator, frame, searched._replace(seen=verdict)),
        box=scaled(box, 1 / thicker),
        bank=when(clear, lambda: video.remember(*remembered), state.bank),
        mask=Mask(jnp.where(found, reading.outline.logits, masks.OFF), window),
    )
    found &= (seen.found | clear) & default.is_in_view(LOCATOR[1], locator, reading.box)
    confidence = reading.outline.iou * jax.nn.sigmoid(reading.outline.presence)
    return state, one_object(state.box, confidence, found)


def _teach(
    hparams: Hparams, locator: default.State, frame: Frame, verdict: Search
) -> default.State:
    """Moves the locator to a box other than the one that it saw."""
    spec, settings = LOCATOR[0], LOCATOR[1]._replace(changing_score=hparams.changing_score)
    offset = jnp.abs(verdict.example.to_patch(verdict.seen.box)[:2]).max()
    inside = offset < (spec.patch_size - settings.target_size) / 2
    seen = verdict.seen._replace(reliable=verdict.seen.reliable & inside)
    locator = default.learn(
        spec, settings, locator, frame, verdict._replace(seen=seen), jnp.bool_(True)
    )
    return default.advance(settings, locator, seen)


def _window(hparams: Hparams, box: Box, frame_size: Float[Array, "2"]) -> Box:
    side = jnp.minimum(hparams.context * jnp.sqrt(box[2:].prod()), frame_size.min())
    least = jnp.maximum(hparams.least_context * box[2:].max(), hparams.least_crop)
    return box.at[2:].set(jnp.maximum(side, least))


def _prompt(weights: Params, embedding: Embedding, window: Box, box: Box) -> video.Outline:
    inner = within(box, window[:2], window[2:])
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
        box = placed(margins, tight[:2], tight[2:])
        return Reading(outline._replace(logits=logits), jnp.where(filled, box, expected), filled)

    readings = jax.vmap(read)(outlines)
    merits = (outlines.iou + overlap_weight * overlap(readings.box, expected)) * readings.filled
    return jax.tree.map(lambda each: each[merits.argmax()], readings)


def _is_clear(hparams: Hparams, reading: Reading) -> Bool[Array, ""]:
    outline = reading.outline
    sure = (outline.presence > hparams.clear_presence) & (outline.iou > hparams.clear_iou)
    return reading.filled & sure


def _no_margins() -> Box:
    return jnp.array([0.0, 0, 1, 1])
