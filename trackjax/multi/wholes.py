"""Keeping a large object under one subtracker.

A car that drives into view starts as a sliver the size of a person, and would end up tiled with
small subtrackers. So a region that is plainly one object goes whole to its eldest subtracker.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from trackjax.geometry import components
from trackjax.geometry.ellipses import Ellipse, to_image
from trackjax.geometry.moments import moments
from trackjax.multi.observe import OCCUPIED, Evidence
from trackjax.multi.scene import OVAL, SOLID, Sizes
from trackjax.multi.settings import Hparams
from trackjax.multi.subtracker import UNKNOWN_KIND, Subtracker, choose, fit_ellipse

_PROBES = [(0, 0), (-1, 0), (1, 0), (0, -0.7), (0, 0.7)]
_REGIONS = 3
"""The most regions that are given to one subtracker in a frame."""


def reunite(
    hparams: Hparams, sizes: Sizes, tracked: Subtracker, evidence: Evidence, cell: int
) -> Subtracker:
    """Grows subtrackers that hold part of a larger object, and stops its other pieces."""
    labels = components.label(evidence.cells > OCCUPIED)
    # Several points, since the very centre may be on a hole in the foreground.
    points = jnp.stack(
        jax.vmap(to_image, (0, None, None))(tracked.ellipse, *jnp.array(_PROBES).T), -1
    )
    column, row = ((points - evidence.origin) / cell).astype(int).clip(0).T
    region = labels.at[row, column].get(mode="clip").min(0)
    placed = tracked.active & (region < labels.size)
    together = (region[:, None] == region) & placed & placed[:, None]
    rim = jnp.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])
    entering = (region[:, None] == rim).any(1)
    distinct = tracked.distinct | ((together.sum(1) == 1) & ~entering & (tracked.age > 1))

    seniority = jnp.where(distinct, 0, tracked.serial)
    eldest = placed & ~(together & (seniority < seniority[:, None])).any(1)
    masses = jax.ops.segment_sum(evidence.cells.ravel(), labels.ravel(), labels.size + 1) * cell**2
    held = (together * sizes.fill * tracked.ellipse.sigmas.prod(1)).max(1)
    excess = masses[region] / (held + 1) / jnp.where(entering, 1.2, 1.6)
    excess *= eldest & ((together & distinct).sum(1) <= 1)
    excess, slots = jax.lax.top_k(excess, min(_REGIONS, len(excess)))

    def whole(slot: Array) -> tuple[Ellipse, Array]:
        x, y = ((jnp.arange(side) + 0.5) * cell for side in labels.shape[::-1])
        _, centre, covariance = moments(evidence.cells * (labels == region[slot]), x, y)
        ellipse = fit_ellipse(
            sizes, centre + evidence.origin, covariance, tracked.ellipse.angle[slot]
        )
        _, distance = sizes.nearest(ellipse)
        fill = masses[region[slot]] / ellipse.sigmas.prod()
        solid = (fill > SOLID) & (entering[slot] | (distance > UNKNOWN_KIND))
        return ellipse, (distance < hparams.same_kind) | solid | ((fill > OVAL) & ~sizes.upright)

    ellipses, single = jax.vmap(whole)(slots)
    picked = (jnp.arange(len(region))[:, None] == slots) & single & (excess > 1)
    ellipse = jax.tree.map(lambda leaf: leaf[picked.argmax(1)], ellipses)
    tracked = tracked._replace(distinct=distinct)
    grown = tracked._replace(ellipse=ellipse, seen_size=jnp.log(ellipse.sigmas))
    growing = picked.any(1)
    stopped = tracked._replace(active=tracked.active & ~(together & growing).any(1))
    return choose(growing, grown, stopped)
