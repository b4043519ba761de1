"""Telling the compiler what not to do: run both ways of a branch, or compute a value again."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

Tree = TypeVar("Tree")


def stored(values: Tree) -> Tree:
    """The same arrays, which a CPU is to compute once and store.

    XLA would otherwise fuse them into a gather or a window that reads them, and lose its vectors.
    """
    if jax.default_backend() != "cpu":
        return values
    return jax.tree.map(jax.lax.optimization_barrier, values)


def when(wanted: Bool[Array, ""], compute: Callable[[], Tree], otherwise: Tree) -> Tree:
    """`compute()` if it is wanted. Under `vmap` it costs nothing unless some lane wants it."""

    def choose(otherwise: Tree) -> Tree:
        here = _in_this_lane(wanted)
        return jax.tree.map(lambda new, old: jnp.where(here, new, old), compute(), otherwise)

    return jax.lax.cond(_in_any_lane(wanted), choose, lambda same: same, otherwise)


def one_of(index: Int[Array, ""], ways: Sequence[Callable[[], Tree]]) -> Tree:
    """The result of the way with that index. Under `vmap` each way costs as with `when`."""
    if len(ways) == 1:
        return ways[0]()
    once = [jax.jit(way) for way in ways]  # so that each is traced once
    result = jax.tree.map(jnp.zeros_like, jax.eval_shape(once[0]))
    for number, way in enumerate(once):
        result = when(index == number, way, result)
    return result


@jax.custom_batching.custom_vmap
def _in_any_lane(flag: Array) -> Array:
    return flag


@_in_any_lane.def_vmap
def _(lanes: int, batched: Any, flags: Array) -> tuple[Array, bool]:
    return _in_any_lane(flags.any()), False


@jax.custom_batching.custom_vmap
def _in_this_lane(flag: Array) -> Array:
    """Of a flag that is set in some lane. Without lanes, XLA sees that there is no choice."""
    return jnp.bool_(True)


@_in_this_lane.def_vmap
def _(lanes: int, batched: Any, flags: Array) -> tuple[Array, bool]:
    return flags, batched[0]
