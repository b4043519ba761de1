"""`init` and `step` for either preset, and for several targets at once."""

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, UInt32

from trackjax.frame import Frame
from trackjax.gated import paper as paper_tracker
from trackjax.gated import settings as paper_settings
from trackjax.gated.estimate import Estimate
from trackjax.gated.vggm import Params
from trackjax.single import settings as default_settings
from trackjax.single import tracker as default_tracker

Spec = default_settings.Spec | paper_settings.Spec
Hparams = default_settings.Hparams | paper_settings.Hparams
State = default_tracker.State | paper_tracker.State

_TRACKERS: dict[type, ModuleType] = {
    default_settings.Spec: default_tracker,
    paper_settings.Spec: paper_tracker,
}


def init(
    spec: Spec,
    hparams: Hparams,
    weights: Params,
    key: Array,
    frame: Frame,
    box: Any,
    size: Any = None,
) -> State:
    """Learns the target in `box`, which is x, y, width and height.

    Frames may be padded at the right and bottom by repeating their border, so that many sizes share
    one compiled step. `size` is then their true width and height.
    """
    state = _TRACKERS[type(spec)].init(spec, hparams, weights, key, frame, jnp.asarray(box, float))
    return state if size is None else state._replace(frame_size=jnp.asarray(size, float))


def step(
    spec: Spec, hparams: Hparams, weights: Params, state: State, frame: Frame
) -> tuple[State, Estimate]:
    """Finds the target in the next frame, and learns from it."""
    return _TRACKERS[type(spec)].step(spec, hparams, weights, state, frame)


class Targets(NamedTuple):
    """Several targets' states, with what is needed to start them when frame 0 comes."""

    first_boxes: Float[Array, "targets 4"]
    frame_size: Float[Array, "2"]
    key: UInt32[Array, "2"]
    states: State


@functools.partial(jax.jit, static_argnums=0)
def await_targets(
    spec: Spec, hparams: Hparams, weights: Params, key: Array, frame: Frame, boxes: Any, size: Any
) -> Targets:
    """The state for `step_targets` before any frame. Only the shape of `frame` is used."""
    boxes, size = jnp.asarray(boxes, float), jnp.asarray(size, float)
    shapes = jax.eval_shape(_each(lambda box: init(spec, hparams, weights, key, frame, box)), boxes)
    return Targets(boxes, size, jax.random.key_data(key), jax.tree.map(jnp.zeros_like, shapes))


def step_targets(
    spec: Spec, hparams: Hparams, weights: Params, targets: Targets, frame: Frame
) -> tuple[Targets, Estimate]:
    """`init` on frame 0 and `step` after it, for every target, so that one scan is a whole run."""

    def begin(box: Array) -> tuple[State, Estimate]:
        key = jax.random.wrap_key_data(targets.key)
        state = init(spec, hparams, weights, key, frame, box, targets.frame_size)
        return state, Estimate(box, jnp.float32(1), jnp.bool_(True))

    states, estimates = jax.lax.cond(
        frame.index == 0,
        lambda _: _each(begin)(targets.first_boxes),
        _each(lambda state: step(spec, hparams, weights, state, frame)),
        targets.states,
    )
    return targets._replace(states=states), estimates


def _each(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """`jax.vmap`, except for a lone target, whose slices it would turn into slower gathers."""

    def mapped(tree: Any) -> Any:
        if len(jax.tree.leaves(tree)[0]) > 1:
            return jax.vmap(function)(tree)
        return jax.tree.map(lambda x: x[None], function(jax.tree.map(lambda x: x[0], tree)))

    return mapped
