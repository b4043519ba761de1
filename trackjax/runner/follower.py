"""Following in a live loop, with the interface of OpenCV's trackers."""

import functools
import os
from collections.abc import Mapping
from typing import Any

import cv2
import jax
import numpy as np

from trackjax.errors import InputError
from trackjax.frame import Frame
from trackjax.io.checks import check_boxes
from trackjax.io.pixels import Levels, check_size, measure_levels, to_rgb
from trackjax.runner.follow_setup import choose_compiler_options, load_preset, make_key, to_canvas
from trackjax.single import targets as tracker


@functools.cache
def _jitted(spec: tracker.Spec) -> tuple[Any, Any]:
    """`init` and `step`, which all Followers of these settings share."""
    jit = functools.partial(jax.jit, compiler_options=choose_compiler_options(spec))
    init, step = (functools.partial(each, spec) for each in (tracker.init, tracker.step))
    return jit(init), jit(step, donate_argnums=2)


class Follower:
    """A drop-in for `cv2.TrackerCSRT_create()`: `init(frame, box)`, then `update(frame)`.

    Frames are BGR or grey, as OpenCV gives them. The first `init` compiles; after that, neither a
    new box, a new Follower nor a frame of a similar size does.
    """

    box: np.ndarray
    """The latest x, y, width and height, with their fractions."""
    confidence: float
    """From 0 to 1, for the latest frame."""

    def __init__(
        self,
        preset: str = "default",
        changes: Mapping[str, Any] | None = None,
        weights: str | os.PathLike[str] | None = None,
        seed: int = 0,
    ) -> None:
        spec, *numbers = load_preset(preset, changes, weights)
        self._init, self._step = _jitted(spec)
        self._numbers, self._key = jax.device_put(numbers), make_key(seed)
        self._state: tracker.State | None = None
        self._levels: Levels | None = None

    def init(self, frame: Any, box: Any) -> None:
        """Starts, or starts again, on the target in `box`: x, y, width and height, from 0."""
        image = _as_image(frame)
        boxes = check_boxes(box, *image.shape[1::-1])
        if len(boxes) > 1:
            raise InputError("a Follower takes one box; make one for each target")
        self._levels = None if image.dtype == np.uint8 else measure_levels([image])
        self._shape, self._index = image.shape[:2], 0
        self.box, self.confidence = boxes[0], 1.0
        first, size = self._wrap(image), np.array(image.shape[1::-1], np.float32)
        self._state = self._init(*self._numbers, self._key, first, np.float32(self.box), size)
        # Compile now, so that the loop's first update is as quick as the rest.
        self._step.lower(*self._numbers, self._state, first).compile()
        jax.block_until_ready(self._state)

    def update(self, frame: Any) -> tuple[bool, tuple[int, ...]]:
        """Whether the target was found, and its box in whole pixels."""
        if self._state is None:
            raise InputError("call init(frame, box) before update(frame)")
        image = _as_image(frame)
        if image.shape[:2] != self._shape:
            raise InputError(
                f"the frame is {image.shape[1]}x{image.shape[0]}, but the first was "
                f"{self._shape[1]}x{self._shape[0]}; call init again"
            )
        self._index += 1
        self._state, estimate = self._step(*self._numbers, self._state, self._wrap(image))
        box, confidence, found = jax.device_get(estimate)
        self.box, self.confidence = box.astype(float), float(confidence)
        x, y, width, height = map(round, self.box.tolist())
        return bool(found), (x, y, max(width, 1), max(height, 1))

    def _wrap(self, image: np.ndarray) -> Frame:
        if (image.dtype == np.uint8) != (self._levels is None):
            raise InputError(f"the frame is {image.dtype}, a different depth from the first")
        rgb = to_canvas(cv2.cvtColor(to_rgb(image, self._levels), cv2.COLOR_BGR2RGB))
        return Frame(*jax.device_put((rgb, np.int32(self._index), np.float32("nan"), np.True_)))


def _as_image(frame: Any) -> np.ndarray:
    if frame is None:
        raise InputError("the frame is None, as OpenCV gives when a read fails")
    image = np.asarray(frame)
    shaped = image.ndim == 2 or (image.ndim == 3 and image.shape[2] in (1, 3, 4))
    if not shaped or not image.size or image.dtype.kind not in "uif":
        raise InputError(
            f"a frame is a grey or BGR image, not {image.dtype} of shape {image.shape}"
        )
    check_size("the frame", *image.shape[1::-1])
    return image
