"""What the columns of a light table mean: from its header, or from their count where it has none."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path

import numpy as np

from relightlab.capture.delimited import Row, is_value, parse_number, read_rows
from relightlab.errors import RelightError

_SPELLINGS = {
    "name": "name file filename image imagename imagefile frame framename photo picture path filepath",
    **{axis: f"{axis} l{axis} d{axis} dir{axis} direction{axis} pos{axis} position{axis}" for axis in "xyz"},
    "azimuth": "azimuth az azim",
    "elevation": "elevation el elev altitude",
    "intensity": "intensity strength power brightness",
    "red": "red r",
    "green": "green g",
    "blue": "blue b",
}
_MEANINGS = {word: meaning for meaning, words in _SPELLINGS.items() for word in words.split()}
XYZ, ANGLES, RGB = ("x", "y", "z"), ("azimuth", "elevation"), ("red", "green", "blue")
_BY_COUNT = {2: ANGLES, 3: XYZ, 4: (*XYZ, "intensity"), 6: (*XYZ, *RGB)}
_INDEX_HEADERS = ("", "index", "idx", "i", "id", "n", "no", "nr", "num", "number", "light", "lamp", "led")
_TOTALS = {"total", "sum", "mean", "average"}
_THOUSANDS = re.compile(r"[+−–-]?[1-9]\d{0,2}([.,])\d{3}")
_ADD_HEADER = "Add a header such as name,x,y,z,intensity or name,azimuth,elevation."


@dataclass
class Columns:
    #: By meaning; angles are in degrees.
    values: dict[str, np.ndarray]
    #: Where each light stands in the file, such as "line 3".
    places: list[str]
    names: list[str] = field(default_factory=list)
    #: Each light's running number, where a column has them.
    index: list[int] = field(default_factory=list)


def read_columns(path: Path) -> Columns:
    rows, separator = read_rows(path)
    rows = [row for row in rows if not row.is_blank]
    for row in rows:
        if not row.is_comment and _is_light(row) and next(filter(None, row.cells)).lower() in _TOTALS:
            raise RelightError(f"{path}, line {row.line}: this row is no light. Remove it.")
    start = next((i for i, row in enumerate(rows) if _is_header(row)), None)
    if start is not None:
        body = [row for row in rows[start + 1 :] if not row.is_comment]
        if rows[start].is_comment and body and len(body[0].cells) == 1:  # "# name x y z" above a count
            return _without_header(path, body)
        return _under_header(path, rows[start], body, separator)
    return _without_header(path, [row for row in rows if not row.is_comment])


def by_position(path: Path, table: np.ndarray, places: list[str]) -> Columns:
    """Name the columns of bare numbers (K, N). A first column that counts up from 0 or 1 is the index."""
    counts_up = table[0, 0] in (0, 1) and (np.diff(table[:, 0]) == 1).all()
    index = []
    if counts_up and len(table) > 2 and table.shape[1] > 2:
        index, table = table[:, 0].astype(int).tolist(), table[:, 1:]
    width = table.shape[1]
    if width not in _BY_COUNT:
        raise RelightError(
            f"{path}, {places[0]} has {width} numbers, whose meaning is unclear. {_ADD_HEADER}"
        )
    largest = np.abs(table).max(0)
    if width == 2 and largest.max() <= 2 * np.pi:
        raise RelightError(f"{path} has two small numbers a light: radians, or x and y? {_ADD_HEADER}")
    if width == 3 and table[:, 2].min() > 0 and largest[:2].min() > 8 * largest[2]:
        raise RelightError(f"{path} could hold x, y and z, or two angles and an intensity. {_ADD_HEADER}")
    if width in (4, 6) and (table == table.round()).all() and largest[1::2].min() > 1:
        raise RelightError(
            f"{path} has only whole numbers, as if commas marked both decimals and columns. "
            "Separate the columns with semicolons, or add a header."
        )
    return Columns(dict(zip(_BY_COUNT[width], table.T, strict=True)), places, index=index)


def _refuse_thousands(path: Path, rows: list[Row], where: dict[str, int]) -> None:
    """Stop at a cell such as 1,200, unless the table's other cells show that its mark is the decimal one."""
    cells = [(row.line, meaning, row.cells[index]) for row in rows for meaning, index in where.items()]
    ambiguous, decimal_marks, has_hundreds = [], set(), False
    for line, meaning, cell in cells:
        if meaning not in ANGLES and (match := _THOUSANDS.fullmatch(cell)):
            ambiguous.append((line, meaning, cell, match[1]))
        else:
            decimal_marks.update(re.findall(r"[.,](?=\d)", cell))
            has_hundreds |= meaning in XYZ and abs(parse_number(cell) or 0) >= 100
    for line, meaning, cell, mark in ambiguous:
        # A point is taken as decimal unless something speaks against it: most programs write 1.000 for 1.
        suspect = mark == "," or "," in decimal_marks or (has_hundreds and meaning in XYZ)
        if suspect and mark not in decimal_marks:
            raise RelightError(
                f"{path}, line {line}: the {meaning} is `{cell}`, which could be {parse_number(cell):g} or "
                f"{cell.replace(mark, '')}. Write {cell.replace(mark, '.')}0 or {cell.replace(mark, '')}."
            )


def _header_word(cell: str) -> str:
    """A header cell without its case, punctuation, unit and any "light" in front."""
    words = re.findall(r"[^\W_]+", re.sub(r"[(\[].*", "", cell).lower())
    kept = [
        word for word in words if not re.fullmatch(r"deg(rees)?|rad(ians)?|[cm]?m|angle|coord(inate)?", word)
    ]
    return re.sub(r"^(light|lamp)(?=.)", "", "".join(kept))


def _is_header(row: Row) -> bool:
    meanings = {_MEANINGS.get(_header_word(cell)) for cell in row.cells}
    if row.is_comment and None in meanings:  # prose that mentions x, y and z
        return False
    return meanings.issuperset(XYZ) or meanings.issuperset(ANGLES)


def _under_header(path: Path, header: Row, body: list[Row], separator: str) -> Columns:
    where: dict[str, int] = {}
    for index, cell in enumerate(header.cells):
        meaning = _MEANINGS.get(_header_word(cell))
        if meaning in where:
            raise RelightError(f"{path}, line {header.line} has two columns for the {meaning}. Keep one.")
        if meaning:
            where[meaning] = index
        elif near := get_close_matches(_header_word(cell), ("intensity", "filename"), n=1, cutoff=0.8):
            raise RelightError(f"{path}, line {header.line} has a column `{cell}`. Did you mean `{near[0]}`?")
    if where.keys() & {"green", "blue"} and not where.keys() >= set(RGB):
        raise RelightError(f"{path}, line {header.line}: a colour needs red, green and blue. Add the rest.")
    units = header.cells
    if body and not any(is_value(cell) or re.search(r"\d", cell) for cell in body[0].cells):
        units = [f"{a} {b}" for a, b in zip(units, body.pop(0).cells + [""] * len(units), strict=False)]
    body = [row for row in body if not _is_header(row)]
    if not body:
        raise RelightError(f"{path} has a header but no lights. Add a line for each.")
    name_at = where.get("name") if separator == " " else None
    rows = [_fit_to_header(path, row, header, name_at) for row in body]
    wanted = [*(XYZ if where.keys() >= set(XYZ) else ANGLES), "intensity", *(RGB if "blue" in where else ())]
    values = {}
    for meaning in (meaning for meaning in wanted if meaning in where):
        column = np.array([_value(path, row, row.cells[where[meaning]], meaning) for row in rows])
        in_radians = meaning in ANGLES and "rad" in units[where[meaning]].lower()
        values[meaning] = np.rad2deg(column) if in_radians else column
    names = [row.cells[where["name"]] for row in rows] if "name" in where else []
    _refuse_thousands(path, rows, {meaning: where[meaning] for meaning in values})
    return Columns(values, [f"line {row.line}" for row in rows], names, _index_column(header, rows))


def _index_column(header: Row, rows: list[Row]) -> list[int]:
    for place, title in enumerate(header.cells):
        values = [parse_number(row.cells[place]) for row in rows]
        whole = [int(value) for value in values if value is not None and value.is_integer()]
        if _header_word(title) in _INDEX_HEADERS and len(set(whole)) == len(rows):
            return whole
    return []


def _fit_to_header(path: Path, row: Row, header: Row, name_at: int | None) -> Row:
    """The row with as many cells as the header. Between blanks, the spare cells are words of the name."""
    cells, width = list(row.cells), len(header.cells)
    if name_at is not None and len(cells) > width:
        end = name_at + len(cells) - width + 1
        if parse_number(cells[end - 1]) is None:
            cells[name_at:end] = [" ".join(cells[name_at:end])]
    if any(cells[width:]):
        raise RelightError(
            f"{path}, line {row.line} has {len(cells)} cells under a header of {width}. "
            "Remove the spare ones; with decimal commas, separate the columns with semicolons."
        )
    return row._replace(cells=(cells + [""] * width)[:width])


def _value(path: Path, row: Row, cell: str, meaning: str) -> float:
    value = parse_number(cell)
    if value is None:
        found = f"`{cell}`" if cell else "empty"
        raise RelightError(f"{path}, line {row.line}: the {meaning} is {found}. Write a number there.")
    return value


def _without_header(path: Path, rows: list[Row]) -> Columns:
    rows = [row._replace(cells=[cell for cell in row.cells if cell]) for row in rows]
    start = next((i for i, row in enumerate(rows) if _is_light(row)), None)
    if start is None:
        raise RelightError(f"{path} holds no lights. Write one a line, such as `frame1.png 0.5 0.0 0.87`.")
    above, rows = rows[:start], rows[start:]
    if above and len(above[-1].cells) == len(rows[0].cells):
        words = {_header_word(cell) for cell in above[-1].cells}
        if words & {*_MEANINGS, "theta", "phi", "θ", "φ", "zenith"}:
            raise RelightError(
                f"{path}, line {above[-1].line}: the header needs x, y and z, or azimuth and elevation. "
                f"It has {', '.join(above[-1].cells)}."
            )
    names, table = [], []
    for row in rows:
        values = [parse_number(cell) for cell in row.cells]
        words_end = max((i + 1 for i, value in enumerate(values) if value is None), default=0)
        names.append(" ".join(row.cells[:words_end]))
        table.append(values[words_end:])
    shapes = [(bool(name), len(values)) for name, values in zip(names, table, strict=True)]
    counted = Counter(shapes)
    named, width = usual = max(counted, key=lambda s: (s[1] > 1) * counted[s])
    for row, shape in zip(rows, shapes, strict=True):
        if shape != usual or not width:
            expected = f"{'a name and ' if named else ''}{width or 3} numbers"
            raise RelightError(f"{path}, line {row.line} is `{' '.join(row.cells)}`. Write {expected} there.")
    counts = [row for row in above if len(row.cells) == 1 and parse_number(row.cells[0]) is not None]
    if counts and parse_number(counts[-1].cells[0]) != len(rows):
        raise RelightError(
            f"{path}, line {counts[-1].line} counts {counts[-1].cells[0]} lights, but {len(rows)} follow. "
            "Add the missing lines, or correct the count."
        )
    places = [f"line {row.line}" for row in rows]
    columns = by_position(path, np.array(table), places)
    _refuse_thousands(
        path, rows, {meaning: i for i, meaning in enumerate(columns.values, -len(columns.values))}
    )
    return replace(columns, names=names if named else [])


def _is_light(row: Row) -> bool:
    """Tell a light, even one with a faulty cell, from a title that holds a date or a count."""
    numeric = [is_value(cell) for cell in row.cells]
    return sum(numeric) >= 2 and (numeric.count(False) <= 2 or all(numeric[-2:]) or all(numeric[-3:-1]))
