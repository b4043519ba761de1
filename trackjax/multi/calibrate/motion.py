"""Whether the camera moves, and the samples as the first one's camera would have seen them."""

import itertools

import cv2
import jax
import numpy as np

from trackjax.multi import camera

_BLOCKS = 20
_LEAST_OVERLAP = 0.6

_locate, _align = jax.jit(camera.locate), jax.jit(camera.align)


def camera_moves(samples: np.ndarray) -> bool:
    """Whether a shift explains any samples better than stillness does, across the whole frame."""
    greys = [cv2.GaussianBlur(_grey(sample), (0, 0), 1) for sample in samples]
    taper = cv2.createHanningWindow(greys[0].shape[::-1], cv2.CV_32F)
    pairs = [*itertools.pairwise(greys), *((greys[0], grey) for grey in greys[2::4])]
    # Two, because a crowd may drift together once.
    return sum(_shifted(first, second, taper) for first, second in pairs) >= 2


def has_landmarks(image: np.ndarray, noise: float) -> bool:
    """Whether most of an empty scene has detail by which a camera's movement would show."""
    grey = _grey(image)
    detail = np.abs(cv2.GaussianBlur(grey, (0, 0), 1) - cv2.GaussianBlur(grey, (0, 0), 3))
    blocks = cv2.resize(detail, (_BLOCKS, _BLOCKS), interpolation=cv2.INTER_AREA)
    return bool(np.median(blocks) > max(noise / 2, 1))


def align_samples(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The samples on the first one's pixels, and where they are valid, until one has panned off."""
    reference = _detail(samples[0])
    everywhere = np.ones(reference.shape, bool)
    pose, images, valid = np.zeros(3, np.float32), [samples[0]], [everywhere]
    for sample in samples[1:]:
        pose = _locate(_detail(sample), reference, everywhere, pose)
        image, visible = jax.device_get(_align(np.moveaxis(sample, 2, 0).astype(np.float32), pose))
        if visible.mean() < _LEAST_OVERLAP:
            break
        images.append(np.moveaxis(image, 0, 2).round().astype(np.uint8))
        valid.append(visible)
    return np.stack(images), np.stack(valid)


def _grey(image: np.ndarray) -> np.ndarray:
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
