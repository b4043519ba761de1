"""Outlines from SAM, in crops at several zooms, prompted at what moves and what stands out."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import jax
import numpy as np

from trackjax.interface import LEAN
from trackjax.multi.examples.blobs import LEAST_AREA, MOST_SHARE
from trackjax.multi.examples.example import Example, cut_example
from trackjax.networks import sam as network

ZOOMS = (1.3, 2.3, 4, 8)
"""The frame's longer side over a crop's."""
_LEAST_CROP = 48
_SIDE = 256
_PROMPTS = (7, 2, 2)
"""At what moves, at what is brighter than the ground, and at what is darker."""
_BOXES = 7
"""Further prompts, which are the boxes of blobs."""
_PEAK_GRID = 48
"""Cells along a crop's side, on which its peaks are found."""
_embed, _segment = (jax.jit(f, compiler_options=LEAN) for f in (network.embed, network.segment))


class Opinion(NamedTuple):
    """What SAM said of an outline. It is all 0 for a blob."""

    quality: float = 0.0
    """The IoU that it predicts."""
    stability: float = 0.0
    """How little the mask changes with its threshold."""
    span: float = 0.0
    """The root of its area, over the crop's side."""
    reading: int = 0
    """Which of the three masks of a point it is, from 1."""
    boxed: bool = False
    """Whether its prompt was a box."""


def choose_crop(random: np.random.Generator, interest: np.ndarray, side: float) -> tuple:
    """The corner and side of a square round a place that is drawn by its `interest`."""
    odds = interest[::2, ::2].astype(float) ** 2 + 1e-9
    place = np.unravel_index(random.choice(odds.size, p=odds.ravel() / odds.sum()), odds.shape)
    return crop_round(2 * np.array(place[::-1]), side, interest.shape)


def crop_round(middle: np.ndarray, side: float, shape: tuple[int, ...]) -> tuple:
    """The corner and side of a square, as near to an x and y as a frame of that shape allows."""
    side = int(np.clip(side, _LEAST_CROP, max(*shape, _LEAST_CROP)))
    last = np.maximum(np.subtract(shape[::-1], side), 0)
    return tuple(np.clip(middle - side // 2, 0, last).astype(int).tolist()), side


def find_peaks(maps: list[np.ndarray], corner: tuple[int, int], side: int) -> np.ndarray:
    """The x and y of each map's highest peaks in a crop, as shares of its side."""
    window = np.s_[corner[1] : corner[1] + side, corner[0] : corner[0] + side]
    peaks = zip(maps, _PROMPTS, strict=True)
    return np.concatenate([_peaks(heights[window], side)[:most] for heights, most in peaks])


def outline_crop(
    sam: network.Params,
    sample: int,
    image: np.ndarray,
    points: np.ndarray,
    boxes: np.ndarray,
    corner: tuple[int, int],
    side: int,
) -> Iterator[tuple[Example, Opinion]]:
    """Three readings of each of the `points`, and one of the first `boxes` that suit the crop."""
    window = np.s_[corner[1] : corner[1] + side, corner[0] : corner[0] + side]
    boxes = (boxes.reshape(-1, 2, 2) - corner) / side
    suits = ((boxes >= 0) & (boxes <= 1)).all((1, 2)) & (np.ptp(boxes, 1).max(1) > 0.1)
    embedding = _embed(sam, _to_input(image[window], side))
    readings = [
        *_read(sam, embedding, points[:, None], [1], sum(_PROMPTS), [1, 2, 3]),
        *_read(sam, embedding, boxes[suits][:_BOXES], [2, 3], _BOXES, [0]),
    ]
    height, width = image[window].shape[:2]
    # Only the frame's own edge may cut an outline.
    limits = np.array([*corner, corner[0] + width, corner[1] + height])
    inner = limits != [0, 0, *image.shape[1::-1]]
    for logit, quality, reading in readings:
        outline = largest_part(sample, cv2.resize(logit, (side, side))[:height, :width] > 0, corner)
        if outline and not (inner & (limits == outline.bounds)).any():
            stability = (logit > 1).sum() / (logit > -1).sum()
            span = np.sqrt(outline.area) / side
            yield outline, Opinion(quality, stability, span, reading, reading == 0)


def _read(
    sam: network.Params,
    embedding: network.Embedding,
    prompts: np.ndarray,
    labels: list[int],
    room: int,
    readings: list[int],
) -> Iterator[tuple[np.ndarray, float, int]]:
    """Those masks of each prompt that leave most of the crop out. Prompts are padded to `room`."""
    if not len(prompts):
        return
    padded = np.resize(np.float32(prompts * _SIDE), (room, len(labels), 2))
    found = _segment(sam, embedding, padded, np.full((room, len(labels)), labels, np.int32))
    logits, qualities = jax.device_get(found)
    for prompt, reading in itertools.product(range(len(prompts)), readings):
        if (logits[prompt, reading] > 0).mean() < MOST_SHARE:
            yield logits[prompt, reading], qualities[prompt, reading], reading


def largest_part(sample: int, mask: np.ndarray, corner: tuple[int, int]) -> Example | None:
    """The mask's largest connected part, if that is most of it."""
    if not mask.any():
        return None
    whole = cut_example(sample, mask, corner)
    _, parts, stats, _ = cv2.connectedComponentsWithStats(whole.mask.view(np.uint8))
    areas = stats[1:, cv2.CC_STAT_AREA]
    if areas.max() < max(0.7 * areas.sum(), LEAST_AREA):
        return None
    return cut_example(sample, np.equal(parts, 1 + areas.argmax()), whole.corner)


def _to_input(image: np.ndarray, side: int) -> np.ndarray:
    low, high = np.percentile(image[::2, ::2], [0.1, 99.9])  # microscopes leave most levels unused
    levels = np.clip((np.arange(256) - low) * (255 / max(high - low, 30)), 0, 255)
    image = cv2.LUT(image, levels.astype(np.uint8))
    height, width = image.shape[:2]
    image = cv2.copyMakeBorder(image, 0, side - height, 0, side - width, cv2.BORDER_REPLICATE)
    method = cv2.INTER_AREA if side > _SIDE else cv2.INTER_CUBIC
    return cv2.resize(image, (_SIDE, _SIDE), interpolation=method)


def _peaks(heights: np.ndarray, side: int) -> np.ndarray:
    """The x and y of a map's peaks as shares of the crop's side, highest first."""
    zoom = _PEAK_GRID / side
    size = [max(round(zoom * each), 1) for each in heights.shape[::-1]]
    small = cv2.resize(heights.astype(np.float32), size, interpolation=cv2.INTER_AREA)
    small = cv2.GaussianBlur(small, (0, 0), 1)
    peaks = (small >= cv2.dilate(small, np.ones((5, 5)))) & (small > small.max() / 8)
    order = np.argsort(-small[peaks], kind="stable")
    return (np.argwhere(peaks)[order, ::-1] + 0.5) / _PEAK_GRID
