"""The field's scores for many objects, equal to TrackEval's.

Tables have the columns `frame`, `id`, `cx`, `cy`, `width`, `height` and `angle_deg`. The truth may
add `scored`, `distractor` and `label`, as `trackjax.io.annotations.read_objects` does.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from trackjax.metrics.clear import count_identified, count_switches, match
from trackjax.metrics.hota import THRESHOLDS, count_hota, hota_scores
from trackjax.metrics.pairing import ROUNDING, Pairing, pair

Counts = dict[Any, Any]
"""Sums over boxes, which add across sequences. NaN marks one that needs missing identities."""


def score_many(result: pd.DataFrame, truth: pd.DataFrame, iou: float = 0.5) -> dict[str, Any]:
    """HOTA, MOTA, IDF1 and their parts, as fractions; None where identities are lacking."""
    return many_scores(count_many(pair(result, truth), iou))


def count_many(pairing: Pairing, iou: float) -> Counts:
    """The counts behind `many_scores`, matching boxes that overlap by at least `iou`."""
    least_iou = max(iou - ROUNDING, ROUNDING)
    matches = match(pairing, least_iou)
    known = pairing.has_identities
    return {
        "truths": len(pairing.truth_id),
        "results": len(pairing.result_id),
        "matches": int((matches.result >= 0).sum()),
        "overlap": matches.iou.sum(),
        "switches": count_switches(pairing, matches) if known else np.nan,
        "identified": count_identified(pairing, least_iou) if known else np.nan,
        "hota": count_hota(pairing) if known else np.full((2, len(THRESHOLDS)), np.nan),
    }


def pool(sequences: Iterable[Counts]) -> Counts:
    """Several sequences' counts as one, so that every box weighs the same."""
    total: Counts = {}
    for counts in sequences:
        for name, value in counts.items():
            total[name] = total.get(name, 0) + value
    return total


def many_scores(counts: Counts) -> dict[str, Any]:
    """Scores from the counts of a sequence or a pool."""
    truths, results, matches = counts["truths"], counts["results"], counts["matches"]
    identified, false_positives = counts["identified"], results - matches
    scores = {
        **hota_scores(counts["hota"], truths + results),
        "mota": (matches - false_positives - counts["switches"]) / max(1, truths),
        "idf1": 2 * identified / max(1, truths + results),
        "recall": matches / max(1, truths),
        "precision": matches / max(1, results),
        "motp": counts["overlap"] / max(1, matches),
        "id_recall": identified / max(1, truths),
        "id_precision": identified / max(1, results),
        "id_switches": counts["switches"],
        "false_positives": false_positives,
        "misses": truths - matches,
        "truth_boxes": truths,
    }
    return {name: plain(value) for name, value in scores.items()}


def plain(value: Any) -> Any:
    """A number or an array as JSON takes it, with None for one that is unavailable."""
    return None if np.isnan(value).any() else np.asarray(value).tolist()
