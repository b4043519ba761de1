"""CLEAR matching (Bernardin and Stiefelhagen, 2008) and identity matching (Ristani et al., 2016).

motmetrics does the counting. Boxes are paired here, as TrackEval pairs them, because motmetrics'
own pairing lets an object reclaim a track that it lost many frames ago.
"""

from typing import NamedTuple

import motmetrics
import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from trackjax.metrics.pairing import Pairing, assign

_CONTINUITY = 1000  # a pair from the last frame outweighs any gain in overlap


class Matches(NamedTuple):
    """For each true box, the result box that it is matched with (or -1), and their IoU (or 0)."""

    result: Int[np.ndarray, " truths"]
    iou: Float[np.ndarray, " truths"]


def match(pairing: Pairing, least_iou: float) -> Matches:
    """Keeps the last frame's pairs while they overlap enough, and assigns the rest by overlap."""
    count = len(pairing.truth_id)
    matches = Matches(np.full(count, -1), np.zeros(count))
    partners: dict[int, int] = {}
    for truth, result, iou in pairing.frames:
        truth_id, result_id = pairing.truth_id[truth], pairing.result_id[result]
        last = np.array([partners.get(identity, -1) for identity in truth_id])
        rows, columns = assign(
            (_CONTINUITY * (last[:, None] == result_id) + iou) * (iou >= least_iou)
        )
        partners = dict(zip(truth_id[rows], result_id[columns], strict=True))
        matches.result[truth[rows]] = result[columns]
        matches.iou[truth[rows]] = iou[rows, columns]
    return matches


def count_switches(pairing: Pairing, matches: Matches) -> int:
    """How often an object is matched with another track than the last that it was matched with."""
    accumulator = motmetrics.MOTAccumulator(auto_id=True)
    for frame in pairing.frames:
        truth = frame.truth[matches.result[frame.truth] >= 0]
        if len(truth):
            distances = np.where(np.eye(len(truth), dtype=bool), 1 - matches.iou[truth], np.nan)
            result_id = pairing.result_id[matches.result[truth]]
            accumulator.update(pairing.truth_id[truth], result_id, distances)
    return int(_compute(accumulator, "num_switches"))


def count_identified(pairing: Pairing, least_iou: float) -> int:
    """The true boxes that are found when each object may have one track for its whole life."""
    events = []
    for number, (truth, result, iou) in enumerate(pairing.frames):
        rows, columns = np.nonzero(iou >= least_iou)
        identities = pairing.truth_id[truth[rows]], pairing.result_id[result[columns]]
        events.append(np.stack([np.full(len(rows), number), *identities], axis=1))
    if not sum(map(len, events)):
        return 0
    # An accumulator would log every box that overlaps nothing, which is slow and changes no match.
    log = pd.DataFrame(np.concatenate(events), columns=["FrameId", "OId", "HId"])
    findable = len(log.drop_duplicates(["FrameId", "OId"]))
    log = log.assign(Event=log.index, Type="RAW", D=0.0).set_index(["FrameId", "Event"])
    return findable - int(_compute(log, "idfn"))


def _compute(events: motmetrics.MOTAccumulator | pd.DataFrame, name: str) -> float:
    return motmetrics.metrics.create().compute(events, metrics=[name], return_dataframe=False)[name]
