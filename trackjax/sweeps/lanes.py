"""One `step` for many settings, each in a lane of a `vmap` whose lanes are split over devices.

An array is batched only if it differs between lanes, or is computed from one that does. So whatever
the settings have in common, such as a frame's features, is computed once on each device.
"""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from trackjax.interface import Step, with_view
from trackjax.runner import hosts, programs
from trackjax.runner.stream import as_arrays

Flags = tuple[bool, ...]
"""For each leaf of a tree, whether it has an axis of lanes."""


@dataclasses.dataclass(frozen=True)
class Lanes:
    """A step of the usual form, on arguments that `stack` made. Every output has lanes."""

    step: Step
    width: int
    """The number of lanes, which is a multiple of the devices."""
    hparams: Flags
    weights: Flags
    state: Flags
    results_differ: bool = True
    """False if the step's result is sure to be the same in every lane."""

    def __call__(self, spec: Any, hparams: Any, weights: Any, state: Any, frame: Any) -> Any:
        axes = self.axes(hparams, weights, state)
        step = functools.partial(_traced_once, self.step, spec)
        return self.map(step, (*axes, None), (axes[2], 0))(hparams, weights, state, frame)

    def without_view(self, update: Step, state: Any) -> "Lanes":
        """The lanes of `update` alone, for a state whose view they share."""
        flags = with_view(jax.tree.unflatten(jax.tree.structure(state), self.state), None)
        return dataclasses.replace(self, step=update, state=tuple(jax.tree.leaves(flags)))

    def lift(self, change: Callable[..., Any]) -> Callable[..., Any]:
        """Applies a function from states to a state in each lane."""
        return functools.partial(_change, self, change)

    def are_finite(self, state: Any) -> np.ndarray:
        """For each leaf and lane, whether it is free of NaN and infinity."""
        return hosts.fetch(_are_finite(self, state)).T

    def axes(self, *trees: Any) -> tuple[Any, ...]:
        """The axes of hparams, weights and state, as `vmap` takes them."""
        return tuple(map(_unflatten, trees, (self.hparams, self.weights, self.state)))

    def map(self, function: Callable[..., Any], inputs: Any, outputs: Any) -> Callable[..., Any]:
        """`vmap` on each device's share of the lanes."""

        def specs(axes: Any) -> Any:
            split, whole = PartitionSpec(hosts.AXIS), PartitionSpec()
            return jax.tree.map(lambda a: whole if a is None else split, axes, is_leaf=_is_none)

        mesh = hosts.all_devices()
        mapped = jax.vmap(function, inputs, outputs, axis_size=self.width // mesh.size)
        return jax.shard_map(
            mapped,
            mesh=mesh,
            in_specs=specs(inputs),
            out_specs=specs(outputs),
            check_vma=False,
        )


def stack(
    step: Step, spec: Any, arguments: list[tuple[Any, Any, Any]], frame: Any, width: int = 1
) -> tuple[Lanes, Any, Any, Any]:
    """The step, hparams, weights and state for several settings' hparams, weights and state.

    The last setting is repeated to fill at least `width` lanes, and every device alike. Only the
    shape of `frame` is used.
    """
    mesh = hosts.all_devices()
    width = math.ceil(max(width, len(arguments)) / mesh.size) * mesh.size
    parts = list(zip(*arguments, *arguments[-1:] * (width - len(arguments)), strict=True))
    flags = list(map(_differing, parts))
    lanes = Lanes(step, width, flags[0], flags[1], flags[2])
    hparams, weights, state = map(functools.partial(_gather, mesh), parts, flags)
    given = hparams, weights, state, frame
    # As a program, so that a command finds the answer on disk, and traces nothing.
    *spread, results = programs.build(_spread, lanes, spec, given, None).out_info
    differing = tuple(leaf.size > 0 for leaf in spread)
    lanes = dataclasses.replace(lanes, state=differing, results_differ=results.size > 0)
    return lanes, hparams, weights, _gather(mesh, parts[2], lanes.state)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _traced_once(step: Step, spec: Any, *arguments: Any) -> Any:
    return step(spec, *arguments)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _spread(lanes: Lanes, spec: Any, *arguments: Any) -> list[jax.Array]:
    """For each leaf of the state, and for the result, an array that is empty if lanes agree."""
    differing, count = [*lanes.state, False], len(lanes.state)

    @jax.custom_batching.custom_vmap
    def witness(leaves: list[jax.Array]) -> list[jax.Array]:
        return leaves

    @witness.def_vmap
    def _(width: int, batched: list[Any], leaves: list[jax.Array]) -> Any:
        differing[:] = [*batched[0][:count], any(batched[0][count:])]
        return leaves, batched[0]

    def run(hparams: Any, weights: Any, state: Any, frame: Any) -> None:
        def advance(state: Any, _: None) -> tuple[Any, Any]:
            return _traced_once(lanes.step, spec, hparams, weights, state, frame)

        # To batch a scan, JAX follows the lanes through its carry until they spread no further.
        witness(jax.tree.leaves(jax.lax.scan(advance, state, length=2)))

    lanes.map(run, (*lanes.axes(*arguments[:3]), None), None)(*arguments)
    return [jnp.zeros(int(flag)) for flag in differing]


@functools.partial(jax.jit, static_argnums=(0, 1))
def _change(lanes: Lanes, change: Callable[..., Any], *states: Any) -> Any:
    axes = _unflatten(states[0], lanes.state)
    return lanes.map(change, (axes,) * len(states), axes)(*states)


@functools.partial(jax.jit, static_argnums=0)
def _are_finite(lanes: Lanes, state: Any) -> jax.Array:
    def check(state: Any) -> jax.Array:
        return jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(state)])

    return lanes.map(check, (_unflatten(state, lanes.state),), 0)(state)


def _columns(trees: tuple[Any, ...]) -> list[tuple[Any, ...]]:
    return list(zip(*map(jax.tree.leaves, trees), strict=True))


def _differing(trees: tuple[Any, ...]) -> Flags:
    return tuple(
        any(leaf is not first and not np.array_equal(leaf, first, equal_nan=True) for leaf in rest)
        for first, *rest in _columns(trees)
    )


def _gather(mesh: Mesh, trees: tuple[Any, ...], flags: Flags) -> Any:
    leaves = [
        hosts.place(np.stack(as_arrays(column)) if split else as_arrays(column[0]), mesh, split)
        for column, split in zip(_columns(trees), flags, strict=True)
    ]
    return jax.tree.unflatten(jax.tree.structure(trees[0]), leaves)


def _unflatten(tree: Any, flags: Flags) -> Any:
    return jax.tree.unflatten(jax.tree.structure(tree), [0 if flag else None for flag in flags])


def _is_none(value: Any) -> bool:
    return value is None
