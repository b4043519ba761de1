"""Joining moments into spells, such as contacts and bouts, across the edges of blocks."""

import pandas as pd

SPAN = ["first_frame", "last_frame", "start_s", "end_s"]


class Spells:
    """Holds only the latest spell of each `key`.

    A moment has the `key`, a `SPAN`, `clocks` that count tracked frames, and numbers to add up. It
    continues a spell unless every clock shows a pause of more than `pause` frames.
    """

    def __init__(self, key: list[str], clocks: list[str], pause: int) -> None:
        self._key, self._clocks, self._pause = key, clocks, pause
        self._open: pd.DataFrame | None = None

    def add(self, moments: pd.DataFrame, last: bool) -> tuple[pd.DataFrame, pd.Series]:
        """The spells that are over, and whether each moment begins one."""
        both = pd.concat([self._open, moments], keys=["open", "new"])
        both = both.sort_values([*self._key, "last_frame"])
        waited = both.groupby(self._key)[self._clocks].diff().min(axis=1)
        begins = ~(waited <= self._pause + 1)
        groups = both.groupby(begins.cumsum().to_numpy())
        firsts = groups[[*self._key, "first_frame", "start_s"]].first()
        lasts = groups[[*self._clocks, "last_frame", "end_s"]].last()
        sums = groups[list(both.columns.drop([*firsts, *lasts]))].sum(min_count=1)
        spells = pd.concat([firsts, lasts, sums], axis=1)
        over = spells.duplicated(self._key, keep="last") | last
        self._open = spells[~over]
        ended = spells[over].sort_values(["first_frame", *self._key], ignore_index=True)
        table = ended[[*self._key, *SPAN]].assign(duration_s=ended["end_s"] - ended["start_s"])
        new = begins[both.index.get_level_values(0) == "new"].droplevel(0)
        return table.join(ended[list(sums)]), new.reindex(moments.index)
