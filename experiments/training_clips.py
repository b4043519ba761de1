"""Short clips that each follow one true object, for learn_to_track.py.

A filter's response is linear in the filter. So a clip holds the responses of a fixed basis, and a
step of training needs no whitening and no convolution.
"""

from typing import NamedTuple

import cv2
import jax
import numpy as np
import pandas as pd
from jaxtyping import Float

from experiments import paper_runs
from trackjax.cactus.settings import USUAL_STRIDE
from trackjax.columns import BOX
from trackjax.errors import InputError
from trackjax.filters.bank import FilterBank, correlate
from trackjax.filters.whitening import preprocess
from trackjax.io.annotations import read_objects
from trackjax.io.checks import open_sequence
from trackjax.io.runs.results import upright
from trackjax.io.sequences import Sequence

CELLS, LENGTH = 40, 12
_TAKES, _ENOUGH_OBJECTS = 16, 20
_ZOOMS = 0.6, 1.5
_correlate = jax.jit(jax.vmap(correlate, (None, 0, None)), static_argnums=2)


class Clip(NamedTuple):
    responses: Float[np.ndarray, "frames cells cells basis"]
    boxes: Float[np.ndarray, "frames 4"]
    """The object's centre and size, in cells."""
    contrast: Float[np.ndarray, ""]
    """The rms of the whitened clip, where that of a whole frame is 1."""


def cut_clips(sequences: list[Sequence], basis: FilterBank, count: int) -> list[Clip]:
    """About `count` clips. A sequence with more objects, up to a limit, gives more of them."""
    truths = [upright(read_objects(s.truth).query("scored")) for s in sequences if s.truth]
    shares = np.array([min(truth["id"].nunique(), _ENOUGH_OBJECTS) for truth in truths])
    counts, random = np.ceil(count * shares / shares.sum()).astype(int), np.random.default_rng(0)
    return [
        clip
        for sequence, truth, own in zip(sequences, truths, counts, strict=True)
        for clip in _cut_from(random, sequence, truth, basis, own)
    ]


def _cut_from(
    random: np.random.Generator,
    sequence: Sequence,
    truth: pd.DataFrame,
    basis: FilterBank,
    count: int,
) -> list[Clip]:
    # Clips share a few takes of `LENGTH` frames, so that few frames are whitened.
    paths = truth.groupby([truth["frame"] // LENGTH, "id"])
    whole = paths.size().index[paths.size() == LENGTH]
    if whole.empty:
        raise InputError(f"{sequence.name} has no object that is annotated for {LENGTH} frames")
    takes = random.permutation(whole.unique(0))[:_TAKES]
    chosen = random.choice(whole[whole.isin(takes, 0)].to_numpy(), count)
    scale, clips, take = USUAL_STRIDE / paper_runs.fitted_spec(sequence).cell, [], []
    for image, index, _ in open_sequence(sequence).read(slice((takes.max() + 1) * LENGTH)):
        if not (keys := [key for key in chosen if key[0] == index // LENGTH]):
            continue
        take.append(np.asarray(preprocess(image)))
        if len(take) == LENGTH:
            for key in keys:
                boxes = paths.get_group(key).sort_values("frame")[BOX[:4]].to_numpy()
                clips.append(cut_clip(random, take, boxes, scale, basis))
            take = []
    return clips


def cut_clip(
    random: np.random.Generator,
    take: list[np.ndarray],
    boxes: np.ndarray,
    scale: float,
    basis: FilterBank,
) -> Clip:
    """Round the middle of the object's path, zoomed, mirrored and turned at random."""
    zoom = scale * np.exp(random.uniform(*np.log(_ZOOMS)))
    turn = zoom * random.permutation(np.eye(2)) * random.choice([-1, 1], 2)
    side, middle = CELLS * USUAL_STRIDE, (boxes[:, :2].min(0) + boxes[:, :2].max(0)) / 2
    shift = side / 2 - turn @ middle
    warp = np.c_[turn, shift + turn.sum(1) / 2 - 0.5]  # OpenCV counts from a pixel's centre
    images = np.stack(
        [cv2.warpAffine(each, warp, (side, side), borderMode=cv2.BORDER_REFLECT) for each in take]
    )
    responses = np.asarray(_correlate(basis.filters, images[..., None], USUAL_STRIDE), np.float16)
    placed = np.c_[boxes[:, :2] @ turn.T + shift, boxes[:, 2:] @ abs(turn).T] / USUAL_STRIDE
    return Clip(responses, placed.astype(np.float32), np.array(images.std() + 1e-3))
