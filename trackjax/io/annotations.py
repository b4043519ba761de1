"""Reading boxes, whether a benchmark's truth or a tracker's result."""

import re
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from jaxtyping import Float

from trackjax.columns import BOX
from trackjax.errors import InputError
from trackjax.io.rows import Rows, read_rows, read_table_text, read_text, split_rows
from trackjax.io.sequences import Sequence

FRAME = ("frame", "frameid", "framenumber", "frameindex", "frameidx", "frameno")
IDENTITY = ("id", "identity", "trackid", "objectid")
CONFIDENCE = ("conf", "confidence", "score", "scores", "probability", "prob", "likelihood")
UPRIGHT = [
    ("bbleft", "left", "xmin", "x1", "x"),
    ("bbtop", "top", "ymin", "y1", "y"),
    ("bbwidth", "width", "w"),
    ("bbheight", "height", "h"),
]
_NOT_UPRIGHT = ("x2", "xmax", "right", "cx", "xcenter", "centerx")
_CORNERS = [(f"{axis}{corner}",) for corner in "1234" for axis in "xy"]
_MASK = re.compile(r" *m(-?\d+,.*?)[,\s]*")  # VOT's run-length row, from 2020 on

# MOTChallenge's classes from MOT16 on, of which it scores only pedestrians.
_PEDESTRIAN, _LAST_CLASS = 1, 13
_DISTRACTORS = (2, 7, 8, 12)  # person on a vehicle, static person, distractor, reflection
_MOT20_DISTRACTORS = (*_DISTRACTORS, 6)  # and non-motorised vehicle


def read_objects(path: Path | str) -> pd.DataFrame:
    """The boxes of a MOTChallenge file, a Neovision2 CSV or our tracks.csv, sorted by frame.

    The columns are `frame`, `id`, `cx`, `cy`, `width`, `height` and `angle_deg`, in the library's
    conventions; `id` is -1 throughout if the file has no identities. Three more matter only in
    truth: `scored` is False for a row to ignore, `distractor` is True where a tracker's box is
    forgiven, and `label` is the class, or empty.
    """
    rows = read_rows(Path(path))
    if "boundingboxx1" in rows.header:
        table = _neovision(rows)
    elif "cx" in rows.header:
        table = _tracks(rows)
    else:
        table = _mot(rows)
    for name in ("frame", "id"):
        values = table[name].to_numpy()
        rows.refuse((values % 1 != 0) | (abs(values) > 2**53), f"the {name} is not a whole number")
    table = table.astype({"frame": np.int64, "id": np.int64})
    rows.refuse(table["frame"].to_numpy() < 0, "the frame is negative")
    if (table["id"] != -1).any():
        repeated = table.duplicated(["frame", "id"]).to_numpy()
        rows.refuse(repeated, "identity {} appears twice in one frame", table["id"].astype(object))
    defaults = {"scored": True, "distractor": False, "label": ""}
    table = table.assign(**{name: table.get(name, value) for name, value in defaults.items()})
    table = table[["frame", "id", *BOX, *defaults]]
    return table.sort_values("frame", kind="stable", ignore_index=True)


def read_boxes(path: Path | str) -> Float[np.ndarray, "rows 4"]:
    """One target's x, y, w, h for each row of a file, counted as the file counts pixels."""
    rows, _ = _target_rows(Path(path))
    if rows.cells.empty:
        return np.empty((0, 4))
    counts = (rows.cells != "").sum(axis=1)
    if counts.iloc[0] == 1 and rows.cells.iloc[0, 0] == "1" and rows.width > 1:
        # VOT's toolkit writes this in place of the box that the tracker was given.
        rows.cells.iloc[0], counts.iloc[0] = "nan", rows.width
    columns = rows.named(_CORNERS) or rows.named(UPRIGHT)
    if columns is None:
        cause = "found {} fields, where every row needs x,y,w,h or the 8 numbers of a polygon"
        wrong = (counts != counts.iloc[0]) | ~counts.isin([4, 8])
        rows.refuse(wrong.to_numpy(), cause, counts.astype(object))
        columns = list(range(counts.iloc[0]))
        if len(columns) == 4:
            _refuse_other_corners(rows)
    values = rows.numbers(columns, finite=False)
    return values if len(columns) == 4 else _upright(values.reshape(-1, 4, 2))


def read_target_boxes(sequence: Sequence) -> Float[np.ndarray, "frames 4"]:
    """A one-target sequence's true x, y, w, h in the library's conventions, NaN where absent."""
    if sequence.truth is None or not sequence.has_one_target:
        raise InputError(f"{sequence.name} has no annotation of a single target")
    boxes = read_boxes(sequence.truth)
    if not len(boxes):
        raise InputError(f"{sequence.truth} holds no boxes")
    absent = ~(np.isfinite(boxes).all(1) & (boxes[:, 2:] > 0).all(1))
    # GOT-10k and LaSOT keep a box in the frames that these files mark.
    for name, mark in [("cover.label", 0), ("full_occlusion.txt", 1), ("out_of_view.txt", 1)]:
        path = sequence.truth.with_name(name)
        if path.is_file():
            marks = read_text(path).replace(",", " ").split()
            if len(marks) != len(boxes):
                raise InputError(f"{path} has {len(marks)} entries for {len(boxes)} boxes")
            absent |= np.array(marks) == str(mark)
    boxes[absent] = np.nan
    boxes[:, :2] -= sequence.origin
    if isinstance(sequence.frames, list) and len(sequence.frames) != len(boxes):
        images = len(sequence.frames)
        if len(boxes) > 1:
            raise InputError(f"{sequence.truth} has {len(boxes)} rows for {images} images")
        # A test set gives away only the first box.
        return np.pad(boxes, [(0, images - 1), (0, 0)], constant_values=np.nan)
    return boxes


def describe_truth(path: Path) -> Sequence:
    """A sequence for an annotation file that stands alone, its kind told from its columns."""
    rows, has_masks = _target_rows(path)
    kind = "mot"
    if has_masks:
        kind = "vot"
    elif "boundingboxx1" in rows.header:
        kind = "neovision2"
    elif rows.column(*IDENTITY) is None:
        # Eight columns are a polygon, unless the seventh is MOTChallenge's flag.
        if rows.width == 8 and not np.isin(rows.numbers([6], finite=False), [0, 1]).all():
            kind = "vot"
        elif 0 < rows.width < 6:
            kind = "otb"
    return Sequence(path.stem, None, path, None, kind)


def _target_rows(path: Path) -> tuple[Rows, bool]:
    """The file's rows with each mask replaced by its bounds, and whether it had any."""
    lines, has_masks = read_table_text(path).split("\n"), False
    for index, line in enumerate(lines):
        if mask := _MASK.fullmatch(line):
            try:
                lines[index] = ",".join(map(str, _mask_bounds(*map(int, mask[1].split(",")))))
            except (ValueError, TypeError, OverflowError):
                raise InputError(f"{path}, line {index + 1}: the mask is damaged") from None
            has_masks = True
    return split_rows(path, "\n".join(lines)), has_masks


def _mask_bounds(left: int, top: int, width: int, height: int, *runs: int) -> tuple[int, ...]:
    """x, y, w, h round a mask whose runs, off and on by turns, fill a window row by row."""
    if min(width, height, *runs) < 0 or sum(runs) > width * height:
        raise ValueError(runs)
    lengths = np.array(runs, np.int64)
    on = (np.arange(len(runs)) % 2 == 1) & (lengths > 0)
    if not on.any():
        return 0, 0, 0, 0
    ends = np.cumsum(lengths)[on]
    (y0, x0), (y1, x1) = np.divmod(ends - lengths[on], width), np.divmod(ends - 1, width)
    first, last = (0, width - 1) if (y0 < y1).any() else (x0.min(), x1.max())
    return left + first, top + y0[0], last - first + 1, y1[-1] - y0[0] + 1


def mot_columns(rows: Rows) -> tuple[list[int], int | None]:
    """Where frame,id,left,top,width,height are, and where the flag or confidence is, if any."""
    named = rows.named([FRAME, IDENTITY, *UPRIGHT])
    if named and rows.column("z") == named[3] + 1:  # x, y, z are the world's, not the box's
        named = None
    if named is None:
        _refuse_other_corners(rows)
    columns = named or list(range(6))
    if rows.width <= max(columns):
        cause = "too few columns for frame,id,left,top,width,height"
        rows.refuse(np.ones(len(rows.cells), bool), cause)
    flag = rows.column("flag", *CONFIDENCE) if named else None
    if flag is None and columns == list(range(columns[0], columns[0] + 6)):
        flag = columns[-1] + 1
    return columns, flag if flag is not None and flag < rows.width else None


def _mot(rows: Rows) -> pd.DataFrame:
    columns, flag = mot_columns(rows)
    frame, identity, left, top, width, height = rows.numbers(columns).T
    rows.refuse(frame == 0, "frame 0, but MOTChallenge frames count from 1; add 1 to each")
    centre = [left - 1 + width / 2, top - 1 + height / 2]
    table = _table(frame - 1, identity, np.stack([*centre, width, height, 0 * width], 1))
    if flag is None:
        return table
    table["scored"] = rows.numbers([flag], finite=False)[:, 0] != 0
    # MOT15 has three world coordinates after the flag; later years have class and visibility.
    column = rows.column("class", "classid")
    if column is None and flag == columns[0] + 6 and rows.width - flag in (2, 3):
        column = flag + 1
    return table if column is None else _with_classes(table, rows, column)


def _with_classes(table: pd.DataFrame, rows: Rows, column: int) -> pd.DataFrame:
    text = rows.cells.get(column, pd.Series("", rows.cells.index))
    if pd.to_numeric(text.str.replace(",", "."), errors="coerce").isna().all():  # names, or nothing
        return table.assign(label=_labels(rows, column))
    classes = rows.numbers([column])[:, 0]
    if (classes % 1).any():  # a world coordinate after all
        return table
    names = rows.path.with_name("labels.txt")
    if names.is_file():
        labels = dict(enumerate(map(str.strip, read_text(names).splitlines()), 1))
        return table.assign(label=[labels.get(number, "") for number in classes])
    benchmark = {part[:6] for part in rows.path.absolute().parts[-3:]}
    # MOTChallenge flags its pedestrians alone, so a flag on another class shows a user's own.
    official = not benchmark.isdisjoint({"MOT16-", "MOT17-", "MOT20-"})
    own = not official and (classes[table["scored"]] != _PEDESTRIAN).any()
    if own or not np.isin(classes, range(_PEDESTRIAN, _LAST_CLASS + 1)).all():
        return table.assign(label=[f"{number:.0f}" if number >= 0 else "" for number in classes])
    return table.assign(
        scored=table["scored"] & (classes == _PEDESTRIAN),
        distractor=np.isin(classes, _MOT20_DISTRACTORS if "MOT20-" in benchmark else _DISTRACTORS),
    )


def _tracks(rows: Rows) -> pd.DataFrame:
    names = ["frame", "id", "cx", "cy", "width", "height", "angledeg"]
    values = rows.numbers(_required(rows, names))
    return _table(values[:, 0], values[:, 1], values[:, 2:]).assign(
        label=_labels(rows, rows.column("label"))
    )


def _neovision(rows: Rows) -> pd.DataFrame:
    names = ["frame", *(f"boundingbox{corner}" for (corner,) in _CORNERS)]
    values = rows.numbers(_required(rows, names))
    column = rows.column(*IDENTITY)
    identity = np.full(len(values), -1) if column is None else rows.numbers([column])[:, 0]
    boxes = [_oriented(corners) for corners in values[:, 1:].reshape(-1, 4, 2)]
    table = _table(values[:, 0], identity, np.reshape(boxes, (-1, 5)))
    table["label"] = _labels(rows, rows.column("objecttype"))
    dont_care = table["label"].str.upper() == "DCR"
    return table.assign(scored=~dont_care, distractor=dont_care)


def _table(frame: np.ndarray, identity: np.ndarray, boxes: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(boxes, columns=BOX).assign(frame=frame, id=identity)


def _labels(rows: Rows, column: int | None) -> pd.Series:
    """Class names, each in the spelling that it first has."""
    text = pd.Series(list(rows.cells.get(column, [""] * len(rows.cells))), dtype=str)
    text = text.str.normalize("NFKC")
    return text.groupby(text.str.casefold()).transform("first")


def _required(rows: Rows, names: list[str]) -> list[int]:
    missing = [name for name in names if name not in rows.header]
    if missing:
        raise InputError(f"{rows.path} has no column for {', '.join(missing)}")
    return [rows.header.index(name) for name in names]


def _refuse_other_corners(rows: Rows) -> None:
    if (column := rows.column(*_NOT_UPRIGHT)) is not None:
        raise InputError(
            f"{rows.path} has a column {rows.header[column]!r}, "
            "but its boxes must be left, top, width, height"
        )


def _oriented(corners: Float[np.ndarray, "4 2"]) -> tuple[float, ...]:
    """The smallest rectangle round the corners, whatever their order."""
    (cx, cy), (width, height), angle = cv2.minAreaRect(corners.astype(np.float32))
    turns, angle = divmod(angle + 45, 90)
    return (cx, cy, *((height, width) if turns % 2 else (width, height)), angle - 45)


def _upright(corners: Float[np.ndarray, "rows 4 2"]) -> Float[np.ndarray, "rows 4"]:
    """Each polygon's extent, shrunk to the polygon's area, as the got10k toolkit reads VOT."""
    extent = np.ptp(corners, axis=1)
    area = np.linalg.norm(np.diff(corners[:, :3], axis=1), axis=2).prod(1)
    with np.errstate(invalid="ignore", divide="ignore"):
        size = extent * np.sqrt(area / extent.prod(1))[:, None] + 1
    return np.concatenate([corners.mean(1) - size / 2, size], axis=1)
