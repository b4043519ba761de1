"""Proposing outlines of every size, of which some will be whole objects."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np
from tqdm import tqdm

from trackjax.multi.examples import prompts
from trackjax.multi.examples.blobs import at_every_level
from trackjax.multi.examples.example import Example, depths, shared_pixels, without_thin_parts
from trackjax.multi.examples.prompts import Opinion
from trackjax.multi.scene.background import Background
from trackjax.networks.sam import Params

MEDIAN = -1
"""In place of a sample's index, for an outline in the background itself."""
_SAMPLES = 10
_BLOBS, _RESTING_BLOBS = (6, 3, 3), 150
"""The most at each level of each map of a sample, and of the background."""
_SAME = 0.8
"""The IoU of outlines that count as one."""
_SPAN = 3
"""A crop's side in an object's lengths, where the user has said what that is."""
THIN = 0.35
"""A tail is thinner than this share of the body."""


class Proposal(NamedTuple):
    outline: Example
    opinion: Opinion
    pruned: bool = False
    """Whether it is another proposal less its thin parts."""
    votes: int = 1
    """How often it was proposed."""


def propose(
    background: Background, sam: Params | None, crops: int, seed: int, length: float | None = None
) -> list[Proposal]:
    """Blobs and, given `sam`, its outlines. If objects' `length` is known, crops are to suit it."""
    random, found = np.random.default_rng(seed % 2**32), list[Proposal]()
    sides = [max(background.image.shape) / zoom for zoom in prompts.ZOOMS]
    turns = itertools.cycle([_SPAN * length, 2 * _SPAN * length] if length else sides)
    samples = _busy_samples(background, random)
    shares = np.array_split(np.arange(crops if sam else 0), max(len(samples), 1))
    shown = tqdm(samples, "outlining", unit="frame", disable=None, leave=False)
    for sample, share in zip(shown, shares, strict=False):
        image, maps = background.samples[sample], _maps(background, sample)
        # A little of what stands out is drawn too, since there may be nothing else.
        stirring = np.maximum(maps[0] - np.float32(2 * background.noise), 0) + background.activity
        interest = stirring + (maps[1] + maps[2]) * (0.1 * stirring.max() + 1) / 255
        blobs = _distinct(
            Proposal(blob, Opinion())
            for heights, most in zip(maps, _BLOBS, strict=True)
            for blob in at_every_level(background, sample, heights, interest, most)
        )
        stirred = [interest[each.outline.window][each.outline.mask].mean() for each in blobs]
        luck = random.exponential(size=len(blobs)) / np.square(stirred)
        boxes = np.array([each.outline.bounds for each in blobs])[luck.argsort()]
        outlined: list[Proposal] = []
        for _ in share:
            crop = prompts.choose_crop(random, interest, next(turns))
            readings = prompts.outline_crop(
                sam or {}, sample, image, prompts.find_peaks(maps, *crop), boxes, *crop
            )
            outlined += itertools.starmap(Proposal, readings)
        found += _with_pruned(blobs) + _with_pruned(_distinct(outlined))
    return found


def propose_at(
    background: Background, sam: Params | None, sample: int, box: np.ndarray
) -> list[Proposal]:
    """Outlines of what is in a box (left, top, right, bottom), or at one of no size."""
    middle, length, maps = (
        (box[:2] + box[2:]) / 2,
        (box[2:] - box[:2]).max(),
        _maps(background, sample),
    )
    near = np.zeros(maps[0].shape, np.float32)
    cv2.circle(near, middle.astype(int).tolist(), int(length / 4) + 1, [1], cv2.FILLED)
    blobs = (blob for each in maps for blob in at_every_level(background, sample, each, near, 1))
    sides = [_SPAN * length] if length else max(near.shape) / np.array(prompts.ZOOMS)
    outlined: list[Proposal] = []
    for side in sides if sam else ():
        corner, side = prompts.crop_round(middle, side, near.shape)
        points, boxes = (middle[None] - corner) / side, box[None]
        readings = prompts.outline_crop(
            sam or {}, sample, background.samples[sample], points, boxes, corner, side
        )
        outlined += itertools.starmap(Proposal, readings)
    return _with_pruned(_distinct(Proposal(blob, Opinion()) for blob in blobs) + outlined)


def _maps(background: Background, sample: int) -> list[np.ndarray]:
    """What moves, what is brighter than the ground, and what is darker."""
    standing = background.standing(background.samples[sample])
    return [background.differences[sample], np.maximum(standing, 0), np.maximum(-standing, 0)]


def propose_resting(background: Background) -> list[Proposal]:
    """The blobs that stand out in the background itself."""
    standing = background.standing(background.image)
    interest = np.abs(standing) * (background.activity + background.noise)
    return _distinct(
        Proposal(blob, Opinion())
        for heights in (standing, -standing)
        for blob in at_every_level(background, MEDIAN, heights, interest, _RESTING_BLOBS)
    )


def _busy_samples(background: Background, random: np.random.Generator) -> list[int]:
    """Samples from all over the video, spaced evenly by how much moves in them."""
    busy = np.sqrt(background.foreground[:, ::2, ::2].sum((1, 2)) + 1).cumsum()
    marks = (np.arange(_SAMPLES) + random.random()) / _SAMPLES * busy[-1]
    return np.unique(np.searchsorted(busy, marks)).tolist()


def _distinct(proposals: Iterable[Proposal]) -> list[Proposal]:
    """The best of each set of duplicates, which gets the others' votes."""
    kept: list[Proposal] = []
    bounds = np.zeros((0, 4))
    for each in sorted(proposals, key=lambda each: -each.opinion.quality):
        own = each.outline
        near = np.abs(bounds - own.bounds).max(1) <= (1 - _SAME) * max(own.mask.shape)
        for index in np.flatnonzero(near):
            other = kept[index].outline
            shared = shared_pixels(own, other)
            if shared > _SAME * (own.area + other.area - shared):
                kept[index] = kept[index]._replace(votes=kept[index].votes + 1)
                break
        else:
            kept.append(each)
            bounds = np.vstack([bounds, own.bounds])
    return kept


def _with_pruned(proposals: list[Proposal]) -> list[Proposal]:
    """Adds each without its tail, legs or tether, where that changes its box and not its bulk."""
    pruned = []
    for each in proposals:
        sample, corner, mask = each.outline
        if (radius := THIN * depths(mask).max()) < 1:
            continue
        body = prompts.largest_part(sample, without_thin_parts(mask, radius), corner)
        if body and body.mask.size < _SAME * mask.size and 2 * body.area > each.outline.area:
            pruned.append(each._replace(outline=body, pruned=True))
    return proposals + pruned
