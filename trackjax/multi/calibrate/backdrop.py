"""The empty scene, its noise and its objects' contrast, from sampled frames."""

import dataclasses

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import scipy

from trackjax.multi import background
from trackjax.multi.settings import Hparams

LEAST_NOISE = 0.5
"""Rounding to whole grey levels leaves this much."""
_LEAST_CONTRAST = 6
"""In noise levels. Less would lower the threshold until noise was tracked."""
_FLICKER, _GUESSED_CONTRAST = 6, 60
"""In grey levels. Compression makes a still scene flicker by less than the first, so if nothing
changes by more, no object has moved yet. Objects are then taken to differ by the second."""
_SURVEY_CELL = 2


@dataclasses.dataclass(frozen=True)
class Backdrop:
    image: np.ndarray
    variance: np.ndarray
    noise: float
    contrast: float
    unrest: float
    """How much the typical neighbourhood changes, as a share of the contrast."""
    samples: np.ndarray
    """The samples, under the backdrop's lighting."""
    valid: np.ndarray

    def foregrounds(self, hparams: Hparams, cell: int = _SURVEY_CELL) -> np.ndarray:
        """Each sample's foreground, as the tracker would find it."""
        scene = (self.image, self.variance, self.contrast, cell)
        return (
            np.stack([_foreground(hparams, sample, *scene) for sample in self.samples]) & self.valid
        )

    def difference(self, image: np.ndarray) -> np.ndarray:
        """Each pixel's root mean square difference from the backdrop."""
        return _distance(image, self.image)


def estimate_backdrop(hparams: Hparams, samples: np.ndarray, valid: np.ndarray) -> Backdrop:
    """The median of the samples, with the objects that lingered in it taken out."""
    rough = _median(samples[:: -(-len(samples) // 9)], valid[:: -(-len(samples) // 9)])
    pairs = zip(samples, valid, strict=True)
    samples = np.stack([_relight(sample, rough, usable) for sample, usable in pairs])
    backdrop = _measure(_median(samples, valid), samples, valid)
    for _ in range(2):
        repaired = _repair_ghosts(hparams, backdrop)
        if np.array_equal(repaired, backdrop.image):
            break
        backdrop = _measure(repaired, samples, valid)
    lifted = _lift_lingerers(backdrop)
    return backdrop if lifted is backdrop.image else _measure(lifted, samples, valid)


def paint_out(backdrop: Backdrop, mask: np.ndarray) -> Backdrop:
    """The backdrop with the masked objects replaced by their surroundings."""
    image = cv2.inpaint(backdrop.image, mask.astype(np.uint8), 3, cv2.INPAINT_TELEA)
    return _measure(image, backdrop.samples, backdrop.valid)


def weighted_quantile(values: np.ndarray, weights: np.ndarray, share: float) -> float:
    """The value below which `share` of the weight lies."""
    return float(np.quantile(values, share, weights=weights, method="inverted_cdf"))


@jax.jit
def _relight(sample: jax.Array, backdrop: jax.Array, usable: jax.Array) -> jax.Array:
    image = background.match_light(_planes(sample), _planes(backdrop), usable, jnp.float32(2))
    return jnp.clip(image.round(), 0, 255).astype(jnp.uint8).transpose(1, 2, 0)


@jax.jit(static_argnames="cell")
def _foreground(
    hparams: Hparams,
    sample: jax.Array,
    image: jax.Array,
    variance: jax.Array,
    contrast: jax.Array,
    cell: int,
) -> jax.Array:
    changed = background.differs(hparams, _planes(sample), _planes(image), variance, contrast)
    return background.crowding(changed, cell) > hparams.vote


def _planes(image: jax.Array) -> jax.Array:
    return image.transpose(2, 0, 1).astype(jnp.float32)


def _distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    squares = np.square(cv2.absdiff(first, second), dtype=np.float32)
    return np.sqrt(cv2.transform(squares, np.full((1, 3), 1 / 3)))


def _median(values: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """The median over the first axis of the valid bytes, found a binary digit at a time."""
    valid = valid.reshape(valid.shape + (1,) * (values.ndim - valid.ndim))
    values = np.where(valid, values, 255) if not valid.all() else values
    rank, median = valid.sum(0, dtype=np.uint8) // 2, np.zeros(values.shape[1:], np.uint8)
    for digit in reversed(range(8)):
        trial = median | (1 << digit)
        median = np.where((values < trial).sum(0, dtype=np.uint8) <= rank, trial, median)
    return median


def _measure(image: np.ndarray, samples: np.ndarray, valid: np.ndarray) -> Backdrop:
    quarters = np.stack([cv2.convertScaleAbs(_distance(each, image), alpha=4) for each in samples])
    deviation = 1.3 * _median(quarters, valid).astype(np.float32) / 4
    watched = valid.sum(0) >= min(2, len(valid))
    noise = max(float(np.median(deviation[watched])), LEAST_NOISE) if watched.any() else LEAST_NOISE

    smooth = cv2.blur(image, (3, 3))
    changes = np.stack([_distance(cv2.blur(each, (3, 3)), smooth)[::2, ::2] for each in samples])
    changes *= valid[:, ::2, ::2]
    clear = changes[changes > 3 * noise]
    # Weighed by energy, so that a few real objects count for more than many faint specks.
    contrast = weighted_quantile(clear, clear**2, 0.5) if len(clear) else 20 * noise
    contrast = max(contrast, _LEAST_CONTRAST * noise)
    if contrast < _FLICKER:
        contrast = _GUESSED_CONTRAST

    restless = np.maximum(deviation, noise)
    restless[deviation > contrast / 3] = noise  # an object that sat there, not noise
    coarse = [
        cv2.resize(each, (48, 48), interpolation=cv2.INTER_AREA) for each in (image, *samples)
    ]
    places = [
        cv2.resize((each & watched).astype(np.float32), (48, 48), interpolation=cv2.INTER_AREA)
        > 0.99
        for each in valid
    ]
    moved = np.stack([_distance(each, coarse[0]) for each in coarse[1:]])[np.stack(places)]
    unrest = float(np.median(moved)) if len(moved) else 0.0
    return Backdrop(image, restless**2, noise, contrast, unrest / contrast, samples, valid)


def _sharpness(image: np.ndarray) -> np.ndarray:
    return cv2.morphologyEx(image, cv2.MORPH_GRADIENT, np.ones((3, 3))).sum(-1, dtype=np.float32)


def _repair_ghosts(hparams: Hparams, backdrop: Backdrop) -> np.ndarray:
    """Where a blob's outline is in the backdrop and not in the sample, the sample is the truth."""
    behind, square = _sharpness(backdrop.image), np.ones((3, 3))
    revealed = np.zeros_like(backdrop.valid)
    masks = backdrop.foregrounds(hparams).astype(np.uint8)
    areas = np.concatenate([cv2.connectedComponentsWithStats(mask)[2][1:, 4] for mask in masks])
    # A sharp detail that a dull object passes over also looks like a ghost, but a small one.
    least_area = weighted_quantile(areas, areas, 0.5) / 10 if len(areas) else 0
    for index, mask in enumerate(masks):
        count, labels = cv2.connectedComponents(mask)
        outline = mask > cv2.erode(mask, square)
        sharper = behind - hparams.ghost_ratio * _sharpness(backdrop.samples[index])
        ghosts = np.bincount(labels[outline], sharper[outline], count) > 0
        ghosts &= np.bincount(labels.ravel()) > least_area
        revealed[index] = cv2.dilate(ghosts[labels].astype(np.uint8), square)
    revealed &= backdrop.valid
    haunted = revealed.sum(0) >= min(3, len(revealed) // 8 + 1)
    seen, revealed = backdrop.samples[:, haunted], revealed[:, haunted]
    ground = _median(seen, revealed)
    scatter = _median(np.abs(seen.astype(np.int16) - ground).max(-1).astype(np.uint8), revealed)
    steady = scatter <= 2 * backdrop.noise + 0.02 * backdrop.contrast
    image = backdrop.image.copy()
    image[haunted] = np.where(steady[:, None], ground, image[haunted])
    return image


def _lift_lingerers(backdrop: Backdrop) -> np.ndarray:
    """On plain ground, removes objects that stir but never wholly leave, as cells do."""
    height, width = backdrop.variance.shape
    small = cv2.resize(backdrop.image, (64, 64), interpolation=cv2.INTER_AREA)
    ground = cv2.resize(cv2.medianBlur(small, 21), (width, height))
    step = max(0.3 * backdrop.contrast, 3 * backdrop.noise)
    standing = backdrop.difference(ground) > step
    bare = (
        np.stack([_distance(each, ground) < step / 2 for each in backdrop.samples]) & backdrop.valid
    )
    vacated = bare.sum(0) >= min(2, len(bare))
    labels, count = scipy.ndimage.label(standing)
    shares = scipy.ndimage.mean(vacated, labels, np.arange(1, count + 1))
    lingering = np.append(False, shares > 0.25)[labels]
    if not lingering.any() or (standing & ~lingering).mean() > 0.1:
        return backdrop.image
    lingering = scipy.ndimage.binary_dilation(lingering, iterations=2)
    image = np.where(lingering[..., None], ground, backdrop.image)
    shown = lingering & vacated
    image[shown] = _median(backdrop.samples[:, shown], bare[:, shown])
    return image
