"""A user's own detections: MOTChallenge rows, a table of boxes or points, or label images."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from trackjax.errors import InputError, note
from trackjax.io.footage.arrays import map_array
from trackjax.io.footage.images import IMAGE_SUFFIXES, list_images
from trackjax.io.frames import FrameSource
from trackjax.io.given.detection_tables import FORMS, in_pixels, parse_table
from trackjax.io.given.label_classes import as_objects
from trackjax.io.given.label_images import LabelImage, LabelImages, open_label_images, read_npz
from trackjax.io.given.yolo import list_label_files, read_label_files
from trackjax.io.rows import Rows, read_rows, table_rows

DetectionSource: TypeAlias = str | os.PathLike[str] | pd.DataFrame | np.ndarray | list[np.ndarray]
Kind = Literal["boxes", "points", "labels"]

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
    areas: Float[np.ndarray, " n"]
    """Of the mask or the box."""


@dataclass(frozen=True)
class Detections:
    """A video's detections. `detections[index]` is those of one source frame, counted from 0."""

    kind: Kind
    frames: Int[np.ndarray, " all"]
    """The frame of each entry of `found`, ascending."""
    found: Found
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


def read_detections(
    given: DetectionSource, video: FrameSource, um_per_pixel: float | None = None
) -> Detections:
    """Reads a path, a table or an array, and checks all of it against the video.

    `um_per_pixel` is the scale that the user stated, for a table that is not in pixels.
    """
    if isinstance(given, str | os.PathLike):
        content = _open_path(Path(given), video)
    else:
        content = _open(given, "the array of detections")
    if isinstance(content, Rows):
        return _from_rows(content, video, um_per_pixel)
    return _from_images(content, video)


def _open_path(path: Path, video: FrameSource) -> Rows | LabelImages:
    suffix = path.suffix.lower()
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if path.is_dir():
        return _open_folder(path, video)
    if suffix in IMAGE_SUFFIXES:
        return open_label_images(path)
    if suffix == ".npy":
        return _open(map_array(path), str(path))
    if suffix == ".npz":
        return _open(read_npz(path), str(path))
    return read_rows(path)


def _open_folder(folder: Path, video: FrameSource) -> Rows | LabelImages:
    """Label images, or else Ultralytics' text files. Either may lie among the frames."""
    images = {path.resolve() for path in list_images(folder)}
    others = images - {path.resolve() for path in video.files}
    texts = list_label_files(folder)
    if not others and (len(texts) > 1 or (texts and not images)):
        return table_rows(read_label_files(texts, video), str(folder))
    if not images and (folder / "labels").is_dir():
        raise InputError(f"{folder} holds no detections itself; give {folder / 'labels'}")
    return open_label_images(folder, video)


def _open(given: Any, name: str) -> Rows | LabelImages:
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
        f"{shape or type(given).__name__}; a DataFrame may have the columns {FORMS}"
    )


def _from_rows(rows: Rows, video: FrameSource, um_per_pixel: float | None) -> Detections:
    if rows.cells.empty:
        raise InputError(f"{rows.path} holds no detections")
    table = parse_table(rows)
    frame, origin = table.frames, table.first_frame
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
    if from_one and not rows.path.is_dir():
        note(f"{rows.path} starts at frame 1, which is read as the video's second")
    boxes, scores = in_pixels(rows, table, video, um_per_pixel), _scores(rows, table.score_column)
    _check_boxes(rows, table.kind, boxes, video)
    low, high = boxes[:, :2], boxes[:, 2:]
    labels = np.zeros(len(frame), np.int32)
    found = Found(boxes, (low + high) / 2, scores, labels, (high - low).prod(1))
    order = np.argsort(frame, kind="stable")
    found, frames = Found(*(part[order] for part in found)), frame[order].astype(int) - origin
    return Detections(table.kind, frames, found)


def _scores(rows: Rows, column: int | None) -> np.ndarray:
    scores = np.ones(len(rows.cells)) if column is None else rows.numbers([column])[:, 0]
    low, high = min(0, scores.min()), scores.max()
    if np.ptp(scores) == 0 and not 0 < high <= 1:  # such as MOTChallenge's -1, for none
        return np.ones(len(scores))
    if low < 0 or high > 1:
        note(f"the scores of {rows.path} are rescaled from {low:g} to {high:g} to 0 to 1")
        return (scores - low) / (high - low)
    return scores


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
    each = []
    bordering = area = 0
    values: set[int] = set()
    for index in range(len(images)):
        image = images[index]
        if image.shape != (video.height, video.width):
            raise InputError(
                f"{images.name}: label image {index} is {image.shape[1]}x{image.shape[0]}, "
                f"but the video is {video.width}x{video.height}"
            )
        each.append(measure_labels(image))
        values.update(each[-1].labels.tolist(), [int(image.min())])
        left, right = image[:, :-1], image[:, 1:]
        bordering += int(np.count_nonzero((left != right) & (left > 0) & (right > 0)))
        area += int(np.count_nonzero(image))
    if not area:
        raise InputError(f"{images.name} holds no detections: every pixel is 0")
    if bordering > _MOST_BORDERING * area:
        raise InputError(
            f"{images.name} holds pictures, not label images with one number for each object"
        )
    if (objects := as_objects(images, values)) is not images:
        images = objects
        each = [measure_labels(images[index]) for index in range(len(images))]
    frames = np.repeat(np.arange(len(each)), [len(found.labels) for found in each])
    found = Found(*map(np.concatenate, zip(*each, strict=True)))
    return Detections("labels", frames, found, images)


def measure_labels(image: LabelImage) -> Found:
    """The objects in a label image, by ascending value."""
    y, x = np.nonzero(image)
    order = np.argsort(image[y, x], kind="stable")
    labels, starts, areas = np.unique(image[y, x][order], return_index=True, return_counts=True)
    pixels = np.c_[x, y][order].astype(float)
    boxes = np.c_[np.minimum.reduceat(pixels, starts), np.maximum.reduceat(pixels, starts) + 1]
    centroids = np.add.reduceat(pixels, starts) / areas[:, None] + 0.5
    return Found(boxes, centroids, np.ones(len(labels)), labels, areas.astype(float))
