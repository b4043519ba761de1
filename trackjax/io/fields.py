"""Fields that the tables of marks, corrections and lineages treat alike."""

from collections.abc import Iterable

import numpy as np
from jaxtyping import Bool, Float

from trackjax.io.rows import Rows


def add_missing_columns(rows: Rows, columns: Iterable[int | None]) -> list[int]:
    """The places of the columns, after adding an empty one for each that the file lacks.

    A column is lacking if its place is None, or if every row ends before it.
    """
    unused = len(rows.header) + rows.width
    places = [unused + n if column is None else column for n, column in enumerate(columns)]
    for place in places:
        if place not in rows.cells:
            rows.cells[place] = ""
    return places


def are_counts(numbers: Float[np.ndarray, "rows columns"]) -> Bool[np.ndarray, " rows"]:
    """Whether each row holds only whole numbers from 0 that fit in 32 bits."""
    return ((numbers % 1 == 0) & (numbers >= 0) & (numbers < 2**31)).all(axis=1)
