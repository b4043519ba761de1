"""Histograms and table look-ups on whole bins: the plain forms, and on a CPU those of `bit_counts`.

They carry no gradient. `detection` takes that from `soft_bins`.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from trackjax.cactus import bit_counts
from trackjax.cactus.bit_counts import Packed
from trackjax.cactus.soft_bins import Histograms, Places

_FULL = 2**bit_counts.MASK_BITS - 1


def masked_histograms(
    window: Places,
    packed: Packed,
    mask: Float[Array, "size size"],
    visible: Bool[Array, "size size"],
    bins: int,
) -> tuple[Histograms, Histograms]:
    """The weight of the visible cells in each bin, under `mask` and under `1 - mask` (Eq. 1)."""
    numbers, levels = window.astype(int), jnp.round(mask * _FULL).astype(int)
    inside, cells = jax.lax.platform_dependent(
        cpu=lambda: bit_counts.count(packed, levels, visible, bins),
        default=lambda: count(numbers, levels, visible, bins),
    )
    # Not stacked, or XLA would fuse the counting into the concatenation, and do it twice there.
    return inside / _FULL, (_FULL * cells - inside) / _FULL


def sum_of_lookups(
    window: Places,
    packed: Packed,
    features: Int[Array, " chosen"],
    tables: Float[Array, "chosen bins"],
) -> Float[Array, "size size"]:
    """For each cell, the sum over the chosen features of the table's entry for the cell's bin."""
    numbers, tables = window.astype(int), jax.lax.stop_gradient(tables)
    return jax.lax.platform_dependent(
        cpu=lambda: bit_counts.look_up(packed, features, tables),
        default=lambda: look_up(numbers, features, tables),
    )


def count(
    numbers: Int[Array, "size size features"],
    levels: Int[Array, "size size"],
    visible: Bool[Array, "size size"],
    bins: int,
) -> tuple[Int[Array, "features bins"], Int[Array, "features bins"]]:
    """The sum of the levels of each bin's visible cells, and how many those are."""
    members = (numbers[..., None] == jnp.arange(bins)) & visible[..., None, None]
    return (members * levels[..., None, None]).sum((0, 1)), members.sum((0, 1))


def look_up(
    numbers: Int[Array, "size size features"],
    features: Int[Array, " chosen"],
    tables: Float[Array, "chosen bins"],
) -> Float[Array, "size size"]:
    """`sum_of_lookups` as a gather."""
    return tables[jnp.arange(len(tables)), numbers[..., features]].sum(-1)
