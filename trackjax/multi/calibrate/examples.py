"""Choosing, among outlines, those that are whole single objects."""

import itertools

import cv2
import numpy as np
from tqdm import tqdm

from trackjax.io.sam import load_sam
from trackjax.multi.calibrate.background import Background, difference, sharpness
from trackjax.multi.calibrate.blobs import other_kinds, typical_size
from trackjax.multi.calibrate.material import Example, cut_example
from trackjax.multi.calibrate.outlines import Outline, outline_crops
from trackjax.multi.settings import Spec
from trackjax.networks.sam import Params

_CUE_WEIGHTS = np.array([0.2, 0.1, 0.2, -0.15, 0.05, 0.08])
"""Of quality, stability, the shares of the inside and of the surround that differ, the outline's
sharpness, and the log of the size: a whole is preferred to its parts."""
_SHAPE_WEIGHTS = np.array([0.25, 0.4, 1.0])
"""Of the squared distances from the usual example in log size, log elongation and log fill."""
_GROUP_WEIGHT = 3.0
"""Of being both larger and less compact than others."""
_FIRST_SIZE_WEIGHT = 0.08
_MARGIN = 0.12
"""How far below the best tenth an example may rank."""
_MOST_BLOBS = 400


def find_examples(
    spec: Spec, background: Background, blobs: list[Example], length: float | None, seed: int
) -> list[Example]:
    """The best outlines of the blobs' objects, whose `length` the user may know."""
    if not blobs:
        return []
    sam = load_sam() if spec.outlines == "sam" else None
    if length:
        return _find_kind(sam, spec.crops, background, blobs, 0.6 * length, length, seed)
    found = _find_kind(sam, spec.crops, background, blobs, size := typical_size(blobs), None, seed)
    share = len(found) // 3 + 2  # for each other kind, however rare or common it is
    for kind in other_kinds(background, blobs, size):
        length = float(np.median([blob.length for blob in kind]))
        more = _find_kind(
            sam, spec.crops // 3 + 1, background, kind, typical_size(kind), length, seed
        )
        found += list(itertools.islice(itertools.cycle(more), share))
    return found


def _find_kind(
    sam: Params | None,
    most_crops: int,
    background: Background,
    blobs: list[Example],
    size: float,
    length: float | None,
    seed: int,
) -> list[Example]:
    def fitting(outlines: list[Outline]) -> list[Outline]:
        return [o for o in outlines if not length or 0.6 < o.example.length / length < 1.5]

    if sam:
        count = min(most_crops, 2 * len(blobs))
        crops = outline_crops(sam, background, blobs, size, count, seed)
        shown = tqdm(crops, "outlining", count, unit="crop", disable=None, leave=False)
        if chosen := choose_examples(background, fitting([o for c in shown for o in c]), size):
            return chosen
    # Those that the frame's edge cuts serve only if there are no others.
    blobs = [blob for blob in blobs if blob.is_inside(background.image.shape)] or blobs
    outlines = [Outline(blob, 1, 1) for blob in blobs[:: len(blobs) // _MOST_BLOBS + 1]]
    return choose_examples(background, fitting(outlines) or outlines, size)


def marked_examples(background: Background, boxes: np.ndarray, sample: int) -> list[Example]:
    """What differs from the background in each of the user's boxes, or else the oval in it."""
    marked = []
    for rows, columns in box_windows(boxes, background.image.shape):
        apart = difference(background.samples[sample], background.image)[rows, columns]
        mask = apart > max(0.25 * np.quantile(apart, 0.9), background.noise)
        if mask.mean() < 0.3:
            y, x = ((np.arange(side) + 0.5) * 2 / side - 1 for side in mask.shape)
            mask = np.hypot(y[:, None], x) < 1
        marked.append(cut_example(sample, mask, (columns.start, rows.start)))
    return marked


def box_windows(boxes: np.ndarray, shape: tuple[int, ...]) -> list[tuple[slice, slice]]:
    """The pixels under each x, y, width and height: at least one."""
    starts = np.clip(np.floor(boxes[:, 1::-1]), 0, np.subtract(shape[:2], 1)).astype(int)
    stops = np.clip(np.ceil(boxes[:, 1::-1] + boxes[:, :1:-1]), starts + 1, shape[:2]).astype(int)
    return [np.s_[top:bottom, left:right] for top, left, bottom, right in np.c_[starts, stops]]


def choose_examples(background: Background, outlines: list[Outline], size: float) -> list[Example]:
    """The outlines that rank highest and do not overlap, best first.

    A first choice knows only the blobs' `size`. The second also asks for agreement with the first,
    which a coat or a pair of flies lacks.
    """
    outlines = [each for each in outlines if 0.25 < np.sqrt(each.example.area) / size < 4]
    cues = np.array([[*each[1:], *_cues(background, each.example)] for each in outlines])
    cues = cues.reshape(-1, len(_CUE_WEIGHTS))
    usable = (cues[:, 0] > 0.4) & (cues[:, 2] > 0.3) & (cues[:, 4] > 0)
    examples = [each.example for each, keep in zip(outlines, usable, strict=True) if keep]
    if not examples:
        return []
    merit, shapes = cues[usable] @ _CUE_WEIGHTS, np.array(list(map(_shape, examples)))
    first = _best(examples, merit - _FIRST_SIZE_WEIGHT * (shapes[:, 0] - np.log(size)) ** 2)
    # On plain ground a wrong outline is mostly a group, so the smaller ones are the guide.
    guides = shapes[sorted(first, key=lambda index: shapes[index, 0])]
    usual = np.median(guides[: len(guides) // 2 + 1] if background.plain else guides, 0)
    apart = np.minimum(shapes - usual, [np.inf, np.inf, 0])
    compact = np.quantile(guides[:, 2], 0.75)
    grouped = np.maximum(apart[:, 0], 0) * np.maximum(compact - shapes[:, 2], 0) * background.plain
    rank = merit - apart**2 @ _SHAPE_WEIGHTS - _GROUP_WEIGHT * grouped
    return [examples[index] for index in _best(examples, rank)]


def _shape(example: Example) -> np.ndarray:
    least, most = np.linalg.eigvalsh(example.moments()[1])
    return np.log([np.sqrt(example.area), np.sqrt(most / least), example.fill])


def _cues(background: Background, example: Example) -> tuple[float, ...]:
    size = np.sqrt(example.area)
    margin = int(0.2 * size) + 3
    window, mask = example.surroundings(margin, background.image.shape)
    away = cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 3)
    ring, edge = (away > 1.5 + 0.03 * size) & (away <= margin), mask ^ _eroded(mask) | (away == 1)
    differs = background.foreground[example.sample][window]
    seen, behind = (
        sharpness(image[window])[edge].sum() + edge.sum() + 1
        for image in (background.samples[example.sample], background.image)
    )
    inside, surround = differs[mask].mean(), differs[ring].sum() / (ring.sum() + 1)
    return inside, surround, np.log(seen / behind), np.log(size)


def _eroded(mask: np.ndarray) -> np.ndarray:
    return cv2.erode(mask.view(np.uint8), np.ones((3, 3), np.uint8)).astype(bool)


def _best(examples: list[Example], rank: np.ndarray) -> np.ndarray:
    """The high-ranking examples, best first, that share little with a better one."""
    taken: dict[int, set[int]] = {}
    kept = []
    for index in np.argsort(-rank, kind="stable"):
        example = examples[index]
        pixels = set(((np.argwhere(example.mask) + example.corner[::-1]) @ [1 << 16, 1]).tolist())
        if len(pixels & (held := taken.setdefault(example.sample, set()))) < 0.15 * len(pixels):
            held |= pixels
            kept.append(index)
    return np.array(kept)[rank[kept] >= np.quantile(rank[kept], 0.9) - _MARGIN]
