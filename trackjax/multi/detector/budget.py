"""How many blocks of each frame the detector should look at, for the least work in all."""

import math

import cv2
import jax
import numpy as np

from trackjax.multi.detector.blocks import grid_of
from trackjax.multi.evidence.attention import urgency
from trackjax.multi.scene.background import Background

_SPARE = 1.15
"""For frames that are fuller than the samples."""
_WORTHWHILE = 0.7
"""Above this share of the work, looking at fewer blocks does not repay its compiling."""

_urgency = jax.jit(jax.vmap(urgency))


def count_urgent(background: Background, size: tuple[int, ...], contrast: float) -> np.ndarray:
    """The blocks that each sample needs looked at, when it has that width and height."""
    changes = np.stack([cv2.resize(each, size) for each in background.differences])
    return (np.asarray(_urgency(changes / np.float32(contrast))) > 1).sum((1, 2))


def choose_blocks(needed: np.ndarray, size: tuple[int, ...]) -> int:
    """A frame that needs more than are chosen costs all of its blocks."""
    every = math.prod(grid_of(size))
    counts = np.arange(16, every + 16, 16)
    work = np.where(_SPARE * needed[:, None] > counts, every, counts).mean(0)
    return int(counts[work.argmin()]) if work.min() < _WORTHWHILE * every else every
