"""Things cut from annotated videos, with SAM's masks, and whole frames to paste them on."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from trackjax import Follower
from trackjax.columns import BOX
from trackjax.geometry.boxes import from_corner, overlap
from trackjax.interface import LEAN
from trackjax.io.annotations import read_objects, read_target_boxes
from trackjax.io.frames import open_frames
from trackjax.io.runs.results import upright
from trackjax.io.sequences import Sequence
from trackjax.io.weights.sam import load_video_sam
from trackjax.networks import sam

SIDE, SIZE = 224, 56.0
"""A view's side, and the root of the area of the box at its middle."""
LEAST_VIEWS = 5
_BOX = BOX[:4]
_BACKDROPS, _POINTS = 24, 3
_OBJECTS, _VIEWS = 14, 30
_OUTLINED, _FOLLOWED = 45, 6  # in each video: views given to SAM, and segments followed
_FOLLOWED_VIEWS, _SURE = 7, 0.6
_embed, _segment = (jax.jit(f, compiler_options=LEAN) for f in (sam.embed, sam.segment))


class View(NamedTuple):
    image: np.ndarray
    box: np.ndarray
    """cx, cy, width and height."""
    mask: Any = None
    """From 0 to 255, or None if there is none that fits the box."""
    part: Any = None
    """The target's own mask, if it is only a part of the thing."""


class Material(NamedTuple):
    """What one video gives. A track is views of one thing, in order of time."""

    tracks: list[list[View]]
    """Of annotated objects."""
    followed: list[list[View]]
    """Model-labelled tracks, of segments that the precise preset followed."""
    segments: list[View]
    """Whatever else SAM was sure of."""
    backdrops: list[np.ndarray]


def gather(sequences: list[Sequence], random: np.random.Generator) -> Iterator[Material]:
    """Each video's material, which takes SAM about a quarter of a minute."""
    weights, follower = load_video_sam(jnp.bfloat16), Follower("precise")
    for sequence in sequences:
        tracks, backdrops = _cut_views(sequence, random)
        material = Material(tracks, [], [], backdrops)
        places = [(track, index) for track in tracks for index in range(len(track))]
        for chosen in random.permutation(len(places))[:_OUTLINED]:
            track, index = places[chosen]
            track[index], *others = _outline(weights, track[index], random)
            material.segments.extend(others)
            later = track[index + 1 : index + _FOLLOWED_VIEWS]
            if others and len(later) >= LEAST_VIEWS and len(material.followed) < _FOLLOWED:
                views = _follow(follower, others[random.integers(len(others))], later)
                if len(views) >= LEAST_VIEWS:
                    material.followed.append(views)
        yield material


def _cut_views(
    sequence: Sequence, random: np.random.Generator
) -> tuple[list[list[View]], list[np.ndarray]]:
    assert sequence.frames is not None
    rows, backdrops = _chosen_rows(sequence, random), []
    tracks: dict[int, list[View]] = {}
    every = rows["frame"].max() // _BACKDROPS + 1
    for frame in open_frames(sequence.frames).read(slice(int(rows["frame"].max()) + 1)):
        if frame.index % every == 0:
            backdrops.append(_shrunk(frame.image, 640 / max(frame.image.shape)))
        for identity, *box in rows.loc[rows["frame"] == frame.index, ["id", *_BOX]].to_numpy():
            tracks.setdefault(identity, []).append(_centre(frame.image, np.array(box)))
    return [views for views in tracks.values() if len(views) >= LEAST_VIEWS], backdrops


def _chosen_rows(sequence: Sequence, random: np.random.Generator) -> pd.DataFrame:
    if sequence.has_one_target:
        boxes = np.asarray(from_corner(jnp.asarray(read_target_boxes(sequence))))
        rows = pd.DataFrame(boxes, columns=_BOX)
        return rows.assign(frame=rows.index, id=1).dropna()
    rows = upright(read_objects(str(sequence.truth)).query("scored and width > 4 and height > 4"))
    runs = []
    for identity in random.permutation(rows["id"].unique())[:_OBJECTS]:
        path = rows[rows["id"] == identity].sort_values("frame")
        path = path[:: min(random.integers(2, 6), len(path) // _VIEWS + 1)]
        start = random.integers(max(len(path) - _VIEWS, 1))
        runs.append(path[start : start + _VIEWS])
    return pd.concat(runs)


def _shrunk(image: np.ndarray, zoom: float) -> np.ndarray:
    return cv2.resize(image, None, None, zoom, zoom, cv2.INTER_AREA) if zoom < 1 else image


def _centre(image: np.ndarray, box: np.ndarray) -> View:
    zoom = SIZE / np.sqrt(box[2:].prod())
    matrix = np.c_[np.eye(2) * max(zoom, 1), (SIDE - 1 + max(zoom, 1)) / 2 - box[:2] * zoom]
    view = cv2.warpAffine(
        _shrunk(image, zoom), matrix, (SIDE, SIDE), borderMode=cv2.BORDER_REPLICATE
    )
    return View(view, np.r_[SIDE / 2, SIDE / 2, box[2:] * zoom])


def _outline(weights: sam.Params, view: View, random: np.random.Generator) -> list[View]:
    """The annotated object's view with its mask, and then those of segments at random points."""
    image, box = view.image, view.box
    points = random.normal(SIDE / 2, 0.5 * SIZE, (_POINTS, 1, 2)).clip(8, SIDE - 8).repeat(2, 1)
    prompts = np.array([box[:2] + np.outer([-0.5, 0.5], box[2:]), *points], np.float32)
    labels = np.array([[2, 3]] + [[1, -1]] * _POINTS, np.int32)
    logits, ious = map(np.asarray, _segment(weights, _embed(weights, image), prompts, labels))
    masks = [
        [(cv2.resize(each, (SIDE, SIDE)) > 0).view(np.uint8) * 255 for each in x] for x in logits
    ]
    fits = np.asarray(overlap(jnp.array([bounds(mask) for mask in masks[0]]), jnp.asarray(box)))
    views = [View(image, box, masks[0][fits.argmax()] if fits.max() > 0.7 else None)]
    for prompt, reading in itertools.product(range(1, 1 + _POINTS), range(1, 4)):
        logit, mask = logits[prompt, reading], masks[prompt][reading]
        stable = (logit > 1).sum() > 0.7 * (logit > -1).sum() and ious[prompt, reading] > 0.6
        if stable and _is_whole(mask):
            views.append(View(image, bounds(mask), mask))
    return views


def _follow(follower: Follower, first: View, later: list[View]) -> list[View]:
    """A segment's views, for as long as the precise preset is sure of it."""
    views, (centre, size) = [first], first.box.reshape(2, 2)
    follower.init(first.image[..., ::-1], np.r_[centre - size / 2, size])
    for view in later:
        found, _ = follower.update(view.image[..., ::-1])
        mask = np.asarray(follower.mask, np.uint8) * np.uint8(255)
        if not found or follower.confidence < _SURE or not _is_whole(mask):
            break
        views.append(View(view.image, bounds(mask), mask))
    return views


def _is_whole(mask: np.ndarray) -> bool:
    """Whether it is one piece of a useful size, which the view's edge does not cut."""
    tight = bounds(mask)
    inside = (np.abs(tight[:2] - SIDE / 2) + tight[2:] / 2).max() < SIDE / 2 - 4
    return inside and 14 < np.sqrt(tight[2:].prod()) < 100 and cv2.connectedComponents(mask)[0] == 2


def bounds(mask: np.ndarray) -> np.ndarray:
    """The tightest box round a mask."""
    x, y, width, height = cv2.boundingRect((mask > 127).view(np.uint8))
    return np.array([x + width / 2, y + height / 2, width, height])
