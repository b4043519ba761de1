"""The pure form of every tracker. It works under `jit`, `vmap` and `grad`.

`spec` is static and fixes shapes. `hparams` is a pytree of traced numbers, so that
`jax.vmap(step, in_axes=(None, 0, None, 0, None))` is a sweep that compiles once.

>>> import jax
>>> from trackjax import tracker
>>> spec, hparams, weights = tracker.load_preset("paper", {"columns": 3, "rows": 2})
>>> calibration = tracker.calibrate(spec, hparams, weights, "video.mp4")
>>> given = calibration.spec, hparams, calibration.weights
>>> frames = tracker.read_frames(calibration, "video.mp4", frames=slice(10))
>>> first = jax.tree.map(lambda stacked: stacked[0], frames)
>>> state = tracker.init(*given, jax.random.key(0), first, calibration.start)
>>> state, outputs = tracker.rollout(*given, state, frames)
>>> outputs.box.shape
(10, 6, 5)
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from trackjax import settings
from trackjax.frame import Frame
from trackjax.interface import Calibration, KeyFrames, Linked, Options, Runtime, Tracker
from trackjax.output import Output
from trackjax.presets import find, owner_of, register, variant

if TYPE_CHECKING:
    from trackjax.io.frames import Source

__all__ = [
    "Calibration",
    "KeyFrames",
    "Linked",
    "Output",
    "Runtime",
    "Tracker",
    "calibrate",
    "enlarge",
    "find",
    "init",
    "load_preset",
    "read_frames",
    "register",
    "rollout",
    "step",
    "variant",
]


class Preset(NamedTuple):
    """The first three arguments of `calibrate`, `init`, `step` and `rollout`."""

    spec: Any
    hparams: Any
    weights: Any


def load_preset(
    name: str = "default",
    changes: Mapping[str, Any] | None = None,
    filters: Any = None,
    *,
    command: str = "track",
    weights: Any = None,
) -> Preset:
    """A preset of `command`, with the named settings changed, and other filters or weights."""
    tracker = find(command, name)
    spec, hparams, _ = settings.override(
        changes or {}, tracker.spec, tracker.hparams, tracker.linking
    )
    return Preset(spec, hparams, tracker.load_weights(spec, filters or weights))


def calibrate(spec: Any, hparams: Any, weights: Any, source: Source, **options: Any) -> Calibration:
    """Studies a video as the commands do, for its `spec`, `weights` and the `start` for `init`.

    `options` are the keywords of `trackjax.track` or `trackjax.follow`, such as `seed` or `box`.
    """
    from trackjax.runner import setup

    tracker = owner_of(spec)
    video, chosen = setup.open_source(
        source, Options.of(tracker.command, preset=tracker.name, **options)
    )
    return setup.calibrate(setup.Setup(tracker, spec, hparams, weights, (), chosen), video)


def read_frames(
    calibration: Calibration, source: Source, frames: slice = slice(None), fps: float | None = None
) -> Frame:
    """A video's frames after the warm-up, prepared as the calibration says, and stacked."""
    from trackjax.io.checks import open_any
    from trackjax.runner.stream import prepare_frames

    prepared = prepare_frames(calibration, open_any(source, fps), frames)
    return jax.tree.map(lambda *parts: np.stack(parts), *(frame for _, frame in prepared))


def init(
    spec: Any, hparams: Any, weights: Any, key: jax.Array, frame: Frame, start: Any = None
) -> Any:
    """The state before the first frame, which `step` is then given too, with the index 0.

    `start` is a calibration's. `follow` also takes a box (x, y, width, height), or several.
    """
    return owner_of(spec).init(spec, hparams, weights, key, frame, start)


def step(spec: Any, hparams: Any, weights: Any, state: Any, frame: Frame) -> tuple[Any, Output]:
    """The state after a frame, and that frame's output."""
    return owner_of(spec).step(spec, hparams, weights, state, frame)


def rollout(spec: Any, hparams: Any, weights: Any, state: Any, frames: Frame) -> tuple[Any, Output]:
    """A `lax.scan` of `step` over stacked frames. In those that are not valid, nothing is seen.

    Under `jax.grad` it keeps only each frame's state, and computes the rest of a step again.
    """

    @functools.partial(jax.checkpoint, prevent_cse=False)
    def advance(state: Any, frame: Frame) -> tuple[Any, Output]:
        after, output = step(spec, hparams, weights, state, frame)
        after = jax.tree.map(lambda new, old: jnp.where(frame.valid, new, old), after, state)
        return after, output._replace(seen=output.seen & frame.valid)

    return jax.lax.scan(advance, state, frames)


def enlarge(spec: Any, state: Any) -> Any:
    """The state with more slots. When `output.full` is true, step again from the enlarged state."""
    grow = owner_of(spec).enlarge
    return grow(state) if grow else state
