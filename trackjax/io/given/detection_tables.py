"""What the columns of a table of detections mean, as the common tools name them."""

from typing import Literal, NamedTuple

import numpy as np

from trackjax.errors import InputError, note
from trackjax.io.annotations import CONFIDENCE, FRAME, IDENTITY, UPRIGHT, mot_columns
from trackjax.io.frames import FrameSource
from trackjax.io.given.readings import Boxes, best_reading
from trackjax.io.rows import Rows

FORMS = "frame and one of x1,y1,x2,y2 or x,y,width,height or cx,cy,width,height or x,y"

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
_TRACKMATE, _SCIKIT_IMAGE, _ULTRALYTICS = "positionx", "centroid1", "cls"

_PIXELS = {"pixel", "pixels", "px"}
_MICRONS = {
    **dict.fromkeys(["micron", "microns", "micrometer", "micrometre", "um"], 1.0),
    **dict.fromkeys(["\N{MICRO SIGN}m", "\N{GREEK SMALL LETTER MU}m"], 1.0),
    "nm": 1e-3,
    "mm": 1e3,
    "cm": 1e4,
    "inch": 25400.0,
}
_SPOT_RADIUS = 4
"""Pixels round a point, in which the video is asked whether something is there."""


class Table(NamedTuple):
    """A table's rows as it numbers its frames, with coordinates as the table gives them."""

    kind: Literal["boxes", "points"]
    frames: np.ndarray
    boxes: Boxes
    """A point's box has no size."""
    x_column: int
    score_column: int | None
    first_frame: int = 0
    corner_or_centre: bool = False
    """Whether the boxes take x,y for their corner, although some tools mean the centre by it."""


def parse_table(rows: Rows) -> Table:
    """Finds the columns by their names, or by MOTChallenge's order."""
    score = rows.column(*CONFIDENCE)
    if columns := rows.named([_FRAME, *_EDGES]):
        values = rows.numbers(columns)
        return Table("boxes", values[:, 0], values[:, 1:], columns[1], score)
    if columns := rows.named([_FRAME, *_CENTRE, *_SIZE]):
        frame, centre, size = np.split(rows.numbers(columns), [1, 3], axis=1)
        boxes = np.c_[centre - size / 2, centre + size / 2]
        return Table("boxes", frame[:, 0], boxes, columns[1], score)
    if not rows.header and rows.width < 6:
        raise InputError(
            f"{rows.path} has too few columns for MOTChallenge's frame,id,left,top,width,height; "
            f"any other table needs a header that names {FORMS}"
        )
    if not rows.header or rows.named([FRAME, IDENTITY, *_SIZE]):
        columns, score = mot_columns(rows)
        frame, identity, corner, size = np.split(rows.numbers(columns), [1, 2, 4], axis=1)
        cause = f"the id is not a whole number; unless these are MOTChallenge rows, name {FORMS}"
        rows.refuse(identity[:, 0] % 1 != 0, cause)
        boxes, unclear = np.c_[corner, corner + size] - 1, rows.column("x") == columns[2]
        return Table("boxes", frame[:, 0], boxes, columns[2], score, 1, unclear)
    if columns := rows.named([_FRAME, *UPRIGHT]):
        frame, corner, size = np.split(rows.numbers(columns), [1, 3], axis=1)
        boxes, unclear = np.c_[corner, corner + size], rows.column("x") == columns[1]
        return Table("boxes", frame[:, 0], boxes, columns[1], score, 0, unclear)
    part_of_a_box = any(rows.column(*names) is not None for names in [*_SIZE, *_EDGES])
    if not part_of_a_box and (columns := rows.named([_FRAME, *_POINT])):
        values = rows.numbers(columns)
        return Table("points", values[:, 0], np.tile(values[:, 1:], 2), columns[1], score)
    raise InputError(f"{rows.path} has the columns {','.join(rows.header)}, but needs {FORMS}")


def in_pixels(rows: Rows, table: Table, video: FrameSource, um_per_pixel: float | None) -> Boxes:
    """The boxes in the video's pixels, from its corner. `um_per_pixel` is the user's own."""
    frames, titles = table.frames - table.first_frame, rows.titles(table.x_column)
    # These two put 0 in the middle of the first pixel.
    offset = 0.0 if titles.isdisjoint([_TRACKMATE, _SCIKIT_IMAGE]) else 0.5
    factors = _pixels_in_a_unit(rows, titles, video, um_per_pixel)
    readings = [table.boxes * factor + offset for factor in factors]
    best: int | None = 0
    if len(readings) > 1:
        margin = _SPOT_RADIUS * np.array([-1, -1, 1, 1]) * (table.kind == "points")
        best = best_reading(video, frames, [boxes + margin for boxes in readings])
    if best is None:
        raise InputError(
            f"{rows.path}: the video does not show in what unit the positions are; "
            "give them in pixels, in columns named x and y"
        )
    if (factor := factors[best][1]) != 1:
        note(f"the positions of {rows.path} are in a calibrated unit, of {factor:.4g} px")
    if table.corner_or_centre and _is_centred(rows, video, frames, readings[best]):
        return _centred(readings[best]) + table.first_frame  # only corners count from 1
    return readings[best]


def _pixels_in_a_unit(
    rows: Rows, titles: set[str], video: FrameSource, um_per_pixel: float | None
) -> list[np.ndarray]:
    """The factors on a box's four numbers that the table may need."""
    unit = next((title for title in titles if title in _MICRONS), None)
    # TrackMate always writes calibrated units, but before version 7 it did not name them.
    if titles & _PIXELS or not (unit or _TRACKMATE in titles):
        return [np.ones(4)]
    sizes = [size for size in (video.um_per_pixel, um_per_pixel) if size]
    if unit and not sizes:
        raise InputError(
            f"{rows.path} gives positions in {unit}, but the video states no pixel size; "
            "give --um_per_pixel"
        )
    if not sizes:
        note(f"{rows.path} names no unit, so it is read in pixels; if not, give --um_per_pixel")
    pixel = np.array([video.pixel_aspect, 1] * 2)
    factors = [] if unit else [np.ones(4)]
    for size in sizes:
        factor = _MICRONS[unit or "um"] / (size * pixel)
        if not any(np.allclose(factor, known, rtol=1e-3) for known in factors):
            factors.append(factor)
    return factors


def _is_centred(rows: Rows, video: FrameSource, frames: np.ndarray, boxes: Boxes) -> bool:
    """COCO means a box's corner by x,y, and Ultralytics and Roboflow mean its centre."""
    best = best_reading(video, frames, [boxes, _centred(boxes)])
    remedy = "name them left,top or cx,cy"
    if best is None and _ULTRALYTICS in rows.header:
        raise InputError(f"{rows.path}: x,y may be a box's corner or its centre; {remedy}")
    if best is None:
        note(f"x,y in {rows.path} is taken for a box's top left corner; to be sure, {remedy}")
    elif best:
        note(f"x,y in {rows.path} is taken for a box's centre, since the objects lie there")
    return bool(best)


def _centred(boxes: Boxes) -> Boxes:
    return boxes - np.tile(boxes[:, 2:] - boxes[:, :2], 2) / 2
