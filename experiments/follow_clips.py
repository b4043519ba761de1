"""Annotated clips in memory, and alterations that make them harder in one way each."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd

from trackjax.columns import BOX
from trackjax.io.annotations import read_objects, read_target_boxes
from trackjax.io.frames import open_frames
from trackjax.io.runs.results import upright
from trackjax.io.sequences import Sequence

_MOST_OBJECTS = 8
LEAST_FRAMES = 50


class Clip(NamedTuple):
    images: list[np.ndarray]
    truth: np.ndarray
    """x, y, width and height in each image."""


def load_clips(sequence: Sequence, least_frames: int = LEAST_FRAMES) -> Iterator[tuple[str, Clip]]:
    """The sequence's one target, or else some of its objects, each with a name."""
    assert sequence.frames is not None
    images = [frame.image for frame in open_frames(sequence.frames).read()]
    if sequence.has_one_target:
        yield sequence.name, Clip(images, read_target_boxes(sequence))
        return
    for identity, path in choose_objects(read_objects(str(sequence.truth)), least_frames).items():
        truth = path.to_numpy(copy=True)
        truth[:, :2] -= truth[:, 2:] / 2
        yield f"{sequence.name}-{identity}", Clip([images[index] for index in path.index], truth)


def choose_objects(rows: pd.DataFrame, least_frames: int) -> dict[int, pd.DataFrame]:
    """Up to eight objects that are annotated in `least_frames`, evenly spread over the identities.

    Each has its upright box in every frame from its first to its last, which is NaN in a gap.
    """
    objects = upright(rows.query("scored")).groupby("id")
    lasting = objects.size().loc[lambda counts: counts >= least_frames].index
    places = np.linspace(0, len(lasting) - 1, min(len(lasting), _MOST_OBJECTS)).round().astype(int)
    paths = {}
    for identity in lasting[places]:
        path = objects.get_group(identity).set_index("frame")[list(BOX[:4])]
        paths[int(identity)] = path.reindex(range(path.index.min(), path.index.max() + 1))
    return paths


def jittered(box: np.ndarray, seed: int) -> np.ndarray:
    """The box with each side moved by up to 3% of its size. Seed 0 leaves it as it is."""
    if seed == 0:
        return box
    low, high = np.random.default_rng(seed).uniform(-0.03, 0.03, (2, 2)) * box[2:]
    return box + np.r_[low, high - low]


def absences(found: np.ndarray, truth: np.ndarray) -> dict[str, int]:
    """Counts of the frames with and without the target, and of those in which `found` is right."""
    absent = np.isnan(truth).any(1)
    return {
        "absent": int(absent.sum()),
        "absent_and_lost": int((absent & ~found).sum()),
        "present": int((~absent).sum()),
        "present_and_found": int((~absent & found).sum()),
    }


def presence_rates(table: pd.DataFrame) -> str:
    """Those counts, pooled over the sequences in which the target is ever absent."""
    sums = table.query("absent > 0").filter(regex="^(absent|present)").sum()
    return (
        f"found is false in {sums.absent_and_lost} of {sums.absent} absent frames, "
        f"and true in {sums.present_and_found} of those sequences' other {sums.present}"
    )


def backwards(clip: Clip) -> Clip:
    return Clip(clip.images[::-1], clip.truth[::-1])


def rotation(clip: Clip) -> Clip:
    """Turns 2 degrees a frame about the target, whose truth is the bounds of its turned ellipse."""
    return _warp(clip, 2.0 * np.arange(len(clip.images)), np.ones(len(clip.images)))


def zoom(clip: Clip) -> Clip:
    """Grows to 2.5 times the size, shrinks to 0.4 of it, and comes back."""
    phase = np.linspace(0, 2 * np.pi, len(clip.images))
    return _warp(clip, np.zeros(len(phase)), 2.5 ** np.sin(phase))


def blur(clip: Clip) -> Clip:
    """Bursts of motion blur, up to 0.7 of the target's size long, across and then down."""
    images = []
    for index, (image, box) in enumerate(zip(*clip, strict=True)):
        length = 2 * round(0.35 * np.sqrt(box[2:].prod()) * np.sin(index * np.pi / 12) ** 2) + 1
        images.append(cv2.blur(image, (length, 1) if index // 12 % 2 else (1, length)))
    return Clip(images, clip.truth)


def faint(clip: Clip) -> Clip:
    """A fifth of the contrast, with noise of one grey level, as under a microscope."""
    random = np.random.default_rng(0)
    images = (130 + image / 5 + random.standard_normal(image.shape) for image in clip.images)
    return Clip([image.round().astype(np.uint8) for image in images], clip.truth)


def look_alike(clip: Clip) -> Clip:
    """From frame 5 on, an exact copy of the target circles it, 1.4 boxes away."""
    images = clip.images[:5]
    for index in range(5, len(clip.images)):
        image, box = clip.images[index], clip.truth[index]
        offset = 1.4 * box[2:] * [np.cos(index / 10), np.sin(index / 10)]
        copy = cv2.warpAffine(image, np.c_[np.eye(2), offset], image.shape[1::-1])
        y, x = np.indices(image.shape[:2]) + 0.5
        left, top = box[:2] + offset
        inside = (x > left) & (x < left + box[2]) & (y > top) & (y < top + box[3])
        images.append(np.where(inside[..., None], copy, image))
    return Clip(images, clip.truth)


def _warp(clip: Clip, degrees: np.ndarray, scales: np.ndarray) -> Clip:
    centres, sizes = clip.truth[:, :2] + clip.truth[:, 2:] / 2, clip.truth[:, 2:]
    images = []
    for image, centre, angle, scale in zip(clip.images, centres, degrees, scales, strict=True):
        matrix = cv2.getRotationMatrix2D(centre - 0.5, angle, scale)
        images.append(
            cv2.warpAffine(image, matrix, image.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)
        )
    angles = np.radians(degrees)[:, None]
    sizes = scales[:, None] * np.hypot(np.cos(angles) * sizes, np.sin(angles) * sizes[:, ::-1])
    return Clip(images, np.c_[centres - sizes / 2, sizes])


ALTERATIONS: dict[str, Callable[[Clip], Clip]] = {
    "none": lambda clip: clip,
    **{alter.__name__: alter for alter in (backwards, rotation, zoom, blur, faint, look_alike)},
}
