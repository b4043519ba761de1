"""Looking one row back along each track, across the edges of blocks."""

import pandas as pd


class PreviousRows:
    """Remembers each identity's latest row, from blocks that come in order."""

    def __init__(self) -> None:
        self.latest = pd.DataFrame()
        """A row for each identity so far."""

    def add(self, rows: pd.DataFrame) -> pd.DataFrame:
        """For each row, the other columns of its identity's previous one, or NaN for its first."""
        history = pd.concat([self.latest, rows]) if len(self.latest) else rows
        previous = history.groupby("id").shift().iloc[len(self.latest) :]
        self.latest = history.drop_duplicates("id", keep="last")
        return previous.set_axis(rows.index)
