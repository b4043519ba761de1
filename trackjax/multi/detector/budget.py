"""How many blocks of each frame the detector should look at, for the least work in all."""

import math

import cv2
import numpy as np

from trackjax.multi.detector.blocks import SIDE, canvas_of, grid_of, round_up
from trackjax.multi.evidence.attention import CELL, FAINTEST, budgets
from trackjax.multi.scene.background import Background

_WORTHWHILE = 0.7
"""Above this share of the work, looking at fewer blocks does not repay its compiling."""
_TRAIL = 1.4
"""A frame needs up to this times a sample's blocks, since those that were just left count too."""


def count_urgent(background: Background, size: tuple[int, ...], contrast: float) -> np.ndarray:
    """The blocks that each sample needs looked at, when it has that width and height."""
    cells, side = (-(-size[0] // CELL), -(-size[1] // CELL)), SIDE // CELL
    reach, counts = np.ones((side + 2, side + 2), np.uint8), []
    for difference in background.differences:
        change = cv2.resize(cv2.resize(difference, size), cells, interpolation=cv2.INTER_AREA)
        highest = cv2.dilate(change, reach, anchor=(1, 1))[::side, ::side]
        counts.append((highest > FAINTEST * contrast).sum())
    return np.array(counts)


def choose_blocks(needed: np.ndarray, size: tuple[int, ...]) -> int:
    """The usual number of blocks, for which the samples that `needed` so many cost least."""
    every = math.prod(grid_of(canvas_of(size)))
    needed = np.concatenate([needed, _TRAIL * needed])

    def work(usual: int) -> float:
        counts = np.array(budgets(usual, every))
        return counts[np.searchsorted(counts[:-1], needed)].mean()

    best = min((round_up(count, 2) for count in reversed(range(16, every + 16, 8))), key=work)
    return best if work(best) < _WORTHWHILE * every else every
