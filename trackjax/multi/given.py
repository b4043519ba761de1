"""The calibration for a user's own detections, from which nothing needs to be learned."""

import dataclasses
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy
from tqdm import tqdm

from trackjax import settings
from trackjax.errors import InputError
from trackjax.interface import Calibration, Options
from trackjax.io.checks import zoom_of
from trackjax.io.frames import FrameSource
from trackjax.io.given.detections import Detections, Found, read_detections
from trackjax.io.given.model import Model
from trackjax.multi.detector.blocks import to_canvas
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
_UNCERTAIN = 0.999
"""The highest score of a detection that may be false, since 1 means certain."""
_GROWTH, _LIVE_ROOM = 4, 100
"""A live run has room for so many times its first detections, and for at least so many."""
_REMEMBERED = 256
"""The label images that are kept of a stream."""


class _Feed(NamedTuple):
    """The detections of a frame, by its number in the source."""

    weighed: Callable[[int], Found]
    """With scores as the tracker needs them, and with boxes round points."""
    scores: Callable[[int], np.ndarray]
    """The user's own."""
    label_image: Callable[[int], np.ndarray]


def calibrate(spec: Spec, source: FrameSource, options: Options) -> Calibration:
    """Reads the detections, or runs the function that gives them."""
    asked = options.own["detections"]
    if not callable(asked):
        um_per_pixel = 1000 / options.pixels_per_mm if options.pixels_per_mm else None
        return _from_all(spec, source, options, read_detections(asked, source, um_per_pixel))
    if options.causal or not source.rereadable:
        return _from_live(spec, source, options, asked)
    model = Model(asked, iter(()), (source.height, source.width))
    for frame in tqdm(source.read(options.frames), "detecting", disable=None, leave=False):
        model.run(frame)
    return _from_all(spec, source, options, model.so_far())


def _from_all(spec: Spec, source: FrameSource, options: Options, every: Detections) -> Calibration:
    found, notes = every, []
    if found.kind == "labels":
        found = _without_specks(found, options.causal)
        if specks := len(every.frames) - len(found.frames):
            notes.append(f"left out {specks} stray specks of under {_SPECK_AREA} pixels")
    if found.most >= MOST_SLOTS:
        raise InputError(f"a frame has {found.most} detections, and the limit is {MOST_SLOTS - 1}")
    size, grown = _usual_size(found), found.found
    if found.kind == "points":
        stated = options.own.get("object_size")
        size = stated or _point_size(found, max(source.width, source.height))
        grown = grown._replace(boxes=grown.boxes + size / 2 * np.array([-1, -1, 1, 1]))
        if not stated:
            notes.append(f"points get boxes {size:.3g} px wide; --object_size changes that")
    certain = bool(np.ptp(grown.scores) == 0)
    weights = np.ones(len(found.frames)) if certain else _weigh(found.frames, grown, options.causal)
    weighed = dataclasses.replace(found, found=grown._replace(scores=weights))

    def label_image(frame: int) -> np.ndarray:
        image = np.asarray(found.label_image(frame))
        if len(found[frame].labels) < len(every[frame].labels):
            image = image * np.isin(image, found[frame].labels)
        return image

    feed = _Feed(weighed.__getitem__, lambda frame: found[frame].scores, label_image)
    calibration = _assemble(spec, source, options, feed, found, size, _room(found.most), certain)
    return dataclasses.replace(calibration, notes=notes)


def _from_live(spec: Spec, source: FrameSource, options: Options, function: Any) -> Calibration:
    """Reads as far as the first detection. The function sees each later frame as it is tracked."""
    stream = source.read(options.frames)
    ahead, tracked = (stream, iter(())) if source.rereadable else itertools.tee(stream)
    remembered = None if source.rereadable else _REMEMBERED
    model, waited = Model(function, ahead, (source.height, source.width), remembered), 0
    for frame in ahead:
        if len(model.run(frame).scores):
            break
        waited += 1
        next(tracked, None)
    first = model.so_far()
    certain = bool((first.found.scores == 1).all())
    room = spec.detections
    if isinstance(room, settings.Auto):
        room = _room(max(_GROWTH * first.most, _LIVE_ROOM))

    def best(frame: int) -> Found:
        found = model[frame]
        return Found(*(part[given.best_first(found.scores)[:room]] for part in found))

    def weighed(frame: int) -> Found:
        found = best(frame)
        return found if certain else found._replace(scores=np.minimum(found.scores, _UNCERTAIN))

    def label_image(frame: int) -> np.ndarray:
        image = model.label_image(frame)
        return image * np.isin(image, best(frame).labels)

    feed = _Feed(weighed, lambda frame: best(frame).scores, label_image)
    calibration = _assemble(spec, source, options, feed, first, _usual_size(first), room, certain)
    remaining = None if source.rereadable else tracked
    return dataclasses.replace(calibration, warm_up=waited, remaining=remaining)


def _assemble(
    spec: Spec,
    source: FrameSource,
    options: Options,
    feed: _Feed,
    known: Detections,
    size: float,
    room: int,
    certain: bool,
) -> Calibration:
    """For objects of about this `size`, with `room` for so many in a frame."""
    hints, side = read_hints(source, options), max(source.width, source.height)
    wanted = np.clip(_OBJECT_SIZE / size, _LEAST_SIDE / side, _MOST_SIDE / side)
    scale = options.scale or float(min(wanted, 1))
    zoom = zoom_of(source, scale)
    shape = tuple(np.round(zoom * (source.width, source.height)).astype(int)[::-1].tolist())
    outlined = known.kind == "labels"

    def source_labels(frame: int) -> np.ndarray:
        return given.renumber(feed.label_image(frame))

    def source_scores(frame: int) -> np.ndarray:
        return feed.scores(frame)[given.best_first(feed.weighed(frame).scores)]

    def extras(frame: int) -> given.Given:
        if outlined:
            return given.from_labels(source_labels(frame), shape, room).on_canvas()
        now = feed.weighed(frame)
        return given.from_boxes(now.boxes * np.tile(zoom, 2), now.scores, shape, room).on_canvas()

    spec = dataclasses.replace(spec, redraw=False, upright=False, detections=room)
    spec = settings.resolve(spec, slots=min(2 * room, MOST_SLOTS), moving_camera=True)
    boxes = hints.boxes * np.tile(zoom, 2)
    top = float(known.found.scores.max())
    about = {"kind": known.kind, "count": len(known.frames), "certain": certain, "top_score": top}
    return Calibration(
        spec,
        start=Start.on_canvas(np.zeros((1, 1, 3), np.uint8), False, boxes, hints.regions_at(shape)),
        scale=scale,
        prepare=to_canvas,
        extras=extras,
        source_labels=source_labels if outlined else None,
        source_scores=source_scores,
        outlined=outlined,
        facts={"detections": about, "object_size": round(float(size), 1), "scale": round(scale, 4)},
    )


def _room(most: int) -> int:
    return min(32 * (most // 32 + 1), MOST_SLOTS)


def _usual_size(detections: Detections) -> float:
    boxes = detections.found.boxes
    return float(np.median(np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(1))))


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


def _weigh(frames: np.ndarray, found: Found, causal: bool) -> np.ndarray:
    """Scores as the tracker needs them: relative to the best, since detectors differ in scale.

    What is detected by itself in frame after frame is an object that the detector finds hard, and
    no false alarm. So it counts as much as a frame's best detection usually does.
    """
    boxes, scores = found.boxes, found.scores / found.scores.max()
    usual = np.median([scores[now].max() for now in steady.by_frame(frames)])
    alone = np.flatnonzero(scores >= _LEAST_STEADY_SCORE)
    alone = alone[~steady.find_overshadowed(frames[alone], boxes[alone], scores[alone])]
    sizes = np.sqrt((boxes[alone, 2:] - boxes[alone, :2]).prod(1))
    chains = steady.find_chains(frames[alone], found.points[alone], sizes, causal)
    each = pd.Series(scores[alone]).groupby(chains)
    mean = each.cumsum() / (each.cumcount() + 1) if causal else each.transform("mean")
    hard = alone[(chains > 0) & (mean.to_numpy() < _HARD_SHARE * usual)]
    scores[hard] = np.maximum(scores[hard], usual)
    return np.minimum(scores, _UNCERTAIN)


def _point_size(found: Detections, side: int) -> float:
    """Half the usual distance to the nearest other point, and at most a twentieth of the frame."""
    frames = np.unique(found.frames)
    nearest = [
        scipy.spatial.KDTree(points := found[frame].points).query(points, [2])[0]
        for frame in frames[:: len(frames) // _SAMPLED_FRAMES + 1]
    ]
    return float(np.clip(np.median(np.concatenate(nearest)) / 2, 2, max(side / 20, 2)))
