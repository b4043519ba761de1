"""A user's own detections: MOTChallenge rows, a table of boxes or points, or label images."""

import hashlib
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy import ndimage

from trackjax.errors import InputError, note
from trackjax.io.annotations import CONFIDENCE, FRAME, IDENTITY, UPRIGHT, mot_columns
from trackjax.io.frames import FrameSource
from trackjax.io.images import IMAGE_SUFFIXES
from trackjax.io.label_images import LabelImage, LabelImages, open_label_images
from trackjax.io.rows import Rows, read_rows, table_rows

DetectionSource: TypeAlias = str | os.PathLike[str] | pd.DataFrame | np.ndarray | list[np.ndarray]
Kind = Literal["boxes", "points", "labels"]

# The names that YOLO, COCO, trackpy, TrackMate and scikit-image give their columns.
_FRAME = (*FRAME, "t", "timepoint")
_SIZE = UPRIGHT[2:]
_EDGES = [
    ("x1", "xmin", "left", "xtl", "minx", "bbox1"),
    ("y1", "ymin", "top", "ytl", "miny", "bbox0"),
    ("x2", "xmax", "right", "xbr", "maxx", "bbox3"),
    ("y2", "ymax", "bottom", "ybr", "maxy", "bbox2"),
]
_CENTRES = (
    "c{}",
    "{}c",
    "{}center",
    "center{}",
    "{}centre",
    "centre{}",
    "centroid{}",
    "position{}",
)
_CENTRE = [
    (*(name.format(axis) for name in _CENTRES), f"centroid{place}")
    for axis, place in [("x", 1), ("y", 0)]
]
_POINT = [("x", *_CENTRE[0], "col", "column"), ("y", *_CENTRE[1], "row")]
_FORMS = "frame and one of x1,y1,x2,y2 or x,y,width,height or cx,cy,width,height or x,y"
_MOST_BORDERING = 0.3
"""In label images, a smaller share of the objects' pixels than this have another to their right."""


class Found(NamedTuple):
    """Detections, in the source's pixels, with the image's corner at (0, 0)."""

    boxes: Float[np.ndarray, "n 4"]
    """Left, top, right and bottom. A point's box has no size."""
    points: Float[np.ndarray, "n 2"]
    """x and y of the point, the box's centre or the mask's centroid."""
    scores: Float[np.ndarray, " n"]
    """From 0 to 1, and 1 where none were given."""
    labels: Int[np.ndarray, " n"]
    """Each one's value in its label image, or 0."""


@dataclass(frozen=True)
class Detections:
    """A video's detections. `detections[index]` is those of one source frame, counted from 0."""

    kind: Kind
    frames: Int[np.ndarray, " all"]
    """The frame of each entry of `found`, ascending."""
    found: Found
    digest: str
    """SHA-256 of the content, whatever form it came in."""
    images: LabelImages | None = None

    def __getitem__(self, frame: int) -> Found:
        start, stop = np.searchsorted(self.frames, [frame, frame + 1])
        return Found(*(part[start:stop] for part in self.found))

    def label_image(self, frame: int) -> LabelImage | None:
        """The frame's label image, loaded now, if the detections are label images."""
        return None if self.images is None else self.images[frame]

    @property
    def most(self) -> int:
        """The greatest number in one frame."""
        return int(np.unique(self.frames, return_counts=True)[1].max())


def read_detections(given: DetectionSource, video: FrameSource) -> Detections:
    """Reads a path, a table or an array, and checks all of it against the video."""
    content = _open(given)
    if isinstance(content, Rows):
        return _from_rows(content, video)
    return _from_images(content, video)


def _open(given: Any, name: str = "the array of detections") -> Rows | LabelImages:
    if isinstance(given, str | os.PathLike):
        path = Path(given)
        if not path.exists():
            raise InputError(f"{path} does not exist")
        if path.is_dir() or path.suffix.lower() in IMAGE_SUFFIXES:
            return open_label_images(path)
        if path.suffix.lower() != ".npy":
            return read_rows(path)
        try:
            array = np.lib.format.open_memmap(path, "r")
        except (ValueError, EOFError):
            raise InputError(f"{path} is damaged, or is not a plain array of numbers") from None
        return _open(array, str(path))
    if isinstance(given, pd.DataFrame):
        levels = [level for level in given.index.names if level and level not in given]
        return table_rows(given.reset_index(levels), "the table of detections")
    if isinstance(given, list | tuple) and given and np.ndim(given[0]) > 1:
        return LabelImages("the list of detections", len(given), given.__getitem__)
    shape: Any = getattr(given, "shape", ())
    if len(shape) in (3, 4):
        return LabelImages(name, shape[0], given.__getitem__)
    if len(shape) == 2 and 6 <= shape[1] <= 10:
        return table_rows(pd.DataFrame(np.asarray(given)), name)
    raise InputError(
        f"{name} must be MOTChallenge rows or label images (time, height, width), not "
        f"{shape or type(given).__name__}; a DataFrame may have the columns {_FORMS}"
    )


def _from_rows(rows: Rows, video: FrameSource) -> Detections:
    if rows.cells.empty:
        raise InputError(f"{rows.path} holds no detections")
    kind, frame, boxes, confidence, origin = _parse(rows)
    rows.refuse(frame % 1 != 0, "the frame is not a whole number")
    rows.refuse(frame < 0, "the frame is negative")
    rows.refuse(
        frame < origin,
        "frame 0, but MOTChallenge rows (frame,id,left,top,width,height) count from 1; "
        "add 1, or give named columns with no id",
    )
    from_one = origin == 0 and frame.min() == 1
    length = _length(video, frame.max() + 1 - origin)
    if length is not None:
        rows.refuse(
            frame >= length + origin,
            f"frame {{}} is past the video's last, {length - 1 + origin}"
            + ("; this table's frames must count from 0, so subtract 1" if from_one else ""),
            pd.Series(frame).map(int).astype(object),
        )
    if from_one:
        note(f"{rows.path} starts at frame 1, which is read as the video's second")
    _check_boxes(rows, kind, boxes, video)
    scores = np.ones(len(frame)) if confidence is None else rows.numbers([confidence])[:, 0]
    low, high = min(0, scores.min()), scores.max()
    if np.ptp(scores) == 0 and not 0 < high <= 1:  # such as MOTChallenge's -1, for none
        scores = np.ones(len(frame))
    elif low < 0 or high > 1:
        note(f"the scores of {rows.path} are rescaled from {low:g} to {high:g} to 0 to 1")
        scores = (scores - low) / (high - low)
    order = np.argsort(frame, kind="stable")
    found = Found(boxes, (boxes[:, :2] + boxes[:, 2:]) / 2, scores, np.zeros(len(frame), np.int32))
    found, frames = Found(*(part[order] for part in found)), frame[order].astype(int) - origin
    content = np.column_stack([frames, found.boxes, found.scores]).astype(np.float32)
    digest = hashlib.sha256(content.tobytes()).hexdigest()
    return Detections(kind, frames, found, digest)


def _parse(rows: Rows) -> tuple[Kind, np.ndarray, np.ndarray, int | None, int]:
    """The kind, frames, boxes, the column of scores, and the number of the first frame."""
    confidence = rows.column(*CONFIDENCE)
    if columns := rows.named([_FRAME, *_EDGES]):
        values = rows.numbers(columns)
        return "boxes", values[:, 0], values[:, 1:], confidence, 0
    if columns := rows.named([_FRAME, *_CENTRE, *_SIZE]):
        frame, centre, size = np.split(rows.numbers(columns), [1, 3], axis=1)
        return "boxes", frame[:, 0], np.c_[centre - size / 2, centre + size / 2], confidence, 0
    if not rows.header and rows.width < 6:
        raise InputError(
            f"{rows.path} has too few columns for MOTChallenge's frame,id,left,top,width,height; "
            f"any other table needs a header that names {_FORMS}"
        )
    if not rows.header or rows.named([FRAME, IDENTITY, *_SIZE]):
        columns, confidence = mot_columns(rows)
        frame, identity, corner, size = np.split(rows.numbers(columns), [1, 2, 4], axis=1)
        cause = f"the id is not a whole number; unless these are MOTChallenge rows, name {_FORMS}"
        rows.refuse(identity[:, 0] % 1 != 0, cause)
        return "boxes", frame[:, 0], np.c_[corner, corner + size] - 1, confidence, 1
    if columns := rows.named([_FRAME, *UPRIGHT]):
        frame, corner, size = np.split(rows.numbers(columns), [1, 3], axis=1)
        return "boxes", frame[:, 0], np.c_[corner, corner + size], confidence, 0
    part_of_a_box = any(rows.column(*names) is not None for names in [*_SIZE, *_EDGES])
    if not part_of_a_box and (columns := rows.named([_FRAME, *_POINT])):
        values = rows.numbers(columns)
        return "points", values[:, 0], np.tile(values[:, 1:], 2), confidence, 0
    raise InputError(f"{rows.path} has the columns {','.join(rows.header)}, but needs {_FORMS}")


def _check_boxes(rows: Rows, kind: Kind, boxes: np.ndarray, video: FrameSource) -> None:
    low, high = boxes[:, :2], boxes[:, 2:]
    if kind == "boxes":
        rows.refuse((high - low).min(1) <= 0, "the box's width or height is not above 0")
    if (high - low).max() <= 1 and 0 < abs(boxes).max() < 2 and (boxes % 1).any():
        raise InputError(
            f"{rows.path} gives fractions of the picture, not pixels; "
            f"multiply by its size, {video.width}x{video.height}"
        )
    slack = 1 if kind == "points" else 0  # some count from a pixel's centre, and some from 1
    outside = (high < -slack) | (low > np.add([video.width, video.height], slack))
    rows.refuse(
        outside[:, 0] | outside[:, 1],
        f"the detection lies outside the {video.width}x{video.height} picture; "
        "give the pixels of this video at its full size",
    )


def _length(video: FrameSource, expected: float) -> int | None:
    """The number of frames. A header's may be a few out, so one that is contradicted is counted."""
    if not video.rereadable:
        return None
    if video.length is not None and expected <= video.length:
        return video.length
    return _count(video)


def _count(video: FrameSource) -> int:
    return next(video.read(slice(-1, None))).index + 1


def _from_images(images: LabelImages, video: FrameSource) -> Detections:
    if video.rereadable and len(images) != video.length and len(images) != (count := _count(video)):
        raise InputError(
            f"{images.name} has {len(images)} label images, but the video has {count} frames"
        )
    hasher, each = hashlib.sha256(), []
    bordering = area = 0
    for index in range(len(images)):
        image = images[index]
        if image.shape != (video.height, video.width):
            raise InputError(
                f"{images.name}: label image {index} is {image.shape[1]}x{image.shape[0]}, "
                f"but the video is {video.width}x{video.height}"
            )
        hasher.update(image.tobytes())
        each.append(_measure(image))
        left, right = image[:, :-1], image[:, 1:]
        bordering += int(np.count_nonzero((left != right) & (left > 0) & (right > 0)))
        area += int(np.count_nonzero(image))
    if not area:
        raise InputError(f"{images.name} holds no detections: every pixel is 0")
    if bordering > _MOST_BORDERING * area:
        raise InputError(
            f"{images.name} holds pictures, not label images with one number for each object"
        )
    if len(np.unique(np.concatenate([found.labels for found in each]))) == 1:
        note(f"{images.name} has one value only, so each separate area is an object")
        binary = images
        images = replace(images, load=lambda i: ndimage.label(binary[i], np.ones((3, 3)))[0])
        each = [_measure(images[index]) for index in range(len(images))]
    frames = np.repeat(np.arange(len(each)), [len(found.labels) for found in each])
    found = Found(*map(np.concatenate, zip(*each, strict=True)))
    return Detections("labels", frames, found, hasher.hexdigest(), images)


def _measure(image: LabelImage) -> Found:
    y, x = np.nonzero(image)
    order = np.argsort(image[y, x], kind="stable")
    labels, starts, areas = np.unique(image[y, x][order], return_index=True, return_counts=True)
    pixels = np.c_[x, y][order].astype(float)
    boxes = np.c_[np.minimum.reduceat(pixels, starts), np.maximum.reduceat(pixels, starts) + 1]
    centroids = np.add.reduceat(pixels, starts) / areas[:, None] + 0.5
    return Found(boxes, centroids, np.ones(len(labels)), labels)
