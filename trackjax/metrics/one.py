"""OTB's one-pass evaluation of a single target (Wu, Lim and Yang, 2015)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

OVERLAPS = np.linspace(0, 1, 21)
"""A frame succeeds if its IoU is strictly above the threshold, so a perfect AUC is 20/21."""
DISTANCES = np.arange(51)
PRECISION_PIXELS = 20


def score_one(
    result: Float[np.ndarray, "frames 4"], truth: Float[np.ndarray, "frames 4"]
) -> dict[str, Any]:
    """Success AUC, precision and their curves for x, y, w, h boxes. A NaN box is a miss."""
    low = np.maximum(result[:, :2], truth[:, :2])
    high = np.minimum(result[:, :2] + result[:, 2:], truth[:, :2] + truth[:, 2:])
    shared = np.maximum(high - low, 0).prod(1)
    union = result[:, 2:].prod(1) + truth[:, 2:].prod(1) - shared
    iou = np.divide(shared, union, out=np.zeros(len(shared)), where=shared > 0).clip(max=1)
    offset = (result[:, :2] + result[:, 2:] / 2) - (truth[:, :2] + truth[:, 2:] / 2)
    distance = np.linalg.norm(offset, axis=1)
    return _summarise((iou[:, None] > OVERLAPS).mean(0), (distance[:, None] <= DISTANCES).mean(0))


def average_one(sequences: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """A data set's scores from those of its sequences, which weigh equally."""
    return _summarise(
        np.mean([scores["success_curve"] for scores in sequences], axis=0),
        np.mean([scores["precision_curve"] for scores in sequences], axis=0),
    )


def _summarise(success: np.ndarray, precision: np.ndarray) -> dict[str, Any]:
    return {
        "auc": float(success.mean()),
        "precision": float(precision[PRECISION_PIXELS]),
        "success_curve": success.tolist(),
        "precision_curve": precision.tolist(),
    }
