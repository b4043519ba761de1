"""The Cell Tracking Challenge's layout: a label image for each frame, and a table of parents."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Int
from natsort import natsorted

from trackjax.errors import InputError
from trackjax.io.fields import add_missing_columns, are_counts
from trackjax.io.rows import read_rows
from trackjax.io.sequences import Sequence

TRUTH_TABLE, RESULT_TABLE = "man_track.txt", "res_track.txt"


class Lineage(NamedTuple):
    """Label images that are yet to be loaded, and the parents of their labels."""

    table: Path
    images: dict[int, Path]
    """By frame."""
    parents: dict[int, int]
    """Of every identity, with 0 for none."""


def find_cell_truths(path: Path) -> tuple[list[Sequence], bool]:
    """The challenge's annotated sequences at a path, if any, and whether it is a data set."""
    path = path.absolute()
    one = [
        path if path.name == TRUTH_TABLE else path / TRUTH_TABLE,
        path / "TRA" / TRUTH_TABLE,
        path.parent / f"{path.name}_GT" / "TRA" / TRUTH_TABLE,
    ]
    if table := next(filter(Path.is_file, one), None):
        return [_sequence(table)], False
    return list(map(_sequence, natsorted(path.glob(f"*_GT/TRA/{TRUTH_TABLE}")))), True


def cell_truth_of(sequence: Sequence) -> Sequence | None:
    """The challenge's annotation that a MOTChallenge sequence keeps in ctc/, if it has one.

    A table of parents with no label images is none, since nothing can be scored against it.
    """
    if sequence.truth is None or sequence.truth.parent.name != "gt":
        return None
    table = sequence.truth.parent.parent / "ctc" / "TRA" / TRUTH_TABLE
    if table.is_file() and numbered_images(table.parent, "man_track"):
        return _sequence(table)
    return None


def _sequence(table: Path) -> Sequence:
    folder = table.parent.parent
    name = folder.parent.name if folder.name == "ctc" else folder.name.removesuffix("_GT")
    return Sequence(name, None, table, None, "ctc")


def numbered_images(folder: Path, prefix: str) -> dict[int, Path]:
    """The files such as mask007.tif in a folder, which need not exist, by their numbers."""
    pattern = re.compile(rf"{prefix}(\d+)\.tiff?", re.IGNORECASE)
    matches = ((pattern.fullmatch(path.name), path) for path in sorted(folder.glob("*")))
    return {int(match[1]): path for match, path in matches if match}


def read_lineage(table: Path) -> Lineage:
    """What a man_track.txt, a res_track.txt or a run's tracks.csv describes."""
    rows = read_rows(table)
    if table.suffix == ".csv":
        images = numbered_images(table.parent / "masks", "mask")
        if rows.column("id") is None:
            raise InputError(f"{table} has no column for id")
        identity, parent = add_missing_columns(rows, [rows.column("id"), rows.column("parent")])
        rows.cells[parent] = rows.cells[parent].replace("", "0")
        values = rows.numbers([identity, parent])
    else:
        images = numbered_images(table.parent, "man_track" if table.name == TRUTH_TABLE else "mask")
        values = rows.numbers([0, 1, 2, 3])[:, [0, 3]]
    rows.refuse(~are_counts(values), "an identity is not a whole number from 0")
    identities, mothers = values.astype(int).T
    parents = dict.fromkeys(identities.tolist(), 0) | {i: m for i, m in values.astype(int) if m}
    other = np.array([parents[identity] for identity in identities]) != mothers
    rows.refuse(other & (mothers > 0), "the identity has another parent in a later row")
    rows.refuse(~np.isin(mothers, [0, *parents]), "the parent has no row of its own")
    return Lineage(table, images, parents)


def unbroken_tracks(
    present: Iterable[Iterable[int]], parents: Mapping[int, int]
) -> tuple[Int[np.ndarray, "tracks 4"], list[dict[int, int]]]:
    """Rows of label, first frame, last frame and parent, from the identities in each frame.

    The challenge forbids gaps, so an identity that returns is a new track, whose parent is the one
    before. The second value gives, for each frame, the label of each identity.
    """
    rows: list[list[int]] = []
    latest: dict[int, list[int]] = {}
    first: dict[int, list[int]] = {}
    labels: list[dict[int, int]] = []
    for frame, identities in enumerate(present):
        labels.append({})
        for identity in identities:
            row = latest.get(identity)
            if row is None or row[2] < frame - 1:
                row = latest[identity] = [len(rows) + 1, frame, frame, row[0] if row else 0]
                first.setdefault(identity, row)
                rows.append(row)
            row[2], labels[-1][identity] = frame, row[0]
    for identity, row in first.items():
        if mother := latest.get(parents.get(identity, 0)):
            if mother[2] >= row[1]:
                raise InputError(
                    f"identity {identity} appears before its parent, {parents[identity]}, ends"
                )
            row[3] = mother[0]
    return np.array(rows, int).reshape(-1, 4), labels
