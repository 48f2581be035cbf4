"""The group of each portrait, from a CSV file of labels."""

from pathlib import Path

from relightlab.capture.delimited import read_rows
from relightlab.errors import RelightError, suggest


def read_groups(path: Path, column: str, photos: list[Path]) -> dict[Path, str]:
    """Those of the photos that the file lists, each with its value in `column`.

    The header is the first row with that name. The first column holds paths, relative to the file's folder.
    """
    if not path.is_file():
        raise RelightError(f"{path} is not a file. Give --labels a CSV file.")
    tables = [[row for row in read_rows(path, [mark])[0] if not row.is_blank] for mark in ",;\t"]
    headed = (rows[start:] for rows in tables for start, row in enumerate(rows) if column in row.cells[1:])
    if (table := next(headed, None)) is None:
        names = [name for rows in tables if rows for name in rows[0].cells[1:]]
        raise RelightError(
            f"{path} has no column `{column}`. Name one with --group-by. {suggest(column, names)}"
        )
    header, groups = table[0].cells, dict[Path, str]()
    index = header.index(column)
    for line, cells, _ in (row for row in table[1:] if not row.is_comment):
        if len(cells) <= index or not cells[index] or any(cells[len(header) :]):
            raise RelightError(f"{path}, line {line} needs the header's columns, and a value for `{column}`.")
        group = " ".join(cells[index].split())
        if groups.setdefault((path.parent / cells[0]).resolve(), group) != group:
            raise RelightError(f"{path}, line {line} puts {cells[0]} in a second group. Keep one row.")
    listed = {photo: groups[photo.resolve()] for photo in photos if photo.resolve() in groups}
    if not listed:
        raise RelightError(
            f"{path} lists none of the portraits. Its first column must hold their paths, relative to its folder."
        )
    return listed
