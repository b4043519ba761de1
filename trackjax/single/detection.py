"""The two ways of seeking the target in a frame: a full search, and a fast one."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from trackjax.frame import Frame
from trackjax.gated.vggm import Params
from trackjax.geometry.boxes import Box, crop, placed, within
from trackjax.single import search
from trackjax.single.colour import Histograms, add_colour, count_colours
from trackjax.single.features import STRIDES, Pyramid, join, pixel_step, run_backbone
from trackjax.single.fitting import fit_extent
from trackjax.single.settings import Hparams, Spec
from trackjax.single.state import Detection, Example, State

_TAPS = 4
# Steps whose multiples, modulo 1, cover a square evenly: the R2 sequence.
_EVEN_COVER = (0.7548777, 0.5698403)
_EARLY = ("layer1", "layer2")


def full_search(
    spec: Spec, hparams: Hparams, weights: Params, state: State, frame: Frame
) -> tuple[Detection, Example]:
    """The whole search region, through every layer."""
    region, away = choose_region(spec, hparams, state)
    centre, scale = region[:2], pixel_step(hparams, region)
    patch = cut(frame, centre, scale, spec.patch_size)
    pyramid = describe(spec, hparams, weights, patch[None], state.colours.mean(0))
    expected = within(region.at[:2].add(state.move), centre, scale)
    habit = ~away / (1 + state.frames_lost)
    peak = search.locate(spec, hparams, state.location.filters, pyramid, expected, habit)
    box, evidence = search.refine(spec, hparams, state.shape.filters, pyramid, peak.box), peak.merit
    if state.reference:
        box, known = fit_extent(hparams, weights, state.reference, pyramid, box)
        # A target that bends or turns scores as low as a hidden one, but the network knows it.
        evidence += hparams.sameness_weight * (2 * known - 1)
    needed = jnp.where(state.frames_lost > 0, hparams.regain_score, hparams.found_score)
    found = evidence > jnp.where(away, hparams.distant_score, needed)
    reliable = found & (evidence > hparams.learn_score)
    moves = found | (~away & (evidence > hparams.hunch_score)) | (not spec.recover)
    moved = jnp.where(moves, placed(box, centre, scale), state.box)
    seen = Detection(moved, peak.score, peak.early_score, found, reliable)
    return seen, Example(pyramid, box, count_colours(patch, box))


def fast_search(
    spec: Spec, hparams: Hparams, weights: Params, state: State, frame: Frame
) -> Detection:
    """A small region, and the early layers alone. It is reliable if little has changed."""
    scale, last = pixel_step(hparams, state.box), state.last_full_search
    centre = state.box[:2]
    patch = cut(frame, centre, scale, spec.fast_search_size)
    pyramid = describe(spec, hparams, weights, patch[None], state.colours.mean(0), _EARLY)
    expected = within(state.box.at[:2].add(state.move), centre, scale)
    peak = search.locate(spec, hparams, state.location.filters, pyramid, expected, 1.0)
    likeness = peak.early_score / jnp.maximum(last.early_score, 1e-3)
    near = jnp.abs(peak.box[:2]).max() < hparams.fast_search_reach * hparams.target_size
    score = last.score * jnp.minimum(likeness, 1)
    reliable = near & (likeness > hparams.fast_search_likeness) & (score > hparams.learn_score)
    box = search.refine(spec, hparams, state.shape.filters, pyramid, peak.box)
    return Detection(placed(box, centre, scale), score, last.early_score, reliable, reliable)


def choose_region(spec: Spec, hparams: Hparams, state: State) -> tuple[Box, Bool[Array, ""]]:
    """The box round which to search next, and whether it is away from the target's own.

    A lost target is sought in turn at its box, and at one of three scales at a spot in a widening
    square round where it was last found. So a lost frame costs what any other does.
    """
    turn, (centre, size) = state.frames_lost // 2, state.last_found.reshape(2, 2)
    reach = hparams.widening * state.frames_lost * jnp.sqrt(size.prod())
    low, high = jnp.maximum(centre - reach, 0), jnp.minimum(centre + reach, state.frame_size)
    spot = low + (high - low) * (turn * jnp.array(_EVEN_COVER) % 1)
    steps = jnp.array([0, 0, 1, -1])[turn % 4] * search.freedom(hparams)[0] * spec.refine
    zoom = hparams.scale_step**steps
    away = (state.frames_lost > 2) & (state.frames_lost % 2 == 1)
    return jnp.where(away, jnp.concatenate([spot, zoom * size]), state.box), away


def cut(frame: Frame, centre: Array, scale: Array, size: int) -> Float[Array, "size size 3"]:
    """A square patch, with `scale` image pixels to each of its own."""
    return crop(frame.image, jnp.concatenate([centre, scale * size]), size, _TAPS)


def describe(
    spec: Spec,
    hparams: Hparams,
    weights: Params,
    patches: Array,
    colours: Histograms,
    layers: tuple[str, ...] = tuple(STRIDES),
) -> Pyramid:
    """The maps that the heads read."""
    pyramid = join(spec, weights, run_backbone(weights, patches))
    pyramid = add_colour(pyramid, patches, colours, hparams.colour_gain)
    return {name: pyramid[name] for name in layers}  # XLA drops the work for the rest
