"""Higher Order Tracking Accuracy (Luiten et al., 2021)."""

import numpy as np
from jaxtyping import Float

from trackjax.metrics.pairing import ROUNDING, Pairing, assign

THRESHOLDS = np.arange(1, 20) / 20


def count_hota(pairing: Pairing) -> Float[np.ndarray, "2 thresholds"]:
    """At each threshold, the number of matches and the sum of their association scores."""
    counts = np.zeros((2, len(THRESHOLDS)))
    if not pairing.frames:
        return counts
    lifetimes = np.bincount(pairing.truth_id)[:, None] + np.bincount(pairing.result_id)
    identities = [(pairing.truth_id[f.truth], pairing.result_id[f.result]) for f in pairing.frames]

    # How well each track fits each object overall, sharing out boxes that overlap several.
    together = np.zeros(lifetimes.shape)
    for both, (_, _, iou) in zip(identities, pairing.frames, strict=True):
        rivals = iou.sum(0) + iou.sum(1, keepdims=True) - iou
        together[np.ix_(*both)] += np.divide(iou, rivals, out=0 * iou, where=iou > ROUNDING)
    alignment = together / (lifetimes - together)

    pairs, overlaps = [], []
    for (truth_id, result_id), (_, _, iou) in zip(identities, pairing.frames, strict=True):
        rows, columns = assign(alignment[np.ix_(truth_id, result_id)] * iou)
        pairs.append(np.ravel_multi_index((truth_id[rows], result_id[columns]), lifetimes.shape))
        overlaps.append(iou[rows, columns])

    all_pairs, all_overlaps = np.concatenate(pairs), np.concatenate(overlaps)
    for place, threshold in enumerate(THRESHOLDS):
        pair, matches = np.unique(
            all_pairs[all_overlaps >= threshold - ROUNDING], return_counts=True
        )
        counts[:, place] = matches.sum(), np.sum(matches**2 / (lifetimes.flat[pair] - matches))
    return counts


def hota_scores(counts: Float[np.ndarray, "2 thresholds"], boxes: float) -> dict[str, float]:
    """HOTA and its detection and association parts; `boxes` counts truth and result together."""
    matches, association_sum = counts
    detection = matches / np.maximum(1, boxes - matches)
    association = association_sum / np.maximum(1, matches)
    return {
        "hota": np.sqrt(detection * association).mean(),
        "deta": detection.mean(),
        "assa": association.mean(),
    }
