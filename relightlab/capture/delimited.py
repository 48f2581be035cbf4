"""A text table, as people and spreadsheets save one, into rows of cells."""

import csv
import re
import unicodedata
from itertools import dropwhile
from pathlib import Path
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
_LINES_TRIED = 200
_MAX_LINE_LENGTH = 4096


class Row(NamedTuple):
    line: int
    cells: list[str]
    is_comment: bool


def parse_number(cell: str) -> float | None:
    """The cell's value, with a decimal point or comma; None if it is not a number."""
    text = unicodedata.normalize("NFKC", cell).replace("−", "-").replace("–", "-").lower()
    match = _NUMBER.fullmatch(text)
    return float(match[1].replace(",", ".")) if match else None


def read_rows(path: Path) -> tuple[list[Row], str]:
    """The rows that hold a letter or a digit, and the separator: the one that yields the most numbers."""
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
        if any(character.isalnum() for character in line):
            lines.append((index, _TRAILING_COMMENT.sub("", line)))

    def numbers_found(separator: str) -> int:
        rows = [_split(line, separator) for _, line in lines[:_LINES_TRIED]]
        return sum(parse_number(cell) is not None for row in rows for cell in row)

    separator = max(_SEPARATORS, key=numbers_found)
    rows = []
    for index, line in lines:
        is_comment = line.lstrip().startswith(("#", "//", "%")) and not _NOT_A_COMMENT.match(line)
        rows.append(Row(index, _split(line.lstrip("#/% ") if is_comment else line, separator), is_comment))
    return rows, separator


def read_numbers(path: Path) -> np.ndarray:
    """(rows, columns): a table of numbers, without whatever stands above its first row of them."""
    cells = [
        [parse_number(cell) for cell in row.cells if cell] for row in read_rows(path)[0] if not row.is_comment
    ]
    rows = list(dropwhile(lambda row: len(row) < 2 or None in row, cells))
    if not rows or any(len(row) != len(rows[0]) or None in row for row in rows):
        raise RelightError(f"{path} is not a table of numbers. Give each line as many as the first.")
    return np.array(rows)


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        return [word.strip('"') for word in _WORD.findall(line)]
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
