"""Histograms and table look-ups on windows of binned features, done with bits.

Scatters and gathers took most of a step on a CPU. So each binary digit of the bin numbers is
packed, 32 cells of a row to a word. A bin's cells are then an AND of words, its weight under a
rounded mask is a sum of population counts, and a look-up is a tree of selects.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, UInt8, UInt32

MASK_BITS = 5
"""Masks are rounded to 2**MASK_BITS levels from 0 to 1."""

_WORD = 32

Packed = UInt32[Array, "rows words digits features"]


def pack_frame(binned: UInt8[Array, "height width features"], bins: int, window: int) -> Packed:
    """Packs a frame's bin numbers, with the margin that `cut_window` needs."""
    margins = [(window // 2, window), (window // 2, window + _WORD), (0, 0)]
    return _pack(jnp.pad(binned, margins), (bins - 1).bit_length())


def cut_window(frame: Packed, centre: Int[Array, "2"], window: int) -> Packed:
    """The window round cell `centre` (x, y), whose rows start at bit 0."""
    word, shift = centre[0] // _WORD, (centre[0] % _WORD).astype(jnp.uint32)
    shape = (window, -(-window // _WORD), *frame.shape[2:])
    # Two slices: given just one, XLA packs the cells again inside every window that covers them.
    low, high = (jax.lax.dynamic_slice(frame, (centre[1], word + n, 0, 0), shape) for n in (0, 1))
    return (low >> shift) | (high << (_WORD - shift))


def masked_histograms(
    window: Packed, mask: Float[Array, "size size"], visible: Bool[Array, "size size"], bins: int
) -> tuple[Float[Array, "features bins"], Float[Array, "features bins"]]:
    """The weight of the visible cells in each bin, under `mask` and under `1 - mask` (Eq. 1)."""
    full = 2**MASK_BITS - 1
    levels = _pack(jnp.round(mask * full)[..., None], MASK_BITS)
    numbers = jnp.arange(bins, dtype=jnp.uint32)[:, None]
    members = _pack(visible[..., None], 1)
    for digit in range(window.shape[2]):
        flip_unless_set = ((numbers >> digit) & 1) - 1
        members = members & (window[:, :, digit, None] ^ flip_unless_set)
    counts = [
        jax.lax.population_count(members & levels[:, :, bit, None]) << bit
        for bit in range(MASK_BITS)
    ]
    inside = sum(counts[1:], counts[0]).sum((0, 1)).T
    outside = full * jax.lax.population_count(members).sum((0, 1)).T - inside
    return inside / full, outside / full


def sum_of_lookups(
    window: Packed, features: Int[Array, " chosen"], tables: Float[Array, "chosen bins"]
) -> Float[Array, "size size"]:
    """For each cell, the sum over the chosen features of the table's entry for the cell's bin."""
    size, _, digits, _ = window.shape
    words = window.transpose(3, 2, 0, 1)[features][..., None]
    tables = jnp.pad(tables, [(0, 0), (0, 2**digits - tables.shape[1])])
    values = list(tables.T[..., None, None, None])
    for digit in range(digits):
        is_set = (words[:, digit] >> jnp.arange(_WORD, dtype=jnp.uint32)) & 1 == 1
        pairs = zip(values[::2], values[1::2], strict=True)
        values = [jnp.where(is_set, odd, even) for even, odd in pairs]
    return values[0].sum(0).reshape(size, -1)[:, :size]


def _pack(numbers: Array, digits: int) -> Packed:
    rows, columns, features = numbers.shape
    padded = jnp.pad(numbers, [(0, 0), (0, -columns % _WORD), (0, 0)]).astype(jnp.uint32)
    cells = padded.reshape(rows, -1, _WORD, 1, features)
    bits = (cells >> jnp.arange(digits, dtype=jnp.uint32)[:, None]) & 1
    return (bits << jnp.arange(_WORD, dtype=jnp.uint32)[:, None, None]).sum(2, dtype=jnp.uint32)
