"""Label images: stored as run lengths, then given final identities and the source's size."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import cv2
import numpy as np
import pandas as pd
import scipy
from jaxtyping import Int, UInt16

from trackjax.analysis.blocks import by_frame
from trackjax.errors import InputError
from trackjax.io.runs.archive import Archive
from trackjax.io.runs.mask_folder import Makers

Labels = UInt16[np.ndarray, "height width"]
"""Each pixel's identity, or 0."""
KEY = ["frame", "outline"]
"""The columns that name a mask."""
RUN = [*KEY, "length", "columns"]
"""Those of a run of equal pixels, in a label image that has so many `columns`."""
_BLUR = np.array([0.12, 0.76, 0.12])
"""Enough to round a pixel's corners, and too little to lose a line of one pixel's width."""
_BORDER = cv2.BORDER_REPLICATE


class LabelImages(Mapping[int, Labels]):
    """Label images by frame number, each of which is made when it is asked for."""

    def __init__(self, makers: Makers = ()) -> None:
        self._given = makers

    @functools.cached_property
    def _makers(self) -> dict[int, Callable[[], Labels]]:
        return dict(self._given)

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
    """A row for each run of equal pixels, from images of slot + 1. `outline` is the tracklet."""
    flat = labels.reshape(len(labels), -1)
    begins = np.ones(flat.shape, bool)
    begins[:, 1:] = flat[:, 1:] != flat[:, :-1]
    starts = np.flatnonzero(begins)
    place = starts // flat.shape[1]
    runs = {
        "frame": frames[place],
        "outline": np.pad(tracklets, [(0, 0), (1, 0)])[place, flat.ravel()[starts]],
        "length": np.diff(starts, append=flat.size),
        "columns": labels.shape[2],
    }
    return pd.DataFrame(runs, dtype=np.int32)


def decode(runs: pd.DataFrame, identities: pd.Series) -> Labels:
    """One frame's runs as an image, in which each outline has its identity."""
    values = relabel(runs["outline"].to_numpy(), identities)
    return np.repeat(values, runs["length"].to_numpy()).reshape(-1, runs["columns"].iloc[0])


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

    def blurred(mask: np.ndarray) -> np.ndarray:
        return cv2.sepFilter2D(mask.astype(np.float32), -1, _BLUR, _BLUR, borderType=_BORDER)

    def interpolate(smooth: np.ndarray, origin: Any, low: np.ndarray, high: Any) -> np.ndarray:
        """The pixels from `low` to `high`, of a map whose corner is at `origin` in the labels."""
        x, y = (low + 0.5) * step - 0.5 - origin
        matrix, extent = np.array([[step[0], 0, x], [0, step[1], y]]), (high - low).tolist()
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(smooth, matrix, extent, None, flags, _BORDER)

    ground, result = blurred(labels == 0), np.zeros(size[::-1], np.uint16)
    best = np.zeros(size[::-1], np.float32)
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
            share = interpolate(blurred(mask), first, low, high)
            rival = np.maximum(best[window], interpolate(ground, 0, low, high))
            # Its peak too, or an object of one pixel would vanish.
            result[window][(share > rival) | (share > 0.99 * share.max())] = label
            np.maximum(best[window], share, out=best[window])
    return result


def label_images(archive: Archive, rows: Iterable[pd.DataFrame]) -> Makers:
    """Each frame's label image at the source's size, with the identities of these rows."""
    if (cover := archive.cover) is None:
        return

    def make(runs: Any, final: Any) -> Labels:
        if final is None:
            return np.zeros(archive.size[::-1], np.uint16)
        image = decode(runs, final.drop_duplicates("outline").set_index("outline")["id"])
        return image if archive.exact else resample(image, cover, archive.size)

    identities = (block[[*KEY, "id"]] for block in rows)
    logs = (by_frame(log, archive.frames) for log in (archive.outlines, identities))
    for frame, runs, final in zip(archive.frames, *logs, strict=True):
        yield frame, functools.partial(make, runs, final)
