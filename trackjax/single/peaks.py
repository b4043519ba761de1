"""The peaks of a map of scores."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

Map = Float[Array, "rows columns"]


def highest_cell(scores: Map) -> tuple[Int[Array, ""], Int[Array, ""]]:
    """Its row and column, by two short searches, since XLA's argmax is slow on a CPU."""
    row = scores.max(1).argmax()
    return row, scores[row].argmax()


def summit(scores: Map) -> tuple[Float[Array, "2"], Float[Array, ""]]:
    """The highest point's x and y in cells, by a parabola through its neighbours; and its score."""
    row, column = highest_cell(scores)
    x, y = _vertex(scores[row], column), _vertex(scores[:, column], row)
    return jnp.stack([x, y]), scores[row, column]


def local_maxima(scores: Map, count: int, radius: Float[Array, "2"]) -> tuple[Array, Array]:
    """The x and y in cells, and the scores, of the `count` highest local maxima.

    None is within `radius` cells, along x and y, of a higher one. Missing ones score -1.
    """
    padded = jnp.pad(scores, 1, mode="edge")
    across = jnp.maximum(padded[:, 1:-1], jnp.maximum(padded[:, :-2], padded[:, 2:]))
    around = jnp.maximum(across[1:-1], jnp.maximum(across[:-2], across[2:]))
    rows, columns = (jnp.arange(length) for length in scores.shape)

    def take(left: Map, _: None) -> tuple[Map, tuple[Array, Array]]:
        row, column = highest_cell(left)
        x, y = (columns - column) / radius[0], (rows - row) / radius[1]
        place = jnp.stack([_vertex(scores[row], column), _vertex(scores[:, column], row)])
        return jnp.where(x**2 + y[:, None] ** 2 < 1, -1, left), (place, left[row, column])

    return jax.lax.scan(take, jnp.where(scores == around, scores, -1), length=count)[1]


def _vertex(line: Float[Array, " cells"], at: Int[Array, ""]) -> Float[Array, ""]:
    before, here, after = line[jnp.clip(at + jnp.arange(-1, 2), 0, len(line) - 1)]
    bend = jnp.maximum(2 * here - before - after, 1e-6)
    return at + jnp.clip((after - before) / (2 * bend), -0.5, 0.5)
