"""Tables that people open in spreadsheets."""

import csv
import functools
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
    read = functools.partial(pd.read_csv, path, keep_default_na=False, na_values=[""])
    table, cells = read(dtype=dict.fromkeys(text, object)), read(dtype=object)
    words = {name: cells[name].fillna("").str.removeprefix("'").astype(str) for name in text}
    # Before pandas 3.1, its own parser can be off in the last digit.
    return table.assign(**cells[table.select_dtypes(float).columns].astype(float), **words)


def _as_text(value: object) -> object:
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r", "'")):
        return f"'{value}"
    return value
