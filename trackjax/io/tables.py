"""Tables that people open in spreadsheets."""

import csv
import functools
from pathlib import Path

import pandas as pd

from trackjax.io.atomic import replacing


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Writes a CSV file in which no text can run as a formula."""
    with replacing(path) as draft:
        draft.unlink(missing_ok=True)  # which a killed process of the same number may have left
        append_csv(draft, table)


def append_csv(path: Path, rows: pd.DataFrame) -> None:
    """Adds rows to such a file; the first call writes the header."""
    words = rows.select_dtypes(exclude=["number", "bool"])
    # Python leaves a lone carriage return unquoted, and readers would start a row there.
    returns = any("\r" in str(cell) for cell in words.values.flat)
    quoting = csv.QUOTE_NONNUMERIC if returns else csv.QUOTE_MINIMAL
    rows = rows.copy(deep=False)
    for name, cells in words.items():
        rows[name] = cells.map(_as_text)
    header = not path.exists()
    rows.to_csv(path, mode="a", header=header, index=False, lineterminator="\n", quoting=quoting)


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
