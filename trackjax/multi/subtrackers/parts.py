"""Putting back together an upright object that was detected in parts, such as a coat and legs."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from trackjax.branching import stored
from trackjax.geometry.neighbours import nearest
from trackjax.multi.settings import Hparams
from trackjax.multi.subtrackers import subtracker
from trackjax.multi.subtrackers.bodies import Body, mahalanobis
from trackjax.multi.subtrackers.competition import NEAR, pick
from trackjax.multi.subtrackers.subtracker import Subtracker, choose, take


def find_wholes(
    hparams: Hparams,
    predicted: Subtracker,
    found: Body,
    score: Float[Array, " detections"],
    region: Array,
) -> Int[Array, " detections"]:
    """The detection that each one is a part of, which is mostly itself.

    It is a part of a better one that it touches if it is much weaker and above or below that, or
    if a subtracker expects one object as large as both. It is not if each has its own subtracker.
    """
    index, expected = jnp.arange(len(score)), _expected_areas(hparams, predicted, found, score > 0)
    near = nearest(found.centre, found.centre, score > 0, NEAR // 2)
    other, other_score, other_expected = stored(take((found, score, expected), near))
    x, y = (found.centre[:, None, axis] - other.centre[..., axis] for axis in range(2))
    apart = mahalanobis(found.covariance[:, None] + other.covariance, x, y)
    better = (other_score > score[:, None]) & (score[:, None] > hparams.faintest_part)
    own_x, other_x = found.centre[:, :1], other.centre[..., 0]
    within = (own_x > other.bounds[..., 0]) & (own_x < other.bounds[..., 2])
    holds = (other_x > found.bounds[:, :1]) & (other_x < found.bounds[:, 2:3])
    stacked = (within | holds) & (jnp.abs(y) > jnp.abs(x))
    weak = stacked & (score[:, None] < hparams.part_score * other_score)
    together = found.area[:, None] + other.area
    fitting = together < hparams.part_area * jnp.maximum(expected[:, None], other_expected)
    distinct = (expected[:, None] > 0) & (other_expected > 0)
    touching = (apart < hparams.part_reach**2) & (region[:, None] == region[near])
    possible = better & touching & (weak | fitting) & ~distinct
    closest = pick(near, jnp.where(possible, apart, jnp.inf).argmin(1))
    whole = jnp.where(possible.any(1), closest, index)
    whole = jnp.where((expected > 0) & (expected[whole[whole]] > 0), index, whole)
    return jax.lax.fori_loop(0, len(score).bit_length(), lambda _, each: each[each], whole)


def _expected_areas(hparams: Hparams, predicted: Subtracker, found: Body, real: Array) -> Array:
    """For each detection, the largest area among established subtrackers that it fits best."""
    near = nearest(predicted.body.centre, found.centre, real, NEAR // 2)
    bodies = stored(take(found, near))
    fit = jax.vmap(subtracker.log_likelihood, (None, 0, 0))(hparams, predicted, bodies)
    fit = stored(jnp.where(real[near], fit, -jnp.inf))
    established = (predicted.identity > 0) & (predicted.unseen <= hparams.share_unseen)
    wants = established & (fit.max(1) > jnp.log(hparams.clutter))
    return jnp.zeros(len(real)).at[pick(near, fit.argmax(1))].max(wants * predicted.body.area)


def unite(found: Body, whole: Int[Array, " detections"]) -> Body:
    """The body of each whole's pixels together. A part keeps its own."""

    def total(values: Array) -> Array:
        return jax.ops.segment_sum(values, whole, len(whole))

    area = total(found.area)
    shares, offsets = found.area / area[whole], found.centre - found.centre[whole]
    centre = found.centre + total(shares[:, None] * offsets)
    apart = found.centre - centre[whole]
    spread = total(shares[:, None, None] * (found.covariance + apart[..., None] * apart[:, None]))
    outwards = jnp.array([-1, -1, 1, 1])
    bounds = outwards * jax.ops.segment_max(outwards * found.bounds, whole, len(whole))
    return choose(area > 0, Body(centre, spread, area, bounds), found)
