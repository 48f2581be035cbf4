"""Tables for the terminal, Markdown and LaTeX, and the numbers as CSV. Users' text stays text in each."""

import re
import textwrap
from collections.abc import Sequence
from typing import Any

from rich.cells import cell_len

from relightlab.comparison.ranking import Ranking
from relightlab.comparison.settings import differing_settings
from relightlab.comparison.tables import Cell, Table
from relightlab.files import csv_text

WIDTH = 120
_NAME_WIDTH = 48

_LATEX = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {mark: f"{{{mark}}}" for mark in "[]*"}  # after \\ they would be its arguments
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$", "×": r"$\times$"}
)


def terminal(tables: Sequence[Table]) -> str:
    blocks = []
    for table in tables:
        starred = any(cell.best for _, cells in table.lines for cell in cells) and table is tables[0]
        notes = " ".join(["* marks the best."] * starred + table.notes)
        blocks.append("\n".join([*_wrapped(table.title, WIDTH), *_grid(table), *_wrapped(notes, WIDTH)]))
    return "\n\n".join(blocks) + "\n"


def _grid(table: Table) -> list[str]:
    """A spread goes under its mean, and columns that do not fit go into a further block."""
    names = [_wrapped(row.label, _NAME_WIDTH) for row, _ in table.lines]
    name_width = max((cell_len(line) for name in names for line in name), default=0)

    def lines_of(cell: Cell) -> list[str]:
        if table.prose:
            return _wrapped(cell.text, WIDTH - name_width - 2)
        return [cell.text + ("*" if cell.best else " "), *([f"{cell.std} "] if cell.std else [])]

    body = [
        (name, [lines_of(cell) for cell in cells])
        for name, (_, cells) in zip(names, table.lines, strict=True)
    ]
    if not table.prose:
        body.insert(0, ([], [[f"{_one_line(column)} "] for column in table.columns]))
    widths = [
        max(cell_len(line) for _, cells in body for line in cells[i]) for i in range(len(table.columns))
    ]
    blocks: list[list[int]] = [[]]
    for index in range(len(widths)):
        if blocks[-1] and name_width + 1 + sum(widths[i] + 1 for i in (*blocks[-1], index)) > WIDTH:
            blocks.append([])
        blocks[-1].append(index)
    lines = []
    for block in blocks:
        for name, cells in body:
            for level in range(max(len(name), *(len(cells[i]) for i in block))):
                label, *texts = (
                    "".join(part[level : level + 1]) for part in (name, *(cells[i] for i in block))
                )
                if not table.prose:
                    texts = [
                        " " * (widths[i] - cell_len(text)) + text
                        for i, text in zip(block, texts, strict=True)
                    ]
                lines.append(" ".join([label + " " * (name_width + 1 - cell_len(label)), *texts]).rstrip())
    return lines


def markdown(tables: Sequence[Table]) -> str:
    def escape(text: str) -> str:
        # An underscore within a word is no emphasis, and names are full of them.
        return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _one_line(text))

    def show(cell: Cell) -> str:
        return f"{'**' * cell.best}{escape(cell.text)}{'**' * cell.best} {cell.std}".rstrip()

    blocks = []
    for table in tables:
        rows = [
            ["run", *map(escape, table.columns)],
            [":--", *[":--" if table.prose else "--:"] * len(table.columns)],
            *([escape(row.label), *map(show, cells)] for row, cells in table.lines),
        ]
        grid = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        blocks += [f"**{escape(table.title)}**", grid, escape(" ".join(table.notes))]
    return "\n\n".join(filter(None, blocks)) + "\n"


def latex(tables: Sequence[Table]) -> str:
    def escape(text: str) -> str:
        return _one_line(text).translate(_LATEX)

    def show(cell: Cell) -> str:
        text = escape(cell.text) if cell.value is None else escape(cell.text).replace("-", "$-$")
        return " ".join(filter(None, [f"\\textbf{{{text}}}" if cell.best else text, escape(cell.std)]))

    blocks = ["% Needs \\usepackage{booktabs}."]
    for table in tables:
        columns = "p{0.6\\linewidth}" if table.prose else "r" * len(table.columns)
        lines = [
            "\\begin{table}",
            "\\centering",
            f"\\caption{{{escape(' '.join([f'{table.title}.', *table.notes]))}}}",
            f"\\begin{{tabular}}{{l{columns}}}",
            "\\toprule",
            " & ".join(["run", *map(escape, table.columns)]) + " \\\\",
            "\\midrule",
            *(" & ".join([escape(row.label), *map(show, cells)]) + " \\\\" for row, cells in table.lines),
            "\\bottomrule",
            "\\end{tabular}",
            "\\end{table}",
        ]
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks) + "\n"


def csv(ranking: Ranking) -> str:
    """One line a row, unrounded. What a row lacks is empty."""
    records = []
    metric, reference = ranking.metric, ranking.reference
    best = {name: ranking.best(name) for name in ranking.metrics}
    for row, settings in zip(ranking.rows, differing_settings(ranking.rows), strict=True):
        fields: list[tuple[str, Any]] = [
            ("run", row.name),
            ("oracle", str(row.oracle).lower()),
            ("leak", row.leak),
            ("seeds", len(row.runs)),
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
        ]
        records.append(fields)
    return csv_text(
        [[name for name, _ in records[0]], *([value for _, value in fields] for fields in records)]
    )


def _one_line(text: str) -> str:
    """Without line breaks, and without the control characters that a terminal would obey."""
    return "".join(character if character.isprintable() else " " for character in text)


def _wrapped(text: str, width: int) -> list[str]:
    return textwrap.wrap(_one_line(text), width, break_on_hyphens=False)
