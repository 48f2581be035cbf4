"""Tables for the terminal, Markdown and LaTeX, and the numbers as CSV. Users' text stays text in each."""

import re
import textwrap
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

from rich.cells import cell_len
from tabulate import DataRow, Line, TableFormat

from relightlab.console import table_text
from relightlab.reporting.comparison.cells import Cell, Table
from relightlab.reporting.comparison.matrix import matrix_table
from relightlab.reporting.comparison.ranking import Ranking
from relightlab.reporting.comparison.settings import differing_settings
from relightlab.reporting.comparison.tables import left_out
from relightlab.reporting.text import markdown_text, one_line
from relightlab.utils.files import csv_text

WIDTH = 120
_NAME_WIDTH = 48
#: Shrinks a table that is wider than the page, and leaves any other as it is.
_FITTED = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}"

_LATEX = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {mark: f"{{{mark}}}" for mark in "[]*"}  # after \\ they would be its arguments
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$", "×": r"$\times$"}
    | {"“": "``", "”": "''", "Δ": r"$\Delta$"}
)
#: tabulate's own booktabs format would escape the bold face too, and its escapes leave `|`, `[` and `*` as they are.
_BOOKTABS = TableFormat(
    lineabove=Line(r"\toprule", "", "", ""),
    linebelowheader=Line(r"\midrule", "", "", ""),
    linebetweenrows=None,
    linebelow=Line(r"\bottomrule", "", "", ""),
    headerrow=DataRow("", " & ", r" \\"),
    datarow=DataRow("", " & ", r" \\"),
    padding=0,
    with_header_hide=None,
)


def terminal(tables: Sequence[Table]) -> str:
    blocks = []
    for table in tables:
        starred = any(cell.best for _, cells in table.lines for cell in cells) and table is tables[0]
        notes = " ".join(["* marks the best."] * starred + table.notes)
        blocks.append(f"{_wrapped(table.title, WIDTH)}\n{_grid(table)}\n{_wrapped(notes, WIDTH)}".rstrip())
    return "\n\n".join(blocks) + "\n"


def _grid(table: Table) -> str:
    """A standard deviation goes under its mean, and columns that do not fit go into a further block."""
    names = [_wrapped(row.label, _NAME_WIDTH) for row, _ in table.lines]
    if table.prose:
        room = WIDTH - _width("\n".join(names)) - 2
        texts = [_wrapped(cells[0].text, room) for _, cells in table.lines]
        return table_text(zip(names, texts, strict=True), (), "plain")
    rows = [
        [
            name,
            *(
                f"{cell.text}{'*' if cell.best else ' '}" + f"\n{cell.std} " * bool(cell.std)
                for cell in cells
            ),
        ]
        for name, (_, cells) in zip(names, table.lines, strict=True)
    ]
    headers = ["", *(f"{one_line(column)} " for column in table.columns)]

    def block(start: int, stop: int) -> str:
        first, *others = ([row[0], *row[start:stop]] for row in (headers, *rows))
        return table_text(others, first, "plain", "right")

    starts = [1]
    for column in range(2, len(headers)):
        if _width(block(starts[-1], column + 1)) > WIDTH:
            starts.append(column)
    return "\n".join(block(*span) for span in pairwise([*starts, len(headers)]))


def markdown(tables: Sequence[Table]) -> str:
    def show(cell: Cell) -> str:
        return f"{'**' * cell.best}{markdown_text(cell.text)}{'**' * cell.best} {cell.std}".rstrip()

    blocks = []
    for table in tables:
        grid = _marked_up(table, "pipe", markdown_text, show)
        blocks += [f"**{markdown_text(table.title)}**", grid, markdown_text(" ".join(table.notes))]
    return "\n\n".join(filter(None, blocks)) + "\n"


def latex(tables: Sequence[Table]) -> str:
    def escape(text: str) -> str:
        return re.sub("-(?=-)", "-{}", one_line(text).translate(_LATEX))  # two would make a dash

    def show(cell: Cell) -> str:
        text = escape(cell.text) if cell.value is None else escape(cell.text).replace("-", "$-$")
        return " ".join(filter(None, [f"\\textbf{{{text}}}" if cell.best else text, escape(cell.std)]))

    def ragged(cell: Cell) -> str:
        return f"\\rightskip=0pt plus 1fil\\relax {show(cell)}"  # \raggedright would take over the row's end

    blocks = ["% Needs \\usepackage{booktabs} and \\usepackage{graphicx}."]
    for table in tables:
        columns = "p{\\linewidth}" if table.prose else "r" * len(table.columns)
        caption = escape(" ".join([f"{table.title}.", *table.notes]))
        lines = _marked_up(table, _BOOKTABS, escape, ragged if table.prose else show)
        grid = f"\\begin{{tabular}}{{l{columns}}}\n{lines}\n\\end{{tabular}}"
        body = f"\\centering\\small\n\\caption{{{caption}}}\n{_FITTED}{{{grid}}}"
        blocks.append(f"\\begin{{table*}}\n{body}\n\\end{{table*}}")
    return "\n\n".join(blocks) + "\n"


def csv(ranking: Ranking) -> str:
    """One line a row, unrounded. What a row lacks is empty."""
    records = []
    metric, reference = ranking.metric, ranking.reference
    best = {name: ranking.best(name) for name in ranking.metrics}
    matrix = matrix_table(ranking)
    scored_on = {row.name: list(zip(matrix.columns, cells, strict=True)) for row, cells in matrix.lines}
    for row, settings in zip(ranking.rows, differing_settings(ranking.rows), strict=True):
        fields: list[tuple[str, Any]] = [
            ("run", row.name),
            ("oracle", str(row.oracle).lower()),
            ("leak", row.leak),
            ("seeds", row.seeds),
        ]
        for name in ranking.metrics:
            fields += [(name, row.mean(name)), (f"{name}_std", row.std(name))]
        one = ranking.difference(row)
        low, high = one.interval if one and one.interval else (None, None)
        fields += [
            ("best_in", " ".join(name for name, rows in best.items() if any(row is other for other in rows))),
            ("parameters", row.parameters),
            ("training_seconds", row.seconds),
            ("against", reference.name if reference else None),
            (f"{metric}_difference", one.mean if one else None),
            (f"{metric}_difference_low", low),
            (f"{metric}_difference_high", high),
            ("subjects_better", one.wins if one else None),
            ("subjects", len(ranking.protocol["subjects"])),
            *(
                (f"{metric} {group}={label}", row.mean(metric, "groups", group, label))
                for group, labels in ranking.groups.items()
                for label in labels
            ),
            ("settings", " ".join(settings)),
            ("folds", len(row.folds) if "folds" in ranking.protocol else None),
            *((f"{name}_margin", row.margin(name)) for name in ranking.metrics),
            (f"{metric}_difference_p", ranking.p(row)),
            ("steps", row.steps),
            ("multiply_adds", row.cost.get("multiply_adds")),
            ("picture_seconds", row.cost.get("seconds")),
            *((name, cell.text.strip("-")) for name, cell in scored_on.get(row.name, [])[:1]),
            *((f"on {name}", cell.value) for name, cell in scored_on.get(row.name, [])[1:]),
            (f"{metric}_difference_significant", ranking.verdict(row)),
            ("left_out", " ".join(left_out(ranking))),
        ]
        records.append(fields)
    return csv_text(
        [[name for name, _ in records[0]], *([value for _, value in fields] for fields in records)]
    )


def _marked_up(
    table: Table, style: str | TableFormat, escape: Callable[[str], str], show: Callable[[Cell], str]
) -> str:
    rows = [[escape(row.label), *map(show, cells)] for row, cells in table.lines]
    return table_text(rows, ["run", *map(escape, table.columns)], style, "left" if table.prose else "right")


def _width(text: str) -> int:
    return max(map(cell_len, text.split("\n")))


def _wrapped(text: str, width: int) -> str:
    return textwrap.fill(one_line(text), width, break_on_hyphens=False)
