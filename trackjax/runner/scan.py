"""The compiled part of a run: a tracker's `step` over a chunk of frames."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from trackjax.frame import Frame

Step = Callable[[Any, Any, Any, Any, Frame], tuple[Any, Any]]

LEAN = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else None
"""Compiler options for the default presets. On their many small kernels, JAX 0.10's newer CPU
emitters take twice the time to compile, and run no faster. Later versions have no such switch."""


@functools.partial(jax.jit, static_argnums=(0, 1))
def scan_frames(
    step: Step, spec: Any, hparams: Any, weights: Any, state: Any, frames: Frame
) -> tuple[Any, Any]:
    """Runs `step` over stacked frames. The padding after them is skipped, and outputs zeros."""
    # Under jit, so that asking for the shapes costs no second trace.
    advance = jax.jit(functools.partial(step, spec, hparams, weights))

    def frame_at(place: Any) -> Frame:
        return jax.tree.map(lambda stacked: stacked[place], frames)

    def run_one(place: Any, carried: tuple[Any, Any]) -> tuple[Any, Any]:
        state, output = advance(carried[0], frame_at(place))
        return state, jax.tree.map(lambda rows, row: rows.at[place].set(row), carried[1], output)

    shapes = advance.eval_shape(state, frame_at(0))[1]
    blank = jax.tree.map(lambda row: jnp.zeros((len(frames.valid), *row.shape), row.dtype), shapes)
    # A `scan` would need a `cond` for the padding, round which XLA copies the whole state.
    return jax.lax.fori_loop(0, frames.valid.sum(), run_one, (state, blank))
