"""Whether the camera moves, and the samples as the first one's camera would have seen them."""

import functools
import itertools

import cv2
import jax
import numpy as np

from trackjax.errors import Unworkable
from trackjax.interface import LEAN
from trackjax.io.frames import resize
from trackjax.multi.detector.blocks import shown, to_canvas
from trackjax.multi.evidence import camera, registration

_SIDE, _BLOCKS = 320, 20
_LEAST_OVERLAP = 0.6
_MOST_MISFIT = 0.6
"""Of aligned samples' edges: 0 if they agree, and 1 if they are unrelated."""
_MOST_UNEXPLAINED = 0.6
"""The share of the flow that a camera's move may leave."""
_CALM = 1.5
"""Grey levels by which a typical block of a featureless ground may change between samples."""


class TravellingCamera(Unworkable):
    """No background describes the video."""

    def __init__(self) -> None:
        super().__init__(
            "the background does not hold still: the camera travels, zooms or pans fast, or most "
            "of the picture changes. Give a detector's output with --detections, or use `follow`"
        )


def camera_moves(samples: np.ndarray) -> bool:
    """Whether a shift explains any samples better than stillness does, across the whole frame."""
    greys = [cv2.GaussianBlur(_grey(sample), (0, 0), 1) for sample in samples]
    taper = cv2.createHanningWindow(greys[0].shape[::-1], cv2.CV_32F)
    pairs = [*itertools.pairwise(greys), *((greys[0], grey) for grey in greys[2::4])]
    # Two, because a crowd may drift together once.
    return sum(_shifted(first, second, taper) for first, second in pairs) >= 2


def has_landmarks(image: np.ndarray) -> bool:
    """Whether most of a scene has detail by which a camera's movement would show."""
    grey = _grey(image)
    detail = np.abs(cv2.GaussianBlur(grey, (0, 0), 1) - cv2.GaussianBlur(grey, (0, 0), 3))
    return bool(np.median(cv2.resize(detail, (_BLOCKS,) * 2, interpolation=cv2.INTER_AREA)) > 1)


def holds_still(samples: np.ndarray, valid: np.ndarray | None) -> bool:
    """Whether the first sample's edges are in the same places in most of the others.

    A featureless ground has only noise for edges, so it need only keep its brightness.
    """
    first, misfits = _detail(samples[0]), []
    coarse = np.stack(
        [cv2.resize(_grey(s), (_BLOCKS,) * 2, None, 0, 0, cv2.INTER_AREA) for s in samples]
    )
    coarse -= np.median(coarse, (1, 2), keepdims=True)
    if (
        not has_landmarks(samples[0])
        and np.median(np.abs(np.diff(coarse, axis=0, prepend=coarse[:1]))) < _CALM
    ):
        return True
    for index in range(1, len(samples), 3):
        detail = _detail(samples[index])
        shown = (
            True if valid is None else cv2.resize(valid[index].view(np.uint8), first.shape[::-1])
        )
        misfits.append(
            ((detail - first) ** 2 * shown).sum() / ((detail**2 + first**2 + 1) * shown).sum()
        )
    return not misfits or bool(np.median(misfits) < _MOST_MISFIT)


def flows_as_one(samples: np.ndarray) -> bool:
    """Whether one zoom, turn and shift explains most of the flow, unlike that of a dense swarm."""
    greys, explained = [_grey(sample).astype(np.uint8) for sample in samples], []
    for first, second in zip(greys[::3], greys[1::3], strict=False):
        corners = cv2.goodFeaturesToTrack(first, 200, 0.01, 8)
        if corners is not None and len(corners) > 20:
            moved = cv2.calcOpticalFlowPyrLK(first, second, corners, corners.copy())[0]
            matrix = cv2.estimateAffinePartial2D(corners, moved, method=cv2.LMEDS)[0]
            fitted = corners if matrix is None else cv2.transform(corners, matrix)
            left, flow = (np.median(np.abs(moved - each).sum(-1)) for each in (fitted, corners))
            explained.append(left < _MOST_UNEXPLAINED * flow)
    return 2 * sum(explained) > len(explained)


def align_samples(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The samples on the first one's pixels, until one has panned off.

    Also gives where they are valid, and the x and y that take each one's middle back.
    """
    reference, (height, width) = _detail(samples[0]), samples.shape[1:3]
    zoom = np.array([width / reference.shape[1], height / len(reference), 1])
    pose, images, valid = np.zeros(3, np.float32), [samples[0]], [np.ones((height, width), bool)]
    backwards, shifts = cv2.WARP_INVERSE_MAP, [np.zeros(2)]
    size = np.array(reference.shape[::-1], np.int32)
    for sample in samples[1:]:
        pose, small = _locate(to_canvas(_detail(sample)), to_canvas(reference), pose, size)
        matrix = np.asarray(small, float) * zoom[:2, None] / zoom
        image, visible = (
            cv2.warpAffine(each, matrix, (width, height), None, method | backwards, border)
            for each, method, border in [
                (sample, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE),
                (valid[0].view(np.uint8), cv2.INTER_NEAREST, cv2.BORDER_CONSTANT),
            ]
        )
        if visible.mean() < _LEAST_OVERLAP:
            break
        images.append(image)
        valid.append(visible > 0)
        shifts.append((matrix - np.eye(2, 3)) @ [width / 2, height / 2, 1])
    return np.stack(images), np.stack(valid), np.stack(shifts)


@functools.partial(jax.jit, compiler_options=LEAN)
def _locate(
    image: jax.Array, reference: jax.Array, guess: jax.Array, size: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The pose, and the same as a matrix."""
    pose = camera.locate(image, reference, shown(reference.shape, size), guess[None], size)
    return pose, registration.as_matrix(pose, image.shape)


def _grey(image: np.ndarray) -> np.ndarray:
    image = resize(image, min(_SIDE / max(image.shape), 1))
    return cv2.transform(image.astype(np.float32), np.full((1, 3), 1 / 3))


def _detail(image: np.ndarray) -> np.ndarray:
    """Edges with their strength capped, or a bold object in the first sample would be followed."""
    grey = _grey(image)
    detail = cv2.GaussianBlur(grey, (0, 0), 1) - cv2.GaussianBlur(grey, (0, 0), 4)
    cap = np.quantile(np.abs(detail), 0.7) + 0.1
    return (20 * np.tanh(detail / cap)).astype(np.float32)


def _shifted(first: np.ndarray, second: np.ndarray, taper: np.ndarray) -> bool:
    # Square roots of the edges, so that a few bright objects cannot outvote a faint background.
    first, second = (cv2.Laplacian(grey, cv2.CV_32F) for grey in (first, second))
    first, second = (np.sign(edges) * np.sqrt(np.abs(edges)) for edges in (first, second))
    (x, y), _ = cv2.phaseCorrelate(first.copy(), second.copy(), taper)
    if not np.hypot(x, y) > 0.5:
        return False
    move = np.array([[1, 0, round(x)], [0, 1, round(y)]], np.float32)
    moved = cv2.warpAffine(first, move, first.shape[::-1], borderMode=cv2.BORDER_REFLECT)
    still, shifted = (
        cv2.resize((each - second) ** 2, (_BLOCKS, _BLOCKS), interpolation=cv2.INTER_AREA)
        for each in (first, moved)
    )
    better, worse = (shifted < 0.75 * still).mean(), (still < 0.75 * shifted).mean()
    return bool(better > 0.5 and better > 3 * worse)
