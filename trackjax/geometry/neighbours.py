"""Each point's nearest others, in time that grows with their number and not with its square."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

_LEAF, _SEARCHED = 32, 6
"""Many points are sorted into leaves of this size, and a query searches so many of those."""
_FAR = 1e7
"""Where points that are not valid are put."""


def nearest(
    queries: Float[Array, "queries 2"],
    points: Float[Array, "points 2"],
    valid: Bool[Array, " points"],
    count: int,
) -> Int[Array, "queries count"]:
    """The indices of each query's `count` nearest points, or of all if there are fewer.

    The nearest comes first, and points that are not `valid` come last. Among up to 256 points the
    search is exact. Among more it may miss the farthest few, where the points are very uneven.
    """
    queries, points = jax.lax.stop_gradient((queries, jnp.where(valid[:, None], points, _FAR)))
    count = min(count, len(points))
    if len(points) <= _LEAF * (_SEARCHED + 2):
        return _closest(queries, points[:, 0], points[:, 1], count)
    members, x, y = _leaves(points)
    gaps = _gap(queries[:, :1], x) ** 2 + _gap(queries[:, 1:], y) ** 2
    searched = jax.lax.top_k(-gaps, _SEARCHED)[1]
    x, y = (each[searched].reshape(len(queries), -1) for each in (x, y))
    leaf, within = jnp.divmod(_closest(queries, x, y, count), _LEAF)
    return members[jnp.take_along_axis(searched, leaf, 1), within]


def _closest(queries: Array, x: Array, y: Array, count: int) -> Array:
    return jax.lax.top_k(-((x - queries[:, :1]) ** 2 + (y - queries[:, 1:]) ** 2), count)[1]


def _leaves(points: Float[Array, "points 2"]) -> tuple[Array, Array, Array]:
    """Each leaf's indices, x and y, by sort-tile-recursive packing (Leutenegger and others, 1997).

    The padding is further off than any point, so it is never among the nearest.
    """
    strips = math.ceil(math.sqrt(len(points) / _LEAF))
    spare = -len(points) % (strips * _LEAF)
    x, y = jnp.pad(points, [(0, spare), (0, 0)], constant_values=100 * _FAR).T
    members = jnp.argsort(y).reshape(strips, -1)
    members = jnp.take_along_axis(members, jnp.argsort(x[members], axis=1), 1).reshape(-1, _LEAF)
    return members, x[members], y[members]


def _gap(place: Float[Array, "queries 1"], leaves: Float[Array, "leaves members"]) -> Array:
    """The distance along one axis from each query to the span of each leaf's valid points."""
    low, high = leaves.min(1), jnp.where(leaves < _FAR, leaves, -_FAR).max(1)
    return jnp.maximum(jnp.maximum(low - place, place - high), 0)
