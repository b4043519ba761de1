"""Outlines from SAM, prompted where the samples differ from the background."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import cv2
import jax
import numpy as np

from trackjax.interface import LEAN
from trackjax.multi.calibrate.background import Background
from trackjax.multi.calibrate.material import Example, cut_example
from trackjax.networks import sam as network

_SIDE, _PROMPTS = 384, 10
_SPAN = 7
"""A crop's side, in typical blob sizes."""
_embed, _segment = (jax.jit(f, compiler_options=LEAN) for f in (network.embed, network.segment))


class Outline(NamedTuple):
    example: Example
    quality: float
    """The IoU that SAM predicts."""
    stability: float
    """How little the mask changes with its threshold."""


def outline_crops(
    sam: Any, background: Background, blobs: list[Example], size: float, crops: int, seed: int
) -> Iterator[list[Outline]]:
    """The outlines in each crop. Crops are round blobs of typical size, in different samples."""
    random, (height, width) = np.random.default_rng(seed), background.image.shape[:2]
    side = int(np.clip(_SPAN * size, 48, max(height, width)))
    boxes = np.array([[blob.corner, np.add(blob.corner, blob.mask.shape[::-1])] for blob in blobs])
    sizes = np.sqrt([blob.area for blob in blobs])
    odds = odds_of_size = np.exp(-2 * np.log(sizes / size) ** 2) + 1e-9
    samples = np.array([blob.sample for blob in blobs])
    last_corner = np.maximum([width - side, height - side], 0)
    for _ in range(crops):
        blob = blobs[random.choice(len(blobs), p=odds / odds.sum())]
        odds = odds * np.where(np.abs(samples - blob.sample) <= 1, 0.01, 1)
        corner = np.clip(blob.moments()[0] - side / 2, 0, last_corner)
        near = (samples == blob.sample) & (odds_of_size > 0.05)
        near &= (boxes[:, 0] >= corner - 1).all(1) & (boxes[:, 1] <= corner + side).all(1)
        prompts = boxes[near][:_PROMPTS]
        yield _outline(sam, background, blob.sample, prompts, corner.astype(int), side, size)


def _outline(
    sam: Any,
    background: Background,
    sample: int,
    boxes: np.ndarray,
    corner: np.ndarray,
    side: int,
    size: float,
) -> list[Outline]:
    window = np.s_[sample, corner[1] : corner[1] + side, corner[0] : corner[0] + side]
    image, zoom = background.samples[window], _SIDE / side
    points = _prompts(background.differences[window] * background.foreground[window], size)
    if not len(points):
        return []
    height, width = image.shape[:2]
    low, high = np.percentile(image[::2, ::2], [0.1, 99.8])  # microscopes leave most levels unused
    image = np.clip((image - low) * (255 / max(high - low, 30)), 0, 255).astype(np.uint8)
    image = cv2.copyMakeBorder(image, 0, side - height, 0, side - width, cv2.BORDER_REPLICATE)
    method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
    embedding = _embed(sam, cv2.resize(image, (_SIDE, _SIDE), interpolation=method))
    logits, qualities = [], []
    for prompts, labels in [(points[:, None], [1]), (boxes - corner, [2, 3])]:
        padded = np.resize(np.float32(prompts * zoom), (_PROMPTS, len(labels), 2))
        found = _segment(sam, embedding, padded, np.full((_PROMPTS, len(labels)), labels, "i4"))
        logits += list(np.asarray(found[0])[: len(prompts)].reshape(-1, _SIDE // 4, _SIDE // 4))
        qualities += list(np.asarray(found[1])[: len(prompts)].ravel())
    outlines = []
    for logit, quality in zip(logits, qualities, strict=True):
        stability = (logit > 1).sum() / max((logit > -1).sum(), 1)
        mask = (cv2.resize(logit, (side, side))[:height, :width] > 0).view(np.uint8)
        count, parts, stats, _ = cv2.connectedComponentsWithStats(mask)
        if count > 1 and (areas := stats[1:, 4]).max() > max(0.8 * areas.sum(), 8):
            largest = np.equal(parts, 1 + areas.argmax())
            example = cut_example(sample, largest, tuple(corner.tolist()))
            rows, columns = example.window
            inside = min(columns.start - corner[0], rows.start - corner[1]) > 0
            inside &= columns.stop - corner[0] < width and rows.stop - corner[1] < height
            outlines += [Outline(example, float(quality), float(stability))] * bool(inside)
    return outlines


def _prompts(differences: np.ndarray, size: float) -> np.ndarray:
    """The x and y of the highest peaks of the blurred difference, half an object apart."""
    zoom = min(8 / size, 1)
    roots = np.sqrt(differences, dtype=np.float32)
    small = cv2.resize(roots, None, None, zoom, zoom, cv2.INTER_AREA)
    small = cv2.GaussianBlur(small, (0, 0), 1.2)
    peaks = (small >= cv2.dilate(small, np.ones((7, 7)))) & (small > 0.25 * small.max())
    order = np.argsort(-small[peaks], kind="stable")[:_PROMPTS]
    return (np.argwhere(peaks)[order, ::-1] + 0.5) / zoom
