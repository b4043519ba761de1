"""A video of the tracks drawn over their frames."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd
import scipy

from trackjax.io.frames import SourceFrame
from trackjax.io.runs.encoding import write_video
from trackjax.viz.palette import identity_colour

DEFAULT_FPS = 25.0
_REAL_TIME = (1, 120)
"""The rates that are played as they were filmed. Time-lapse and high-speed footage is not."""
TRAIL_FRAMES = 30
CROWD = 30
"""Once a frame has had more boxes than this, lines are thinner and identities smaller, and an
identity that would cover another object is left out."""
_TRAIL_SHADES = 3
_SUBPIXEL_BITS = 3
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_BLACK, _WHITE = (0, 0, 0), (255, 255, 255)

Colour = tuple[int, int, int]


class _Box(NamedTuple):
    frame: int
    id: int
    cx: float
    cy: float
    width: float
    height: float
    angle_deg: float
    filled: bool


def write_overlay(
    path: Path,
    frames: Iterable[SourceFrame],
    rows: Iterable[pd.DataFrame],
    fps: float | None,
    label: str | None = None,
    masks: Iterable[np.ndarray] = (),
    pixel_aspect: float = 1.0,
) -> None:
    """Writes an MP4 of `draw_overlay`'s images, in memory that does not grow with their number."""
    rate = fps if fps and _REAL_TIME[0] <= fps <= _REAL_TIME[1] else DEFAULT_FPS
    write_video(path, draw_overlay(frames, rows, label, masks), rate, pixel_aspect=pixel_aspect)


def draw_overlay(
    frames: Iterable[SourceFrame],
    rows: Iterable[pd.DataFrame],
    label: str | None = None,
    masks: Iterable[np.ndarray] = (),
) -> Iterator[np.ndarray]:
    """Each frame with its oriented boxes, identities and fading trails, and its number.

    The number is the source's, as in `tracks.csv`. It stands at the top right, and `label` at the
    top left.

    `rows` are successive chunks of `tracks.csv`, sorted by frame. Rows whose optional `filled`
    column is true are drawn thinner. `masks` are the frames' label images, if there are any: an
    identity that has pixels there gets its outline in place of its box.
    """
    pending = _boxes(rows)
    upcoming = next(pending, None)
    history: deque[list[_Box]] = deque(maxlen=TRAIL_FRAMES + 1)
    crowded, masks = False, iter(masks)
    for frame in frames:
        boxes = []
        while upcoming is not None and upcoming.frame <= frame.index:
            if upcoming.frame == frame.index:
                boxes.append(upcoming)
            upcoming = next(pending, None)
        history.append(boxes)
        crowded |= len(boxes) > CROWD
        # Sizes are in units of a pixel of a 720-pixel picture, so that they look alike on screen.
        unit = max(max(frame.image.shape[:2]) / 720, 0.7)
        line = max(1, round(unit * (1 if crowded else 2)))
        image = frame.image.copy()
        _draw_trails(image, history, line)
        outlines = {} if (mask := next(masks, None)) is None else _outlines(mask)
        for box in boxes:
            corners = corners_of(box.cx, box.cy, box.width, box.height, box.angle_deg)
            thickness = line // 2 if box.filled else line
            for points in outlines.setdefault(box.id, [corners]):
                _draw_line(image, points, identity_colour(box.id), thickness, closed=True)
        centres = np.array([(box.cx, box.cy) for box in boxes])
        for place, box in enumerate(boxes):
            others = np.delete(centres, place, axis=0) if crowded else None
            _draw_identity(image, box.id, np.concatenate(outlines[box.id]), unit, others)
        if label:
            _draw_tag(image, label, (0, 0), 0.55 * unit, _WHITE, _BLACK)
        _draw_tag(image, f"frame {frame.index}", (image.shape[1], 0), 0.45 * unit, _WHITE, _BLACK)
        yield image


def _boxes(rows: Iterable[pd.DataFrame]) -> Iterator[_Box]:
    for chunk in rows:
        table = chunk.reindex(columns=list(_Box._fields), fill_value=False).dropna()
        table = table.astype({"frame": int, "id": int})
        yield from map(_Box._make, table.itertuples(index=False, name=None))


def _outlines(labels: np.ndarray) -> dict[int, list[np.ndarray]]:
    """The polygons round each identity's pixels."""
    outlines = {}
    for identity, window in enumerate(scipy.ndimage.find_objects(labels), 1):
        if window:
            mask = (labels[window] == identity).astype(np.uint8)
            contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
            corner = np.array([window[1].start, window[0].start]) + 0.5
            outlines[identity] = [contour[:, 0] + corner for contour in contours]
    return outlines


def corners_of(cx: float, cy: float, width: float, height: float, degrees: float) -> np.ndarray:
    """The four (x, y) of an oriented box."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    reach = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * (width / 2, height / 2)
    return reach @ np.array([[cos, sin], [-sin, cos]]) + (cx, cy)


def _draw_line(
    image: np.ndarray, points: np.ndarray, colour: Colour, thickness: int, closed: bool = False
) -> None:
    # OpenCV puts whole numbers at the centres of pixels, and we put them at the corners.
    fixed = np.rint((points - 0.5) * 2**_SUBPIXEL_BITS).astype(np.int32)
    kind = cv2.LINE_AA if thickness else cv2.LINE_8  # a hairline, for thickness 0
    cv2.polylines(image, [fixed], closed, colour, max(1, thickness), kind, _SUBPIXEL_BITS)


def _draw_trails(image: np.ndarray, history: deque[list[_Box]], thickness: int) -> None:
    """Draws ever shorter trails, each half transparent, so that the newest part is strongest."""
    trails: dict[int, list[tuple[float, float]]] = {box.id: [] for box in history[-1]}
    for boxes in history:
        for box in boxes:
            if box.id in trails:
                trails[box.id].append((box.cx, box.cy))
    for shade in range(_TRAIL_SHADES, 0, -1):
        layer = image.copy()
        for identity, trail in trails.items():
            points = np.array(trail[-1 - TRAIL_FRAMES * shade // _TRAIL_SHADES :])
            _draw_line(layer, points, identity_colour(identity), thickness)
        cv2.addWeighted(layer, 0.45, image, 0.55, 0, dst=image)


def _draw_identity(
    image: np.ndarray, identity: int, corners: np.ndarray, unit: float, crowd: np.ndarray | None
) -> None:
    """A tag on the box's top corner, or the left one of two that are nearly level.

    In a crowd, `crowd` has the other objects' centres, and a tag that would hide one is not drawn.
    """
    x, y = corners[np.argmin(corners @ (0.3, 1))]
    size = max(0.3, unit * (0.45 if crowd is None else 0.3))
    if crowd is not None:
        (width, height), _ = cv2.getTextSize(str(identity), _FONT, size, 1)
        offsets = np.abs(crowd - (x + width / 2, y - height / 2))
        if (offsets < (width / 2 + height, 1.5 * height)).all(axis=1).any():
            return
    _draw_tag(image, str(identity), (round(x), round(y)), size, _BLACK, identity_colour(identity))


def _draw_tag(
    image: np.ndarray, text: str, corner: tuple[int, int], size: float, ink: Colour, paper: Colour
) -> None:
    """Text on a patch whose lower left is at `corner`, moved as needed to stay in the picture."""
    weight = max(1, round(1.5 * size))
    (width, height), descent = cv2.getTextSize(text, _FONT, size, weight)
    margin = max(1, round(3 * size))
    below = margin + (0 if text.isdigit() else descent)
    width, height = width + 2 * margin, height + margin + below
    left = max(0, min(corner[0], image.shape[1] - width))
    bottom = max(height, min(corner[1], image.shape[0]))
    image[bottom - height : bottom, left : left + width] = paper
    cv2.putText(image, text, (left + margin, bottom - below), _FONT, size, ink, weight, cv2.LINE_AA)
