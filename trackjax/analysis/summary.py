"""Each track's totals and means, over the whole run and over each stretch of its time."""

import numpy as np
import pandas as pd

from trackjax.analysis.blocks import expand
from trackjax.analysis.measures import Conditions
from trackjax.analysis.previous import PreviousRows
from trackjax.analysis.shapes import INTENSITY
from trackjax.io.runs.results import in_microns, in_millimetres, rounded

_AVERAGED = f"^(area_px|length_px|nearest_px|{INTENSITY}.*)$"
_COUNTED = "counted_"
_ENDS = {"first_frame": "min", "last_frame": "max", "first_s": "min", "steady_s": "min"}
_EDGE = 1e-6
"""A time that falls short of a bin by this share of it has only been rounded."""


class Summary:
    """Adds up blocks that have been through `Paths`, `Bouts` and perhaps `Contacts`.

    The totals and the bins are sums of the same amounts, so the bins add up to the totals.
    """

    def __init__(self, conditions: Conditions) -> None:
        self._conditions, self._width = conditions, conditions.rules.bin_seconds
        self._labels = conditions.zone_labels()
        self._totals = self._open_bins = pd.DataFrame()
        self._previous = PreviousRows()

    def add(self, rows: pd.DataFrame, last: bool) -> pd.DataFrame | None:
        """Gives the rows of `bins.csv` that are complete, if there are bins."""
        previous = self._previous.add(rows.filter(["id", "time_s", "parent", "region"]))
        amounts = _amounts(rows, np.fmin(previous["time_s"], rows["time_s"]))
        self._totals = _add_up([self._totals, *(each for each, _, _ in amounts)], ["id", "zone"])
        if not self._width:
            return None
        parts = [
            _spread(each, start / self._width, end / self._width) for each, start, end in amounts
        ]
        bins = _add_up([self._open_bins, *parts], ["bin", "id", "zone"])
        reached = bins["id"].map(self._previous.latest.set_index("id")["time_s"]) / self._width
        over = (bins["bin"] + 1 <= reached) | last
        self._open_bins = bins[~over]
        table = self._table(bins[over], ["bin", "id"])
        start = table.pop("bin") * self._width
        table.insert(1, "start_s", start)
        table.insert(2, "end_s", start + self._width)
        # A bin may lie wholly in a gap of the track.
        return rounded(table.astype({"first_frame": "Int64", "last_frame": "Int64"}))

    def table(self) -> pd.DataFrame:
        """The rows of `summary.csv`."""
        table = self._table(self._totals, ["id"]).astype({"first_frame": int, "last_frame": int})
        began = table["id"].map(self._totals.groupby("id")["first_s"].min())
        arrivals = self._totals.pivot(index="id", columns="zone", values="steady_s")
        arrivals = arrivals.reindex(index=table["id"], columns=list(self._labels))
        latencies = arrivals.reset_index(drop=True).sub(began, axis=0).astype(float)
        names = [f"zone_{label}_latency_s" for label in self._labels.values()]
        return rounded(table.join(latencies.set_axis(names, axis=1)))

    def _table(self, by_zone: pd.DataFrame, key: list[str]) -> pd.DataFrame:
        sums, conditions = _add_up([by_zone], key), self._conditions
        table = sums[[*key, "first_frame", "last_frame"]].join(_whole(sums, "rows", "filled_rows"))
        table = table.assign(
            duration_s=sums["duration_s"], distance_px=sums["distance_px"].fillna(0)
        )
        table["speed_px_s"] = table["distance_px"] / table["duration_s"].replace(0, np.nan)
        means = sums.filter(regex=_AVERAGED)
        means = (means / sums[_COUNTED + means.columns].to_numpy()).add_prefix("mean_")
        origins = self._previous.latest.set_index("id").drop(columns="time_s").astype(int)
        timed = sums["duration_s"].notna()  # without times, a time is unknown and not 0
        behaviour = sums[["immobile_s"]].join(_whole(sums, "immobile_bouts"))
        if "contacts" in sums:
            behaviour["contact_s"] = sums["contact_s"].fillna(0).where(timed)
            behaviour["contacts"] = _whole(sums, "contacts")["contacts"]
        parts = [
            table,
            in_millimetres(table, conditions.pixels_per_mm),
            sums[["id"]].assign(causal=conditions.causal).join(origins, "id").drop(columns="id"),
            means,
            in_millimetres(means, conditions.pixels_per_mm),
            self._zone_columns(by_zone, sums[key], timed),
            behaviour,
        ]
        table = pd.concat(parts, axis=1)
        if conditions.microns:
            # The user's names for zones may hold anything, so their columns are left out.
            table = table.join(in_microns(table.filter(regex="^(?!zone_)")))
        return table

    def _zone_columns(
        self, by_zone: pd.DataFrame, keys: pd.DataFrame, timed: pd.Series
    ) -> pd.DataFrame:
        columns = {}
        for zone, label in self._labels.items():
            own = keys.merge(by_zone[by_zone["zone"] == zone], "left", list(keys))
            columns[f"zone_{label}_s"] = own["present_s"].fillna(0).where(timed)
            for name, counts in _whole(own, "rows", "entries").items():
                columns[f"zone_{label}_{name}"] = counts
        return pd.DataFrame(columns, keys.index)


def _amounts(
    rows: pd.DataFrame, previous: pd.Series
) -> list[tuple[pd.DataFrame, pd.Series, pd.Series]]:
    """What each row adds, in three tables with the times from and to which their amounts belong.

    These are the row's own moment, the step from the track's `previous` row, and the time that is
    nearer to this frame than to the frames beside it.
    """
    key, time = rows.reindex(columns=["id", "zone"], fill_value=0), rows["time_s"]
    averaged = rows.filter(regex=_AVERAGED)
    counts = rows.filter(["entries", "immobile_bouts", "contacts"]).astype(int)
    moments = pd.concat([key, averaged, averaged.notna().add_prefix(_COUNTED), counts], axis=1)
    moments = moments.assign(rows=1, filled_rows=rows.get("filled", 0))
    moments = moments.assign(first_frame=rows["frame"], last_frame=rows["frame"], first_s=time)
    moments["steady_s"] = time.mask(rows["jumped"])
    steps = key.assign(duration_s=time - previous, distance_px=rows["distance_px"])
    steps["immobile_s"] = rows["immobile"] * rows["before_s"]
    start, end = time - rows["before_s"] / 2, time + rows["after_s"] / 2
    stays = key.assign(present_s=end - start)
    if "touching" in rows:
        stays["contact_s"] = rows["touching"] * (end - start)
    moments = moments.astype(dict.fromkeys(moments.columns.drop(list(key)), float))
    return [(moments, time, time), (steps, previous, time), (stays, start, end)]


def _spread(amounts: pd.DataFrame, start: pd.Series, end: pd.Series) -> pd.DataFrame:
    """Shares each row's amounts among the bins that it spans. The times count bins."""
    first = np.floor(start.to_numpy() + _EDGE).astype(int)
    count = np.maximum(np.ceil(end.to_numpy() - _EDGE).astype(int) - first, 1)
    row, within = expand(count)
    low, high, number = start.to_numpy()[row], end.to_numpy()[row], first[row] + within
    overlap = np.minimum(high, number + 1) - np.maximum(low, number)
    share = np.divide(overlap, high - low, np.ones(len(row)), where=count[row] > 1)
    spread = amounts.iloc[row].set_index(["id", "zone"]).mul(share, axis=0)
    return spread.reset_index().assign(bin=number)


def _add_up(parts: list[pd.DataFrame], key: list[str]) -> pd.DataFrame:
    """A row for each key. A sum of nothing but NaN, as of times that are unknown, stays NaN."""
    found = [_add_up_one(part, key) for part in parts if len(part.columns)]
    return found[0] if len(found) == 1 else _add_up_one(pd.concat(found, ignore_index=True), key)


def _add_up_one(amounts: pd.DataFrame, key: list[str]) -> pd.DataFrame:
    groups = amounts.groupby(key)
    ends = {name: how for name, how in _ENDS.items() if name in amounts}
    sums = groups[list(amounts.columns.drop([*key, *ends]))].sum(min_count=1)
    if ends:
        sums = sums.join(groups.agg(ends))
    return sums.reset_index()


def _whole(sums: pd.DataFrame, *names: str) -> pd.DataFrame:
    return sums[list(names)].fillna(0).astype(int)
