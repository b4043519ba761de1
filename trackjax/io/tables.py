"""Tables that people open in spreadsheets."""

import csv
from pathlib import Path

import pandas as pd

from trackjax.io.atomic import replacing


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Writes a CSV file in which no text can run as a formula."""
    # Python leaves a lone carriage return unquoted, and readers would start a row there.
    returns = any("\r" in str(cell) for cell in table.select_dtypes(exclude="number").values.flat)
    quoting = csv.QUOTE_NONNUMERIC if returns else csv.QUOTE_MINIMAL
    with replacing(path) as draft:
        table.map(_as_text).to_csv(draft, index=False, lineterminator="\n", quoting=quoting)


def read_table(path: Path, text: list[str]) -> pd.DataFrame:
    """What `write_table` wrote. The `text` columns are never read as numbers."""
    converters = dict.fromkeys(text, lambda cell: cell.removeprefix("'"))
    table = pd.read_csv(path, converters=converters)
    # Before pandas 3.1, its own parser can be off in the last digit.
    exact = pd.read_csv(path, usecols=list(table.select_dtypes(float)), dtype=object)
    return table.assign(**exact.astype(float))


def _as_text(value: object) -> object:
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r", "'")):
        return f"'{value}"
    return value
