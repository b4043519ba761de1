"""Label images: stored as run lengths, then given final identities and the source's size."""

import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import cv2
import numpy as np
import pandas as pd
import scipy
from jaxtyping import Int, UInt16

from trackjax.errors import InputError

Labels = UInt16[np.ndarray, "height width"]
"""Each pixel's identity, or 0."""
_BLUR = np.array([0.12, 0.76, 0.12])
"""Enough to round a pixel's corners, and too little to lose a line of one pixel's width."""


class LabelImages(Mapping[int, Labels]):
    """Label images by frame number, each of which is made when it is asked for."""

    def __init__(self, makers: Iterable[tuple[int, Callable[[], Labels]]] = ()) -> None:
        self._makers = dict(makers)

    def __getitem__(self, frame: int) -> Labels:
        return self._makers[frame]()

    def __iter__(self) -> Iterator[int]:
        return iter(self._makers)

    def __len__(self) -> int:
        return len(self._makers)


def encode(
    labels: Int[np.ndarray, "frames rows columns"],
    tracklets: Int[np.ndarray, "frames slots"],
    frames: Int[np.ndarray, " frames"],
) -> pd.DataFrame:
    """A row for each run of equal pixels, from images of slot + 1."""
    flat = labels.reshape(len(labels), -1)
    begins = np.ones(flat.shape, bool)
    begins[:, 1:] = flat[:, 1:] != flat[:, :-1]
    starts = np.flatnonzero(begins)
    place = starts // flat.shape[1]
    runs = {
        "frame": frames[place],
        "tracklet": np.pad(tracklets, [(0, 0), (1, 0)])[place, flat.ravel()[starts]],
        "length": np.diff(starts, append=flat.size),
        "columns": labels.shape[2],
    }
    return pd.DataFrame(runs, dtype=np.int32)


def decode(runs: pd.DataFrame, identities: pd.Series) -> Labels:
    """One frame's runs as an image, in which each tracklet has its identity."""
    values = relabel(runs["tracklet"].to_numpy(), identities)
    return np.repeat(values, runs["length"]).reshape(-1, runs["columns"].iloc[0])


def relabel(labels: np.ndarray, identities: pd.Series) -> UInt16[np.ndarray, "..."]:
    """Each label's identity, or 0 for one that has none."""
    if identities.max() > np.iinfo(np.uint16).max:
        raise InputError("16-bit masks hold at most 65,535 identities; track fewer frames at once")
    identities = identities[identities.index > 0]
    places = identities.index.get_indexer(labels.ravel())
    return np.append(identities, 0).astype(np.uint16)[places].reshape(labels.shape)


def resample(labels: Labels, cover: Iterable[float], size: tuple[int, int]) -> Labels:
    """An image of `size`, from one that covers a width and height of `cover` in its pixels.

    Each pixel takes the label whose mask interpolates highest there, so outlines are smooth.
    """
    step = np.array(labels.shape[::-1]) / list(cover)

    def interpolate(mask: np.ndarray, origin: np.ndarray, low: np.ndarray, high: Any) -> np.ndarray:
        matrix = np.c_[np.diag(step), (low + 0.5) * step - 0.5 - origin]
        flags, border = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE
        extent = tuple(np.subtract(high, low).tolist())
        smooth = cv2.sepFilter2D(mask.astype(np.float32), -1, _BLUR, _BLUR, borderType=border)
        return cv2.warpAffine(smooth, matrix, extent, None, flags, border)

    zero, result = np.zeros(2, int), np.zeros(size[::-1], np.uint16)
    best = interpolate(labels == 0, zero, zero, size)
    for label, found in enumerate(scipy.ndimage.find_objects(labels), 1):
        if not found:
            continue
        rows, columns = found
        first = np.maximum([columns.start - 2, rows.start - 2], 0)
        last = np.array([columns.stop, rows.stop]) + 2
        low, high = (first / step).astype(int), np.minimum(np.ceil(last / step).astype(int), size)
        if (high > low).all():
            mask = labels[first[1] : last[1], first[0] : last[0]] == label
            window = np.s_[low[1] : high[1], low[0] : high[0]]
            share = interpolate(mask, first, low, high)
            # Its peak too, or an object of one pixel would vanish.
            result[window][(share > best[window]) | (share > 0.99 * share.max())] = label
            np.maximum(best[window], share, out=best[window])
    return result


def by_frame(blocks: Iterable[pd.DataFrame], frames: range) -> Iterator[pd.DataFrame | None]:
    """Each frame's rows, or None, from blocks that are sorted by frame."""
    parts = (part for block in blocks for part in block.groupby("frame"))
    groups = itertools.groupby(parts, operator.itemgetter(0))
    number, group = next(groups, (None, ()))
    for frame in frames:
        if frame == number:
            yield pd.concat([rows for _, rows in group])
            number, group = next(groups, (None, ()))
        else:
            yield None
