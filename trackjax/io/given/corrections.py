"""The file of corrections that the review page saves, and that people edit."""

from pathlib import Path
from typing import NamedTuple

from trackjax.errors import InputError
from trackjax.io.fields import add_missing_columns, are_counts
from trackjax.io.rows import read_table_text, split_rows

ACTIONS = ("accept", "swap", "join", "split", "delete", "parent")
HEADER = "frame,id,other_id,action,run"


class Correction(NamedTuple):
    """It holds from its frame on, and names identities as the earlier ones left them."""

    frame: int
    id: int
    other_id: int
    """0 for none."""
    action: str


def read_corrections(path: Path, run: str) -> dict[str, Correction]:
    """The corrections in order, each under its file and line, by which an error can name it.

    `run` is the `archive_id` of the run to be corrected. A line that names another is refused.
    """
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    rows = split_rows(path, read_table_text(path), ACTIONS)
    if rows.cells.empty and not rows.header:
        raise InputError(f"{path} is empty; to undo every correction, keep its header, {HEADER}")
    names = HEADER.replace("_", "").split(",")
    header = rows.header if set(names) & set(rows.header) else names
    if missing := [name for name in ("frame", "id", "action") if name not in header]:
        raise InputError(f"{path} has no column for {missing[0]}; its header should be {HEADER}")
    if unknown := [name for name in header if name.startswith("other") and name not in names]:
        raise InputError(f"{path} has a column {unknown[0]}; its header should be {HEADER}")
    found = [header.index(name) if name in header else None for name in names]
    frame, identity, other, action, made_for = add_missing_columns(rows, found)
    rows.cells[other] = rows.cells[other].replace("", "0")
    runs, actions = (rows.cells[column].astype(str).str.lower() for column in (made_for, action))
    foreign = f"it was made for {{}}, and this is {run!r}; review this run, or give the other"
    rows.refuse(~runs.isin(["", run]).to_numpy(), foreign, runs)
    wrong = f"{{}} is no action; there are: {', '.join(ACTIONS)}"
    rows.refuse(~actions.isin(ACTIONS).to_numpy(), wrong, actions)
    numbers = rows.numbers([frame, identity, other])
    rows.refuse(~are_counts(numbers), "frames and identities are whole numbers from 0")
    lines = zip(rows.cells.index, numbers.astype(int).tolist(), actions, strict=True)
    return {f"{path}, line {n}": Correction._make([*values, word]) for n, values, word in lines}
