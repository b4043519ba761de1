"""Bouts of immobility."""

import pandas as pd

from trackjax.analysis.spells import Spells


class Bouts:
    """Collects them from blocks `with_motion`, whose frames are `step` apart."""

    def __init__(self, step: int) -> None:
        self._step, self._spells = step, Spells(["id"], ["clock"], pause=0)

    def add(self, rows: pd.DataFrame, last: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Rows of `immobility.csv`, and the block with the `immobile_bouts` that begin."""
        still = rows[rows["immobile"]]
        steps = still[["id"]].assign(
            first_frame=still["frame"] - self._step,
            last_frame=still["frame"],
            start_s=still["time_s"] - still["before_s"],
            end_s=still["time_s"],
            clock=still["frame"] // self._step,
        )
        table, begins = self._spells.add(steps, last)
        return table, rows.assign(immobile_bouts=begins.reindex(rows.index, fill_value=False))
