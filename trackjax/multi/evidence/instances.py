"""From the detector's maps to detections: peaks of the heat, and the pixels that vote for each."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from trackjax.branching import stored
from trackjax.geometry.neighbours import nearest
from trackjax.multi.detector.blocks import SIDE, Blocks, Size
from trackjax.multi.detector.network import STRIDE, Maps
from trackjax.multi.evidence.record import Detections
from trackjax.multi.settings import Hparams

_INDEX_BITS = 13
_SHORTLIST = 8
"""A block's cells choose among so many of the nearest peaks, and a peak has so many rivals."""
_USUAL_AREA = 0.8
_NEVER = -1e4
"""The log-odds where there is no map."""

Cells = Float[Array, "blocks cells cells"]


def find_instances(
    maps: Maps, blocks: Blocks, size: Size, count: int, hparams: Hparams
) -> tuple[Float[Array, "height width"], Int[Array, "height width"], Detections]:
    """The foreground's probability, the label of each pixel, and at most `count` detections.

    The maps are of those `blocks`, and the results cover every block. Only the width and height of
    `size` show the scene.
    """

    def within_frame(values: Array, stride: int) -> Array:
        x, y = blocks.pixels(stride)
        return jnp.where((x - stride / 2 < size[0]) & (y - stride / 2 < size[1]), values, _NEVER)

    log_odds, heat = stored((within_frame(maps.foreground, 1), within_frame(maps.heat, STRIDE)))
    # Outlines are drawn in relative to the body beside them, so that a faint tail is not lost.
    body = _highest_near(_highest_near(blocks.surround(log_odds, (2, 2), _NEVER)))
    foreground = stored(jax.nn.sigmoid(log_odds - hparams.trim * jnp.maximum(body, 0)))
    peaks = jnp.where(heat >= _highest_near(blocks.surround(heat, fill=_NEVER)), heat, _NEVER)
    votes = stored(_follow_votes(maps.offset, blocks, size))
    score, places, sizes = _find_peaks(peaks, maps.log_size, votes, count, hparams)
    cells = stored(_nearest(blocks, votes, places, (score > 0) * hparams.vote_reach * sizes))
    labels = cells.astype(jnp.int16).repeat(STRIDE, 1).repeat(STRIDE, 2) * (foreground > 0.5)
    found = _measure(blocks, size, foreground, log_odds, cells, score, sizes)
    return blocks.paste(foreground), blocks.paste(labels), found


def _follow_votes(offset: Array, blocks: Blocks, size: Size) -> tuple[Cells, Cells]:
    """The vote of the cell that each cell votes for. The far end of a long object votes short."""
    votes = stored([at + offset[..., axis] for axis, at in enumerate(blocks.pixels(STRIDE))])
    side = SIDE // STRIDE
    x, y = (
        jnp.clip(vote, 0, end - 1).astype(int) // STRIDE
        for vote, end in zip(votes, size, strict=True)
    )
    block = blocks.place.at[y // side, x // side].get(mode="promise_in_bounds")
    cell = (block * side + y % side) * side + x % side
    x, y = (jnp.where(block < len(x), v.ravel().at[cell].get(mode="clip"), v) for v in votes)
    return x, y


def _highest_near(edged: Float[Array, "blocks rows columns"]) -> Array:
    """Within one cell. The result is without the outermost."""
    rows = stored(jnp.maximum(jnp.maximum(edged[:, :-2], edged[:, 1:-1]), edged[:, 2:]))
    return stored(jnp.maximum(jnp.maximum(rows[..., :-2], rows[..., 1:-1]), rows[..., 2:]))


def _find_peaks(
    peaks: Cells, log_size: Cells, votes: tuple[Cells, Cells], count: int, hparams: Hparams
) -> tuple[Float[Array, " count"], Float[Array, "count 2"], Float[Array, " count"]]:
    """The score, place and size of the highest peaks that have no higher one close by."""
    padded = jnp.pad(peaks.ravel(), (0, max(count - peaks.size, 0)), constant_values=_NEVER)
    heat, cell = jax.lax.top_k(padded, count)
    score, sizes = jax.nn.sigmoid(heat), jnp.exp(log_size.ravel()[cell])
    # Two peaks of one object are apart, but vote for the same place.
    x, y = (each.ravel()[cell] for each in votes)
    places, high = jnp.stack([x, y], 1), score > hparams.least_score
    near = nearest(places, places, high, _SHORTLIST)
    apart = (x[:, None] - x[near]) ** 2 + (y[:, None] - y[near]) ** 2
    close = (apart < (hparams.suppression * sizes[near]) ** 2) & (near < jnp.arange(count)[:, None])
    return stored((score * (high & ~close.any(1)), places, sizes))


def _nearest(
    blocks: Blocks, votes: tuple[Cells, Cells], places: Array, reach: Float[Array, " count"]
) -> Int[Array, "blocks cells cells"]:
    """1 more than the peak that is nearest to each cell's vote, or 0 if that is out of reach."""

    def distance(x: Array, y: Array, peak: Array) -> Array:
        squared = (x - places[peak, 0]) ** 2 + (y - places[peak, 1]) ** 2
        return jnp.where(reach[peak] > 0, squared, jnp.inf)

    middles = SIDE * (jnp.stack([blocks.column, blocks.row], 1) + 0.5)
    listed = nearest(middles, places, reach > 0, _SHORTLIST).T[..., None, None]
    # The distance and the index share one number, because a minimum is much quicker than an argmin.
    keys = jnp.minimum(4 * distance(*votes, listed), 2**17).astype(int) << _INDEX_BITS | listed
    best = functools.reduce(jnp.minimum, keys)
    peak = best & (2**_INDEX_BITS - 1)
    return jnp.where((best >> _INDEX_BITS) / 4 < reach[peak] ** 2, peak + 1, 0)


def _measure(
    blocks: Blocks,
    size: Size,
    cover: Float[Array, "blocks side side"],
    log_odds: Float[Array, "blocks side side"],
    cells: Int[Array, "blocks cells cells"],
    heat: Float[Array, " count"],
    sizes: Float[Array, " count"],
) -> Detections:
    """Moments, bounds and scores. Scatters are slow, so each cell's pixels are summed first."""
    count, inside, edged = len(heat), cover > 0.5, blocks.surround(cover)
    x, y = blocks.pixels()

    def by_cell(combine: Callable[[Array, Array], Array], values: list[Array]) -> Array:
        def pooled(each: Array) -> Array:
            rows = functools.reduce(combine, (each[:, at::STRIDE] for at in range(STRIDE)))
            return functools.reduce(combine, (rows[..., at::STRIDE] for at in range(STRIDE)))

        return stored(jnp.stack([stored(pooled(stored(each))).ravel() for each in values], 1))

    # An outline lies as far across its last two pixels as they are covered.
    neighbours = edged[:, 1:-1, :-2], edged[:, :-2, 1:-1], edged[:, 1:-1, 2:], edged[:, 2:, 1:-1]
    edges = [
        jnp.where(inside, place - 0.5 + cover + beyond * (beyond < 0.5), -jnp.inf)
        for place, beyond in zip((-x, -y, x, y), neighbours, strict=True)
    ]
    reach = jax.ops.segment_max(by_cell(jnp.maximum, edges), cells.ravel() - 1, count)
    bounds = jnp.clip(reach * jnp.array([-1, -1, 1, 1]), 0, jnp.tile(size, 2))

    # About each object's own corner, since float32 would lose a small object far from the origin.
    left, top = (jnp.append(0, bounds[:, axis])[cells] for axis in range(2))
    x, y = (at - c.repeat(STRIDE, 1).repeat(STRIDE, 2) for at, c in [(x, left), (y, top)])
    powers = [inside * each for each in (1.0, x, y, x * x, x * y, y * y, jax.nn.sigmoid(log_odds))]
    sums = jax.ops.segment_sum(by_cell(jnp.add, powers), cells.ravel() - 1, count)
    area = sums[:, 0]
    means = sums[:, 1:] / jnp.maximum(area, 1e-6)[:, None]
    mean, second = means[:, :2], means[:, jnp.array([[2, 3], [3, 4]])]
    covariance = second - mean[:, None] * mean[..., None] + jnp.eye(2) / 12
    # A peak counts for less if its mask is unsure, or smaller than the network said it would be.
    score = heat * means[:, 5] ** 2 * jnp.minimum(area / sizes**2 / _USUAL_AREA, 1)
    bounds = jnp.where(area[:, None] > 0, bounds, 0)
    return Detections(score, bounds, bounds[:, :2] + mean, covariance, area)
