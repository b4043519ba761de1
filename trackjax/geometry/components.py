"""Connected regions of a mask, with fixed shapes."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from trackjax.geometry.moments import moments


def label(mask: Bool[Array, "rows columns"]) -> Int[Array, "rows columns"]:
    """Gives each side-connected region the flat index of its first cell; the rest, `mask.size`."""
    outside = mask.size

    def spread(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        labels, _ = carry
        edged = jnp.pad(labels, 1, constant_values=outside)
        vertical = jnp.minimum(edged[:-2, 1:-1], edged[2:, 1:-1])
        horizontal = jnp.minimum(edged[1:-1, :-2], edged[1:-1, 2:])
        least = jnp.minimum(labels, jnp.minimum(vertical, horizontal))
        # Taking the label's own label doubles the distance covered in each round.
        least = jnp.where(mask, labels.ravel().at[least].get(mode="clip"), outside)
        return least, (least != labels).any()

    first = jnp.where(mask, jnp.arange(outside).reshape(mask.shape), outside)
    return jax.lax.while_loop(lambda carry: carry[1], spread, (first, mask.any()))[0]


def heaviest(
    weights: Float[Array, "rows columns"],
    labels: Int[Array, "rows columns"],
    count: int,
    least: float | Float[Array, ""],
) -> tuple[Float[Array, " count"], Float[Array, "count 2"], Float[Array, "count 2 2"]]:
    """Mass, centre and covariance of the `count` heaviest regions.

    Those of less than the `least` mass are not measured, and are given no mass.
    """
    masses = jax.ops.segment_sum(weights.ravel(), labels.ravel(), labels.size)
    masses, roots = jax.lax.top_k(masses, min(count, labels.size))
    masses = jnp.where(masses > least, masses, 0)
    x, y = (jnp.arange(side) + 0.5 for side in labels.shape[::-1])

    def measure(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        index, centres, covariances = carry
        _, centre, covariance = moments(jnp.where(labels == roots[index], weights, 0), x, y)
        return index + 1, centres.at[index].set(centre), covariances.at[index].add(covariance)

    # A loop, because most frames have no such region. A cell's own spread is 1/12.
    start = (
        jnp.int32(0),
        jnp.zeros((len(roots), 2)),
        jnp.tile(jnp.eye(2) / 12, (len(roots), 1, 1)),
    )
    _, centres, covariances = jax.lax.while_loop(
        lambda c: c[0] < (masses > 0).sum(), measure, start
    )
    return masses, centres, covariances
