"""The call behind `relightlab.figure`."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from string import ascii_lowercase
from typing import Any, get_args

from relightlab.config.loading import parse_overrides
from relightlab.console import say
from relightlab.errors import RelightError, suggest
from relightlab.registry import Plugin
from relightlab.reporting.comparison.api import RunPath, compare
from relightlab.reporting.comparison.ranking import Ranking
from relightlab.reporting.comparison.rows import Row
from relightlab.reporting.comparison.tables import left_out
from relightlab.reporting.figures import drawing
from relightlab.reporting.figures.content import (
    Box,
    Content,
    Example,
    box_at,
    box_of_missed_detail,
    error_scale,
    make_panels,
)
from relightlab.reporting.figures.layout import Direction, lay_out, parse_width
from relightlab.reporting.figures.lettering import Lettering
from relightlab.reporting.figures.selection import RANKS, choose_pairs, row_scores
from relightlab.reporting.figures.sources import Source
from relightlab.utils.files import check_new_file


@drawing.style()
def figure(
    runs: RunPath | Iterable[RunPath],
    overrides: Sequence[str] = (),
    *,
    out: str | Path,
    rows: Sequence[str] = (),
    pairs: Sequence[str | int] = ("median", "worst"),
    split: str | None = None,
    metric: str | None = None,
    by: str | None = None,
    zoom: bool | Sequence[Any] = True,
    errors: bool = True,
    error_max: float | None = None,
    width: str = "single",
    methods: Direction = "auto",
    labels: Mapping[str, str] | None = None,
    font: str | None = None,
    font_size: float = 7,
    force: bool = False,
    plugins: Iterable[Plugin] = (),
) -> list[str]:
    """Draw a figure for a paper, which shows each row of `compare` on the same pairs.

    It needs the runs' weights and their data. Each result has a zoomed inset, an error map and its score.

    Args:
        runs: Run folders, or folders that hold them.
        overrides: Settings that say where the data now lies, such as `data.root=FOLDER`.
        out: A new `.pdf`, `.svg` or `.png` file.
        rows: The names of the rows to show, in order. By default all are shown.
        pairs: Each is `best`, `median`, `worst`, a pair's number from 1, or `CAPTURE:SOURCE:TARGET`.
        split: `val` or `test`. By default it is `test` if all runs have it.
        metric: The metric that ranks the pairs and is printed under each result, by default `dssim`.
        by: The row whose scores rank the pairs. By default the mean of the shown rows does.
        zoom: The inset as (left, top, width) in pixels, or a list with one for each pair. True puts it where most
            detail is missed, and False leaves it out.
        errors: Whether to show error maps.
        error_max: The error at the end of the colour scale. By default it suits the errors.
        width: `single`, `double`, or a length such as `85mm`.
        methods: Whether the methods go `across` or `down` the page, or `auto`.
        labels: The text to show for a row, by its name.
        font: The name of an installed font, by default DejaVu Sans.
        font_size: The size of the text in points.
        force: Whether to replace `out` if it exists.
        plugins: Plugins that are not installed, as files or objects.

    Returns:
        The names of the pairs that are shown. Pass them as `pairs` to show the same ones again.

    Example:
        >>> import relightlab
        >>> relightlab.figure("runs/ours", out="figure.pdf", pairs=["worst"], labels={"ours_dssim": "Ours"})
        ['yaleB09:...']
    """
    path, changes = Path(out), parse_overrides(overrides)
    plugins = [plugins] if isinstance(plugins, str | Path) else list(plugins)  # each run reads them
    wanted = [str(pair) for pair in ([pairs] if isinstance(pairs, str | int) else pairs)]
    if path.suffix.lower() not in (".pdf", ".svg", ".png"):
        raise RelightError(f"No format has the suffix of {path}. Use .pdf, .svg or .png.")
    check_new_file(path, force)
    page_width = parse_width(width)
    for key in sorted(changes.keys() - {"data"}):
        raise RelightError(
            f"`{key}` has no effect on a figure. Only data.* settings do, such as data.root=FOLDER."
        )
    if not 0 < len(wanted) <= len(ascii_lowercase):
        raise RelightError(f"A figure shows 1 to {len(ascii_lowercase)} pairs, not {len(wanted)}.")
    if methods not in get_args(Direction):
        raise RelightError(f"Methods cannot go `{methods}`. {suggest(methods, get_args(Direction))}")
    if error_max is not None and not 0 < error_max < math.inf:
        raise RelightError(
            f"The colour scale cannot end at {error_max:g}. Give an error above 0, such as 0.2."
        )

    comparison = compare(runs, split=split, metric=metric)
    shown, metric, protocol = _shown_rows(comparison, rows), comparison.metric, comparison.protocol
    boxes = [] if isinstance(zoom, bool) else _boxes(zoom, len(wanted), protocol["size"])
    headings = ["Input", *_row_labels(shown, labels or {}), "Ground truth"]
    lettering = Lettering(font, font_size)
    lettering.require_writable([*headings, metric])

    tables = [
        row_scores([Source(run, protocol["split"], changes, plugins) for run in row.runs], metric)
        for row in shown
    ]
    judges = {row.name: table for row, table in zip(shown, tables, strict=True) if row.values(metric)}
    if not judges:
        raise RelightError(f"None of these rows has {metric}. Choose another --metric.")
    if by is not None and by not in judges:
        raise RelightError(f"No row named `{by}` has {metric}. {suggest(by, judges)}")
    shared = [name for name in tables[0] if all(name in table for table in tables)]
    deciding = [table for name, table in judges.items() if by in (None, name)]
    chosen = choose_pairs(wanted, shared, deciding, comparison.higher_is_better(metric))

    examples = []
    for index, (text, name) in enumerate(zip(wanted, chosen, strict=True)):
        results = [(table[name].source.result(name), table[name].value) for table in tables]
        panels = make_panels(*tables[0][name].source.scene(name), results)
        example = Example(text.capitalize() if text in RANKS else f"({ascii_lowercase[index]})", panels)
        if zoom:
            example.box = boxes[index] if boxes else box_of_missed_detail(example)
        examples.append(example)
    content = Content(headings, examples, metric, (error_max or error_scale(examples)) if errors else None)
    drawing.save(lay_out(content, page_width, methods, lettering), path)
    return chosen


def _boxes(zoom: Sequence[Any], count: int, size: Sequence[int]) -> list[Box]:
    given = zoom if all(isinstance(one, Sequence) for one in zoom) else [zoom]
    if len(given) not in (1, count):
        raise RelightError(
            f"There are {len(given)} insets for {count} pairs. Give one for all, or one for each."
        )
    return [box_at(numbers, size) for numbers in given] * (count // len(given))


def _shown_rows(comparison: Ranking, names: Sequence[str]) -> list[Row]:
    if comparison.on is not None:
        raise RelightError(
            f"These runs share only their scores on `{comparison.on}`, of which no single pairs are kept. Score each "
            "on the same data with `relightlab eval RUN KEY=VALUE --out FOLDER`, and give those folders."
        )
    for note in left_out(comparison):
        say(note)
    rows = {row.name: row for row in comparison.rows}
    names = [names] if isinstance(names, str) else names
    for name in (name for name in names if name not in rows):
        raise RelightError(f"There is no row `{name}` to show. {suggest(name, rows)}")
    return [rows[name] for name in dict.fromkeys(names or rows)]


def _row_labels(rows: Sequence[Row], labels: Mapping[str, str]) -> list[str]:
    """An oracle or a leak stays marked, whatever it is called."""
    names = [row.name for row in rows]
    for name in sorted(labels.keys() - set(names)):
        raise RelightError(f"There is no row `{name}` to label. {suggest(name, names)}")
    return [
        " ".join((labels.get(row.name, row.name) + row.label.removeprefix(row.name)).split()) for row in rows
    ]
