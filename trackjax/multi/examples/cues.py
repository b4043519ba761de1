"""What is measured of each proposal. No cue is weighed here: the classifier learns that."""

import itertools
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, Int

from trackjax.multi.examples.example import Example, depths, find_overlaps, without_thin_parts
from trackjax.multi.examples.proposals import MEDIAN, THIN, Proposal
from trackjax.multi.scene.background import Background, sharpness

Looks = Float[np.ndarray, "outlines 6"]
"""The logs of the two sigmas, the fill, and the colour less the ground's."""

_CELLS = 20
"""An outline is measured on a grid of about so many cells along the root of its area..."""
_RING = 0.25
"""...and its surroundings reach this share of that length."""
_SHARES = np.array([0.1, 0.25, 0.6])
"""Of a map's mean inside an outline. How much is higher, inside and round it, is a cue."""
_MOVES, _STANDING, _ACTIVITY, _EDGES, _EDGES_BEHIND, _LEAST, _MOST, _DWELL, _SWITCHES = range(9)
_TINT = slice(9, None)


class Table(NamedTuple):
    """All that the classifier sees of a video's proposals."""

    cues: Float[np.ndarray, "proposals cues"]
    looks: Looks
    sample: Int[np.ndarray, " proposals"]
    area: Float[np.ndarray, " proposals"]
    outlined: np.ndarray
    """Whether it is SAM's, and no blob."""
    first: Int[np.ndarray, " pairs"]
    second: Int[np.ndarray, " pairs"]
    shared: Float[np.ndarray, " pairs"]
    """The pixels that two proposals of one sample have in common."""

    def only(self, kept: np.ndarray) -> "Table":
        """The table of the proposals that a mask keeps."""
        pairs, place = kept[self.first] & kept[self.second], kept.cumsum() - 1
        rows = [column[kept] for column in self[:5]]
        first, second = place[self.first[pairs]], place[self.second[pairs]]
        return Table._make([*rows, first, second, self.shared[pairs]])


def tabulate(background: Background, proposals: list[Proposal]) -> Table:
    """Measures some proposals, of which there is at least one."""
    lasting, measured = _lasting_planes(background), []
    for sample, group in itertools.groupby(proposals, lambda each: each.outline.sample):
        planes = _planes(background, sample, lasting)
        measured += [_measure(planes, background.noise, each.outline) for each in group]
    own, amounts, tints = map(np.array, zip(*measured, strict=True))
    outlines = [each.outline for each in proposals]
    area = np.array([each.area for each in outlines], np.float32)
    said = [(*each.opinion, each.pruned, np.log(each.votes)) for each in proposals]
    outlined = np.array([each.opinion.span > 0 for each in proposals])
    # Amounts count against the video's noise, and against the greatest of their kind in it.
    amounts = np.log(amounts + background.noise / 4)
    whole_video = background.activity.mean() + 1e-3, background.foreground.mean() + 1e-5
    cues = np.column_stack(
        [
            said,
            outlined,
            own,
            amounts - np.log(background.noise),
            amounts - np.quantile(amounts, 0.95, 0),
            np.log(area / background.activity.size),
            np.tile(np.log(whole_video), (len(area), 1)),
        ]
    )
    looks = np.column_stack([[_shape(each) for each in outlines], tints])
    sample = np.array([each.sample for each in outlines])
    return Table(
        cues.astype(np.float32),
        looks.astype(np.float32),
        sample,
        area,
        outlined,
        *find_overlaps(outlines),
    )


def describe(background: Background, examples: list[Example]) -> Looks:
    """The looks of some outlines, as a `Table` has them."""
    looks = []
    for each in examples:
        seen = background.samples[each.sample][each.window].astype(float)
        looks.append([*_shape(each), *(seen - background.ground[each.window])[each.mask].mean(0)])
    return np.array(looks, np.float32).reshape(-1, 6)


def rescale(looks: Looks, scale: float) -> Looks:
    """The looks of the same things in frames of `scale` times the size."""
    return (looks + np.log([scale, scale, 1, 1, 1, 1])).astype(np.float32)


def _shape(outline: Example) -> list[float]:
    sigmas = np.sqrt(np.linalg.eigvalsh(outline.moments()[1]))
    return [*np.log(sigmas), outline.area / (4 * np.pi * sigmas.prod())]


def _lasting_planes(background: Background) -> list[np.ndarray]:
    """From `_EDGES_BEHIND` to `_SWITCHES`, which are the same in every sample."""
    on, samples = background.foreground, background.samples
    least, most = (background.standing(each) for each in (samples.min(0), samples.max(0)))
    tallies = on.sum(0, dtype=np.uint8), (on[1:] != on[:-1]).sum(0, dtype=np.uint8)
    return [sharpness(background.image), least, most, *(t / np.float32(len(on)) for t in tallies)]


def _planes(background: Background, sample: int, lasting: list[np.ndarray]) -> np.ndarray:
    image = background.image if sample == MEDIAN else background.samples[sample]
    moves = background.differences[sample].astype(np.float32) * np.float32(sample != MEDIAN)
    tint = cv2.subtract(image, background.ground, dtype=cv2.CV_32F)
    own = [moves, background.standing(image), background.activity, sharpness(image)]
    return cv2.merge([*own, *lasting, tint])


def _measure(planes: np.ndarray, noise: float, outline: Example) -> tuple[list, list, np.ndarray]:
    """Cues that have no unit, amounts in grey levels, and the colour less the ground's."""
    size = np.sqrt(outline.area)
    window, mask = outline.surroundings(int(_RING * size) + 3, planes.shape)
    step = int(size / _CELLS) + 1
    step = step if mask[::step, ::step].any() else 1
    mask = np.ascontiguousarray(mask[::step, ::step])
    patch = planes[window][::step, ::step].reshape(mask.size, -1)
    inwards = depths(mask)
    outwards = cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 3)
    rim = mask & (inwards < 1.5) | ~mask & (outwards < 1.5)
    ring = (outwards >= 1.5) & (outwards <= _RING * size / step + 2)
    core = inwards >= inwards.max() / 2
    # Legs have a body above them, and a coat has legs below it.
    rows, columns = mask.any(1, keepdims=True), mask.any(0, keepdims=True)
    above, before = rows.cumsum(0) == 0, columns.cumsum(1) == 0
    flanks = [above & columns, ~above & ~rows & columns, before & rows, ~before & ~columns & rows]
    regions = np.array(
        [mask, ring, rim, core, *(each & (outwards >= 1.5) for each in flanks)], np.float32
    )
    regions = regions.reshape(-1, mask.size)
    regions /= np.maximum(regions.sum(1, keepdims=True), 1)
    inside, around, along, middle, *beside = regions @ patch

    def ratio(one: float, other: float) -> float:
        return np.log((abs(one) + noise) / (abs(other) + noise))

    sign = np.sign(inside[_STANDING])
    cues = [sign, inside[_DWELL], around[_DWELL], inside[_SWITCHES], np.log(size), 1 / size]
    cues += [ratio(along[_EDGES], other) for other in (inside[_STANDING], along[_EDGES_BEHIND])]
    cues += [ratio(along[_EDGES], other[_EDGES]) for other in (middle, around)]
    cues += [ratio(inside[_MOVES], inside[other]) for other in (_STANDING, _ACTIVITY)]
    # How near to the ground, and how far from it, its place ever comes.
    reaches = sorted(sign * inside[[_LEAST, _MOST]])
    cues += [np.arcsinh(each / (abs(inside[_STANDING]) + noise)) for each in reaches]
    amounts = [inside[_MOVES], abs(inside[_STANDING]), inside[_ACTIVITY], along[_ACTIVITY]]
    amounts += [along[_EDGES], np.sqrt(inside[_ACTIVITY] * size), np.sqrt(inside[_MOVES] * size)]
    for plane, turn in [(_MOVES, 1), (_STANDING, sign), (_ACTIVITY, 1)]:
        heights, level = turn * patch[:, plane], turn * inside[plane] + noise / 4
        cues += [np.arcsinh(turn * each[plane] / level) for each in (along, around, middle)]
        cues += [np.log1p(heights[mask.ravel()].std() / level)]
        cues += [*(regions[:2] @ (heights[:, None] > _SHARES * level)).ravel()]
        over, under, *sides = np.arcsinh([turn * each[plane] / level for each in beside])
        cues += [over, under, min(sides), max(sides)]
    return cues + _geometry(outline, mask, inwards, planes.shape), amounts, inside[_TINT]


def _geometry(outline: Example, mask: np.ndarray, inwards: np.ndarray, shape: tuple) -> list:
    sums, pixels = cv2.moments(mask.view(np.uint8)), mask.view(np.uint8)
    area, xx, xy, yy = (sums[name] for name in ("m00", "mu20", "mu11", "mu02"))
    mean, apart = (xx + yy) / area / 2 + 1 / 12, np.hypot((xx - yy) / 2, xy) / area
    contours = cv2.findContours(pixels, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    points, size = np.concatenate(contours), np.sqrt(area)
    perimeter = sum(cv2.arcLength(each, True) + 4 for each in contours)
    hull = cv2.contourArea(cv2.convexHull(points)) + perimeter / 2
    solid = sum(map(cv2.contourArea, contours)) + perimeter / 2
    stout = without_thin_parts(mask, THIN * inwards.max()).view(np.uint8)
    bulges = cv2.connectedComponents((inwards > 0.6 * inwards.max()).view(np.uint8))[0] - 1
    return [
        np.log((mean + apart) / (mean - apart)),
        (yy - xx) / (xx + yy + 1),
        np.log(area / np.sqrt(mean**2 - apart**2)),
        area / hull,
        area / solid,
        np.log(perimeter / size),
        np.log(inwards.max() / size),
        np.log(bulges),
        stout.sum() / area,
        np.prod(cv2.boundingRect(stout)[2:]) / np.prod(cv2.boundingRect(pixels)[2:]),
        outline.is_inside(shape),
    ]
