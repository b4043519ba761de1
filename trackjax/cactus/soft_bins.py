"""The smooth form of `histograms`: a cell is shared between its two nearest bins, linearly."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Real

Places = Real[Array, "height width features"]
"""Responses on the scale of the bins. Bin `n` runs from `n` to `n + 1`."""
Histograms = Float[Array, "features bins"]


def masked_histograms(
    window: Places, mask: Float[Array, "size size"], visible: Bool[Array, "size size"], bins: int
) -> tuple[Histograms, Histograms]:
    """The weight of the visible cells in each bin, under `mask` and under `1 - mask` (Eq. 1)."""
    lower, beyond = _between(window, bins)
    sides = (mask * visible)[..., None], ((1 - mask) * visible)[..., None]
    shares = jnp.stack([side * share for share in (1 - beyond, beyond) for side in sides], -1)
    counts = jnp.zeros((window.shape[-1] * bins, 4))
    counts = counts.at[lower].add(shares, mode="promise_in_bounds", wrap_negative_indices=False)
    own, next_up = counts.T.reshape(2, 2, -1, bins)
    inside, outside = own + jnp.roll(next_up, 1, -1)
    return inside, outside


def sum_of_lookups(
    window: Places, features: Int[Array, " chosen"], tables: Float[Array, "chosen bins"]
) -> Float[Array, "size size"]:
    """For each cell, the sum over the chosen features of their tables' interpolated entries."""
    lower, beyond = _between(window[..., features], tables.shape[1])
    pairs = jnp.stack([tables, jnp.roll(tables, -1, -1)], -1).reshape(-1, 2)
    entries = pairs.at[lower].get(mode="promise_in_bounds", wrap_negative_indices=False)
    return ((1 - beyond) * entries[..., 0] + beyond * entries[..., 1]).sum(-1)


def _between(window: Places, bins: int) -> tuple[Array, Array]:
    """The bin whose middle is next below, counting on through the features, and how far below."""
    place = jnp.clip(window - 0.5, 0, bins - 1)
    lower = jnp.minimum(place.astype(int), bins - 2)
    return lower + bins * jnp.arange(window.shape[-1]), place - lower
