"""The presets of `follow`: a tracker of one target, mapped over the user's boxes."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from trackjax.errors import InputError, note
from trackjax.frame import Frame
from trackjax.gated import paper
from trackjax.interface import LEAN, Calibration, Options, Runtime, Tracker
from trackjax.networks.resnet import transform_kernels
from trackjax.output import Output, numbered, one_object
from trackjax.single import tracker as default
from trackjax.single.extent import scale_features
from trackjax.single.precise import tracker as precise
from trackjax.single.precise.masks import paint

if TYPE_CHECKING:
    from trackjax.io.frames import FrameSource

MOST_TARGETS = 16
_CANVASES = ((640, 480), (960, 720), (1280, 960), (1920, 1280))
"""Widths and heights that frames are padded to. Larger frames get a multiple of the first."""


class Targets(NamedTuple):
    """What `init` starts from when frames are padded. Otherwise the boxes alone will do."""

    boxes: Float[np.ndarray, "targets 4"]
    """x, y, width and height."""
    frame_size: Float[np.ndarray, "2"]
    """The width and height without the padding."""


def following(name: str, method: ModuleType, load_weights: Any, **runtime: Any) -> Tracker:
    """The preset whose `method` has a `Spec`, `Hparams`, `init` and `step` for one target."""
    return Tracker(
        "follow",
        name,
        method.Spec(),
        method.Hparams(),
        functools.partial(_init, method.init),
        functools.partial(_update, method.step),
        load_weights=functools.partial(_load_weights, load_weights),
        calibrate=_calibrate,
        runtime=Runtime(options={"boxes": list}, check=_check, **runtime),
    )


def _init(
    init: Any, spec: Any, hparams: Any, weights: Any, key: Array, frame: Frame, start: Any
) -> Any:
    boxes, size = _targets(frame, start)
    return _each(lambda box: init(spec, hparams, weights, key, frame, box, size))(boxes)


def _targets(frame: Frame, start: Any) -> tuple[Float[Array, "targets 4"], Float[Array, "2"]]:
    if start is None:
        raise InputError("`follow` starts from a box: give x, y, width and height after the frame")
    boxes, size = start if isinstance(start, Targets) else (start, frame.image.shape[1::-1])
    return jnp.asarray(boxes, float).reshape(-1, 4), jnp.asarray(size, float)


def _update(
    step: Any, spec: Any, hparams: Any, weights: Any, states: Any, frame: Frame
) -> tuple[Any, Output]:
    states, output = _each(lambda state: step(spec, hparams, weights, state, frame))(states)
    return states, numbered(output)


def _update_paper(
    spec: Any, hparams: Any, weights: Any, states: Any, frame: Frame
) -> tuple[Any, Output]:
    states, output = jax.lax.cond(
        frame.index == 0,  # which `init` has learned from
        _each(lambda state: (state, one_object(state.box, jnp.float32(1)))),
        _each(lambda state: paper.step(spec, hparams, weights, state, frame)),
        states,
    )
    return states, numbered(output)


def _each(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """`jax.vmap`, except for a lone target, whose slices it would turn into slower gathers."""

    def mapped(tree: Any) -> Any:
        if len(jax.tree.leaves(tree)[0]) > 1:
            return jax.vmap(function)(tree)
        return jax.tree.map(lambda x: x[None], function(jax.tree.map(lambda x: x[0], tree)))

    return mapped


def _init_precise(
    spec: Any, hparams: Any, weights: Any, key: Array, frame: Frame, start: Any
) -> Any:
    boxes, size = _targets(frame, start)
    # One at a time, so that the network's working memory does not grow with the targets.
    return jax.lax.map(
        lambda box: precise.init(spec, hparams, weights, key, frame, box, size), boxes
    )


def _update_precise(
    spec: Any, hparams: Any, weights: Any, states: Any, frame: Frame
) -> tuple[Any, Output]:
    def step(state: Any) -> tuple[Any, Output]:
        return jax.lax.cond(
            frame.index == 0,
            lambda: (state, one_object(state.box, jnp.float32(1))),
            lambda: precise.step(spec, hparams, weights, state, frame),
        )

    states, output = jax.lax.map(step, states)
    return states, numbered(output)._replace(labels=paint(states.mask, frame.image.shape[:2]))


def _check(source: FrameSource, options: Options) -> None:
    if (count := len(options.own["boxes"])) > MOST_TARGETS:
        raise InputError(f"at most {MOST_TARGETS} targets can be followed, not {count}")


def _calibrate(
    spec: Any, hparams: Any, weights: Any, source: FrameSource, options: Options, kept: Any
) -> Calibration:
    from trackjax.io.checks import zoom_of

    scale = options.scale or 1.0
    zoom = zoom_of(source, scale)
    start = Targets(options.own["boxes"] * np.tile(zoom, 2), zoom * (source.width, source.height))
    weights = for_this_device(weights)
    return Calibration(weights=weights, start=start, scale=scale, prepare=to_canvas)


def for_this_device(weights: Any) -> Any:
    """Weights that give the same results, in the form that JAX's default device runs fastest."""
    if "backbone" in weights and jax.default_backend() == "cpu":
        return weights | {"backbone": transform_kernels(weights["backbone"])}
    return weights


def to_canvas(image: np.ndarray) -> np.ndarray:
    """The image with its border repeated to one of a few sizes, so that few programs compile."""
    import cv2

    size = np.array(image.shape[1::-1])
    fitting = [canvas for canvas in _CANVASES if (size <= canvas).all()]
    right, below = fitting[0] - size if fitting else -size % _CANVASES[0]
    return cv2.copyMakeBorder(image, 0, below, 0, right, cv2.BORDER_REPLICATE)


def _load_weights(load: Any, spec: Any, given: Any) -> Any:
    from trackjax.presets.weights import whole_or_loaded

    return whole_or_loaded(load, spec, given)


def _load_resnet(spec: Any, given: Any) -> Any:
    from trackjax.io.weights.backbone import BACKBONE, load_backbone, load_extent, load_gate
    from trackjax.io.weights.hub import is_pinned

    path = Path(given).expanduser() if given else None
    weights = {"backbone": load_backbone(path)} | ({"gate": load_gate()} if spec.gate else {})
    if not spec.refine:
        return weights
    extent = load_extent()
    if path and not is_pinned(path, BACKBONE):
        note(f"boxes will be less exact, since the extent network was trained on {BACKBONE}")
        extent = scale_features(extent, 0)
    return weights | {"extent": extent}


def _load_precise(spec: Any, given: Any) -> Any:
    from trackjax.io.weights.sam import load_video_sam

    locator = _load_resnet(precise.LOCATOR[0], given)
    return locator | {"sam": load_video_sam(jnp.bfloat16 if spec.bfloat16 else jnp.float32)}


def _load_vggm(spec: Any, given: Any) -> Any:
    from trackjax.io.weights.vggm import load_vggm

    return load_vggm(Path(given).expanduser() if given else None, spec.network)


DEFAULT = following(
    "default", default, load_weights=_load_resnet, compiler_options=LEAN, at_once=4, lanes=16
)
PAPER = dataclasses.replace(following("paper", paper, _load_vggm), update=_update_paper)
PRECISE = dataclasses.replace(
    following("precise", precise, load_weights=_load_precise, compiler_options=LEAN),
    init=_init_precise,
    update=_update_precise,
)
