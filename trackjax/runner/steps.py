"""A tracker's stages as compiled programs, over one frame or over several."""

import functools
import math
import operator
import time
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from trackjax.errors import Unworkable
from trackjax.frame import Frame
from trackjax.runner import programs

_form = functools.partial(jax.jit, static_argnums=(0, 1))
"""A form takes a stage, the spec, the hparams, the weights, and then its own arguments."""


class TooLarge(Unworkable):
    """A scan needs more memory than it may have."""


class Given(NamedTuple):
    """What every stage of a run is compiled and called with."""

    spec: Any
    hparams: Any
    weights: Any
    compiler_options: dict[str, Any] | None
    most_bytes: float = math.inf
    """The most memory that one program may need on a device."""


class Program:
    """A stage in one of the forms below, which is compiled for the shapes of its first call."""

    def __init__(self, form: Any, stage: Any, given: Given) -> None:
        self._form, self.stage, self._given = form, stage, given
        self._compiled: Any = None
        self._seconds = 0.0

    def __call__(self, *own: Any) -> Any:
        spec, hparams, weights, options, most_bytes = self._given
        arguments = hparams, weights, *own
        if self._compiled is None:
            began = time.perf_counter()
            self._compiled = programs.build(self._form, self.stage, spec, arguments, options)
            self._seconds = time.perf_counter() - began
            if most_bytes < math.inf and (need := _bytes_for(self._compiled)) > most_bytes:
                raise TooLarge(f"this needs {need / 1e9:.1f} GB on a device")
        return self._compiled(*arguments)

    def take_seconds(self) -> float:
        """The time spent compiling since this was last asked."""
        seconds, self._seconds = self._seconds, 0.0
        return seconds


def _bytes_for(compiled: jax.stages.Compiled) -> int:
    if not (use := compiled.memory_analysis()):
        return 0
    return use.temp_size_in_bytes + use.argument_size_in_bytes + use.output_size_in_bytes


@_form
def once(stage: Any, spec: Any, *arguments: Any) -> Any:
    return stage(spec, *arguments)


@_form
def seeded(init: Any, spec: Any, hparams: Any, weights: Any, seed: jax.Array, *rest: Any) -> Any:
    """Makes the key here, where that takes no program of its own."""
    return init(spec, hparams, weights, jax.random.key(seed), *rest)


@_form
def together(look: Any, spec: Any, hparams: Any, weights: Any, view: Any, frames: Any) -> Any:
    """The evidence of stacked frames, as one batch."""
    return jax.vmap(functools.partial(look, spec, hparams, weights, view))(frames)


@_form
def at_place(
    learn: Any, spec: Any, hparams: Any, weights: Any, view: Any, evidence: Any, place: jax.Array
) -> Any:
    """The view after one frame of some stacked evidence."""
    return learn(spec, hparams, weights, view, jax.tree.map(lambda rows: rows[place], evidence))


@_form
def in_turn(
    step: Any, spec: Any, hparams: Any, weights: Any, state: Any, inputs: Any, count: jax.Array
) -> tuple[Any, Any]:
    """Runs `step` over the first `count` of the stacked inputs. The other results mean nothing."""
    # Under jit, so that asking for the shapes costs no second trace.
    advance = jax.jit(functools.partial(step, spec, hparams, weights))

    def input_at(place: Any) -> Any:
        return jax.tree.map(lambda stacked: stacked[place], inputs)

    def run_one(place: Any, carried: tuple[Any, Any]) -> tuple[Any, Any]:
        state, result = advance(carried[0], input_at(place))
        return state, jax.tree.map(lambda rows, row: rows.at[place].set(row), carried[1], result)

    length, shapes = len(jax.tree.leaves(inputs)[0]), advance.eval_shape(state, input_at(0))[1]
    blank = jax.tree.map(lambda row: jnp.zeros((length, *row.shape), row.dtype), shapes)

    def run_counted() -> tuple[Any, Any]:
        return jax.lax.fori_loop(0, count, run_one, (state, blank))

    def run_padded() -> tuple[Any, Any]:
        def run_or_keep(before: Any, place: Any) -> tuple[Any, Any]:
            after, result = advance(before, input_at(jnp.minimum(place, count - 1)))
            return jax.tree.map(functools.partial(jnp.where, place < count), after, before), result

        return jax.lax.scan(run_or_keep, state, jnp.arange(length))

    # A CPU would copy the whole state in each frame. An accelerator would wait to hear the count.
    return jax.lax.platform_dependent(cpu=run_counted, default=run_padded)


@_form
def listed(
    step: Any, spec: Any, hparams: Any, weights: Any, state: Any, inputs: Any, count: Any
) -> Any:
    """`in_turn`, for a list of inputs."""
    stacked = jax.tree.map(lambda *rows: jnp.stack(rows), *inputs)
    return in_turn(step, spec, hparams, weights, state, stacked, count)


@_form
def in_lanes(step: Any, spec: Any, hparams: Any, weights: Any, lanes: list[tuple]) -> list[tuple]:
    """`in_turn` for each lane's state, frames and count. All take the first one's indices."""
    states, frames, counts = jax.tree.map(lambda *rows: jnp.stack(rows), *lanes)

    def run(state: Any, frames: Frame, count: jax.Array) -> tuple[Any, Any]:
        def advance(before: Any, now: tuple[Frame, jax.Array]) -> tuple[Any, Any]:
            after, result = step(spec, hparams, weights, before, now[0])
            return jax.tree.map(functools.partial(jnp.where, now[1] < count), after, before), result

        frames = frames._replace(index=lanes[0][1].index)
        return jax.lax.scan(advance, state, (frames, jnp.arange(len(frames.index))))

    results = jax.vmap(run)(states, frames, counts)
    return [jax.tree.map(operator.itemgetter(lane), results) for lane in range(len(lanes))]
