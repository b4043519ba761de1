"""A tracker that is told its label images, so that only the measures are under test."""

import dataclasses
from typing import NamedTuple

import cv2
import jax.numpy as jnp
import numpy as np
from scipy import ndimage

from trackjax import tracker

SLOTS = 8


@dataclasses.dataclass(frozen=True)
class Spec:
    pass


class Hparams(NamedTuple):
    pass


def _boxes(labels):
    boxes = np.ones((SLOTS, 5), np.float32) * [1, 1, 1, 1, 0]
    for slot, found in enumerate(ndimage.find_objects(labels)):
        if found:
            y, x = found
            centre = (x.start + x.stop) / 2, (y.start + y.stop) / 2
            boxes[slot, :4] = *centre, x.stop - x.start, y.stop - y.start
    return boxes.astype(np.float32)


def _update(spec, hparams, weights, state, frame):
    (labels, boxes, parents), numbers = frame.extras, jnp.arange(1, SLOTS + 1)
    seen = (labels[..., None] == numbers).any((0, 1))
    return state, tracker.Output(
        boxes, jnp.ones(SLOTS), seen, numbers, labels=labels, parent=parents
    )


def told_of(labels, parents=None):
    """The preset "outlined", for a stack of label images and each label's parent."""
    if parents:
        parents = np.int32([parents.get(label, 0) for label in range(1, SLOTS + 1)])

    def calibrate(*_):
        return tracker.Calibration(extras=lambda n: (labels[n], _boxes(labels[n]), parents))

    plain = Spec(), Hparams(), lambda *_: jnp.zeros(()), _update
    return tracker.Tracker("track", "outlined", *plain, calibrate=calibrate)


def draw(image, label, place, length, breadth):
    """An ellipse that lies along x, whose centre is x + iy."""
    y, x = np.indices(image.shape) + 0.5
    inside = np.hypot((x - place.real) / length, (y - place.imag) / breadth) < 0.5
    image[inside & (image == 0)] = label


def pictures(labels):
    return np.stack([cv2.blur(np.uint8(200 - 150 * (each > 0)), (3, 3)) for each in labels])
