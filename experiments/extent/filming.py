"""Filming a posed scene badly, and cutting from it the patches that a tracker would."""

from typing import NamedTuple

import cv2
import jax
import numpy as np

from experiments.extent.drift import log_uniform
from experiments.extent.things import SIDE, SIZE, View
from trackjax.io.training_videos import cut_patch
from trackjax.single.features import pixel_step
from trackjax.single.settings import Hparams

PATCH = 97
_pixel_step = jax.jit(lambda box: pixel_step(Hparams(), box))


class Example(NamedTuple):
    """Boxes are in the patch's pixels, from its centre."""

    patch: np.ndarray
    rough: np.ndarray
    """Where the tracker might think that the target is. It is right in the first pose."""
    box: np.ndarray
    mask: np.ndarray
    """Of what shows of the target. It is blank if that is not known."""
    visible: float
    """The share of the target that shows."""


def tint(random: np.random.Generator) -> np.ndarray:
    """A matrix that changes colours, contrast and brightness."""
    matrix = np.eye(3)
    if random.random() < 0.5:
        matrix = matrix[random.permutation(3)] + random.normal(0, 0.08, (3, 3))
    saturation = 0 if random.random() < 0.08 else np.exp(random.normal(0.1, 0.4))
    gain = np.exp(random.normal(-0.1, 0.25)) * (-1 if random.random() < 0.07 else 1)
    matrix = gain * (saturation * matrix + (1 - saturation) * matrix.mean(0))
    return np.c_[matrix, 115 * (1 - matrix.sum(1)) + random.normal(0, 15)]


def film(random: np.random.Generator, views: list[View], visible: list[float]) -> list[Example]:
    """Each pose's patch. The target may be tiny, blurred, compressed and noisy."""
    colours, blur, noise = tint(random), 2.5 * random.random() ** 3, random.uniform(0, 3)
    zoom = log_uniform(random, 8, 40) / SIZE if random.random() < 0.35 else 1
    quality = int(random.integers(25, 90)) if random.random() < 0.4 else None
    examples = []
    for pose, view in enumerate(views):
        light = colours * np.exp(random.normal(0, 0.1)) + random.normal(0, 0.01, colours.shape)
        side = round(SIDE * np.clip(zoom * np.exp(random.normal(0, 0.3)), 0.12, 1))
        image = cv2.transform(_blurred(random, view.image, blur, side), light)
        if quality:
            _, jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])
            image = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
        box = np.r_[view.box[:2], np.maximum(view.box[2:], 5)]
        rough = _wrong_box(random, box) if pose else box
        example = _cut(random, image, view.mask, rough, box)
        grain = noise * random.standard_normal((PATCH, PATCH, 1), np.float32)
        patch = (example.patch + grain).clip(0, 255).astype(np.uint8)
        examples.append(example._replace(patch=patch, visible=visible[pose]))
    return examples


def _blurred(random: np.random.Generator, image: np.ndarray, blur: float, side: int) -> np.ndarray:
    """Out of focus or smeared by motion, and shrunk to `side` pixels."""
    if random.random() < 0.1:
        streak, (x, y) = np.zeros((15, 15), np.float32), random.integers(15, size=2).tolist()
        cv2.line(streak, (x, y), (14 - x, 14 - y), [1])
        image = cv2.filter2D(image, -1, streak / streak.sum())
    sigma = np.hypot(blur * random.uniform(0.6, 1.4), max(0.5, 0.35 * SIDE / side))
    return cv2.resize(cv2.GaussianBlur(image, (0, 0), sigma), (side, side))


def _wrong_box(random: np.random.Generator, box: np.ndarray) -> np.ndarray:
    """As often too large as too small, since any leaning adds up over a video's frames."""
    spread, size = log_uniform(random, 0.04, 0.33), box[2:]
    growth = spread * (random.normal(0, 1) + random.normal(0, 1, 2))
    # A thin box errs by more than its own width suggests.
    move = 0.6 * spread * random.normal(0, 1, 2) * np.sqrt(size * np.sqrt(size.prod()))
    if random.random() < 0.25:  # one side has slid onto a part, or out round a neighbour
        axis, slide = random.integers(2), random.uniform(-0.6, 0.6)
        growth[axis] += slide
        move[axis] += random.choice([-0.5, 0.5]) * np.expm1(slide) * size[axis]
    return np.r_[box[:2] + move, size * np.exp(growth.clip(-0.8, 0.8))]


def _cut(
    random: np.random.Generator,
    image: np.ndarray,
    mask: np.ndarray,
    rough: np.ndarray,
    box: np.ndarray,
) -> Example:
    """The image may have been shrunk. The mask and the boxes are as they were in the view."""
    zoom = len(image) / SIDE
    step = np.asarray(_pixel_step(zoom * rough), float) / zoom * np.exp(random.normal(0, 0.04, 2))
    region = np.r_[rough[:2] + step * random.uniform(-8, 8, 2), step * PATCH]
    rough, box = (
        np.r_[each[:2] - region[:2], each[2:]] / np.tile(step, 2) for each in (rough, box)
    )
    return Example(
        cut_patch(image, zoom * region, PATCH), rough, box, cut_patch(mask, region, PATCH), 1
    )
