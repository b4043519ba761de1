"""Rows of numbers in a text file, as benchmarks, trackers and spreadsheets write them."""

import codecs
import csv
import re
import sys
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from trackjax.errors import InputError

_NUMBER = re.compile(r"[-+]?(\d[\d.,]*(e[-+]?\d+)?|\.\d+|nan|inf)", re.IGNORECASE)
_PLAIN_ROW = re.compile(r"[-0-9.]++(?:,[-0-9.]++)++")
_SPACED_NUMBERS = re.compile(r"\d +[-+]?\d")
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]|N/A)")  # not a spreadsheet's #DIV/0! or #N/A
_ANY_MARK = re.compile(r"[,;\t]")  # a row of mixed separators is damaged, not a title
_QUOTED = re.compile(r'(?<![^,;\t\n])"(?:[^"]|"")*+"(?![^,;\t\n])')
_HEADER_WORDS = {"frame", "x", "width", "w"}
_PERHAPS_THOUSANDS = r"[-+]?[1-9]\d{0,2}(,\d{3})+"
_AS_ROWS = "rows of frame,id,left,top,width,height, in pixels"
# How other formats start, their names, and what to do. The first that fits is reported.
_OTHER_FORMATS = [
    (
        rb"\xff\xfe|\xfe\xff",
        "UTF-16 text (Excel's Unicode Text), not UTF-8",
        "save it as CSV UTF-8",
    ),
    (
        rb"PK\x03\x04.*(xl/|spreadsheet|_Types)|\xd0\xcf\x11",
        "a spreadsheet",
        "save it as CSV UTF-8",
    ),
    (rb"PK\x03\x04", "a ZIP archive", "unpack it, and give the folder or the table inside"),
    (
        rb"(<\?xml.*)?<annotations\b",
        "CVAT's XML",
        "export it from CVAT as MOT 1.1, and unpack that",
    ),
    (rb"<\?xml|<\w+>\s*\n\s*<", "XML", f"export it as MOTChallenge (MOT) {_AS_ROWS}"),
    (
        rb'\[\s*\{.*"(videorectangle|completed_by|annotator|from_name)"',
        "Label Studio's JSON",
        f"export it with interpolated frames, and convert that to MOTChallenge {_AS_ROWS}",
    ),
    (rb'\{.*"(category_id|file_name|categories)"', "COCO's JSON", f"export it as MOT {_AS_ROWS}"),
    (rb'\{\s*"|\[\s*[\[{]', "JSON", f"export it as MOTChallenge (MOT) {_AS_ROWS}"),
]


@dataclass(frozen=True)
class Rows:
    """The fields of a file's data rows, as text."""

    path: Path
    header: list[str]
    """Column names in lower case, letters and digits only. Empty if the file has none."""
    cells: pd.DataFrame
    """Indexed by line number. A short row is padded with empty text."""
    decimal_comma: bool
    unit: str = "line"
    """What the index of `cells` counts."""
    above: Sequence[list[str]] = ()
    """The fields of all the rows above the data, which may give other names and units."""

    @property
    def width(self) -> int:
        return self.cells.shape[1]

    def column(self, *names: str) -> int | None:
        """Where the header has the first of these names, if it has any."""
        return next((self.header.index(name) for name in names if name in self.header), None)

    def titles(self, column: int) -> set[str]:
        """Every word that stands over a column, spelled as the header's are."""
        return {_plain(row[column]) for row in [self.header, *self.above] if column < len(row)}

    def named(self, spellings: Sequence[Sequence[str]]) -> list[int] | None:
        """Where the header puts each column, if it names them all."""
        columns = [column for names in spellings if (column := self.column(*names)) is not None]
        return columns if len(columns) == len(spellings) else None

    def numbers(self, columns: list[int], finite: bool = True) -> Float[np.ndarray, "rows columns"]:
        """The columns as numbers. Unless `finite`, a field may be NaN."""
        values = np.empty((len(self.cells), len(columns)))
        for place, column in enumerate(columns):
            text = self.cells.get(column, pd.Series("", self.cells.index, dtype=object))
            self.refuse(text.to_numpy() == "", f"column {column + 1} is empty or missing")
            if self.decimal_comma:
                self.refuse(
                    text.str.contains(".", regex=False).to_numpy(bool),
                    "{} has a point, but other numbers have a decimal comma",
                    text,
                )
                text = text.str.replace(",", ".")
            values[:, place] = pd.to_numeric(text, errors="coerce")
            wrong = ~np.isfinite(values[:, place])
            if not finite:
                wrong &= text.str.lower().str.lstrip("+-").to_numpy() != "nan"
            self.refuse(
                wrong,
                f"{{}} in column {column + 1} is not a plain finite number, such as 1234.5",
                self.cells.get(column),
            )
        return values

    def refuse(
        self, wrong: Bool[np.ndarray, " rows"], cause: str, values: pd.Series | None = None
    ) -> None:
        """Raises for the first wrong row, with its entry of `values` in place of {} in `cause`."""
        if wrong.any():
            row = int(wrong.argmax())
            if values is not None:
                cause = cause.format(repr(values.iloc[row]))
            raise InputError(f"{self.path}, {self.unit} {self.cells.index[row]}: {cause}")


def read_text(path: Path) -> str:
    """The text of a UTF-8 file."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def table_rows(table: pd.DataFrame, name: str) -> Rows:
    """A table in memory as if it were a file's rows, so that both meet the same checks."""
    header = [_plain(column) for column in table if isinstance(column, str)]
    cells = (
        pd.DataFrame(table.to_numpy(object)).map(lambda cell: sys.intern(str(cell))).astype(object)
    )
    return Rows(Path(name), header if len(header) == table.shape[1] else [], cells, False, "row")


def read_table_text(path: Path) -> str:
    """The text of a file that should hold rows. Any other format is refused by name."""
    with path.open("rb") as file:
        start = file.read(2**16).removeprefix(codecs.BOM_UTF8).lstrip()
    for pattern, name, remedy in _OTHER_FORMATS:
        if re.match(pattern, start, re.DOTALL):
            raise InputError(f"{path} is {name}; {remedy}")
    return read_text(path)


def read_rows(path: Path) -> Rows:
    """Splits a file into fields, passing over blank rows, # comments, a title and a header."""
    return split_rows(path, read_table_text(path))


def split_rows(path: Path, text: str, words: Collection[str] = ()) -> Rows:
    """`read_rows` for the file's text. A row with a field among `words` is never a title."""
    above: list[list[str]] = []
    rows: dict[int, list[str]] = {}
    comma_separated = False
    for number, line in _lines(text.replace("\N{MINUS SIGN}", "-")):
        if rows and _PLAIN_ROW.fullmatch(line):  # as nearly all of a long file's are
            rows[number], comma_separated = list(map(sys.intern, line.split(","))), True
            continue
        separator = _separator(line)
        try:
            fields = _split(line, separator)
        except csv.Error as error:
            raise InputError(f"{path}, line {number}: {error}") from None
        if not fields:
            continue
        comment = _COMMENT.match(fields[0])
        known = bool(rows) or any(_plain(field) in words for field in fields)
        if not rows and (
            comment or not (known or any(map(_is_data, (fields, _ANY_MARK.split(line)))))
        ):
            above.append(fields)
        elif not comment:
            rows[number] = list(map(sys.intern, fields))  # most repeat, and files can be long
            comma_separated |= separator == ","
    width = max(map(len, rows.values()), default=0)
    padded = [fields + [""] * (width - len(fields)) for fields in rows.values()]
    cells = pd.DataFrame(padded, index=list(rows), dtype=object)
    header = _header(above, width)
    if above and not rows and _HEADER_WORDS.isdisjoint(header):
        raise InputError(f"{path} has text but no rows of numbers")
    return Rows(path, header, cells, not comma_separated and _has_decimal_comma(cells), above=above)


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """Each row's first line number and its text, with a space for any break inside quotes."""
    number = 1
    for line in _QUOTED.sub(lambda field: field[0].replace("\n", "\r"), text).split("\n"):
        yield number, line.replace("\r", " ")
        number += 1 + line.count("\r")


def _header(above: list[list[str]], width: int) -> list[str]:
    """The row that names every column, told from a title or a row of units by its words."""
    candidates = [
        list(map(_plain, fields))
        for fields in reversed(above)
        if len(fields) >= max(min(4, width or 3), width - 1)
    ]
    return max(candidates, key=lambda names: len(_HEADER_WORDS.intersection(names)), default=[])


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _separator(line: str) -> str:
    """Chosen line by line, since OTB mixes tabs and spaces within one file."""
    line = line.strip()
    if _divides(";", line):
        return ";"
    if _divides("\t", line) and ",\t" not in line:
        return "\t"
    if "," in line and (",," in line or line.count(",") > 2 * len(_SPACED_NUMBERS.findall(line))):
        return ","
    return " "


def _divides(mark: str, line: str) -> bool:
    """With more commas than its fields' numbers could hold, a mark is part of some text."""
    return mark in line and line.count(",") <= 2 * (line.count(mark) + 1)


def _split(line: str, separator: str) -> list[str]:
    line = line.strip(" ") if separator != " " else line.strip()
    if separator == "\t" and _SPACED_NUMBERS.search(line):
        return line.split()
    fields = [
        f.strip() for f in next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    ]
    while fields and not fields[-1]:
        fields.pop()
    return fields


def _is_data(fields: list[str]) -> bool:
    """True of a damaged first row too, which must be reported and not taken for a title."""
    numbers = sum(bool(_NUMBER.fullmatch(field)) for field in fields)
    return 2 * numbers > len(fields) or (numbers >= 2 and bool(_NUMBER.fullmatch(fields[0])))


def _has_decimal_comma(cells: pd.DataFrame) -> bool:
    """Whether some number, such as 12,5, can be read in no other way."""
    fields = {field for field in cells.to_numpy().ravel() if "," in field}
    return any(_NUMBER.fullmatch(f) and not re.fullmatch(_PERHAPS_THOUSANDS, f) for f in fields)
