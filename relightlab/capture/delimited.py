"""A text table, as people and spreadsheets save one, into rows of cells."""

import csv
import re
import unicodedata
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from statistics import median_high
from typing import NamedTuple

import numpy as np
import webencodings

from relightlab.errors import RelightError

# U+FFFD is what remains of a degree sign in a Windows code page.
_NUMBER = re.compile(r"([+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[+-]?\d+)?) ?(?:[°\ufffd]|deg|degrees)?")
_WORD = re.compile(r'"[^"]*"|\S+(?: [(\[]\w*[°\ufffd]?[)\]])?')  # a unit in brackets stays with its word
_TRAILING_COMMENT = re.compile(r"(?<=[\d\"])\s+(?:#|//)\s.*")
# In order of preference: "1,5;2,5" and "1,5 2,5" are two numbers, although commas also split them into some.
_SEPARATORS = ("\t", ";", " ", ",", "|")
# A column named #, a spreadsheet's error such as #DIV/0!, and a file name that starts with an escape.
_NOT_A_COMMENT = re.compile(r"\s*(# *[,;\t]|#[A-Z/0]+[!?]|#N/A|%[0-9A-F]{2})")
# A whole cell such as 1 200, between tabs or semicolons. Taken apart at its blank, it would be two numbers.
_GROUPED = re.compile(r"(?:^|[\t;])([+−-]?[1-9]\d{0,2}[^\S\t]\d{3}(?:[.,]\d+)?)(?:[\t;]|$)")
# How programs and people write that a value is missing.
_MISSING = re.compile(r"[+-]?(nan|inf|infinity)|<?n/?a>?|none|null|missing|#.*[a!?]", re.IGNORECASE)
_LINES_TRIED = 200
_MAX_LINE_LENGTH = 4096


class Row(NamedTuple):
    line: int
    cells: list[str]
    is_comment: bool

    @property
    def is_blank(self) -> bool:
        return not any(character.isalnum() for cell in self.cells for character in cell)


def is_value(cell: str) -> bool:
    """Whether the cell holds a number, or a word such as NaN that stands in for one."""
    return parse_number(cell) is not None or _MISSING.fullmatch(cell) is not None


def parse_number(cell: str) -> float | None:
    """The cell's value, with a decimal point or comma; None if it is not a number."""
    text = unicodedata.normalize("NFKC", cell).replace("−", "-").replace("–", "-").lower()
    match = _NUMBER.fullmatch(text)
    return float(match[1].replace(",", ".")) if match else None


def read_rows(path: Path, separators: Sequence[str] = _SEPARATORS) -> tuple[list[Row], str]:
    """The rows with a letter, a digit or several cells, and the separator, the one that yields the most numbers."""
    text, _ = webencodings.decode(path.read_bytes(), "utf-8")  # or as a byte order mark says
    lines = []
    for index, line in enumerate(text.splitlines(), start=1):
        if len(line) > _MAX_LINE_LENGTH:
            raise RelightError(
                f"{path}, line {index} is over {_MAX_LINE_LENGTH} characters. Put one light on a line."
            )
        if (grouped := _GROUPED.search(line.strip())) and grouped[0] != grouped[1]:
            raise RelightError(
                f"{path}, line {index} has `{grouped[1]}`. Write numbers without blanks in them."
            )
        lines.append((index, _TRAILING_COMMENT.sub("", line)))
    tried = [line for _, line in lines if any(map(str.isalnum, line))][:_LINES_TRIED]

    def numbers_found(separator: str) -> int:
        rows = [_split(line, separator) for line in tried]
        return sum(parse_number(cell) is not None for row in rows for cell in row)

    separator = max(separators, key=numbers_found)
    rows = []
    for index, line in lines:
        is_comment = line.lstrip().startswith(("#", "//", "%")) and not _NOT_A_COMMENT.match(line)
        rows.append(Row(index, _split(line.lstrip("#/% ") if is_comment else line, separator), is_comment))
    return [row for row in rows if len(row.cells) > 1 or not row.is_blank], separator


def read_numbers(path: Path) -> np.ndarray:
    r"""Read a text table of numbers, such as landmarks, without its title, header or count of rows.

    A row with a missing value is an error, since leaving it out would renumber those after it.

    Args:
        path: A file whose cells are separated by commas, semicolons, tabs, blanks or bars.

    Returns:
        The numbers, (rows, columns).

    Example:
        >>> from pathlib import Path
        >>> from relightlab.capture import read_numbers
        >>> _ = Path("points.csv").write_text("x;y\n1,5;2\n3;4\n")
        >>> read_numbers(Path("points.csv")).tolist()
        [[1.5, 2.0], [3.0, 4.0]]
    """
    rows = [row for row in read_rows(path)[0] if not row.is_comment]
    while rows and rows[-1].is_blank:
        rows.pop()
    above = takewhile(lambda row: row.is_blank or None in _numbers(row), rows)
    rows = rows[max((i + 1 for i, row in enumerate(above) if _is_heading(row)), default=0) :]
    table = [_numbers(row) for row in rows]
    if table and table[0] == [len(table) - 1]:
        rows, table = rows[1:], table[1:]
    if not table:
        raise RelightError(f"{path} is not a table of numbers. Write a row of them on each line.")
    width = max(2, median_high(map(len, table)))
    for row, values in zip(rows, table, strict=True):
        if len(values) != width or None in values:
            raise RelightError(
                f"{path}, line {row.line} is not a row of {width} numbers. Complete or correct it."
            )
    return np.array(table)


def _numbers(row: Row) -> list[float | None]:
    return [parse_number(cell) for cell in row.cells if cell]


def _is_heading(row: Row) -> bool:
    """Tell a title, a header or a line such as `n_points: 68` from a row with a faulty cell."""
    values = [is_value(cell) for cell in row.cells if any(map(str.isalnum, cell))]
    return values.count(False) > values.count(True) or row.cells[0].endswith(":")


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        return [word.strip('"') for word in _WORD.findall(line)]
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
