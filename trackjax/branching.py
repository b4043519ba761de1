"""A branch that `vmap` does not turn into running both ways."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

Tree = TypeVar("Tree")


def when(wanted: Bool[Array, ""], compute: Callable[[], Tree], otherwise: Tree) -> Tree:
    """`compute()` if it is wanted. Under `vmap` it costs nothing unless some lane wants it."""

    def choose(otherwise: Tree) -> Tree:
        return jax.tree.map(lambda new, old: jnp.where(wanted, new, old), compute(), otherwise)

    return jax.lax.cond(_in_any_lane(wanted), choose, lambda same: same, otherwise)


@jax.custom_batching.custom_vmap
def _in_any_lane(flag: Array) -> Array:
    return flag


@_in_any_lane.def_vmap
def _(lanes: int, batched: Any, flags: Array) -> tuple[Array, bool]:
    return _in_any_lane(flags.any()), False
