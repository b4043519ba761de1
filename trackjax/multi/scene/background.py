"""The empty scene, its noise and its objects' contrast, from sampled frames."""

import dataclasses
import functools

import cv2
import numpy as np
from jaxtyping import Bool, Float, UInt8

from trackjax.io.threads import in_parallel
from trackjax.multi.evidence.light import BLACK, without_slight

Image = UInt8[np.ndarray, "height width 3"]
Stack = UInt8[np.ndarray, "samples height width 3"]

_LEAST_NOISE, _FLICKER = 0.5, 6.0
"""In grey levels: rounding leaves the first, and compression stirs a still scene by the second."""
_GROUND_SIDE = 96
_SQUARE = np.ones((3, 3), np.uint8)


@dataclasses.dataclass(frozen=True)
class Background:
    """A scene without its objects, and the samples under its lighting."""

    image: Image
    samples: Stack
    threshold: float
    """The share of the contrast by which foreground differs."""

    @functools.cached_property
    def differences(self) -> UInt8[np.ndarray, "samples height width"]:
        return differences(self.samples, self.image)

    @functools.cached_property
    def ground(self) -> Image:
        return smooth_ground(self.image)

    @functools.cached_property
    def noise(self) -> float:
        """How much a typical pixel of `differences` varies."""
        counts = np.bincount(self.differences[:, ::3, ::3].ravel(), minlength=256).cumsum()
        typical = np.interp(counts[-1] / 2, counts, np.arange(256) + 0.5)
        return max(1.5 * float(typical), _LEAST_NOISE)

    @functools.cached_property
    def contrast(self) -> float:
        """How much a typical object differs: the median of clear differences, weighted by them."""
        levels = np.arange(256)
        energy = np.bincount(self.differences[:, ::2, ::2].ravel(), minlength=256) * levels
        energy = (energy * (levels > max(3 * self.noise, _FLICKER))).cumsum()
        return max(float(np.searchsorted(energy, energy[-1] / 2)), 6 * self.noise, 2 * _FLICKER)

    @property
    def limit(self) -> float:
        """The difference above which a pixel is foreground."""
        return max(3 * self.noise, self.threshold * self.contrast, _FLICKER / 2)

    @functools.cached_property
    def foreground(self) -> Bool[np.ndarray, "samples height width"]:
        return self.differences > int(self.limit)

    @functools.cached_property
    def activity(self) -> Float[np.ndarray, "height width"]:
        """The mean over the samples of the difference, less what noise explains."""
        excess = np.maximum(self.differences, floor := int(2 * self.noise)) - floor
        return excess.sum(0, dtype=np.uint16) / np.float32(len(excess))

    def standing(self, image: Image) -> Float[np.ndarray, "height width"]:
        """How much brighter than the ground an image is, in the channel that differs most."""
        blurred = cv2.GaussianBlur(image, (3, 3), 0)
        brighter, darker = (
            functools.reduce(np.maximum, cv2.split(cv2.subtract(*pair)))
            for pair in [(blurred, self.ground), (self.ground, blurred)]
        )
        return cv2.subtract(brighter, darker, dtype=cv2.CV_32F)

    def with_image(self, image: Image) -> "Background":
        return self if np.array_equal(image, self.image) else dataclasses.replace(self, image=image)


def difference(first: Image, second: Image) -> UInt8[np.ndarray, "height width"]:
    """The mean over the channels of two images' absolute difference, slightly blurred."""
    return differences(first[None], second)[0]


def differences(samples: Stack, image: Image) -> UInt8[np.ndarray, "samples height width"]:
    """The `difference` of each sample from one image."""
    blurred = cv2.GaussianBlur(image, (3, 3), 0)

    def compare(sample: Image) -> np.ndarray:
        red, green, blue = cv2.split(cv2.absdiff(cv2.GaussianBlur(sample, (3, 3), 0), blurred))
        return ((red.astype(np.uint16) + green + blue + 1) // 3).astype(np.uint8)

    return np.stack(list(in_parallel(compare, samples, len(samples))))


def median(values: np.ndarray, valid: np.ndarray | None = None) -> np.ndarray:
    """The median over the first axis of the valid bytes, found a binary digit at a time."""
    rank = np.uint8(len(values) // 2)
    values = np.ascontiguousarray(values)
    if valid is not None:
        valid = valid.reshape(valid.shape + (1,) * (values.ndim - valid.ndim))
        values, rank = np.where(valid, values, 255), valid.sum(0, dtype=np.uint8) // 2
    found = np.zeros(values.shape[1:], np.uint8)
    for digit in reversed(range(8)):
        trial = found | (1 << digit)
        # A sample at a time, which stays in the processor's cache.
        below = np.zeros_like(found)
        for sample in values:
            below += (sample < trial).view(np.uint8)
        found |= (below <= rank).view(np.uint8) << digit
    return found


def smooth_ground(image: np.ndarray) -> np.ndarray:
    """The spatial median over a quarter of the frame: all there is to a plain ground."""
    return cv2.resize(_coarse_median(image), image.shape[1::-1])


def _coarse_median(image: np.ndarray) -> np.ndarray:
    height, width = image.shape[:2]
    zoom = _GROUND_SIDE / np.sqrt(height * width)
    size = round(width * zoom) + 1, round(height * zoom) + 1
    return cv2.medianBlur(cv2.resize(image, size, interpolation=cv2.INTER_AREA), 23)


def relight(sample: Image, reference: Image) -> Image:
    """The sample under the reference's lighting, by a gain that is a local median."""
    height, width = sample.shape[:2]
    step = max(round(np.sqrt(height * width) / (2 * _GROUND_SIDE)), 1)
    seen, wanted = (each[::step, ::step] + np.float32(BLACK) for each in (sample, reference))
    gain = np.clip(128 + 64 * np.log(wanted / seen), 0, 255).round().astype(np.uint8)
    gain = _coarse_median(gain)
    gain = without_slight((gain.astype(np.float32) - 128) / 64)
    if not gain.any():
        return sample
    lit = cv2.resize(np.exp(gain), (width, height))
    lit *= sample + np.float32(BLACK)
    return cv2.convertScaleAbs(np.maximum(lit, BLACK, out=lit), beta=-BLACK)


def estimate_background(samples: Stack, valid: np.ndarray | None, threshold: float) -> Background:
    """The median over time. Where a sample is not `valid`, it is made to show the background."""
    usual = samples[np.argsort(samples[:, ::8, ::8].mean((1, 2, 3)))[len(samples) // 2]]
    few = samples[:: -(-len(samples) // 7)]
    reference = median(np.stack([relight(each, usual) for each in few]))
    samples = np.stack(list(in_parallel(lambda sample: relight(sample, reference), samples)))
    image = median(samples, valid)
    if valid is not None:
        samples = np.where(valid[..., None], samples, image)
    return Background(image, samples, threshold)


def paint_out(background: Background, mask: Bool[np.ndarray, "height width"]) -> Background:
    """The background without the masked objects.

    Their surroundings say roughly what is under them, and samples that look like that say exactly.
    """
    if not mask.any():
        return background
    mask = cv2.dilate(mask.view(np.uint8), _SQUARE, iterations=2)
    image, hidden = cv2.inpaint(background.image, mask, 3, cv2.INPAINT_TELEA), mask > 0
    seen, guess = background.samples[:, hidden], image[hidden].astype(np.int16)
    bare = np.abs(seen - guess).sum(-1) < np.abs(background.image[hidden] - guess).sum(-1) / 3
    image[hidden] = np.where(bare.any(0)[:, None], median(seen, bare), guess)
    return background.with_image(image)


def sharpness(image: Image) -> Float[np.ndarray, "height width"]:
    edges = cv2.morphologyEx(image, cv2.MORPH_GRADIENT, _SQUARE)
    return cv2.transform(edges.astype(np.float32), np.full((1, 3), 1 / 3))
