"""Giving a user's detections their own scores back, and counting those that are in no track."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pandas as pd


def account_for(
    blocks: Iterable[pd.DataFrame],
    scores: Callable[[int], np.ndarray],
    tracked: Callable[[], range],
    notes: list[str],
) -> Iterator[pd.DataFrame]:
    """The final rows with the user's `scores`. After the last, `tracked` gives the run's frames."""
    kept = 0
    for block in blocks:
        label = block["label"].to_numpy(int)
        confidence = np.zeros(len(block))
        for frame, rows in block.groupby("frame").indices.items():
            confidence[rows] = np.append(0, scores(int(frame)))[label[rows]]
        kept += int(np.count_nonzero(label))
        yield block.assign(confidence=confidence)
    total = sum(len(scores(frame)) for frame in tracked())
    if kept < total:
        notes.append(
            f"{total - kept} of the {total} detections are in no track: they were weak, brief, "
            "outside the tracked area or beyond the stated number of objects"
        )
