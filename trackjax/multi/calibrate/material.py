"""Packing examples and frames into the fixed shapes that training takes."""

from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool, Float, UInt8

from trackjax.multi.detector.pasting import RAMP, SPRITE, TILE, Sprites, Tiles

Window = tuple[slice, ...]

SPRITES, TILES = 128, 128
_BEYOND = 16
"""Pixels that a tile may reach past the frame, so that scenes cut from it show the frame's rim."""


class Example(NamedTuple):
    """One object in one sampled frame."""

    sample: int
    corner: tuple[int, int]
    """The x and y of its mask's top-left pixel."""
    mask: Bool[np.ndarray, "height width"]

    @property
    def area(self) -> int:
        return int(self.mask.sum())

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


def make_sprite(example: Example, scale: float, image: np.ndarray, background: np.ndarray) -> tuple:
    """One row of `Sprites`. The images are at `scale` times the resolution of its mask."""
    centroid, covariance = example.moments()
    inner = centroid - example.corner
    reach = np.maximum(inner, example.mask.shape[::-1] - inner).max() * scale + RAMP / 2 + 1
    zoom = SPRITE / 2 / reach

    def resample(picture: np.ndarray, middle: np.ndarray, step: float, method: int) -> np.ndarray:
        matrix = np.c_[step * np.eye(2), middle - 0.5 - step * (SPRITE - 1) / 2]
        flags, side = method | cv2.WARP_INVERSE_MAP, (SPRITE, SPRITE)
        return cv2.warpAffine(picture, matrix, side, None, flags, cv2.BORDER_REPLICATE)

    colours, ground = (
        resample(each, centroid * scale, 1 / zoom, cv2.INTER_CUBIC) for each in (image, background)
    )
    padded = np.pad(example.mask, 1).astype(np.float32)
    mask = resample(padded, inner + 1, 1 / zoom / scale, cv2.INTER_LINEAR) > 0.5
    inside, outside = (
        np.maximum(cv2.distanceTransform(each.astype(np.uint8), cv2.DIST_L2, 5) - 0.5, 0)
        for each in (mask, ~mask)
    )
    alpha = np.clip(0.5 + (inside - outside) / zoom / RAMP, 0, 1)
    pixels = np.dstack([colours, np.round(255 * alpha)]).astype(np.uint8)
    behind = np.average(ground.reshape(-1, 3), 0, alpha.ravel() + 1e-6)
    return pixels, np.float32(zoom), np.float32(covariance * scale**2), np.float32(behind)


def stack_sprites(rows: list[tuple]) -> Sprites:
    """`SPRITES` of the rows, evenly spread or repeated."""
    chosen = [rows[index * len(rows) // SPRITES] for index in range(SPRITES)]
    return Sprites._make(map(np.stack, zip(*chosen, strict=True)))


def cut_tiles(
    random: np.random.Generator,
    images: UInt8[np.ndarray, "samples height width 3"],
    background: UInt8[np.ndarray, "height width 3"],
    interest: Float[np.ndarray, "samples height/4 width/4"],
    count: int = TILES,
) -> Tiles:
    """Tiles that are labelled as empty, round points that are drawn by `interest`."""
    drawn = random.choice(interest.size, count, p=interest.ravel() / interest.sum())
    tiles, shape = [], background.shape[:2]
    for sample, *point in zip(*np.unravel_index(drawn, interest.shape), strict=True):
        starts = np.clip(4 * np.array(point) - TILE // 2, -_BEYOND, None)
        starts = np.minimum(starts, np.maximum(np.array(shape) - TILE + _BEYOND, -_BEYOND))
        window = np.ix_(*map(_mirrored, starts[:, None] + np.arange(TILE), shape))
        tiles.append((images[sample][window], background[window], np.zeros((TILE, TILE), np.uint8)))
    return Tiles._make(map(np.stack, zip(*tiles, strict=True)))


def _mirrored(places: np.ndarray, side: int) -> np.ndarray:
    places = places % (2 * side)
    return np.minimum(places, 2 * side - 1 - places)
