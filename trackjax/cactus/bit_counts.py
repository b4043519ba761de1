"""The CPU's form of `histograms.count` and `histograms.look_up`, done with bits.

Scatters and gathers took most of a step on a CPU. So each binary digit of the bin numbers is
packed, 32 cells of a row to a word. A bin's cells are then an AND of words, its weight under a
rounded mask is a sum of population counts, and a look-up is a tree of selects.
"""

import functools

import jax
import jax.numpy as jnp
from jax.lax import population_count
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
    rows = centre[1] + jnp.arange(window)[:, None]
    places = rows * frame.shape[1] + word + jnp.arange(-(-window // _WORD))
    words = frame.reshape(-1, frame[0, 0].size)  # a gather by one index is quickest
    low, high = (
        words.at[places + n].get(mode="promise_in_bounds", wrap_negative_indices=False)
        for n in (0, 1)
    )
    return ((low >> shift) | (high << (_WORD - shift))).reshape(*places.shape, *frame.shape[2:])


def count(
    window: Packed, levels: Int[Array, "size size"], visible: Bool[Array, "size size"], bins: int
) -> tuple[Int[Array, "features bins"], Int[Array, "features bins"]]:
    """The sum of the levels of each bin's visible cells, and how many those are."""

    def in_a_row(packed: Packed) -> UInt32[Array, "digits features 1 words"]:
        words = packed.reshape(-1, *packed.shape[2:]).transpose(1, 2, 0)[:, :, None]
        return jnp.pad(words, [(0, 0)] * 3 + [(0, -words.shape[-1] % _WORD)])  # whole vectors

    # Without the barrier, XLA would pack and gather the words again for every bin.
    packed = window, _pack(visible[..., None], 1), _pack(levels[..., None], MASK_BITS)
    digits, (members,), weights = jax.lax.optimization_barrier(jax.tree.map(in_a_row, packed))
    numbers = jnp.arange(bins, dtype=jnp.uint32)[:, None]
    for digit, words in enumerate(digits):
        flip_unless_set = ((numbers >> digit) & 1) - 1
        members = members & (words ^ flip_unless_set)
    inside = sum(population_count(members & words) << bit for bit, words in enumerate(weights))
    return jnp.sum(inside, -1, int), population_count(members).sum(-1, int)


def look_up(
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
    cells = padded.reshape(rows, -1, 4, 8, 1, features)
    # Four cells to a word first, a byte each, so that one mask takes a digit of them all.
    fours = functools.reduce(jnp.add, [cells[:, :, byte] << 8 * byte for byte in range(4)])
    places = jnp.arange(digits, dtype=jnp.uint32)[:, None]
    bits = jnp.arange(8, dtype=jnp.uint32)[:, None, None]
    # A reduction, since XLA would repeat plain sums inside every window that covers these cells.
    return (((fours >> places) & 0x01010101) << bits).sum(2, dtype=jnp.uint32)
