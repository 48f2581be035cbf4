"""The tables of a comparison."""

from relightlab.reporting.comparison.cells import Cell, Table, count_cell, digits, duration_cell, score_cell
from relightlab.reporting.comparison.matrix import matrix_table
from relightlab.reporting.comparison.ranking import LEVEL, Ranking
from relightlab.reporting.comparison.settings import common_settings, differing_settings
from relightlab.reporting.text import templates
from relightlab.runs.published import PublishedRun
from relightlab.utils.redaction import short_path

#: Below this, not even a difference that every subject shows reaches p < 0.05 in a two-sided sign test.
_FEW_SUBJECTS = 6


def make_tables(ranking: Ranking) -> list[Table]:
    groups = [_group_table(ranking, name) for name, labels in ranking.groups.items() if len(labels) > 1]
    tables = [_score_table(ranking), _difference_table(ranking), matrix_table(ranking), *groups]
    return [table for table in (*tables, _settings_table(ranking)) if table.lines]


def _score_table(ranking: Ranking) -> Table:
    metrics, has_seeds = ranking.metrics, ranking.has_seeds
    has_costs = any(row.cost for row in ranking.rows)
    lines = []
    for row in ranking.rows:
        cells = [*(score_cell(ranking, row, metric) for metric in metrics), count_cell(row.parameters)]
        if has_costs:
            cells.append(count_cell(row.cost.get("multiply_adds")))
            cells.append(
                Cell(f"{1000 * row.cost['seconds']:.1f} ms", row.cost["seconds"]) if row.cost else Cell("-")
            )
        cells.append(Cell(f"{row.steps:,}", row.steps) if row.steps else Cell("-"))
        cells.append(duration_cell(row.seconds if row.steps else None))
        lines.append((row, cells + [Cell(str(row.seeds), row.seeds)] * has_seeds))
    columns = [
        *metrics,
        "params",
        *["mult-adds", "per image"] * has_costs,
        "steps",
        "training",
        *["seeds"] * has_seeds,
    ]
    return Table(_title(ranking), columns, lines, _score_notes(ranking))


def _title(ranking: Ranking) -> str:
    protocol = ranking.protocol
    (height, width), subjects = protocol["size"], len(protocol["subjects"])
    title = (
        f"{protocol['data']}, {protocol['split']}: {protocol['pairs']} pairs of "
        f"{subjects} subject{'s' * (subjects != 1)} at {width}×{height}"
    )
    if maps := protocol.get("envmaps"):
        title += f", under {maps['count']} environment map{'s' * (maps['count'] != 1)}"
    if folds := protocol.get("folds"):
        count = folds[0][1]
        title += (
            f", in {count} folds"
            if len(folds) == count
            else f", in {_folds([k for k, _ in folds])} of {count}"
        )
    return title + (
        f", by the protocol {protocol['name']}" if "name" in protocol and not _unbound(ranking) else ""
    )


def _unbound(ranking: Ranking) -> list[str]:
    """The rows that were not made under the protocol which others name."""
    lacking = [row.name for row in ranking.rows if any("name" not in one["protocol"] for one in row.scores)]
    return lacking if "name" in ranking.protocol else []


def _folds(numbers: list[int]) -> str:
    return f"fold{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"


def _score_notes(ranking: Ranking) -> list[str]:
    notes = templates.get_template("score_notes.txt").render(
        ranking=ranking,
        higher=list(filter(ranking.higher_is_better, ranking.metrics)),
        unbound=_unbound(ranking),
        hardware=sorted({row.cost["on"] for row in ranking.rows if row.cost}),
        mixes_published=len({isinstance(run, PublishedRun) for run in ranking.runs}) > 1,
        left_out=left_out(ranking),
        lacking=[row.label for row in ranking.rows if not row.values(ranking.metric)],
    )
    return notes.splitlines()


def left_out(ranking: Ranking) -> list[str]:
    """A sentence on each run and row that the comparison lacks."""
    unfinished = ranking.unfinished
    notes = [
        f"{ranking.redaction.text(short_path(run, unfinished))} {fate}, and is left out."
        for run, fate in unfinished.items()
    ]
    return notes + [
        f"{name} lacks {_folds(folds)}, and is left out." for name, folds in ranking.partial.items()
    ]


def _difference_table(ranking: Ranking) -> Table:
    subjects, places = ranking.protocol["subjects"], digits(ranking, ranking.metric)
    listed = subjects if 1 < len(subjects) < _FEW_SUBJECTS else []

    def signed(value: float | None) -> Cell:
        return Cell("-" if value is None else f"{value:+.{places}f}", value)

    lines = []
    for row in ranking.rows:
        if (one := ranking.difference(row)) is not None:
            interval, p = " to ".join(signed(end).text for end in one.interval or ()), ranking.p(row)
            cells = [
                signed(one.mean),
                Cell("-" if one.relative is None else f"{one.relative:+.1%}", one.relative),
                Cell(interval, one.interval[0]) if one.interval else Cell("-"),
                Cell(f"{one.wins} of {len(one.by_subject)}", one.wins),
                Cell("-" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}", p),
                Cell(ranking.verdict(row) or "-", p),
                *(signed(one.by_subject.get(name)) for name in listed),
            ]
            lines.append((row, cells))
    notes = templates.get_template("difference_notes.txt").render(
        subjects=len(subjects),
        are_few=bool(listed),
        folds=len(ranking.rows[0].subjects),
        has_seeds=ranking.has_seeds,
        untested=[row.name for row in ranking.rows if row.is_ranked and row.lacks_seeds],
        ps=list(ranking.adjusted_p.values()),
        level=LEVEL,
        ties=ranking.ties,
    )
    return Table(
        f"{ranking.metric} minus that of {ranking.reference and ranking.reference.label}, paired by subject",
        ["mean", "relative", "95% interval", "better on", "p", "significant", *listed],
        lines,
        notes.splitlines(),
    )


def _group_table(ranking: Ranking, group: str) -> Table:
    labels = ranking.groups[group]
    lines = [
        (row, [score_cell(ranking, row, ranking.metric, "groups", group, label) for label in labels])
        for row in ranking.rows
    ]
    note = f"Pairs: {', '.join(map(str, labels.values()))}."
    return Table(f"{ranking.metric} by {group}", list(labels), lines, [note])


def _settings_table(ranking: Ranking) -> Table:
    differing = differing_settings(ranking.rows)
    common = common_settings(differing)
    texts = [" ".join(setting for setting in settings if setting not in common) for settings in differing]
    lines = [(row, [Cell(text)]) for row, text in zip(ranking.rows, texts, strict=True) if text]
    notes = [f"Unless listed: {' '.join(common)}"] if common else []
    return Table("Settings that differ", ["settings"], lines, notes, prose=True)
