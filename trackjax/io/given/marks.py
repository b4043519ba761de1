"""The file of marks: boxes and clicks that say "this is one" or "this is not"."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from trackjax.errors import InputError
from trackjax.io.annotations import FRAME, UPRIGHT
from trackjax.io.checks import box_fault
from trackjax.io.fields import add_missing_columns, are_counts
from trackjax.io.frames import FrameSource
from trackjax.io.rows import Rows, read_table_text, split_rows, table_rows

HEADER = "frame,x,y,width,height,label"
LABELS = ("object", "other")
_SPELLINGS = dict(
    zip([*HEADER.split(","), "sequence"], [FRAME, *UPRIGHT, ["label"], ["sequence"]], strict=True)
)


class Marks(NamedTuple):
    """The marks of one video."""

    frame: Int[np.ndarray, " marks"]
    """The source's frame numbers, from 0."""
    box: Float[np.ndarray, "marks 4"]
    """x, y, width and height in source pixels. A click has no width and no height."""
    wanted: Bool[np.ndarray, " marks"]
    """True for `object`, and False for `other`."""


MarkSource: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Marks
NO_MARKS = Marks(np.zeros(0, int), np.zeros((0, 4)), np.zeros(0, bool))


def read_marks(given: MarkSource, source: FrameSource) -> Marks:
    """The marks of the source's sequence, which may be none, if they all lie in its frames."""
    if isinstance(given, Marks):  # which were read and checked before
        return given
    if not source.rereadable:
        raise InputError("--marks needs frames that can be read again, which a stream's cannot")
    rows, marks, names = _parse(given)
    own = names.isin(["", source.sequence]).to_numpy()
    size = np.array([source.width, source.height])
    faults = pd.Series([_fault(box, size) for box in marks.box], dtype=object)
    for fault in faults[own].dropna():
        rows.refuse(
            own & (faults == fault).to_numpy(), f"{fault}; the frame is {size[0]}x{size[1]}"
        )
    if own.any() and not _has_frame(source, last := int(marks.frame[own].max())):
        name = source.sequence or "the video"
        cause = f"{name} ends before frame {last}; frames count from 0"
        rows.refuse(own & (marks.frame == last), cause)
    return Marks._make(column[own] for column in marks)


def marked_sequences(given: MarkSource, sequences: Collection[str | None]) -> set[str | None]:
    """Those of an input's sequences that have marks. A mark for any other is refused."""
    if isinstance(given, Marks):
        return set(sequences)
    rows, _, names = _parse(given)
    unnamed = (names == "").to_numpy()
    if len(sequences) > 1:
        cause = f"there are {len(sequences)} videos, so a column `sequence` must name this mark's"
        rows.refuse(unnamed, cause)
    known = [name for name in sequences if name is not None]
    listed = ", ".join(known[:5]) + (" and others" if len(known) > 5 else "")
    listed = f"it has {listed}" if known else "frames in memory have no name"
    for name in names[~unnamed & ~names.isin(known)]:
        rows.refuse((names == name).to_numpy(), f"the input has no sequence {name!r}; {listed}")
    return set(sequences) if unnamed.any() else set(names)


def _parse(given: MarkSource) -> tuple[Rows, Marks, pd.Series]:
    """Every mark, and the name of each one's sequence, which may be empty."""
    rows = _open(given)
    *numeric, label, sequence = add_missing_columns(rows, _find_columns(rows))
    for side in numeric[3:]:
        rows.cells[side] = rows.cells[side].replace(["", "NA", "NaN"], "0")  # as R and MATLAB write
    labels = rows.cells[label].astype(str).str.lower()
    rows.refuse(~labels.isin(LABELS).to_numpy(), "{} is no label; give object or other", labels)
    numbers = rows.numbers(numeric)
    rows.refuse(~are_counts(numbers[:, :1]), "frames are whole numbers from 0")
    marks = Marks(numbers[:, 0].astype(int), numbers[:, 1:], (labels == "object").to_numpy(bool))
    # Our tables put an apostrophe before a name that a spreadsheet would take for a formula.
    return rows, marks, rows.cells[sequence].astype(str).str.removeprefix("'")


def _open(given: MarkSource) -> Rows:
    if isinstance(given, pd.DataFrame):
        return table_rows(given.astype(object).where(given.notna(), ""), "the table of marks")
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"marks must be a path or a DataFrame with the columns {HEADER}")
    path = Path(given).expanduser()
    if not path.is_file():
        raise InputError(f"{given}, which was given as --marks, is not a file")
    rows = split_rows(path, read_table_text(path), LABELS)
    if rows.cells.empty and not rows.header:
        raise InputError(f"{path} is empty; it should have the columns {HEADER}")
    return rows


def _find_columns(rows: Rows) -> list[int | None]:
    """In the order of `HEADER`, and then the sequence. None is for one that is left out."""
    if not rows.header:
        return list(range(len(_SPELLINGS)))
    found = {name: rows.column(*spellings) for name, spellings in _SPELLINGS.items()}
    needed = ["frame", "x", "y", "label"]
    # Boxes whose sizes have other names must not pass for clicks.
    sized = ("width", "height", "x2", "xmax", "right")
    if any(name.startswith(sized) for name in rows.header):
        needed += ["width", "height"]
    if missing := [name for name in needed if found[name] is None]:
        raise InputError(f"{rows.path} has no column {missing[0]}; its header should be {HEADER}")
    return list(found.values())


def _fault(box: np.ndarray, size: np.ndarray) -> str | None:
    if box[2:].any():
        fault = box_fault(box, size)
        return fault and f"the box {','.join(f'{number:g}' for number in box)} {fault}"
    if (box[:2] < 0).any() or (box[:2] >= size).any():
        return f"the click at {box[0]:g},{box[1]:g} is off the frame"
    return None


def _has_frame(source: FrameSource, frame: int) -> bool:
    """By reading it, since a video's header may give a wrong length."""
    try:
        next(source.read(slice(frame, frame + 1)))
    except InputError:
        if source.length and frame < source.length:
            raise  # which names the damage
        return False
    return True
