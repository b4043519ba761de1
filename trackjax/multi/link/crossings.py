"""The moments at which identities may have been swapped, for a person to check."""

import numpy as np
import pandas as pd
import scipy

_COLUMNS = ["first_frame", "last_frame", "id", "other_id", "reason"]
_CLEAR = 0.6
"""Two objects that touch are told apart if both have this confidence."""
_PAUSE = 3
"""Contacts this many rows apart are one crossing."""


class Crossings:
    """Collects contacts from blocks of final rows, whose frames are `step` apart."""

    def __init__(self, step: int) -> None:
        self._pause = _PAUSE * step
        self._spans: dict[tuple[int, int], list[list[int]]] = {}

    def add(self, rows: pd.DataFrame) -> None:
        if rows.empty:
            return
        frames, identities, confidence = (rows[n].to_numpy() for n in ["frame", "id", "confidence"])
        centres, radii = (
            rows[["cx", "cy"]].to_numpy(),
            rows[["width", "height"]].mean(axis=1).to_numpy() / 2,
        )
        reach = 2 * radii.max()
        pairs = scipy.spatial.KDTree(np.c_[centres, frames * (reach + 1)]).query_pairs(
            reach, output_type="ndarray"
        )
        apart = np.linalg.norm(centres[pairs[:, 0]] - centres[pairs[:, 1]], axis=1)
        pairs = pairs[(apart < radii[pairs].sum(1)) & (confidence[pairs].min(1) < _CLEAR)]
        for first, second in sorted(pairs.tolist()):
            spans = self._spans.setdefault((identities[first], identities[second]), [])
            if spans and frames[first] - spans[-1][1] <= self._pause:
                spans[-1][1] = frames[first]
            else:
                spans.append([frames[first], frames[first]])

    def table(self, pieces: pd.DataFrame) -> pd.DataFrame:
        """The rows of `crossings.csv`: contacts, and identities that were `reassigned` by count."""
        records: list[tuple[object, ...]] = [
            (*span, *pair, "contact") for pair, spans in self._spans.items() for span in spans
        ]
        pieces = pieces.assign(lost=pieces.groupby("track")["last"].shift())
        forced = pieces.loc[pieces["forced"], ["lost", "first", "track"]]
        records += [(*row, None, "reassigned") for row in forced.itertuples(index=False)]
        table = pd.DataFrame(records, columns=_COLUMNS).astype(dict.fromkeys(_COLUMNS[:4], "Int64"))
        return table.sort_values(["first_frame", "id"], ignore_index=True)
