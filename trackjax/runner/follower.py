"""Following in a live loop, with the interface of OpenCV's trackers."""

import dataclasses
import functools
import os
from collections.abc import Mapping
from typing import Any

import cv2
import jax
import numpy as np

from trackjax.errors import InputError
from trackjax.interface import Options, Tracker
from trackjax.io.footage.pixels import Levels, check_size, measure_levels, to_rgb
from trackjax.io.frames import SourceFrame
from trackjax.runner.setup import calibrate, load, open_source
from trackjax.runner.stream import as_arrays, first_state, prepare


@functools.cache
def _jitted(tracker: Tracker, spec: Any) -> Any:
    """The step, which all Followers of these settings share."""
    step = functools.partial(tracker.step, spec)
    return jax.jit(step, donate_argnums=2, compiler_options=tracker.runtime.compiler_options)


class Follower:
    """A drop-in for `cv2.TrackerCSRT_create()`: `init(frame, box)`, then `update(frame)`.

    Frames are BGR or grey, as OpenCV gives them. The first `init` compiles; after that, neither a
    new box, a new Follower nor a frame of a similar size does.

    >>> follower, image = trackjax.Follower(), np.zeros((240, 320, 3), np.uint8)
    >>> image[80:170, 120:160] = 255
    >>> follower.init(image, (120, 80, 40, 90))
    >>> ok, (x, y, width, height) = follower.update(np.roll(image, 4, axis=1))
    >>> ok, 122 <= x <= 126
    (True, True)
    """

    box: np.ndarray
    """The latest x, y, width and height, with their fractions."""
    confidence: float
    """From 0 to 1, for the latest frame."""
    mask: np.ndarray | None = None
    """True on the target in the latest frame, if the preset gives masks."""

    def __init__(
        self,
        preset: str = "default",
        changes: Mapping[str, Any] | None = None,
        weights: str | os.PathLike[str] | None = None,
        seed: int = 0,
    ) -> None:
        setup = load(Options("follow", preset, changes, weights, seed=seed))
        self._setup = setup._replace(weights=as_arrays(setup.weights))
        self._state: Any = None
        self._levels: Levels | None = None

    def init(self, frame: Any, box: Any) -> None:
        """Starts, or starts again, on the target in `box`: x, y, width and height, from 0."""
        image = _as_image(frame)
        self._state = None
        self._levels = None if image.dtype == np.uint8 else measure_levels([image])
        self._shape, self._index, rgb = image.shape[:2], 0, self._to_rgb(image)
        asked = dataclasses.replace(self._setup.options, own={"boxes": box})
        source, options = open_source([rgb], asked)
        if len(options.own["boxes"]) > 1:
            raise InputError("a Follower takes one box; make one for each target")
        self.box, self.confidence = options.own["boxes"][0], 1.0
        setup = self._setup._replace(options=options)
        self._calibration = calibration = calibrate(setup, source)
        self._step = _jitted(setup.tracker, calibration.spec)
        self._numbers = as_arrays((setup.hparams, calibration.weights))
        self._state, _ = first_state(setup, calibration, self._prepare(rgb))
        self._advance(rgb)  # compiles, so that the loop's first update is as quick as the rest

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
        output = self._advance(self._to_rgb(image))
        centre, size = output.box[0, :4].astype(float).reshape(2, 2)
        self.box, self.confidence = np.r_[centre - size / 2, size], float(output.confidence[0])
        x, y, width, height = map(round, self.box.tolist())
        return bool(output.seen[0]), (x, y, max(width, 1), max(height, 1))

    def _advance(self, rgb: np.ndarray) -> Any:
        self._state, output = self._step(*self._numbers, self._state, self._prepare(rgb))
        self._index += 1
        output = jax.device_get(output)
        if output.labels is not None:
            self.mask = output.labels[: self._shape[0], : self._shape[1]] > 0
        return output

    def _prepare(self, rgb: np.ndarray) -> Any:
        return prepare(
            self._calibration, SourceFrame(rgb, self._index, np.nan), self._index, np.nan
        )

    def _to_rgb(self, image: np.ndarray) -> np.ndarray:
        if (image.dtype == np.uint8) != (self._levels is None):
            raise InputError(f"the frame is {image.dtype}, a different depth from the first")
        return cv2.cvtColor(to_rgb(image, self._levels), cv2.COLOR_BGR2RGB)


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
