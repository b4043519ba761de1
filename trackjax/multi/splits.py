"""Splitting a subtracker that holds two objects."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from trackjax.geometry.ellipses import Ellipse, to_body, to_image
from trackjax.multi.measure import BODY, lattice, point_area, point_moments
from trackjax.multi.scene import SOLID, Sizes
from trackjax.multi.settings import Hparams
from trackjax.multi.subtracker import (
    FAINT,
    LEAST_SIGMA,
    Measurement,
    Subtracker,
    choose,
    fit_ellipse,
    newborn,
)

_SPLIT_ROUNDS = 3
_SWOLLEN = 1.1
"""Only what covers this many objects of the smallest kind is tested."""


def split(
    hparams: Hparams, sizes: Sizes, tracked: Subtracker, measured: Measurement, sampled: Ellipse
) -> tuple[Subtracker, Subtracker, Bool[Array, " slots"]]:
    """The subtrackers, each keeping the nearer of its two parts; the other parts; and which split.

    `sampled` are the ellipses on whose lattices the measurements were made.
    """
    found = jax.vmap(fit_ellipse, (None, 0, 0, None))(
        sizes, measured.centre, measured.covariance, 0.0
    )
    swollen = sizes.fill * found.sigmas.prod(1) > _SWOLLEN * jax.vmap(sizes.unit_mass)(found)
    suspects = swollen & tracked.active & (tracked.unseen == 0) & (measured.inside > 0.97)

    def test_next(carry: tuple[Array, Ellipse, Array]) -> tuple[Array, Ellipse, Array]:
        waiting, *results = carry
        slot = waiting.argmax()
        own = jax.tree.map(lambda leaf: leaf[slot], (sampled, measured.mask, measured.strong))
        result = list(best_split(hparams, sizes, *own))
        parts, two = jax.tree.map(lambda all, one: all.at[slot].set(one), results, result)
        return waiting.at[slot].set(False), parts, two

    # A loop, because few are suspects.
    unsplit = jax.tree.map(lambda leaf: jnp.stack([leaf, leaf], 1), tracked.ellipse)
    start = (suspects, unsplit, jnp.zeros_like(suspects))
    _, parts, two = jax.lax.while_loop(lambda carry: carry[0].any(), test_next, start)

    def divide(parent: Subtracker, parts: Ellipse) -> tuple[Subtracker, Subtracker]:
        children = jax.vmap(newborn, (None, None, None, 0))(hparams, sizes, len(parent.mask), parts)
        nearer = ((parts.centre - parent.ellipse.centre) ** 2).sum(1).argmin()
        kept, other = (jax.tree.map(lambda x, i=i: x[i], children) for i in (nearer, 1 - nearer))
        parent = parent._replace(ellipse=kept.ellipse, seen_size=kept.seen_size)
        return parent, other._replace(velocity=parent.velocity, doubt=parent.doubt)

    parents, halves = jax.vmap(divide)(tracked, parts)
    return choose(two, parents, tracked), halves, two


def best_split(
    hparams: Hparams, sizes: Sizes, ellipse: Ellipse, mask: Array, strong: Array
) -> tuple[Ellipse, Bool[Array, ""]]:
    """Two ellipses fitted to what one subtracker owns, and whether they are two objects."""
    along, across = lattice(len(mask))
    x, y = to_image(ellipse, along, across)
    weights = mask.ravel() + 1e-6
    whole = fit_ellipse(sizes, *point_moments(weights, x, y), ellipse.angle)
    along, across = to_body(whole, x, y)
    solid = (
        weights.sum() * point_area(ellipse, len(mask))
        > SOLID * (whole.sigmas**2 - LEAST_SIGMA**2).prod() ** 0.5
    )
    solid &= ~sizes.upright

    def fit(side: Array) -> Ellipse:
        return fit_ellipse(sizes, *point_moments(weights * side, x, y), ellipse.angle)

    def reassign(sides: Array, _: None) -> tuple[Array, None]:
        along, across = jax.vmap(to_body, (0, None, None))(jax.vmap(fit)(sides), x, y)
        squared = along**2 + across**2
        first = jax.nn.sigmoid(squared[1] - squared[0])
        return jnp.stack([first, 1 - first]), None

    def attempt(direction: Array) -> tuple[Ellipse, Array]:
        first = jax.nn.sigmoid(8 * (jnp.cos(direction) * along + jnp.sin(direction) * across))
        sides, _ = jax.lax.scan(reassign, jnp.stack([first, 1 - first]), length=_SPLIT_ROUNDS)
        parts = jax.vmap(fit)(sides)
        masses = (sides * weights).sum(1) * point_area(ellipse, len(mask))
        kinds, oddness = jax.vmap(sizes.nearest)(parts)
        whole_objects = (masses > hparams.split_mass * sizes.fill * jnp.exp(kinds.sum(1))) & (
            parts.sigmas[:, 0] > hparams.split_length * jnp.exp(kinds[:, 0])
        )
        along_parts, across_parts = jax.vmap(to_body, (0, None, None))(parts, x, y)
        uncontested = sides * weights * (along_parts**2 + across_parts**2 > BODY**2)[::-1]
        strengths = (uncontested * strong).sum(1) / (uncontested.sum(1) + 1e-6) + FAINT
        whole_objects &= strengths > hparams.split_strength * strengths.max()
        gain = sizes.nearest(whole)[1] - oddness.mean()
        allowed = hparams.split_area + hparams.split_prior * jnp.clip(4 * gain, -1, ~solid)
        margin = allowed - parts.sigmas.prod(1).sum() / whole.sigmas.prod()
        return parts, jnp.where(whole_objects.all(), margin, -1)

    parts, margins = jax.vmap(attempt)(jnp.arange(4) * (jnp.pi / 4))
    return jax.tree.map(lambda leaf: leaf[margins.argmax()], parts), margins.max() > 0
