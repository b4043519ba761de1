"""The two ways of seeking the target in a frame: a full search, and a fast one."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from trackjax.frame import Frame
from trackjax.gated.vggm import Params
from trackjax.geometry.boxes import Box, crop
from trackjax.single import search
from trackjax.single.colour import (
    Histograms,
    add_colour,
    count_colours,
    follow_colour,
    is_colourful,
)
from trackjax.single.features import STRIDES, Pyramid, join, pixel_step, run_backbone
from trackjax.single.settings import Hparams, Spec
from trackjax.single.state import Detection, Example, State

_TAPS = 4
_EARLY = ("layer1", "layer2")


def full_search(
    spec: Spec, hparams: Hparams, weights: Params, state: State, frame: Frame
) -> tuple[Detection, Example]:
    """The whole search region, through every layer."""
    scale = pixel_step(hparams, state.box)
    centre, needed = search.choose_region(hparams, state.box, state.frames_lost, state.frame_size)
    patch = cut(frame, centre, scale, spec.patch_size)
    pyramid = describe(spec, hparams, weights, patch[None], state.colours)
    box, score, early = search.locate(
        spec, hparams, state.location.filters, pyramid, state.box[2:] / scale
    )
    # A weak peak far from the target's path is more likely a neighbour, while the target is hidden.
    jump = jnp.minimum(*(jnp.linalg.norm(box[:2] - ahead) for ahead in (0, state.move / scale)))
    needed += hparams.jump_cost * (state.frames_lost == 0) * jump / hparams.target_size
    found = score > needed
    reliable = found & (score > hparams.learn_score)
    refined = search.refine(spec, hparams, state.shape.filters, pyramid, box)
    box = jnp.where(reliable | (not spec.recover), refined, box)
    placed = _in_image(box, centre, scale)
    if spec.recover:
        at_home = (centre == state.box[:2]).all()
        drift = at_home * _colour_shift(hparams, state.colours, pyramid) * scale
        placed = jnp.where(found, placed, state.box.at[:2].add(drift))
    seen = Detection(placed, score, early, found, reliable)
    return seen, Example(pyramid, box, count_colours(patch, box))


def fast_search(
    spec: Spec, hparams: Hparams, weights: Params, state: State, frame: Frame
) -> Detection:
    """A small region, and the early layers alone. It is reliable if little has changed."""
    scale, last = pixel_step(hparams, state.box), state.last_full_search
    centre = state.box[:2]
    patch = cut(frame, centre, scale, spec.fast_search_size)
    pyramid = describe(spec, hparams, weights, patch[None], state.colours, _EARLY)
    box, _, early = search.locate(
        spec, hparams, state.location.filters, pyramid, state.box[2:] / scale
    )
    likeness = early / jnp.maximum(last.early_score, 1e-3)
    near = jnp.abs(box[:2]).max() < hparams.fast_search_reach * hparams.target_size
    score = last.score * jnp.minimum(likeness, 1)
    reliable = near & (likeness > hparams.fast_search_likeness) & (score > hparams.learn_score)
    box = search.refine(spec, hparams, state.shape.filters, pyramid, box)
    return Detection(_in_image(box, centre, scale), score, last.early_score, reliable, reliable)


def _colour_shift(hparams: Hparams, colours: Histograms, pyramid: Pyramid) -> Float[Array, "2"]:
    """A target that bends or turns scores as low as a hidden one, but its colours remain."""
    shift, contrast = follow_colour(pyramid["layer1"][0, ..., -1], hparams.target_size)
    return shift * (is_colourful(colours) & (contrast > hparams.colour_gain * hparams.colour_trust))


def _in_image(box: Box, centre: Array, scale: Array) -> Box:
    return jnp.concatenate([centre + box[:2] * scale, box[2:] * scale])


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
