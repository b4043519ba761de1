"""One outline in one sampled frame."""

from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool, Float

Window = tuple[slice, ...]


class Example(NamedTuple):
    """A patch of one sampled frame that is, or may be, an object."""

    sample: int
    corner: tuple[int, int]
    """The x and y of its mask's top-left pixel."""
    mask: Bool[np.ndarray, "height width"]

    @property
    def area(self) -> int:
        return int(np.count_nonzero(self.mask))

    @property
    def bounds(self) -> tuple[int, int, int, int]:
        """Left, top, right and bottom."""
        (x, y), (height, width) = self.corner, self.mask.shape
        return x, y, x + width, y + height

    @property
    def window(self) -> tuple[slice, slice]:
        (x, y), (height, width) = self.corner, self.mask.shape
        return slice(y, y + height), slice(x, x + width)

    def surroundings(self, margin: int, shape: tuple[int, ...]) -> tuple[Window, np.ndarray]:
        """Its window with a margin, as far as an image of this shape allows, and its mask there."""
        pairs = list(zip(self.window, shape, strict=False))
        margins = [(min(margin, at.start), min(margin, side - at.stop)) for at, side in pairs]
        edges = zip(self.window, margins, strict=True)
        window = (slice(at.start - before, at.stop + after) for at, (before, after) in edges)
        return tuple(window), np.pad(self.mask, margins)

    def moments(self) -> tuple[Float[np.ndarray, "2"], Float[np.ndarray, "2 2"]]:
        """Its centroid and covariance."""
        sums = cv2.moments(self.mask.astype(np.uint8))
        area, x, y, xx, xy, yy = (sums[n] for n in ("m00", "m10", "m01", "mu20", "mu11", "mu02"))
        centroid = np.array([x, y]) / area + 0.5 + self.corner
        return centroid, np.array([[xx, xy], [xy, yy]]) / area + np.eye(2) / 12

    def is_inside(self, shape: tuple[int, ...]) -> bool:
        """Whether it is clear of the edges of an image of this shape."""
        return all(at.start > 0 and at.stop < n for at, n in zip(self.window, shape, strict=False))

    @property
    def length(self) -> float:
        """That of its ellipse."""
        return 4 * np.sqrt(np.linalg.eigvalsh(self.moments()[1])[1])

    @property
    def fill(self) -> float:
        """Its area over that of its ellipse: 1 for an oval, and less for a bent or ragged shape."""
        return self.area / (4 * np.pi * np.sqrt(np.linalg.det(self.moments()[1])))


def cut_example(sample: int, mask: np.ndarray, corner: tuple[int, int] = (0, 0)) -> Example:
    """The example of a mask that is not empty, and whose top-left pixel is at `corner`."""
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return Example(sample, (corner[0] + x, corner[1] + y), mask[y : y + height, x : x + width] > 0)


def shared_pixels(first: Example, second: Example) -> int:
    """How many pixels two outlines have in common, whichever samples they are from."""
    (left, top, right, bottom), (x, y, x_end, y_end) = first.bounds, second.bounds
    own = first.mask[max(y - top, 0) : max(y_end - top, 0), max(x - left, 0) : max(x_end - left, 0)]
    other = second.mask[max(top - y, 0) : max(bottom - y, 0), max(left - x, 0) : max(right - x, 0)]
    return int(np.count_nonzero(own & other))


def find_overlaps(outlines: list[Example]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pairs in one sample whose boxes meet, each both ways round, and their shared pixels."""
    bounds = np.array([each.bounds for each in outlines]).reshape(-1, 4)
    samples = np.array([each.sample for each in outlines])
    before = (bounds[:, None, 0] < bounds[:, 2]) & (bounds[:, None, 1] < bounds[:, 3])
    first, second = np.nonzero(np.triu(before & before.T & (samples[:, None] == samples), 1))
    shared = [shared_pixels(outlines[i], outlines[j]) for i, j in zip(first, second, strict=True)]
    return np.r_[first, second], np.r_[second, first], np.tile(np.array(shared, float), 2)


def depths(mask: np.ndarray) -> Float[np.ndarray, "height width"]:
    """How far each pixel is inside the mask, beyond whose edges there is nothing."""
    return cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]


def without_thin_parts(mask: np.ndarray, radius: float) -> Bool[np.ndarray, "height width"]:
    """The mask's opening by a disc."""
    beside = (depths(mask) <= radius).view(np.uint8)
    return mask & (cv2.distanceTransform(beside, cv2.DIST_L2, 3) <= radius + 1)


def paint(
    shape: tuple[int, ...], outlines: list[Example]
) -> Bool[np.ndarray, "samples height width"]:
    """The pixels of each sample that some outline covers."""
    covered = np.zeros(shape, bool)
    for each in outlines:
        covered[each.sample][each.window] |= each.mask
    return covered


def grow(mask: np.ndarray, pixels: int) -> Bool[np.ndarray, "height width"]:
    return cv2.dilate(mask.view(np.uint8), np.ones((2 * pixels + 1,) * 2)) > 0
