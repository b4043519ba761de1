"""Labelled proposals, from annotated videos and from rendered scenes, kept on disk."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Float

from trackjax.io.annotations import read_objects
from trackjax.io.atomic import replacing
from trackjax.io.checks import open_sequence
from trackjax.io.frames import resize
from trackjax.io.scenes.menagerie import Footage, Kind, render_menagerie
from trackjax.io.sequences import Sequence
from trackjax.multi.examples import proposals
from trackjax.multi.examples.cues import Table, tabulate
from trackjax.multi.examples.example import Example
from trackjax.multi.scene import sampling
from trackjax.multi.scene.background import Background, estimate_background
from trackjax.multi.settings import Spec
from trackjax.networks.sam import Params

_WHOLE, _SOFTNESS = 0.69, 0.08
"""An outline is half right at this IoU with the truth, and its odds grow by e with so much more."""
_MASK_ALLOWANCE = 0.05
"""Masks overlap less than their boxes do."""
_OCCUPIED = 0.4
"""A place that objects hold for this share of the time has them in its median."""


class Labelled(NamedTuple):
    """One video's proposals, and the blobs of its background."""

    table: Table
    bounds: Float[np.ndarray, "proposals 4"]
    overlap: Float[np.ndarray, " proposals"]
    """The IoU with the nearest true object."""
    material: Float[np.ndarray, " proposals"]
    """The share that lies on objects."""
    blobs: Table
    resting: Float[np.ndarray, " blobs"]
    """The share that lies where objects stay."""

    @property
    def targets(self) -> Float[np.ndarray, "proposals 2"]:
        return np.c_[scipy.special.expit((self.overlap - _WHOLE) / _SOFTNESS), self.material]

    def only_blobs(self) -> "Labelled":
        """As if there had been no SAM."""
        kept = ~self.table.outlined
        return Labelled._make(
            [self.table.only(kept), *(each[kept] for each in self[1:4]), *self[4:]]
        )


def label_sequence(sequence: Sequence, sam: Params, seed: int) -> Labelled:
    """A video from a fixed camera, with a true box round every object."""
    assert sequence.truth
    source, truth = open_sequence(sequence), read_objects(sequence.truth)
    scale, count = sampling.plan_samples(source, Spec())
    frames = source.sample(count, transform=lambda image: resize(image, scale))
    centres, sides = (
        scale * truth[pair].to_numpy() for pair in (["cx", "cy"], ["width", "height"])
    )
    bounds = np.c_[centres - sides / 2, centres + sides / 2]
    boxes = [bounds[truth["frame"] == frame.index] for frame in frames]
    images = np.stack([frame.image for frame in frames])
    labels = np.zeros(images.shape[:3], np.int16)
    for image, each in zip(labels, boxes, strict=True):
        for left, top, right, bottom in each.round().clip(0).astype(int):
            image[top:bottom, left:right] = 1
    return _label(Footage(images, labels, boxes), False, sam, Spec.crops, seed)


def label_rendered(sam: Params, seed: int, kinds: tuple[Kind, ...]) -> Labelled:
    return _label(render_menagerie(seed, kinds), True, sam, Spec.crops // 2, seed)


def _label(footage: Footage, masked: bool, sam: Params, crops: int, seed: int) -> Labelled:
    background = estimate_background(footage.images, None, Spec.threshold)
    found = proposals.propose(background, sam, crops, seed)
    blobs = proposals.propose_resting(background) or found[:1]
    outlines, occupied = [each.outline for each in found], footage.labels > 0
    stays = occupied.mean(0) > _OCCUPIED
    return Labelled(
        tabulate(background, found),
        np.array([each.bounds for each in outlines]),
        np.array([_overlap(each, footage, masked) for each in outlines]),
        np.array([occupied[each.sample][each.window][each.mask].mean() for each in outlines]),
        tabulate(background, blobs),
        np.array([_share(background, each.outline, stays) for each in blobs]),
    )


def _overlap(outline: Example, footage: Footage, masked: bool) -> float:
    boxes, own = footage.boxes[outline.sample], np.array(outline.bounds)
    sides = np.minimum(boxes[:, 2:], own[2:]) - np.maximum(boxes[:, :2], own[:2])
    shared = sides.clip(0).prod(1)
    overlaps = shared / ((boxes[:, 2:] - boxes[:, :2]).prod(1) + outline.mask.size - shared)
    if not (masked and overlaps.max(initial=0) > 0):
        return overlaps.max(initial=0)
    true = footage.labels[outline.sample] == 1 + overlaps.argmax()
    inside = np.count_nonzero(true[outline.window] & outline.mask)
    masks = inside / (np.count_nonzero(true) + outline.area - inside)
    return min(overlaps.max(), masks + _MASK_ALLOWANCE)


def _share(background: Background, blob: Example, stays: np.ndarray) -> float:
    """Of all by which a blob stands out, so that faint ground round an object hardly counts."""
    tint = background.image[blob.window].astype(float) - background.ground[blob.window]
    weights = (tint**2).sum(2)[blob.mask] + 1
    return float(np.average(stays[blob.window][blob.mask], weights=weights))


def kept(path: Path, make: Callable[[], Labelled]) -> Labelled:
    """What is stored at `path`, after making and storing it if there is nothing."""
    if not path.exists():
        made = make()
        with replacing(path) as draft, draft.open("wb") as file:
            np.savez(file, *made.table, *made[1:4], *made.blobs, made.resting)
    with np.load(path) as stored:
        arrays, columns = list(stored.values()), len(Table._fields)
    table, blobs = Table(*arrays[:columns]), Table(*arrays[-1 - columns : -1])
    return Labelled._make([table, *arrays[columns : columns + 3], blobs, arrays[-1]])
