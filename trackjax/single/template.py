"""Matching the target's pixels in a recent frame, which costs far less than the network does."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from trackjax.frame import Frame
from trackjax.geometry.boxes import Box, crop, scaled
from trackjax.single.colour import Histograms, colour_likelihood
from trackjax.single.peaks import summit

CELLS = 20
"""Along a side of the template."""
_CONTEXT = 1.15  # the template covers this many times the box, so that it has the target's edges
_NEAR_CELLS = 32
_WIDE_CELLS, _COARSENING = 96, 2
_ZOOM_STEP, _ZOOM_DAMPING = 1.05, 0.2
_NOISE = 3.0  # grey levels


class Template(NamedTuple):
    """The target's pixels, and the weight of each. The weights sum to 1."""

    pixels: Float[Array, "cells cells 3"]
    weights: Float[Array, "cells cells 1"]


def cut_template(frame: Frame, box: Box, colours: Histograms) -> Template:
    """The pixels in the box. Those in its middle, and of the target's colours, weigh most."""
    pixels = _cut(frame, box, CELLS)
    taper = np.sin(np.pi * (np.arange(CELLS) + 0.5) / CELLS)
    weights = np.outer(taper, taper) * (0.3 + colour_likelihood(pixels, colours))
    return Template(pixels, weights[..., None] / weights.sum())


def match_nearby(template: Template, frame: Frame, box: Box) -> tuple[Box, Float[Array, ""]]:
    """The best match within a third of the box's size and near its scale, and its likeness.

    The likeness is 1 for the same pixels, about 0 for unrelated ones, and 0 at the search's edge.
    """
    reach = (_NEAR_CELLS - CELLS) / 2
    place, likeness = summit(_likenesses(template, _cut(frame, box, _NEAR_CELLS)))
    inside = jnp.abs(place - reach).max() < reach - 0.5
    moved = box.at[:2].add((place - reach) * _cell_size(box))
    return scaled(moved, _zoom(template, frame, moved)), likeness * inside


def match_widely(template: Template, frame: Frame, box: Box) -> tuple[Array, Array]:
    """The likeness of boxes up to five sizes from this one; and their centres along x and y."""
    cells = CELLS // _COARSENING
    blocks = (part.reshape(cells, _COARSENING, cells, _COARSENING, -1) for part in template)
    pixels, weights = (block.sum((1, 3)) for block in blocks)
    region = _cut(frame, box.at[2:].multiply(_COARSENING), _WIDE_CELLS)
    likenesses = _likenesses(Template(pixels / _COARSENING**2, weights), region)
    steps = jnp.arange(len(likenesses)) - (len(likenesses) - 1) / 2
    return likenesses, box[:2, None] + steps * _COARSENING * _cell_size(box)[:, None]


def _zoom(template: Template, frame: Frame, box: Box) -> Float[Array, ""]:
    """The factor for the box's size at which its pixels match best."""

    def difference(zoom: Array) -> Array:
        pixels = _cut(frame, scaled(box, zoom), CELLS)
        return (template.weights * jnp.square(pixels - template.pixels)).sum()

    smaller, same, larger = jax.vmap(difference)(_ZOOM_STEP ** jnp.arange(-1.0, 2))
    # The lowest point of a parabola, held back by how poor the match is.
    bend = jnp.maximum(smaller + larger - 2 * same, 0) + _ZOOM_DAMPING * (same + _NOISE**2)
    # No difference is under 0, so the better the match, the nearer that point must be.
    reach = jnp.sqrt(jnp.clip(2 * same / bend, 1e-12, 1))
    return _ZOOM_STEP ** jnp.clip((smaller - larger) / (2 * bend), -reach, reach)


def _cell_size(box: Box) -> Float[Array, "2"]:
    return _CONTEXT * box[2:] / CELLS


def _cut(frame: Frame, box: Box, cells: int) -> Float[Array, "cells cells 3"]:
    return crop(frame.image, box.at[2:].set(cells * _cell_size(box)), cells, taps=4)


def _likenesses(template: Template, region: Float[Array, "side side 3"]) -> Float[Array, "_ _"]:
    """One less the weighted squared difference, over twice the template's variance."""
    weights = template.weights
    mean = (weights * template.pixels).sum((0, 1))
    pixels, region = template.pixels - mean, region - mean
    variance = (weights * pixels**2).sum()

    # The sum of w (r - t)^2 is that of w t^2, plus two correlations with the region.
    signal = jnp.concatenate([region, jnp.square(region).sum(-1, keepdims=True)], -1)
    kernel = jnp.concatenate([-2 * weights * pixels, weights], -1)
    shape, count = region.shape[:2], len(region) - len(pixels) + 1
    first, second = (jnp.fft.rfft2(jnp.moveaxis(x, -1, 0), shape) for x in (signal, kernel))
    differences = variance + jnp.fft.irfft2((first * second.conj()).sum(0), shape)[:count, :count]
    return 1 - differences / (2 * variance + _NOISE**2)
