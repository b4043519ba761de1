"""The calibration for a user's own detections, from which nothing needs to be learned."""

import dataclasses

import numpy as np
import scipy

from trackjax import settings
from trackjax.errors import InputError
from trackjax.interface import Calibration, Options
from trackjax.io.checks import zoom_of
from trackjax.io.detections import Detections, read_detections
from trackjax.io.frames import FrameSource
from trackjax.multi.calibrate.hints import read_hints
from trackjax.multi.evidence import given
from trackjax.multi.settings import MOST_SLOTS, Spec
from trackjax.multi.start import Start

_OBJECT_SIZE = 24
"""Frames are shrunk until the usual object is this many pixels across..."""
_LEAST_SIDE, _MOST_SIDE = 320, 1600
"""...within these bounds on their longer side."""
_SAMPLED_FRAMES = 20


def calibrate(spec: Spec, source: FrameSource, options: Options) -> Calibration:
    hints, found = read_hints(source, options), read_detections(options.own["detections"], source)
    if found.most >= MOST_SLOTS:
        raise InputError(f"a frame has {found.most} detections, and the limit is {MOST_SLOTS - 1}")
    side, notes = max(source.width, source.height), []
    size = np.median(np.sqrt((found.found.boxes[:, 2:] - found.found.boxes[:, :2]).prod(1)))
    margin = np.zeros(4)
    if found.kind == "points":
        size = hints.object_size or _point_size(found, side)
        margin = size / 2 * np.array([-1, -1, 1, 1])
        if not hints.object_size:
            notes.append(f"points get boxes {size:.3g} px wide; --object_size changes that")
    wanted = np.clip(_OBJECT_SIZE / size, _LEAST_SIDE / side, _MOST_SIDE / side)
    scale = options.scale or float(min(wanted, 1))
    zoom = zoom_of(source, scale)
    shape = tuple(np.round(zoom * (source.width, source.height)).astype(int)[::-1].tolist())
    # Detectors' scores differ in scale, so they are taken relative to the best.
    top, certain = float(found.found.scores.max()) or 1.0, bool(np.ptp(found.found.scores) == 0)
    room = min(32 * (found.most // 32 + 1), MOST_SLOTS)

    def source_labels(frame: int) -> np.ndarray:
        return given.renumber(np.asarray(found.label_image(frame)))

    def extras(frame: int) -> given.Given:
        if found.kind == "labels":
            return given.from_labels(source_labels(frame), shape, room)
        boxes, _, scores, _ = found[frame]
        scores = np.ones_like(scores) if certain else np.minimum(scores / top, 0.999)
        return given.from_boxes((boxes + margin) * np.tile(zoom, 2), scores, shape, room)

    spec = dataclasses.replace(spec, redraw=False, detections=room)
    spec = settings.resolve(spec, slots=min(2 * room, MOST_SLOTS), moving_camera=True)
    boxes = np.float32(hints.boxes * np.tile(zoom, 2))
    about = {"kind": found.kind, "count": len(found.frames), "certain": certain, "top_score": top}
    return Calibration(
        spec,
        start=Start(np.zeros((1, 1, 3), np.uint8), np.False_, boxes, hints.regions_at(shape)),
        scale=scale,
        extras=extras,
        source_labels=source_labels if found.kind == "labels" else None,
        outlined=found.kind == "labels",
        facts={"detections": about, "object_size": round(float(size), 1), "scale": round(scale, 4)},
        notes=notes,
    )


def _point_size(found: Detections, side: int) -> float:
    """Half the usual distance to the nearest other point, and at most a twentieth of the frame."""
    frames = np.unique(found.frames)
    nearest = [
        scipy.spatial.KDTree(points := found[frame].points).query(points, [2])[0]
        for frame in frames[:: len(frames) // _SAMPLED_FRAMES + 1]
    ]
    return float(np.clip(np.median(np.concatenate(nearest)) / 2, 2, max(side / 20, 2)))
