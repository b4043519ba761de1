"""Every table of a run, from one pass over its final rows."""

from collections.abc import Callable, Iterable, Iterator

import pandas as pd

from trackjax.analysis.blocks import with_last
from trackjax.analysis.contacts import Contacts
from trackjax.analysis.immobility import Bouts
from trackjax.analysis.lineage import Lineage
from trackjax.analysis.measures import Conditions, measure
from trackjax.analysis.motion import with_motion
from trackjax.analysis.paths import Paths
from trackjax.analysis.summary import Summary
from trackjax.io.runs.archive import Archive
from trackjax.io.runs.results import in_microns, in_millimetres, rounded, tidy

CONTACTS, IMMOBILITY, BINS, LINEAGE = "contacts.csv", "immobility.csv", "bins.csv", "lineage.csv"


def report(
    blocks: Iterable[pd.DataFrame],
    conditions: Conditions,
    take: Callable[[pd.DataFrame], None],
    keep: Callable[[str, pd.DataFrame], None] = lambda name, rows: None,
    archive: Archive | None = None,
) -> pd.DataFrame:
    """Returns the rows of `summary.csv`.

    Each block of `tracks.csv` is handed to `take`, and each of another table to `keep`, with that
    table's name. There are contacts only with an `archive` that has outlines.
    """
    summary, paths, lineage = Summary(conditions), Paths(), Lineage()
    finders: dict[str, Bouts | Contacts] = {IMMOBILITY: Bouts(conditions.step)}
    if archive and archive.cover is not None:
        finders[CONTACTS] = Contacts(archive, conditions)

    def measured() -> Iterator[pd.DataFrame]:
        for rows in measure(blocks, conditions):
            take(for_users(rows, conditions))
            yield rows.reset_index(drop=True)

    for rows, last in with_last(with_motion(measured(), conditions)):
        for name, finder in finders.items():
            table, rows = finder.add(rows, last)
            keep(name, rounded(table))
        if (bins := summary.add(paths.add(rows), last)) is not None:
            keep(BINS, bins)
        if "parent" in rows:
            lineage.add(rows)
            if last:
                table = lineage.table(archive.frames if archive else None)
                keep(LINEAGE, _with_units(table, conditions))
    return summary.table()


def for_users(rows: pd.DataFrame, conditions: Conditions) -> pd.DataFrame:
    """`measure`d rows as `tracks.csv` has them."""
    table = tidy(rows, conditions.pixels_per_mm, conditions.pixel_aspect, conditions.microns)
    if conditions.zone_names:
        table["zone_name"] = table["zone"].map(conditions.zone_names).fillna("").astype(str)
    return table


def _with_units(table: pd.DataFrame, conditions: Conditions) -> pd.DataFrame:
    table = table.join(in_millimetres(table, conditions.pixels_per_mm))
    return rounded(table.join(in_microns(table)) if conditions.microns else table)
