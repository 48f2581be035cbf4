"""Tables of text, which each format then escapes and lays out."""

from dataclasses import dataclass, field

from relightlab.reporting.comparison.ranking import Ranking
from relightlab.reporting.comparison.rows import Row


@dataclass(frozen=True)
class Cell:
    text: str
    #: What the column is sorted by, where that is not the text.
    value: float | None = None
    #: The spread, with its ±.
    std: str = ""
    best: bool = False


@dataclass
class Table:
    title: str
    #: The headings of the cells; the rows' names come before them.
    columns: list[str]
    lines: list[tuple[Row, list[Cell]]]
    notes: list[str] = field(default_factory=list)
    #: Its cells are running text, not numbers.
    prose: bool = False


def score_cell(ranking: Ranking, row: Row, metric: str, *within: str) -> Cell:
    mean = row.mean(metric, *within)
    if mean is None:
        on_image = ranking.protocol["metrics"].get(metric, {}).get("layer", "image") == "image"
        return Cell("missing" if on_image else "-")  # the method has no such layer
    spread = (None if within else row.margin(metric)) if ranking.is_pooled else row.std(metric, *within)
    places = digits(ranking, metric)
    return Cell(
        f"{mean:.{places}f}",
        mean,
        "" if spread is None else f"±{spread:.{places}f}",
        any(row is best for best in ranking.best(metric, *within)),
    )


def digits(ranking: Ranking, metric: str) -> int:
    return 2 if any(abs(row.mean(metric) or 0) >= 2 for row in ranking.rows) else 4


def count_cell(number: int | None) -> Cell:
    if number is None:
        return Cell("-")
    for least, unit, suffix, places in (
        (1e9, 1e9, "G", 2),
        (1e7, 1e6, "M", 0),
        (1e5, 1e6, "M", 2),
        (1e3, 1e3, "k", 1),
    ):
        if number >= least:
            return Cell(f"{number / unit:.{places}f} {suffix}", number)
    return Cell(str(number), number)


def duration_cell(seconds: float | None) -> Cell:
    if seconds is None:
        return Cell("-")
    if seconds >= 5400:
        return Cell(f"{seconds / 3600:.1f} h", seconds)
    return Cell(f"{seconds / 60:.1f} min" if seconds >= 90 else f"{seconds:.0f} s", seconds)
