"""Evidence from a user's own detections: boxes, points or label images."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import Array, Float, Int, UInt8

from trackjax.multi.detector.blocks import Size, to_canvas
from trackjax.multi.evidence import flow
from trackjax.multi.evidence.record import Detections, Evidence
from trackjax.multi.subtrackers.bodies import PIXEL_VARIANCE

_LEAST_SCORE = 1e-3
"""A score of 0 marks padding, so a user's is raised to this."""


class Given(NamedTuple):
    """A user's detections in one frame, at the working resolution."""

    labels: Int[Array | np.ndarray, "height width"]
    detections: Detections
    size: Size | None = None
    """The frame's width and height, if it and the labels are padded to a canvas."""

    def on_canvas(self) -> "Given":
        labels = np.asarray(self.labels)
        size: Any = np.array(labels.shape[::-1], np.int32)
        return Given(to_canvas(labels), self.detections, size)


def best_first(scores: np.ndarray) -> np.ndarray:
    """The order in which a frame's boxes are labelled."""
    return np.argsort(-scores, kind="stable")


def from_boxes(
    bounds: Float[np.ndarray, "found 4"], scores: np.ndarray, shape: tuple[int, ...], count: int
) -> Given:
    """Each object is the ellipse in its box. One that ends lower in the picture is in front."""
    order = best_first(scores)
    bounds, labels = bounds[order], np.zeros(shape, np.int16)
    centres, halves = (bounds[:, :2] + bounds[:, 2:]) / 2, (bounds[:, 2:] - bounds[:, :2]) / 2
    corners = np.hstack([np.floor(bounds[:, :2]), np.ceil(bounds[:, 2:])])
    corners = np.clip(corners, 0, shape[::-1] * 2).astype(int).tolist()
    middles, reaches = (centres - 0.5).tolist(), np.maximum(halves, 0.75).tolist()
    for index in np.argsort(bounds[:, 3], kind="stable").tolist():
        left, top, right, bottom = corners[index]
        (x, y), (wide, high) = middles[index], reaches[index]
        across, down = (np.arange(left, right) - x) / wide, (np.arange(top, bottom) - y) / high
        labels[top:bottom, left:right][across**2 <= 1 - down[:, None] ** 2] = index + 1
    covariances = (halves / 2)[..., None] ** 2 * np.eye(2)
    found = _padded(count, scores[order], bounds, centres, covariances, np.pi * halves.prod(1))
    return Given(labels, found)


def renumber(labels: Int[np.ndarray, "height width"]) -> Int[np.ndarray, "height width"]:
    """The same masks, numbered from 1 in the order that rows meet them, whatever their values."""
    _, firsts, index = np.unique(labels[labels != 0], return_index=True, return_inverse=True)
    result = np.zeros(labels.shape, np.int32)
    result[labels != 0] = firsts.argsort().argsort()[index] + 1
    return result


def from_labels(
    labels: Int[np.ndarray, "rows columns"], shape: tuple[int, ...], count: int
) -> Given:
    """Measures `renumber`ed masks at their own resolution, and brings them to a frame's `shape`."""
    rows, columns = np.nonzero(labels)
    index, zoom = labels[rows, columns] - 1, np.divide(shape, labels.shape)[::-1]
    area = np.bincount(index)

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(index, values) / area

    centres = np.c_[mean(columns), mean(rows)]
    x, y = (np.c_[columns, rows] - centres[index]).T
    covariances = np.c_[mean(x * x), mean(x * y), mean(x * y), mean(y * y)].reshape(-1, 2, 2)
    spans = scipy.ndimage.find_objects(labels)
    bounds = np.reshape([(x.start, y.start, x.stop, y.stop) for y, x in spans], (-1, 4))
    covariances = (covariances + PIXEL_VARIANCE * np.eye(2)) * zoom * zoom[:, None]
    sized = bounds * np.tile(zoom, 2), (centres + 0.5) * zoom, covariances, area * zoom.prod()
    nearest = (
        ((np.arange(n) + 0.5) / z).astype(int) for n, z in zip(shape, zoom[::-1], strict=True)
    )
    return Given(labels[np.ix_(*nearest)], _padded(count, np.ones(len(area)), *sized))


def _padded(count: int, score: np.ndarray, *others: np.ndarray) -> Detections:
    def pad(values: np.ndarray) -> np.ndarray:
        padding = np.zeros((count - len(values), *values.shape[1:]))
        return np.concatenate([values, padding], dtype=np.float32)

    return Detections._make(map(pad, (np.maximum(score, _LEAST_SCORE), *others)))


def first_view(image: UInt8[Array, "height width 3"]) -> flow.Thumbnail:
    """Nothing in it is free of objects, so it implies no move of the camera."""
    view = jax.eval_shape(flow.thumbnail, image, jnp.zeros(image.shape[:2]), jnp.zeros((1, 4)))
    return jnp.zeros(view.shape)


def observe(
    moving_camera: bool, last: flow.Thumbnail, image: UInt8[Array, "height width 3"], given: Given
) -> tuple[flow.Thumbnail, Evidence]:
    """Adds the camera's motion, which is estimated from the ground away from the objects."""
    labels = jnp.asarray(given.labels)
    foreground, now, motion = 1.0 * (labels > 0), last, jnp.eye(2, 3)
    if moving_camera:
        now = flow.thumbnail(image, foreground, given.detections.bounds, given.size)
        motion = flow.camera_motion(last, now, foreground.shape, given.size)
    usable = jnp.bool_(True)
    return now, Evidence(
        image, foreground, labels, given.detections, motion, usable, size=given.size
    )
