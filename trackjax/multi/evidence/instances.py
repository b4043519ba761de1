"""From the detector's maps to detections: peaks of the heat, and the pixels that vote for each."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from trackjax.multi.detector.network import STRIDE, Maps
from trackjax.multi.evidence.record import Detections
from trackjax.multi.settings import Hparams

_INDEX_BITS = 13
_HOPS = 1
_USUAL_AREA = 0.8


def find_instances(
    maps: Maps, count: int, hparams: Hparams
) -> tuple[Float[Array, "height width"], Int[Array, "height width"], Detections]:
    """The foreground's probability, the label of each pixel, and at most `count` detections."""
    # Outlines are drawn in relative to the body beside them, so that a faint tail is not lost.
    body = jnp.maximum(_highest_near(_highest_near(maps.foreground)), 0)
    foreground = jax.nn.sigmoid(maps.foreground - hparams.trim * body)
    votes = follow_votes(maps.offset)
    score, peaks, sizes = _find_peaks(maps, votes, count, hparams)
    # The distance and the index share one number, because a minimum is much quicker than an argmin.
    dx, dy = votes[0] - peaks[:, :1], votes[1] - peaks[:, 1:]
    distance = jnp.where(score[:, None] > 0, jnp.minimum(4 * (dx * dx + dy * dy), 2**17), 2**17)
    best = (distance.astype(int) << _INDEX_BITS | jnp.arange(count)[:, None]).min(0)
    nearest, distance = best & (2**_INDEX_BITS - 1), (best >> _INDEX_BITS) / 4
    near = (distance < (hparams.vote_reach * sizes[nearest]) ** 2) & (score[nearest] > 0)
    cells = jnp.where(near, nearest + 1, 0).reshape(maps.heat.shape)
    height, width = foreground.shape
    labels = cells.repeat(STRIDE, 0).repeat(STRIDE, 1)[:height, :width] * (foreground > 0.5)
    return foreground, labels, _measure(foreground, maps.foreground, cells, score, sizes)


def follow_votes(offset: Float[Array, "rows columns 2"]) -> Float[Array, "2 cells"]:
    """Where each cell's vote leads, from vote to vote. The far end of a long object votes short."""
    rows, columns, _ = offset.shape
    middles = (jnp.indices((rows, columns))[::-1] + 0.5) * STRIDE
    votes = (middles + jnp.moveaxis(offset, -1, 0)).reshape(2, -1)
    for _ in range(_HOPS):
        x, y = jnp.clip(votes / STRIDE, 0, jnp.array([[columns - 1], [rows - 1]])).astype(int)
        cell = y * columns + x
        votes = jnp.stack([each.at[cell].get(mode="promise_in_bounds") for each in votes])
    return votes


def _highest_near(values: Float[Array, "rows columns"]) -> Float[Array, "rows columns"]:
    edged = jnp.pad(values, 1, constant_values=-jnp.inf)
    across = jnp.maximum(jnp.maximum(edged[:, :-2], edged[:, 2:]), edged[:, 1:-1])
    return jnp.maximum(jnp.maximum(across[:-2], across[2:]), across[1:-1])


def _find_peaks(
    maps: Maps, votes: Array, count: int, hparams: Hparams
) -> tuple[Float[Array, " count"], Float[Array, "count 2"], Float[Array, " count"]]:
    """The score, place and size of the highest peaks that have no higher one close by."""
    rows, columns = maps.heat.shape
    heat = jnp.where(maps.heat >= _highest_near(maps.heat), jax.nn.sigmoid(maps.heat), 0).ravel()
    score, cell = jax.lax.top_k(jnp.pad(heat, (0, max(count - rows * columns, 0))), count)
    sizes = jnp.exp(maps.log_size.ravel()[cell])
    # Two peaks of one object are apart, but vote for the same place.
    voted = votes[:, cell].T
    close = ((voted[:, None] - voted) ** 2).sum(-1) < (hparams.suppression * sizes) ** 2
    kept = (score > hparams.least_score) & ~jnp.tril(close, -1).any(1)
    return score * kept, voted, sizes


def _measure(
    foreground: Array, log_odds: Array, cells: Int[Array, "rows columns"], heat: Array, sizes: Array
) -> Detections:
    """Moments, bounds and scores. Scatters are slow, so each cell's pixels are summed first."""
    count, (rows, columns), (height, width) = len(heat), cells.shape, foreground.shape
    margins = [(1, STRIDE * rows - height + 1), (1, STRIDE * columns - width + 1)]
    edged = jnp.pad(foreground, margins)
    cover = edged[1:-1, 1:-1]
    inside = cover > 0.5
    y, x = jnp.indices(cover.shape) + 0.5

    def by_cell(values: Array) -> list[Array]:
        return [values[..., i::STRIDE, j::STRIDE] for i in range(STRIDE) for j in range(STRIDE)]

    # An outline lies as far across its last two pixels as they are covered.
    neighbours = edged[1:-1, :-2], edged[:-2, 1:-1], edged[1:-1, 2:], edged[2:, 1:-1]
    sides = zip((-x, -y, x, y), neighbours, strict=True)
    edges = jnp.stack([place - 0.5 + cover + beyond * (beyond < 0.5) for place, beyond in sides])
    edges = jnp.stack(by_cell(jnp.where(inside, edges, -jnp.inf))).max(0)
    edges = jax.ops.segment_max(edges.reshape(4, -1).T, cells.ravel() - 1, count)
    bounds = jnp.clip(edges * jnp.array([-1, -1, 1, 1]), 0, jnp.array([width, height] * 2))

    # About each object's own corner, since float32 would lose a small object far from the origin.
    corner = jnp.pad(bounds[:, :2], [(1, 0), (0, 0)])[cells].repeat(STRIDE, 0).repeat(STRIDE, 1)
    x, y = x - corner[..., 0], y - corner[..., 1]
    sure = jax.nn.sigmoid(jnp.pad(log_odds, margins)[1:-1, 1:-1])
    powers = inside * jnp.stack([x**0, x, y, x * x, x * y, x * y, y * y, sure])
    sums = functools.reduce(jnp.add, by_cell(powers))
    sums = jax.ops.segment_sum(sums.reshape(8, -1).T, cells.ravel() - 1, count)
    area = sums[:, 0]
    means = sums[:, 1:] / jnp.maximum(area, 1e-6)[:, None]
    mean = means[:, :2]
    covariance = means[:, 2:6].reshape(-1, 2, 2) - mean[:, None] * mean[..., None] + jnp.eye(2) / 12
    # A peak counts for less if its mask is unsure, or smaller than the network said it would be.
    score = heat * means[:, 6] ** 2 * jnp.minimum(area / sizes**2 / _USUAL_AREA, 1)
    bounds = jnp.where(area[:, None] > 0, bounds, 0)
    return Detections(score, bounds, bounds[:, :2] + mean, covariance, area)
