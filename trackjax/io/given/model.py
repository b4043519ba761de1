"""A user's own model, as a function from an image to boxes with scores, or to a label image."""

import collections
import threading
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy

from trackjax.errors import InputError
from trackjax.io.frames import SourceFrame
from trackjax.io.given.detections import Detections, Found, Kind, measure_labels
from trackjax.io.given.label_images import LabelImages

_FORMS = "rows of left, top, right, bottom and score, a pair of boxes and scores, or a label image"
_NOTHING = Found(np.zeros((0, 4)), np.zeros((0, 2)), np.zeros(0), np.zeros(0, int), np.zeros(0))


class Model:
    """Runs the function once on each of the `frames`, when that frame or a later one is asked for.

    It keeps the label images compressed: all of them, or only the latest `remembered`.
    """

    def __init__(
        self,
        function: Callable[[np.ndarray], Any],
        frames: Iterator[SourceFrame],
        shape: tuple[int, int],
        remembered: int | None = None,
    ) -> None:
        self._function, self._frames, self._shape = function, frames, shape
        self._found: dict[int, Found] = {}
        self._images: collections.OrderedDict[int, bytes] = collections.OrderedDict()
        self._remembered, self._lock = remembered, threading.Lock()
        self.kind: Kind | None = None
        """What the function gives, once it has found something."""

    def __getitem__(self, index: int) -> Found:
        with self._lock:
            while index not in self._found:
                self.run(next(self._frames))
        return self._found[index]

    def label_image(self, index: int) -> np.ndarray:
        """The label image of the source's frame of that number."""
        if not len(self[index].labels):
            return np.zeros(self._shape, np.int32)
        return np.frombuffer(zlib.decompress(self._images[index]), np.int32).reshape(self._shape)

    def run(self, frame: SourceFrame) -> Found:
        """Detects in one frame."""
        where = f"in frame {frame.index}, the function in `detections` gave"
        result = _as_array(self._function(frame.image.copy()), where)
        kind: Kind = "labels" if result.shape == self._shape else "boxes"
        if kind == "labels":
            labels = _as_labels(result, where)
            found = measure_labels(labels)
            self._images[frame.index] = zlib.compress(labels.tobytes(), 1)
            if self._remembered and len(self._images) > self._remembered:
                self._images.popitem(last=False)
        else:
            found = _as_boxes(result, self._shape, where) if result.size else _NOTHING
        if len(found.scores):
            if self.kind not in (None, kind):
                raise InputError(f"{where} {kind}, after {self.kind} in earlier frames")
            self.kind = kind
        self._found[frame.index] = found
        return found

    def so_far(self) -> Detections:
        """All that it has found."""
        if self.kind is None:
            raise InputError("the function in `detections` found nothing in any frame")
        frames = np.repeat(list(self._found), [len(each.scores) for each in self._found.values()])
        found = Found(*map(np.concatenate, zip(*self._found.values(), strict=True)))
        images = LabelImages("the function's labels", max(self._found) + 1, self.label_image)
        return Detections(self.kind, frames, found, images if self.kind == "labels" else None)


def _as_array(result: Any, where: str) -> np.ndarray:
    try:
        if isinstance(result, tuple) and len(result) == 2 and np.ndim(result[1]) == 1:
            return np.column_stack([np.reshape(result[0], (-1, 4)), result[1]]).astype(float)
        array = np.asarray([] if result is None else result)
        if array.dtype.kind in "biuf":
            return array
    except (TypeError, ValueError):
        pass
    raise InputError(f"{where} a {type(result).__name__} that is not {_FORMS}")


def _as_labels(image: np.ndarray, where: str) -> np.ndarray:
    if image.dtype == bool:
        return scipy.ndimage.label(image)[0].astype(np.int32)
    if not ((image >= 0) & (image < 2**31) & (image == np.floor(image))).all():
        raise InputError(f"{where} an image that is not of whole numbers from 0")
    return image.astype(np.int32)


def _as_boxes(rows: np.ndarray, shape: tuple[int, int], where: str) -> Found:
    """A sixth column, such as YOLO's class, is ignored. Boxes with no area are left out."""
    if rows.ndim != 2 or not 4 <= rows.shape[1] <= 6:
        raise InputError(f"{where} an array {rows.shape}, not {_FORMS} {shape}")
    boxes = rows[:, :4].astype(float)
    scores = rows[:, 4].astype(float) if rows.shape[1] > 4 else np.ones(len(rows))
    sizes = boxes[:, 2:] - boxes[:, :2]
    if not np.isfinite(boxes).all() or (sizes < 0).any():
        raise InputError(f"{where} a box that is not left, top, right and bottom")
    if boxes.max() <= 1 and (sizes < 1).all() and sizes.all():
        raise InputError(f"{where} fractions of the picture, not pixels")
    if not ((scores >= 0) & (scores <= 1)).all():
        raise InputError(f"{where} a score that is not from 0 to 1")
    centres, labels = boxes[:, :2] + sizes / 2, np.zeros(len(rows), int)
    found = Found(boxes, centres, scores, labels, sizes.prod(1))
    return Found(*(part[found.areas > 0] for part in found))
