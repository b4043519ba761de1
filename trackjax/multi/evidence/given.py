"""Evidence from a user's own detections: boxes, points or label images."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import Array, Float, Int, UInt8

from trackjax.multi.evidence import flow
from trackjax.multi.evidence.record import Detections, Evidence

_LEAST_SCORE = 1e-3
"""A score of 0 marks padding, so a user's is raised to this."""


class Given(NamedTuple):
    """A frame and the user's detections in it, at the working resolution."""

    image: UInt8[Array, "height width 3"]
    labels: Int[Array, "height width"]
    detections: Detections


def from_boxes(
    image: np.ndarray, bounds: Float[np.ndarray, "found 4"], scores: np.ndarray, count: int
) -> Given:
    """Each object is the ellipse in its box. One that ends lower in the picture is in front."""
    order = np.argsort(-scores, kind="stable")
    bounds, labels = bounds[order], np.zeros(image.shape[:2], np.int32)
    centres, halves = (bounds[:, :2] + bounds[:, 2:]) / 2, (bounds[:, 2:] - bounds[:, :2]) / 2
    for index in np.argsort(bounds[:, 3], kind="stable"):
        corners = np.r_[np.floor(bounds[index, :2]), np.ceil(bounds[index, 2:])]
        left, top, right, bottom = np.clip(corners, 0, labels.shape[::-1] * 2).astype(int)
        (x, y), (wide, high) = centres[index] - 0.5, np.maximum(halves[index], 0.75)
        rows, columns = np.ogrid[top:bottom, left:right]
        inside = ((columns - x) / wide) ** 2 + ((rows - y) / high) ** 2 <= 1
        labels[top:bottom, left:right][inside] = index + 1
    covariances = (halves / 2)[..., None] ** 2 * np.eye(2)
    found = Detections(scores[order], bounds, centres, covariances, np.pi * halves.prod(1))
    return Given(image, labels, _padded(found, count))


def from_labels(image: np.ndarray, labels: Int[np.ndarray, "height width"], count: int) -> Given:
    """Each value other than 0 is one object. The values themselves mean nothing."""
    rows, columns = np.nonzero(labels)
    index = np.unique(labels[rows, columns], return_inverse=True)[1]
    labels = np.zeros(labels.shape, np.int32)
    labels[rows, columns] = index + 1
    area = np.bincount(index)

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(index, values) / area

    centres = np.c_[mean(columns), mean(rows)]
    x, y = (np.c_[columns, rows] - centres[index]).T
    covariances = np.c_[mean(x * x), mean(x * y), mean(x * y), mean(y * y)].reshape(-1, 2, 2)
    spans = scipy.ndimage.find_objects(labels)
    bounds = np.reshape([(x.start, y.start, x.stop, y.stop) for y, x in spans], (-1, 4))
    found = Detections(np.ones(len(area)), bounds, centres + 0.5, covariances, area)
    return Given(image, labels, _padded(found, count))


def _padded(found: Detections, count: int) -> Detections:
    def pad(values: np.ndarray) -> np.ndarray:
        padding = np.zeros((count - len(values), *values.shape[1:]))
        return np.concatenate([values, padding], dtype=np.float32)

    return jax.tree.map(pad, found._replace(score=np.maximum(found.score, _LEAST_SCORE)))


def init(given: Given) -> flow.Thumbnail:
    """The state before any frame. Nothing in it is free of objects, so it implies no move."""
    return jnp.zeros_like(flow.thumbnail(given.image, 1.0 * (given.labels > 0)))


def observe(last: flow.Thumbnail, given: Given) -> tuple[flow.Thumbnail, Evidence]:
    """Adds the camera's motion, which is estimated from the pixels that no object covers."""
    foreground = 1.0 * (given.labels > 0)
    now = flow.thumbnail(given.image, foreground)
    motion = flow.camera_motion(last, now, foreground.shape)
    usable = jnp.bool_(True)
    return now, Evidence(given.image, foreground, given.labels, given.detections, motion, usable)
