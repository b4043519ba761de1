"""The compiled part of a run: a tracker's `step` over a chunk of frames."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from trackjax.frame import Frame

Step = Callable[[Any, Any, Any, Any, Frame], tuple[Any, Any]]


@functools.partial(jax.jit, static_argnums=(0, 1))
def scan_frames(
    step: Step, spec: Any, hparams: Any, weights: Any, state: Any, frames: Frame
) -> tuple[Any, Any]:
    """Runs `step` over stacked frames. Padding leaves the state alone and outputs zeros."""

    def advance_if_valid(state: Any, frame: Frame) -> tuple[Any, Any]:
        # Under jit, so that asking for the shapes costs no second trace.
        advance = jax.jit(functools.partial(step, spec, hparams, weights))
        blank = jax.tree.map(jnp.zeros_like, advance.eval_shape(state, frame)[1])
        return jax.lax.cond(frame.valid, advance, lambda same, _: (same, blank), state, frame)

    return jax.lax.scan(advance_if_valid, state, frames)
