"""Features for the SEFs that no bank makes, and a measure of what any features say of objects."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float, UInt8

from trackjax import tracker
from trackjax.cactus.detection import with_floor
from trackjax.cactus.settings import Hparams, Spec
from trackjax.columns import BOX
from trackjax.filters.information import mutual_information
from trackjax.interface import LEAN
from trackjax.io.frames import resize
from trackjax.io.sequences import Sequence
from trackjax.multi.detector import network
from trackjax.multi.detector.files import DETECTOR

Extractor = Callable[[np.ndarray, tuple[int, int]], np.ndarray]
"""Maps a source's frame and a (width, height) in cells to maps of that size."""
Features = Callable[[Sequence], Extractor]
"""Makes the extractor for a sequence."""
_CONTRAST_SIDE = 16


def detector(runs: Path) -> Features:
    """The last hidden layer of the detector that `track` learned, in `runs`, for each sequence.

    It sees each frame beside the background that `track` starts from.
    """

    def for_sequence(sequence: Any) -> Extractor:
        path = runs / sequence.name / DETECTOR
        found = tracker.calibrate(*tracker.load_preset(), sequence, detector=path)

        def extract(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
            small = resize(image, found.scale)
            background = found.start.background[: small.shape[0], : small.shape[1]]  # less padding
            return cv2.resize(np.asarray(_hidden_layer(found.weights, small, background)), size)

        return extract

    return for_sequence


def colours(sequence: Sequence) -> Extractor:
    """Each cell's mean red, green and blue."""
    return lambda image, size: cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def contrast(sequence: Sequence) -> Extractor:
    """One map: the standard deviation of the grey level in the 16 px square round each cell."""

    def extract(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)
        mean, square = (cv2.blur(each, (_CONTRAST_SIDE,) * 2) for each in (grey, grey**2))
        return np.sqrt(cv2.resize(square - mean**2, size).clip(0))[..., None]

    return extract


def noise(sequence: Sequence) -> Extractor:
    """24 maps of fresh noise, which say nothing of the frame."""
    random = np.random.default_rng(0)
    return lambda image, size: random.integers(256, size=(*size[::-1], 24), dtype=np.uint8)


def information(
    spec: Spec, binned: UInt8[np.ndarray, "rows columns features"], boxes: pd.DataFrame, zoom: float
) -> list[float]:
    """For each true box, the mean mutual information of the features that Eq. 2 would choose.

    It is in bits, between the ellipse in the box and the rest of a SEF's window round it. `zoom`
    is the cells in a pixel. Maps that are constant are left out, and so are boxes that leave no
    cell to either side.
    """
    binned = binned[..., binned.min((0, 1)) < binned.max((0, 1))]
    reach, found = spec.window // 2, []
    for cx, cy, width, height, degrees in boxes[BOX].to_numpy() * [zoom, zoom, zoom, zoom, 1]:
        top, left = max(int(cy) - reach, 0), max(int(cx) - reach, 0)
        window = binned[top : max(int(cy) + reach + 1, 0), left : max(int(cx) + reach + 1, 0)]
        y, x = np.indices(window.shape[:2]) + 0.5
        places = (x + left - cx + 1j * (y + top - cy)) * np.exp(-1j * np.radians(degrees))
        inside = np.hypot(places.real * height, places.imag * width) < width * height / 2
        if window.size and inside.any() and not inside.all():
            sides = (_histograms(window[cells], spec.bins) for cells in (inside, ~inside))
            best = np.sort(_mutual_information(*sides))[-spec.chosen_features :]
            found.append(float(best.mean()))
    return found


def _histograms(cells: UInt8[np.ndarray, "cells features"], bins: int) -> np.ndarray:
    return np.stack([np.bincount(each, minlength=bins) for each in cells.T]) / len(cells)


@jax.jit
def _mutual_information(*sides: Array) -> Array:
    return mutual_information(*(with_floor(side, Hparams().histogram_floor) for side in sides))


@functools.partial(jax.jit, compiler_options=LEAN)
def _hidden_layer(
    weights: network.Weights, image: Array, background: Array
) -> Float[Array, "rows columns features"]:
    height, width = image.shape[:2]
    seen, behind = (jnp.moveaxis(1.0 * each, -1, 0)[:, None] for each in (image, background))
    inputs = network.make_inputs(seen, behind, behind.mean(), weights.contrast)
    inputs = jnp.pad(inputs, [(0, 0), (0, -height % 16), (0, -width % 16), (0, 0)])
    hidden: Any = network.Detector().apply({"params": weights.params}, inputs)[1]
    return hidden[0, : height // network.STRIDE, : width // network.STRIDE]
