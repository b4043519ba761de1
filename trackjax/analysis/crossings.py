"""The moments at which identities may have been swapped, for a person to check."""

import numpy as np
import pandas as pd
import scipy

from trackjax.analysis.previous import PreviousRows

_COLUMNS = ["first_frame", "last_frame", "id", "other_id", "reason"]
_PAUSE = 3
"""Contacts this many rows apart are one crossing."""


class Crossings:
    """Collects doubtful moments from blocks of final rows, whose frames are `step` apart."""

    def __init__(self, step: int) -> None:
        self._pause = _PAUSE * step
        self._spans: dict[tuple[int, int], list[list[int]]] = {}
        self._reassigned: list[tuple[object, ...]] = []
        self._previous = PreviousRows()

    def add(self, rows: pd.DataFrame) -> None:
        if rows.empty:
            return
        before = self._previous.add(rows[["id", "frame", "tracklet"]])
        frames, identities, tracklets = rows[["frame", "id", "tracklet"]].to_numpy().T
        jumps = np.c_[before["frame"], frames, identities][rows["reassigned"].to_numpy(bool)]
        self._reassigned += [(*jump, None, "reassigned") for jump in jumps]

        # Rows that the linker filled, or at which it joined two tracklets.
        linked = (tracklets == 0) | (before["tracklet"].to_numpy() != tracklets)
        linked &= before["tracklet"].notna().to_numpy()
        pairs = _near_pairs(rows)
        for first, second in sorted(pairs[linked[pairs].any(1)].tolist()):
            spans = self._spans.setdefault((identities[first], identities[second]), [])
            if spans and frames[first] - spans[-1][1] <= self._pause:
                spans[-1][1] = frames[first]
            else:
                spans.append([frames[first], frames[first]])

    def table(self) -> pd.DataFrame:
        """The rows of `crossings.csv`: contacts across which the linker chose, and long jumps."""
        contacts = [
            (*span, *pair, "contact") for pair, spans in self._spans.items() for span in spans
        ]
        table = pd.DataFrame([*contacts, *self._reassigned], columns=_COLUMNS)
        table = table.astype(dict.fromkeys(_COLUMNS[:4], "Int64"))
        return table.sort_values(["first_frame", "id"], ignore_index=True)


def _near_pairs(rows: pd.DataFrame) -> np.ndarray:
    """The places of each two rows, of one frame and region, that are within their mean length."""
    centres = rows[["cx", "cy"]].to_numpy()
    radii = rows[["width", "height"]].to_numpy().max(1) / 2
    reach = 2 * radii.max()
    # Frames lie further apart than the reach, so that one tree serves them all.
    tree = scipy.spatial.KDTree(np.c_[centres, rows["frame"].to_numpy() * (reach + 1)])
    pairs = tree.query_pairs(reach, output_type="ndarray")
    one, other = pairs.T
    near = np.linalg.norm(centres[one] - centres[other], axis=1) < radii[one] + radii[other]
    regions = rows["region"].to_numpy()
    return pairs[near & (regions[one] == regions[other])]
