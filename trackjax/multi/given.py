"""The calibration for a user's own detections, from which nothing needs to be learned."""

import dataclasses

import numpy as np
import pandas as pd
import scipy

from trackjax import settings
from trackjax.errors import InputError
from trackjax.interface import Calibration, Options
from trackjax.io.checks import zoom_of
from trackjax.io.frames import FrameSource
from trackjax.io.given.detections import Detections, Found, read_detections
from trackjax.multi.evidence import given, steady
from trackjax.multi.hints import read_hints
from trackjax.multi.settings import MOST_SLOTS, Spec
from trackjax.multi.start import Start

_OBJECT_SIZE = 24
"""Frames are shrunk until the usual object is this many pixels across..."""
_LEAST_SIDE, _MOST_SIDE = 320, 1600
"""...within these bounds on their longer side."""
_SAMPLED_FRAMES = 20
_SPECK_AREA, _SPECK_SHARE = 9, 0.05
"""A speck has fewer pixels than this, and less than this share of the usual mask's."""
_SPECK_REACH = 3.0
"""Pixels by which a speck that is a real object may move in a frame."""
_LEAST_STEADY_SCORE = 0.2
"""Under this share of the highest score, not even a steady detection is taken for an object."""
_HARD_SHARE = 0.7
"""Under this share of a frame's usual best score, a whole track could be dropped as false."""


def calibrate(spec: Spec, source: FrameSource, options: Options) -> Calibration:
    hints, notes = read_hints(source, options), []
    um_per_pixel = 1000 / options.pixels_per_mm if options.pixels_per_mm else None
    found = every = read_detections(options.own["detections"], source, um_per_pixel)
    if found.kind == "labels":
        found = _without_specks(found, options.causal)
        if specks := len(every.frames) - len(found.frames):
            notes.append(f"left out {specks} stray specks of under {_SPECK_AREA} pixels")
    if found.most >= MOST_SLOTS:
        raise InputError(f"a frame has {found.most} detections, and the limit is {MOST_SLOTS - 1}")
    side = max(source.width, source.height)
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
    room = min(32 * (found.most // 32 + 1), MOST_SLOTS)
    certain = bool(np.ptp(found.found.scores) == 0)
    weights = np.ones(len(found.frames)) if certain else _weigh(found, margin, options.causal)
    weighed = dataclasses.replace(found, found=found.found._replace(scores=weights))

    def source_labels(frame: int) -> np.ndarray:
        image = np.asarray(found.label_image(frame))
        if len(found[frame].labels) < len(every[frame].labels):
            image = image * np.isin(image, found[frame].labels)
        return given.renumber(image)

    def source_scores(frame: int) -> np.ndarray:
        return found[frame].scores[given.best_first(weighed[frame].scores)]

    def extras(frame: int) -> given.Given:
        if found.kind == "labels":
            return given.from_labels(source_labels(frame), shape, room)
        now = weighed[frame]
        return given.from_boxes((now.boxes + margin) * np.tile(zoom, 2), now.scores, shape, room)

    spec = dataclasses.replace(spec, redraw=False, upright=False, detections=room)
    spec = settings.resolve(spec, slots=min(2 * room, MOST_SLOTS), moving_camera=True)
    boxes = np.float32(hints.boxes * np.tile(zoom, 2))
    top = float(found.found.scores.max())
    about = {"kind": found.kind, "count": len(found.frames), "certain": certain, "top_score": top}
    return Calibration(
        spec,
        start=Start(np.zeros((1, 1, 3), np.uint8), np.False_, boxes, hints.regions_at(shape)),
        scale=scale,
        extras=extras,
        source_labels=source_labels if found.kind == "labels" else None,
        source_scores=source_scores,
        outlined=found.kind == "labels",
        facts={"detections": about, "object_size": round(float(size), 1), "scale": round(scale, 4)},
        notes=notes,
    )


def _without_specks(detections: Detections, causal: bool) -> Detections:
    """Leaves out masks of a few pixels among far larger ones, unless they last as objects do."""
    frames, found = detections.frames, detections.found
    # The mask that the usual pixel is in, since specks may outnumber the objects.
    ordered = np.sort(found.areas)
    usual = ordered[np.searchsorted(ordered.cumsum(), ordered.sum() / 2)]
    speck = found.areas < min(_SPECK_AREA, _SPECK_SHARE * usual)
    if not speck.any():
        return detections
    reach = np.full(speck.sum(), _SPECK_REACH)
    speck[speck] = steady.find_chains(frames[speck], found.points[speck], reach, causal) == 0
    kept = Found(*(part[~speck] for part in found))
    return dataclasses.replace(detections, frames=frames[~speck], found=kept)


def _weigh(detections: Detections, margin: np.ndarray, causal: bool) -> np.ndarray:
    """Scores as the tracker needs them: relative to the best, since detectors differ in scale.

    What is detected by itself in frame after frame is an object that the detector finds hard, and
    no false alarm. So it counts as much as a frame's best detection usually does.
    """
    frames, boxes = detections.frames, detections.found.boxes + margin
    scores = detections.found.scores / detections.found.scores.max()
    usual = np.median([scores[now].max() for now in steady.by_frame(frames)])
    alone = np.flatnonzero(scores >= _LEAST_STEADY_SCORE)
    alone = alone[~steady.find_overshadowed(frames[alone], boxes[alone], scores[alone])]
    sizes = np.sqrt((boxes[alone, 2:] - boxes[alone, :2]).prod(1))
    chains = steady.find_chains(frames[alone], detections.found.points[alone], sizes, causal)
    each = pd.Series(scores[alone]).groupby(chains)
    mean = each.cumsum() / (each.cumcount() + 1) if causal else each.transform("mean")
    hard = alone[(chains > 0) & (mean.to_numpy() < _HARD_SHARE * usual)]
    scores[hard] = np.maximum(scores[hard], usual)
    return np.minimum(scores, 0.999)  # 1 means certain


def _point_size(found: Detections, side: int) -> float:
    """Half the usual distance to the nearest other point, and at most a twentieth of the frame."""
    frames = np.unique(found.frames)
    nearest = [
        scipy.spatial.KDTree(points := found[frame].points).query(points, [2])[0]
        for frame in frames[:: len(frames) // _SAMPLED_FRAMES + 1]
    ]
    return float(np.clip(np.median(np.concatenate(nearest)) / 2, 2, max(side / 20, 2)))
