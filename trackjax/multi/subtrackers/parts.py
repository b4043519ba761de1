"""Putting back together an upright object that was detected in parts, such as a coat and legs."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from trackjax.multi.settings import Hparams
from trackjax.multi.subtrackers import subtracker
from trackjax.multi.subtrackers.bodies import Body, mahalanobis
from trackjax.multi.subtrackers.subtracker import Subtracker, choose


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
    index = jnp.arange(len(score))
    fit = jax.vmap(subtracker.log_likelihood, (None, 0, None))(hparams, predicted, found)
    fit = jnp.where(score > 0, fit, -jnp.inf)
    established = (predicted.identity > 0) & (predicted.unseen <= hparams.share_unseen)
    wanted = (fit.argmax(1)[:, None] == index) & (fit > jnp.log(hparams.clutter))
    expected = ((wanted & established[:, None]) * predicted.body.area[:, None]).max(0)

    x, y = (found.centre[:, None, axis] - found.centre[:, axis] for axis in range(2))
    apart = mahalanobis(found.covariance[:, None] + found.covariance, x, y)
    better = (
        (score > score[:, None])
        & (score[:, None] > hparams.faintest_part)
        & (apart < hparams.part_reach**2)
    )
    left, right = found.bounds[:, 0], found.bounds[:, 2]
    within = (found.centre[:, :1] > left) & (found.centre[:, :1] < right)
    stacked = (within | within.T) & (jnp.abs(y) > jnp.abs(x))
    weak = stacked & (score[:, None] < hparams.part_score * score)
    together = found.area[:, None] + found.area
    fitting = together < hparams.part_area * jnp.maximum(expected[:, None], expected)
    distinct = (expected[:, None] > 0) & (expected > 0)
    possible = better & (weak | fitting) & ~distinct & (region[:, None] == region)
    whole = jnp.where(possible.any(1), jnp.where(possible, apart, jnp.inf).argmin(1), index)
    whole = jnp.where((expected > 0) & (expected[whole[whole]] > 0), index, whole)
    return jax.lax.fori_loop(0, len(score).bit_length(), lambda _, each: each[each], whole)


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
