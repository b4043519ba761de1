"""Recall and MOTP as the CACTuS-FL paper reports them (Stamatescu et al., Section 4)."""

from typing import Any

import numpy as np
import pandas as pd

from trackjax.metrics.clear import count_identified, match
from trackjax.metrics.many import Counts, plain
from trackjax.metrics.pairing import ROUNDING, Pairing, pair

THRESHOLDS = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5)
"""A match must overlap by strictly more than the threshold."""
TABLE_THRESHOLD = 0.2
"""The one that the paper's Table 1 uses."""
GRID = (14, 8)


def score_paper(result: pd.DataFrame, truth: pd.DataFrame) -> dict[str, Any]:
    """Recall, MOTP and identity recall at each of `THRESHOLDS`, with the paper's AUCs."""
    return paper_scores(count_paper(pair(result, truth)))


def motionless_grid(truth: pd.DataFrame, size: tuple[float, float]) -> pd.DataFrame:
    """What chance scores: still boxes of the truth's median size, spread over a (width, height)."""
    scored = truth[truth["scored"]] if "scored" in truth else truth
    column, row = (index.ravel() for index in np.indices(GRID))
    grid = pd.DataFrame(
        {
            "id": 1 + np.arange(len(row)),
            "cx": (column + 0.5) * size[0] / GRID[0],
            "cy": (row + 0.5) * size[1] / GRID[1],
            "width": scored["width"].median(),
            "height": scored["height"].median(),
            "angle_deg": 0.0,
        }
    )
    return truth[["frame"]].drop_duplicates().merge(grid, how="cross")


def count_paper(pairing: Pairing) -> Counts:
    """Rows of true boxes, matches and summed overlap by threshold, for each class label."""
    limits = np.add(THRESHOLDS, ROUNDING)
    iou = np.stack([match(pairing, limit).iou for limit in limits], axis=1)
    per_box = np.stack([np.ones_like(iou), iou > 0, iou], axis=1)
    counts: Counts = {"all": per_box.sum(0), "identified": np.nan}
    if pairing.has_identities:
        counts["identified"] = np.array([count_identified(pairing, limit) for limit in limits])
    for label in np.unique(pairing.truth_label):
        if label:
            counts["class", str(label)] = per_box[pairing.truth_label == label].sum(0)
    return counts


def paper_scores(counts: Counts) -> dict[str, Any]:
    """Curves from the counts of a sequence or a pool. An AUC is a curve's plain sum, at most 6."""
    labels = sorted(key[1] for key in counts if isinstance(key, tuple))
    return {
        "thresholds": list(THRESHOLDS),
        **_curves(counts["all"]),
        "id_recall": plain(counts["identified"] / np.maximum(1, counts["all"][0])),
        "classes": {label: _curves(counts["class", label]) for label in labels},
    }


def _curves(counts: np.ndarray) -> dict[str, Any]:
    truths, matches, overlap = counts
    recall, motp = matches / np.maximum(1, truths), overlap / np.maximum(1, matches)
    curves = {"recall": recall, "motp": motp, "recall_auc": recall.sum(), "motp_auc": motp.sum()}
    return {name: plain(value) for name, value in curves.items()}
