"""The whole calibration: the user's hints, the survey, and a run-up over the opening frames."""

import contextlib
import functools
import itertools
import os
from pathlib import Path
from typing import Any

import jax
import numpy as np

from trackjax.errors import InputError
from trackjax.frame import make_frame
from trackjax.interface import LEAN, Calibration, Options, Tracker
from trackjax.io.checks import require_positive, zoom_of
from trackjax.io.frames import FrameSource
from trackjax.io.images import read_image
from trackjax.multi import step
from trackjax.multi.calibrate.plan import Hints, Plan, smooth
from trackjax.multi.calibrate.sampling import survey_ahead, warm_up
from trackjax.multi.scene import pace
from trackjax.multi.settings import MOST_SLOTS, Hparams, Spec

_RUN_UP, _RUN_UP_BYTES = 3.0, 100 << 20
"""The seconds that are first tracked backwards, if their frames fit in this memory."""


def read_hints(source: FrameSource, options: Options) -> Hints:
    """The hints for the survey, checked against the frames."""
    size, objects = options.own.get("object_size"), options.own.get("objects")
    require_positive(object_size=size, objects=objects)
    if objects and options.causal:
        raise InputError("a count of objects needs to look ahead, which a causal run cannot")
    if objects and (objects > MOST_SLOTS or objects % 1):
        raise InputError(f"objects must be a whole number up to {MOST_SLOTS}")
    if size and not 2 <= size <= max(source.width, source.height):
        raise InputError(
            f"object_size must be from 2 pixels to the frame's {source.width}x{source.height}, "
            f"not {size:g}"
        )
    region = _region(options.own["mask"], source) if "mask" in options.own else None
    return Hints(options.scale, size, region, options.own.get("boxes"))


def _region(mask: Any, source: FrameSource) -> np.ndarray:
    image = read_image(Path(mask)) if isinstance(mask, str | os.PathLike) else np.asarray(mask)
    if image.shape[:2] != (source.height, source.width):
        raise InputError(
            f"the mask is {'x'.join(map(str, image.shape[1::-1]))}, "
            f"but the frames are {source.width}x{source.height}"
        )
    brightness = np.atleast_3d(image)[..., :3].max(-1)
    if not brightness.any():
        raise InputError("the mask is all black; paint white where objects are to be tracked")
    # Half of its own brightest, so that 0/1 masks and JPEG's ripples both read rightly.
    return brightness > brightness.max() / 2


def calibrate(
    tracker: Any,
    spec: Spec,
    hparams: Hparams,
    weights: Any,
    source: FrameSource,
    options: Options,
    kept: Any,
) -> Calibration:
    """Its `start` is the whole first state."""
    hints, skipped, remaining = read_hints(source, options), 0, None
    plan = None if options.causal else survey_ahead(source, options.frames, spec, hparams, hints)
    # A stream's survey sees only its start, where there may be nothing yet.
    if plan is None or (plan.blobs.empty and not source.rereadable):
        plan, skipped, remaining = warm_up(source.read(options.frames), spec, hparams, hints)
    blank = make_frame(plan.prepare(np.zeros((source.height, source.width, 3), np.uint8)))
    state = _init(plan.spec, hparams, weights, None, blank, plan.scene, plan.background)
    if hints.boxes is not None:
        while len(state.population.subtrackers.serial) <= len(hints.boxes):
            state = tracker.enlarge(state)
        boxes = hints.boxes * np.tile(zoom_of(source, plan.scale), 2)
        state = step.plant(plan.spec, hparams, state, boxes)
    elif source.rereadable and not options.causal:
        state = _run_up(tracker, plan, (hparams, weights), state, source, options.frames)
    return Calibration(
        spec=plan.spec,
        start=state,
        scale=plan.scale,
        prepare=_smoother(plan.blur),
        warm_up=skipped,
        remaining=None if source.rereadable else remaining,
        facts=_describe(plan),
    )


_init = jax.jit(step.init, static_argnums=0)
_step = jax.jit(Tracker.step, static_argnums=(0, 1), compiler_options=LEAN)
_smoother = functools.cache(lambda blur: functools.partial(smooth, blur=blur))


def _run_up(
    tracker: Any, plan: Plan, numbers: Any, first: step.State, source: FrameSource, frames: slice
) -> step.State:
    """Tracks the opening backwards, so that objects which start in a huddle are told apart."""
    count = min(int(_RUN_UP / pace(plan.scene)), _RUN_UP_BYTES // plan.background.image.size)
    opening = []
    with contextlib.suppress(InputError):  # the run itself reports a damaged frame, in its turn
        for frame in itertools.islice(source.read(frames), count):
            opening.append((plan.prepare(frame.image), frame.time))
    state = first
    for index, (image, time) in enumerate(reversed(opening)):
        given = make_frame(image, index, opening[-1][1] - time)
        while (stepped := _step(tracker, plan.spec, *numbers, state, given))[1].full:
            state = tracker.enlarge(state)
        state = stepped[0]
    return first._replace(population=jax.jit(step.turn_round)(state.population))


def _describe(plan: Plan) -> dict[str, Any]:
    sizes = plan.scene.sizes
    kinds = (
        4 * np.exp(np.unique(sizes.kinds, axis=0) + sizes.slope * sizes.rows.mean()) / plan.scale
    )
    return {
        "scale": round(plan.scale, 4),
        "blur": round(plan.blur, 2),
        "object_sizes": [] if plan.blobs.empty else np.asarray(kinds, float).round(1).tolist(),
        "upright": bool(sizes.upright),
        "contrast": round(float(plan.scene.contrast), 1),
        "noise": round(float(plan.scene.noise), 2),
    }
