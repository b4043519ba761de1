"""Scoring filters by how well they tell objects from their surroundings (section 3.1.3)."""

import dataclasses
import functools
from typing import Annotated

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from trackjax.filters.bank import MAX_COUNT, FilterBank, correlate_at
from trackjax.filters.information import symmetrical_uncertainty


@dataclasses.dataclass(frozen=True)
class Spec:
    """The settings of a selection."""

    count: Annotated[int, (1, MAX_COUNT)] = 24
    """How many filters are kept."""
    grey: bool = False
    """Whether RGB candidates are first converted to grey."""
    sample_frames: Annotated[int, (1, 10000)] = 15
    """How many annotated frames are used, shared among the sequences."""
    bins: Annotated[int, (2, 256)] = 16
    """Bins of the response histograms, which span an object and its surroundings."""
    surround: Annotated[float, (1.25, 8)] = 2.0
    """The local background is the rest of a box with sides this many times the object's."""
    grid: Annotated[int, (16, 128)] = 64
    """Responses are read at this many points along each side of that larger box."""


@functools.partial(jax.jit, static_argnames="spec")
def score_filters(
    spec: Spec,
    bank: FilterBank,
    image: Float[Array, "height width channels"],
    box: Float[Array, "5"],
) -> Float[Array, " count"]:
    """Each filter's Symmetrical Uncertainty on one oriented box of a pre-processed image.

    The scores are NaN if the image shows none of the box, or none of its surroundings.
    """
    points, inside = _sample_points(spec, box)
    visible = ((points >= 0) & (points < jnp.array(image.shape[1::-1]))).all(-1)
    values = correlate_at(bank.filters, image, points.astype(int))
    each_filter = jax.vmap(separation, (1, None, None, None))
    return each_filter(values, visible & inside, visible & ~inside, spec.bins)


def separation(
    values: Float[Array, " points"],
    inside: Bool[Array, " points"],
    outside: Bool[Array, " points"],
    bins: int,
) -> Float[Array, ""]:
    """The Symmetrical Uncertainty of a response and two equally likely classes, if both occur."""
    low = values.min(where=inside | outside, initial=jnp.inf)
    span = values.max(where=inside | outside, initial=-jnp.inf) - low
    place = (values - low) / jnp.where(span > 0, span, 1)
    index = jnp.clip((place * bins).astype(int), 0, bins - 1)
    foreground, background = (
        jnp.bincount(index, mask / mask.sum(), length=bins) for mask in (inside, outside)
    )
    score = symmetrical_uncertainty(foreground, background)
    return jnp.where(inside.any() & outside.any(), score, jnp.nan)


def _sample_points(spec: Spec, box: Float[Array, "5"]) -> tuple[Array, Array]:
    """A grid of (x, y) over the box and its surroundings, and which of them are in the box."""
    steps = ((jnp.arange(spec.grid) + 0.5) / spec.grid - 0.5) * spec.surround
    along, across = (axis.ravel() for axis in jnp.meshgrid(steps, steps))
    cx, cy, width, height, degrees = box
    cos, sin = jnp.cos(jnp.radians(degrees)), jnp.sin(jnp.radians(degrees))
    x = cx + along * width * cos - across * height * sin
    y = cy + along * width * sin + across * height * cos
    return jnp.stack([x, y], -1), jnp.maximum(jnp.abs(along), jnp.abs(across)) < 0.5
