"""Competition and measurement: rounds of expectation-maximisation over the foreground.

A subtracker samples a lattice laid on its own ellipse, and works out its nearest rivals' claims at
those points. So its cost depends neither on its size nor on how many others there are.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from trackjax.geometry.ellipses import Ellipse, to_body, to_image
from trackjax.geometry.moments import TINY
from trackjax.multi import appearance
from trackjax.multi.appearance import Appearance
from trackjax.multi.observe import Evidence, Samples, sample
from trackjax.multi.scene import SOLID, Sizes
from trackjax.multi.settings import Hparams, Spec
from trackjax.multi.subtracker import Measurement, Subtracker, choose, fit_ellipse

REACH = 3.2
"""The lattice spans this many standard deviations to each side."""
BODY = 2.0
"""The outline of a solid ellipse, in standard deviations."""


def lattice(size: int) -> tuple[Array, Array]:
    """The flattened points' places along and across a body, in standard deviations."""
    along, across = (jnp.indices((size, size)).reshape(2, -1) + 0.5) * (2 * REACH / size) - REACH
    return along, across


def point_area(ellipse: Ellipse, size: int) -> Float[Array, ""]:
    """The pixels that one lattice point stands for."""
    return ellipse.sigmas.prod() * (2 * REACH / size) ** 2


def point_moments(weights: Array, x: Array, y: Array) -> tuple[Array, Array]:
    """The mean and covariance of weighted points."""
    weights = weights / (weights.sum() + TINY)
    mean_x, mean_y = (weights * x).sum(), (weights * y).sum()
    x, y = x - mean_x, y - mean_y
    xx, xy, yy = (weights * x * x).sum(), (weights * x * y).sum(), (weights * y * y).sum()
    return jnp.stack([mean_x, mean_y]), jnp.array([[xx, xy], [xy, yy]])


def nearest_rivals(tracked: Subtracker, count: int) -> Int[Array, "slots rivals"]:
    """Each subtracker's own slot, then those of the active ones nearest for their sizes."""
    centres, spreads = tracked.ellipse.centre, jax.vmap(lambda e: e.extent**2)(tracked.ellipse)
    distances = ((centres[:, None] - centres) ** 2 / (spreads[:, None] + spreads)).sum(-1)
    distances = jnp.where(tracked.active, distances, jnp.inf)
    distances = jnp.fill_diagonal(distances, -1, inplace=False)
    return jax.lax.top_k(-distances, min(count + 1, len(centres)))[1]


def measure(
    spec: Spec, hparams: Hparams, sizes: Sizes, predicted: Subtracker, evidence: Evidence
) -> tuple[Measurement, Ellipse]:
    """What each subtracker finds, and the ellipse on whose lattice it found it."""
    rivals = nearest_rivals(predicted, spec.rivals)
    tables = jax.vmap(appearance.log_tables, (None, 0))(hparams, predicted.appearance)
    along, across = lattice(spec.lattice)

    def look(ellipses: Ellipse, group: Array) -> Measurement:
        group_ellipses = jax.tree.map(lambda leaf: leaf[group], ellipses)
        own = jax.tree.map(lambda leaf: leaf[0], group_ellipses)
        x, y = to_image(own, along, across)
        found = sample(evidence, spec.cell, x, y)
        claims, distances = jax.vmap(_log_claim, (None, None, None, None, None, 0, 0))(
            hparams, tables, found, x, y, group_ellipses, group
        )
        ownership = jax.nn.softmax(jnp.where(predicted.active[group, None], claims, -1e9), 0)[0]
        contested = ((distances < BODY) & predicted.active[group, None])[1:].any(0)
        return _weigh(spec, hparams, sizes, own, (along, across), found, ownership, contested)

    def refine(ellipses: Ellipse, _: None) -> tuple[Ellipse, None]:
        measured = jax.vmap(look, (None, 0))(ellipses, rivals)
        return jax.vmap(_next_ellipse, (None, None, 0, 0))(
            hparams, sizes, predicted, measured
        ), None

    widened = jax.vmap(_widen)(predicted)
    ellipses, _ = jax.lax.scan(refine, widened, length=spec.rounds - 1)
    return jax.vmap(look, (None, 0))(ellipses, rivals), ellipses


def _widen(predicted: Subtracker) -> Ellipse:
    ellipse = predicted.ellipse
    return ellipse._replace(sigmas=jnp.hypot(ellipse.sigmas, predicted.doubt))


def _log_claim(
    hparams: Hparams,
    tables: Appearance,
    found: Samples,
    x: Array,
    y: Array,
    body: Ellipse,
    slot: Array,
) -> tuple[Array, Array]:
    """One subtracker's log claim on each point, and its distance from it."""
    along, across = to_body(body, x, y)
    distance = jnp.sqrt(along**2 + across**2)
    row = slot * appearance.BANDS + appearance.band(along)
    colour, texture = (
        table.ravel().at[row * table.shape[-1] + bins].get(mode="promise_in_bounds")
        for table, bins in zip(tables, (found.colour, found.texture), strict=True)
    )
    return colour + texture - distance**2 / 2 - 4 * jnp.maximum(
        distance - hparams.gate, 0
    ), distance


def _weigh(
    spec: Spec,
    hparams: Hparams,
    sizes: Sizes,
    own: Ellipse,
    points: tuple[Array, Array],
    found: Samples,
    ownership: Array,
    contested: Array,
) -> Measurement:
    along, across = points
    distance = jnp.hypot(along, across)
    gate, body = (jax.nn.sigmoid(4 * (edge - distance)) for edge in (hparams.gate, BODY))
    owned = found.foreground * ownership * gate
    shared = found.foreground * (1 - ownership) * body
    weights = owned + hparams.hidden_weight * shared
    weights += hparams.outside_weight * (1 - found.visible) * body
    centre, covariance = point_moments(weights + 1e-6 * body, *to_image(own, along, across))
    support = (owned + shared).sum()
    area = jnp.sqrt(covariance[0, 0] * covariance[1, 1] - covariance[0, 1] ** 2)
    solid = owned.sum() * point_area(own, spec.lattice) > SOLID * area
    return Measurement(
        centre=centre,
        covariance=covariance,
        support=support * (2 * REACH / spec.lattice) ** 2 / sizes.fill,
        own=(owned.sum() + 1e-6) / (support + 1e-6),
        oval=solid
        & ~sizes.upright
        & (owned.sum() > 0.97 * support)
        & (found.visible >= (body > 0.5)).all(),
        inside=(found.visible * body).sum() / body.sum(),
        strength=(owned * found.strong * ~contested).sum() / ((owned * ~contested).sum() + 1e-6),
        appearance=appearance.describe(found.colour, found.texture, along, owned),
        mask=(found.foreground * ownership).reshape(spec.lattice, spec.lattice),
        strong=found.strong,
    )


def _next_ellipse(
    hparams: Hparams, sizes: Sizes, predicted: Subtracker, measured: Measurement
) -> Ellipse:
    """Moves and turns to the measurement, but keeps its size, which could run away."""
    before = predicted.ellipse
    found = fit_ellipse(sizes, measured.centre, measured.covariance, before.angle)
    angle = before.angle + measured.own * (found.angle - before.angle)
    moved = Ellipse(found.centre, before.sigmas, angle)
    return choose(measured.support > hparams.visible_mass / 4, moved, before)
