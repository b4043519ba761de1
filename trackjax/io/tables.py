"""Tables that people open in spreadsheets."""

import csv
import functools
from pathlib import Path

import numpy as np
import pandas as pd

from trackjax.io.atomic import replacing


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Writes a CSV file in which no text can run as a formula."""
    with replacing(path) as draft:
        draft.unlink(missing_ok=True)  # which a killed process of the same number may have left
        append_csv(draft, table)


def append_csv(path: Path, rows: pd.DataFrame) -> None:
    """Adds rows to such a file; the first call writes the header."""
    header, words = not path.exists(), rows.select_dtypes(exclude=["number", "bool"])
    if words.columns.empty and len(rows.columns) > 1:
        rows.iloc[:0].to_csv(path, mode="a", header=header, index=False, lineterminator="\n")
        append_numbers(path, rows)
        return
    # Python leaves a lone carriage return unquoted, and readers would start a row there.
    returns = any("\r" in str(cell) for cell in words.values.flat)
    quoting = csv.QUOTE_NONNUMERIC if returns else csv.QUOTE_MINIMAL
    rows = rows.copy(deep=False)
    for name, cells in words.items():
        rows[name] = cells.map(_as_text)
    rows.to_csv(path, mode="a", header=header, index=False, lineterminator="\n", quoting=quoting)


def append_numbers(path: Path, rows: pd.DataFrame) -> None:
    """Adds lines of numbers as `to_csv` writes them, in a third of its time."""
    lines = map(",".join, zip(*(_as_cells(column) for _, column in rows.items()), strict=True))
    with path.open("a", encoding="utf-8", newline="") as file:
        file.write("\n".join([*lines, ""]))


def _as_cells(column: pd.Series) -> list[str]:
    """Rounded values repeat, so each is spelled once. A missing one has the code -1."""
    if column.dtype == float:  # by its bits, since -0.0 equals 0.0
        codes, bits = pd.factorize(column.to_numpy().view(np.int64))
        codes, spelled = np.where(column.isna(), -1, codes), map(repr, bits.view(float).tolist())
    else:
        codes, values = pd.factorize(column)
        spelled = map(str, values.to_numpy())
    return np.array([*spelled, ""], object)[codes].tolist()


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
