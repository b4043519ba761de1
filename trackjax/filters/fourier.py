"""FFTs that give the same bytes on every run.

On a CPU, XLA splits a large FFT among a number of threads that varies from call to call, and the
rounding depends on the split. It never splits a small one.
"""

from collections.abc import Callable

import jax
from jaxtyping import Array

_LARGEST_UNSPLIT = 2**15 - 1
_MOST_PER_BATCH = 32


def map_transform(transform: Callable[..., Array], values: int, *arrays: Array) -> Array:
    """`vmap(transform)(*arrays)`, for a function whose FFTs have `values` elements each."""
    batch = max(1, min(_MOST_PER_BATCH, _LARGEST_UNSPLIT // values))
    batch = 1 << (batch.bit_length() - 1)  # a power of two fills the CPU's vectors

    def in_batches(*arrays: Array) -> Array:
        return jax.lax.map(lambda items: transform(*items), arrays, batch_size=batch)

    return jax.lax.platform_dependent(*arrays, cpu=in_batches, default=jax.vmap(transform))
