"""Fitting a head to remembered frames, one round of conjugate gradients at a time."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax.tree
from jaxtyping import Array, Float

from trackjax.gated.mmd import linear_mmd
from trackjax.geometry.boxes import Boxes
from trackjax.geometry.slopes import ratio
from trackjax.single.features import Pyramid
from trackjax.single.heads import Filters, Head, Scores, score, total


class Fit(NamedTuple):
    """A head's filters, and what the solver carries between rounds."""

    filters: Filters
    start: Filters
    """The filters after the first frame."""
    gradient: Filters
    direction: Filters
    scores: dict[str, Scores]
    """Of each map's training targets under `filters`. Keeping them saves a third of a round."""


def fit_afresh(head: Head, pyramid: Pyramid, boxes: Boxes, rounds: int) -> Fit:
    """Learns from nothing, with every map weighing the same."""
    zeros = {n: jnp.zeros((pyramid[n].shape[-1], head.bins, head.bins)) for n in head.layers}
    shares = jnp.full(len(boxes), 1 / len(boxes))
    nothing = dict.fromkeys(head.layers, jnp.zeros_like(jax.vmap(head.targets)(boxes).labels))
    fit, _ = jax.lax.scan(
        lambda fit, _: (improve(head, fit, pyramid, boxes, shares), None),
        Fit(zeros, zeros, zeros, zeros, nothing),
        length=rounds,
    )
    return fit._replace(start=fit.filters)


def score_targets(
    head: Head, filters: Filters, pyramid: Pyramid, boxes: Boxes
) -> dict[str, Scores]:
    """What `Fit.scores` must hold for these maps."""
    return score(head, filters, pyramid, jax.vmap(head.targets)(boxes).lattice)


def improve(
    head: Head,
    fit: Fit,
    pyramid: Pyramid,
    boxes: Boxes,
    shares: Float[Array, " maps"],
    mmd_weight: float | None = None,
) -> Fit:
    """One round on the weighted loss + ridge + `mmd_weight` * MMD^2 from the start.

    The Polak-Ribiere rule with a Newton step along its line lets the maps change between rounds,
    if `fit.scores` changes with them.
    """
    lattices, labels = jax.vmap(head.targets)(boxes)

    def predict(filters: Filters) -> dict[str, Scores]:
        return score(head, filters, pyramid, lattices)

    pull_back = jax.linear_transpose(predict, fit.filters)
    emphasis = head.emphasis(labels, total(fit.scores))

    def loss(layers: dict[str, Scores]) -> Array:
        errors = (emphasis * head.loss(total(layers), labels)).mean((1, 2))
        if mmd_weight is not None:
            errors += mmd_weight * jax.vmap(linear_mmd)(_rows(predict(fit.start)), _rows(layers))
        return (shares * errors).sum() / 2

    slope, bend = jax.linearize(jax.grad(loss), fit.scores)
    gradient = optax.tree.add_scale(pull_back(slope)[0], head.ridge, fit.filters)
    dot = optax.tree.vdot
    change = dot(gradient, optax.tree.sub(gradient, fit.gradient))
    momentum = jnp.clip(ratio(change, dot(fit.gradient, fit.gradient) + 1e-30), 0, 2)
    direction = jax.tree.map(lambda old, new: momentum * old - new, fit.direction, gradient)
    moved = predict(direction)
    curvature = dot(moved, bend(moved)) + head.ridge * dot(direction, direction)
    length = -ratio(dot(gradient, direction), curvature + 1e-30)
    filters, scores = optax.tree.add_scale((fit.filters, fit.scores), length, (direction, moved))
    return Fit(filters, fit.start, gradient, direction, scores)


def _rows(layers: dict[str, Scores]) -> Float[Array, "maps boxes layers"]:
    """A box's features, for the MMD, are what each layer adds to its score."""
    return jnp.stack([scores.reshape(len(scores), -1) for scores in layers.values()], -1)
