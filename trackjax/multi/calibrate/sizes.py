"""The kinds of object in a scene, by size, from the blobs in sampled frames."""

import cv2
import jax.numpy as jnp
import numpy as np
import pandas as pd

from trackjax.multi.calibrate.backdrop import Backdrop, weighted_quantile
from trackjax.multi.scene import KINDS, OVAL, SOLID, Sizes
from trackjax.multi.subtracker import LEAST_SIGMA

_SLENDER = 0.55
"""A log ratio of length to width."""
_MOST_LENGTHS = 7
"""Anything this many times shorter, or smaller all round, than the main kind is a speck."""
_LEAST_AREA = 9
_BANDWIDTH = 0.22
"""Of the search for common sizes, in log standard deviations."""


def find_blobs(backdrop: Backdrop, foregrounds: np.ndarray) -> pd.DataFrame:
    """One row for each connected piece of foreground that could be a whole object."""
    occupancy = foregrounds.mean(0)
    tables = [
        _blobs(mask, backdrop.difference(sample) / backdrop.contrast, occupancy).assign(
            sample=index
        )
        for index, (mask, sample) in enumerate(zip(foregrounds, backdrop.samples, strict=True))
    ]
    blobs = pd.concat(tables, ignore_index=True)
    blobs = blobs[blobs["strength"] > 0.3]
    if blobs.empty:
        return blobs
    # Objects a hundredth of the usual area are not told apart from specks.
    blobs = blobs[blobs["area"] > weighted_quantile(blobs["area"], blobs["area"], 0.5) / 100]
    whole = blobs[~blobs["cut"] & ~blobs["fragment"]]
    return whole if len(whole) >= len(blobs) / 5 else blobs


def _blobs(mask: np.ndarray, difference: np.ndarray, occupancy: np.ndarray) -> pd.DataFrame:
    count, labels, stats, centres = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    rows, columns = np.nonzero(mask)
    owner, (left, top, width, height, area) = labels[mask].astype(int), stats.T
    x, y = columns - centres[owner, 0], rows - centres[owner, 1]
    xx, xy, yy, strength, dwell = (
        np.bincount(owner, values, count) / np.maximum(area, 1)
        for values in (x * x, x * y, y * y, difference[mask], occupancy[mask])
    )
    xx, yy = xx + LEAST_SIGMA**2, yy + LEAST_SIGMA**2
    radius = np.hypot((xx - yy) / 2, xy)
    cut = (left == 0) | (top == 0) | (left + width == mask.shape[1]) | (top + height == len(mask))
    blobs = pd.DataFrame(
        {
            "x": centres[:, 0],
            "y": centres[:, 1],
            "area": area,
            "along": np.log((xx + yy) / 2 + radius) / 2,
            "across": np.log((xx + yy) / 2 - radius) / 2,
            "tall": np.log(yy) / 2,
            "wide": np.log(xx) / 2,
            "tall_reach": height / np.sqrt(yy) / 2,
            "wide_reach": width / np.sqrt(xx) / 2,
            "feet": centres[:, 1] + 2 * np.sqrt(yy),
            "fill": area / np.sqrt(xx * yy - xy**2),
            "strength": strength,
            "dwell": dwell,
            "cut": cut,
        }
    )[1:].query("area >= @_LEAST_AREA")
    blobs = blobs.nlargest(2000, "area")
    x, y, area, tall, wide = (blobs[name].to_numpy() for name in ["x", "y", "area", "tall", "wide"])
    near = np.hypot((x[:, None] - x) / np.exp(wide), (y[:, None] - y) / np.exp(tall)) < 4.5
    return blobs.assign(fragment=(near & (area > 3 * area[:, None])).any(1))


def estimate_sizes(blobs: pd.DataFrame, height: int, length: float | None = None) -> Sizes:
    """The common sizes among the blobs. `length` is a hint at the smallest kind's, in pixels."""
    upright = _stand_upright(blobs)
    if upright:
        # Those who walk side by side make one wide blob.
        blobs = blobs[(blobs["tall"] - blobs["wide"] > _SLENDER) | (blobs["fill"] > SOLID)]
    sizes = blobs[["tall", "wide"] if upright else ["along", "across"]].to_numpy()
    rows = blobs["feet"].to_numpy()
    slope = _perspective(sizes, rows, np.sqrt(blobs["area"].to_numpy()), height) if upright else 0.0
    sizes = sizes - slope * rows[:, None]
    fills = blobs["fill"].to_numpy()

    modes = _modes(sizes)
    if length is not None:
        along = np.log(length / 4) - slope * np.median(rows)
        nearest = min(modes, key=lambda mode: abs(mode[0][0] - along))[0]
        modes = [(nearest + along - nearest[0], np.inf)]
    kinds = _choose_kinds(modes, sizes, slope * rows, fills, blobs["strength"].to_numpy())
    fill, *reach = (
        _local_mean(blobs[name].to_numpy(), sizes, kinds[0])
        for name in ["fill", "tall_reach", "wide_reach"]
    )
    reach = reach if upright else [float(np.mean(reach))] * 2
    usual = rows[_closeness(sizes, np.array(kinds)).max(0) > 0.3]
    seen = np.quantile(usual if len(usual) else rows, [0.03, 0.97])
    padded = np.array([*kinds, *kinds[-1:] * KINDS][:KINDS])
    return Sizes(
        jnp.float32(padded),
        jnp.float32(slope),
        jnp.float32(seen),
        jnp.float32(fill),
        jnp.float32(reach),
        jnp.bool_(upright),
    )


def _stand_upright(blobs: pd.DataFrame) -> bool:
    """Whether the slender blobs are nearly all vertical, and in many places."""
    typical = weighted_quantile(blobs["area"], blobs["area"], 0.5)
    large = blobs[blobs["area"] > typical / 5]
    slender = large[large["along"] - large["across"] > _SLENDER]
    vertical = slender["along"] - slender["tall"] < 0.04
    spread = np.hypot(slender["x"].std(), slender["y"].std())
    if len(slender) < len(large) / 4 or not spread > 4 * np.exp(slender["across"].median()):
        return False
    if slender["fill"].median() > OVAL:  # a clean oval shows its own direction and size
        return False
    # One that lingers counts once.
    return bool(np.average(vertical, weights=1 / slender["dwell"]) > 0.7)


def _closeness(sizes: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return np.exp(-0.5 * ((centres[..., None, :] - sizes) ** 2).sum(-1) / _BANDWIDTH**2) + 1e-12


def _local_mean(values: np.ndarray, sizes: np.ndarray, centre: np.ndarray) -> float:
    return float(np.average(values, weights=_closeness(sizes, centre)))


def _perspective(sizes: np.ndarray, rows: np.ndarray, weights: np.ndarray, height: int) -> float:
    """The growth with row under which heights agree best."""
    step = -(-len(rows) // 400)
    tall, rows, weights = sizes[::step, 0], rows[::step], weights[::step]

    def agreement(slope: float) -> float:
        level = tall - slope * rows
        return weights @ np.exp(-0.5 * ((level[:, None] - level) / 0.1) ** 2) @ weights

    slopes = np.linspace(0, 4, 41) / height
    return float(max(slopes, key=lambda slope: agreement(slope) * (1 - 0.02 * slope * height)))


def _modes(sizes: np.ndarray) -> list[tuple[np.ndarray, float]]:
    """The peaks of the sizes' density and their heights, by mean shift, highest first."""
    sizes = sizes[:: -(-len(sizes) // 2000)]
    peaks = sizes[:: -(-len(sizes) // 200)]
    for _ in range(20):
        closeness = _closeness(sizes, peaks)
        peaks = closeness @ sizes / closeness.sum(1, keepdims=True)
    modes: list[tuple[np.ndarray, float]] = []
    for index in np.argsort(-closeness.sum(1), kind="stable"):
        if all(np.linalg.norm(peaks[index] - peak) > _BANDWIDTH for peak, _ in modes):
            modes.append((peaks[index], closeness[index].sum()))
    return modes


def _choose_kinds(
    modes: list[tuple[np.ndarray, float]],
    sizes: np.ndarray,
    growths: np.ndarray,
    fills: np.ndarray,
    strengths: np.ndarray,
) -> list[np.ndarray]:
    """The main mode, and the others that are solid enough not to be its groups or its pieces."""

    def as_seen(peak: np.ndarray) -> np.ndarray:
        """With the perspective put back, or slivers high in the frame would pass for far giants."""
        return peak + _local_mean(growths, sizes, peak)

    main, most = max(modes, key=lambda mode: mode[1] * np.exp(as_seen(mode[0]).sum()))
    least_fill = min(_local_mean(fills, sizes, main), SOLID)
    kinds = [main]
    for peak, count in modes:
        share = 0.05 if peak.sum() > main.sum() else 0.3
        solid = _local_mean(fills, sizes, peak) > least_fill
        strong = _local_mean(strengths, sizes, peak) > 0.6 * _local_mean(strengths, sizes, main)
        shortfall = as_seen(main) - as_seen(peak)
        speck = max(shortfall[0], shortfall.mean()) > np.log(_MOST_LENGTHS)
        if peak is not main and not speck and count > share * most and solid and strong:
            kinds.append(peak)

    def is_group(kind: np.ndarray, of: np.ndarray) -> bool:
        looser = _local_mean(fills, sizes, kind) < min(_local_mean(fills, sizes, of) - 0.3, SOLID)
        return looser and 0 < kind.sum() - of.sum() < np.log(6)

    kinds = [kind for kind in kinds if not any(is_group(kind, other) for other in kinds)]
    return sorted(kinds[:KINDS], key=np.sum)
