"""Things cut from annotated videos, with SAM's masks, and whole frames to paste them on."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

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
_BOX = BOX[:4]
_BACKDROPS, _POINTS = 12, 3
_embed, _segment = (jax.jit(f, compiler_options=LEAN) for f in (sam.embed, sam.segment))


class View(NamedTuple):
    image: np.ndarray
    box: np.ndarray
    """cx, cy, width and height."""
    mask: Any
    """From 0 to 255, or None if there is none that fits the box."""
    part: np.ndarray | None = None
    """The target's own mask, if it is only a part of the thing."""
    annotated: bool = False
    """Whether the box is an annotation's, and so need not be the mask's bounds."""


class Material(NamedTuple):
    """What one video gives."""

    tracks: list[list[View]]
    """Several views of each annotated object."""
    segments: list[View]
    """Whatever else SAM was sure of."""
    backdrops: list[np.ndarray]


def gather(sequences: list[Sequence], random: np.random.Generator) -> Iterator[Material]:
    weights = load_video_sam(jnp.bfloat16)
    for sequence in sequences:
        assert sequence.frames is not None
        rows, material = _chosen_rows(sequence, random), Material([], [], [])
        tracks: dict[int, list[View]] = {}
        every = rows["frame"].max() // _BACKDROPS + 1
        for frame in open_frames(sequence.frames).read():
            if frame.index % every == 0:
                material.backdrops.append(_shrunk(frame.image, 640 / max(frame.image.shape)))
            for identity, *box in rows.loc[rows["frame"] == frame.index, ["id", *_BOX]].to_numpy():
                own, *others = _outline(weights, *_centre(frame.image, np.array(box)), random)
                tracks.setdefault(identity, []).append(own)
                material.segments.extend(others)
        yield material._replace(tracks=[views for views in tracks.values() if len(views) > 3])


def _chosen_rows(sequence: Sequence, random: np.random.Generator) -> pd.DataFrame:
    if sequence.has_one_target:
        rows = pd.DataFrame(
            np.asarray(from_corner(jnp.asarray(read_target_boxes(sequence)))), columns=_BOX
        )
        return rows.assign(frame=rows.index, id=1).dropna().sample(frac=1, random_state=random)[:36]
    rows = upright(read_objects(str(sequence.truth)).query("scored and width > 4 and height > 4"))
    rows = rows[rows["id"].isin(random.permutation(rows["id"].unique())[:10])]
    return rows.sample(frac=1, random_state=random).groupby("id").head(7)


def _shrunk(image: np.ndarray, zoom: float) -> np.ndarray:
    return cv2.resize(image, None, None, zoom, zoom, cv2.INTER_AREA) if zoom < 1 else image


def _centre(image: np.ndarray, box: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    zoom = SIZE / np.sqrt(box[2:].prod())
    matrix = np.c_[np.eye(2) * max(zoom, 1), (SIDE - 1 + max(zoom, 1)) / 2 - box[:2] * zoom]
    view = cv2.warpAffine(
        _shrunk(image, zoom), matrix, (SIDE, SIDE), borderMode=cv2.BORDER_REPLICATE
    )
    return view, np.r_[SIDE / 2, SIDE / 2, box[2:] * zoom]


def _outline(
    weights: sam.Params, image: np.ndarray, box: np.ndarray, random: np.random.Generator
) -> list[View]:
    """The annotated object's view, and then those of segments at random points."""
    points = random.uniform(0.2 * SIDE, 0.8 * SIDE, (_POINTS, 1, 2)).repeat(2, 1)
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
        tight = bounds(mask)
        inside = (np.abs(tight[:2] - SIDE / 2) + tight[2:] / 2).max() < SIDE / 2 - 4
        if stable and inside and 18 < np.sqrt(tight[2:].prod()) < 100:
            views += [View(image, tight, mask)] * (cv2.connectedComponents(mask)[0] == 2)
    return views


def bounds(mask: np.ndarray) -> np.ndarray:
    """The tightest box round a mask."""
    x, y, width, height = cv2.boundingRect((mask > 127).view(np.uint8))
    return np.array([x + width / 2, y + height / 2, width, height])
