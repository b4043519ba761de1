"""Which blocks of a frame the detector needs to look at."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from trackjax.multi.detector.blocks import SIDE

FAINTEST = 1 / 8
"""The least contrast of the objects that the detector is trained on, as a share of the usual."""
CELL = 4
"""Differences are averaged over so many pixels a side, and their surroundings reach as far."""

Cells = Float[Array, "cells_down cells_across"]


def urgency(change: Cells) -> Float[Array, "rows columns"]:
    """For each block, over 1 if it has to be looked at. Its neighbours come before empty ground.

    `change` is each cell's difference from the background, as a share of the contrast.
    """
    own = highest_in_blocks(change) / FAINTEST
    beside = jax.lax.reduce_window(own, 0.0, jax.lax.max, (3, 3), (1, 1), "SAME")
    return jnp.maximum(own, beside / (1 + beside) * (beside > 1))


def budgets(usual: int, every: int) -> list[int]:
    """The numbers of blocks that can be looked at. A frame takes the least that is enough."""
    if usual >= every:
        return [every]
    # Each number is compiled apart, which one that is near the whole frame's would not repay.
    more = [count for count in (3 * usual // 2, 2 * usual, 3 * usual) if usual < count < every / 2]
    return [usual, *more, every]


def highest_in_blocks(cells: Cells) -> Float[Array, "rows columns"]:
    """Over each block, and the cells round it."""
    side = SIDE // CELL
    margins = [(1, 1 + -each % side) for each in cells.shape]
    return jax.lax.reduce_window(cells, 0.0, jax.lax.max, (side + 2,) * 2, (side,) * 2, margins)
