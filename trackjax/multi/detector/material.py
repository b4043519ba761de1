"""Packing examples and frames into the fixed shapes that training takes."""

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from trackjax.multi.detector.pasting import DOUBTFUL, RAMP, SPRITE, TILE, Sprites, Tiles
from trackjax.multi.examples.example import Example, depths, grow, without_thin_parts
from trackjax.multi.scene.background import Background

SPRITES, TILES = 128, 128
_BEYOND = 16
"""Pixels that a tile may reach past the frame, so that scenes cut from it show the frame's rim."""
_STOUT = 0.5
"""Another object is at least this share of an example's thickness."""


def contrasts(background: Background, examples: list[Example]) -> Float[np.ndarray, " examples"]:
    """The grey levels by which each example differs from the background."""
    insides = (background.differences[each.sample][each.window][each.mask] for each in examples)
    return np.array([np.quantile(inside, 0.75) for inside in insides])


def usual_contrast(background: Background, contrasts: Float[np.ndarray, " examples"]) -> float:
    """The middle one of the examples' `contrasts`, which is the unit of the detector's inputs."""
    return max(float(np.median(contrasts)), 4 * background.noise)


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
    tiles = []
    for sample, *point in zip(*np.unravel_index(drawn, interest.shape), strict=True):
        window = tile_window(4 * np.array(point), background.shape[:2])
        tiles.append((images[sample][window], background[window], np.zeros((TILE, TILE), np.uint8)))
    return Tiles._make(map(np.stack, zip(*tiles, strict=True)))


def outline_tile(
    outline: Example,
    label: int,
    scale: float,
    image: np.ndarray,
    background: np.ndarray,
    unknown: np.ndarray,
) -> tuple:
    """One row of `Tiles`: an outline with that label where it was, and its tail as background.

    Of the `unknown` pixels, those that could be another object's are left out of the loss.
    """
    rows, columns = (np.int32((np.arange(side) + 0.5) / scale) for side in unknown.shape)
    height, width = outline.mask.shape
    rows = np.clip(rows - outline.corner[1] + 1, 0, height + 1)
    columns = np.clip(columns - outline.corner[0] + 1, 0, width + 1)
    window = tile_window((outline.moments()[0][::-1] * scale).astype(int), unknown.shape)
    own, unknown = np.pad(outline.mask, 1)[np.ix_(rows, columns)][window], unknown[window]
    rest = unknown & ~grow(own, 1)
    parts = cv2.connectedComponents((unknown | own).view(np.uint8))[1]
    stout = without_thin_parts(rest, max(_STOUT * depths(own).max(), 1))
    others = stout | (rest & ~np.isin(parts, parts[own]))
    labels = np.where(own, label, DOUBTFUL * grow(others, 2)).astype(np.uint8)
    return image[window], background[window], labels


def tile_window(middle: np.ndarray, shape: tuple[int, ...]) -> tuple:
    """Indexes a tile round a row and column. Past the frame's edge, the frame is mirrored."""
    starts = np.clip(middle - TILE // 2, -_BEYOND, None)
    starts = np.minimum(starts, np.maximum(np.array(shape) - TILE + _BEYOND, -_BEYOND))
    return np.ix_(*map(_mirrored, starts[:, None] + np.arange(TILE), shape))


def _mirrored(places: np.ndarray, side: int) -> np.ndarray:
    places = places % (2 * side)
    return np.minimum(places, 2 * side - 1 - places)
