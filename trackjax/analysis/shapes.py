"""What each mask is by itself: its size, its long axis, how its ends differ, and its intensity."""

from collections.abc import Sequence

import cv2
import numpy as np
import pandas as pd
from jaxtyping import Float, Shaped

from trackjax.analysis.labels import RUN
from trackjax.columns import CENTROID

CUES = [f"cue_{index}" for index in range(4)]
"""How a mask's two ends differ in mass, breadth and brightness. Each changes sign with `axis`."""
GEOMETRY = [*CENTROID, "area_px", "length_px", "axis", "elongation", *CUES]
INTENSITY = "intensity_"

Planes = Shaped[np.ndarray, "height width channel"]


def shrink(planes: Planes, shape: tuple[int, ...]) -> Planes:
    """The mean of the planes over each pixel of a coarser image. A finer one changes nothing."""
    if shape[0] * shape[1] >= planes[..., 0].size:
        return planes
    each = (np.ascontiguousarray(plane, np.float32) for plane in np.moveaxis(planes, -1, 0))
    return np.dstack([cv2.resize(p, shape[1::-1], interpolation=cv2.INTER_AREA) for p in each])


def measure_masks(
    runs: pd.DataFrame,
    images: Sequence[Planes],
    cover: Float[np.ndarray, "2"],
    size: tuple[int, int],
    aspect: float,
    outlined: bool = True,
) -> pd.DataFrame:
    """A row for each mask in some frames' `labels.encode`d runs.

    The label images span a width and height of `cover` in the pixels of a source of `size`. Each
    frame's image spans that source, at any resolution. Lengths are in pixel heights, of which a
    pixel is `aspect` wide. `axis` is in radians, and `elongation` runs from 0 for a disc to 1.
    Masks that are not `outlined` get only their intensities.
    """
    frame, key, length, columns = (runs[name].to_numpy(int) for name in RUN)
    pixels = length.sum() // len(images)
    start, step = length.cumsum() - length, cover / (columns[0], pixels // columns[0])
    order = np.flatnonzero(key)
    order = order[np.lexsort((key[order], frame[order]))]
    frame, key, length, start = frame[order], key[order], length[order], start[order]
    opens = (np.diff(frame, prepend=-1) != 0) | (np.diff(key, prepend=0) != 0)
    before = length.cumsum() - length
    firsts, count = before[opens], np.diff(before[opens], append=length.sum())
    # Each pixel's place in its own label image, and where each image's pixels begin among them.
    place = np.repeat(start % pixels - before, length) + np.arange(length.sum())
    begins = np.append(before, len(place))[np.searchsorted(start // pixels, range(1, len(images)))]
    xs = ((np.arange(columns[0]) + 0.5) * step[0]).astype(np.float32)
    ys = ((np.arange(pixels // columns[0]) + 0.5) * step[1]).astype(np.float32)

    def mean(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, firsts, dtype=float) / count

    def spread(values: np.ndarray) -> np.ndarray:
        return np.repeat(values.astype(np.float32), count)

    values = _look_up(images, place, begins, xs / size[0], ys / size[1])
    intensities, table = list(map(mean, values)), {"frame": frame[opens], "outline": key[opens]}
    named = {f"{INTENSITY}{channel}": each for channel, each in enumerate(intensities)}
    if not outlined:
        return pd.DataFrame(table | named)
    x, y = np.tile(xs, len(ys))[place], np.repeat(ys, len(xs))[place]
    centroid = mean(x), mean(y)
    x, y = (x - spread(centroid[0])) * np.float32(aspect), y - spread(centroid[1])
    wide, high = step * (aspect, 1)
    xx, xy, yy = mean(x * x) + wide**2 / 12, mean(x * y), mean(y * y) + high**2 / 12
    stretch = xx - yy + 2j * xy
    axis, elongation = np.angle(stretch) / 2, np.abs(stretch) / (xx + yy)
    cos, sin = spread(np.cos(axis)), spread(np.sin(axis))
    along, across = x * cos + y * sin, y * cos - x * sin
    extent = np.maximum.reduceat(along, firsts) - np.minimum.reduceat(along, firsts)
    along /= spread(np.sqrt((xx + yy) * (1 + elongation) / 2))
    across /= spread(np.sqrt((xx + yy) * (1 - elongation) / 2))
    shade = values.mean(0, np.float32) - spread(np.mean(intensities, 0))
    shade /= spread(np.sqrt(mean(shade * shade)) + 1e-12)
    cubed = along * along * along
    products = cubed, along * across * across, shade * along, shade * (cubed - 2 * along)
    # The centres of the outermost pixels fall short of the outline, less so where it is slanted.
    inset = np.maximum(wide * np.cos(axis) ** 2, high * np.sin(axis) ** 2)
    geometry = *centroid, count * wide * high, extent + inset, axis, elongation
    cues = (np.nan_to_num(mean(product)) for product in products)
    table |= zip(GEOMETRY, [*geometry, *cues], strict=True)
    return pd.DataFrame(table | named)


def _look_up(
    images: Sequence[Planes], place: np.ndarray, begins: np.ndarray, xs: np.ndarray, ys: np.ndarray
) -> Shaped[np.ndarray, "channel pixels"]:
    """The values under places in a flattened grid, whose lines lie at shares of an image's sides.

    The places are sorted by image, and `begins` has the first of each image after the first.
    """
    height, width, channels = images[0].shape
    row, column = (
        np.minimum((at * n).astype(np.int32), n - 1) for at, n in [(ys, height), (xs, width)]
    )
    first_value = (row[:, None] * width + column).ravel().astype(np.intp) * channels
    values = np.empty((channels, len(place)), images[0].dtype)
    places, parts = np.split(first_value[place], begins), np.split(values, begins, 1)
    for image, at, part in zip(images, places, parts, strict=True):
        flat = image.ravel()
        for channel in range(channels):
            flat[channel:].take(at, out=part[channel], mode="clip")
    return values
