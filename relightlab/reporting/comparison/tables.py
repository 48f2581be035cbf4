"""The tables of a comparison."""

from relightlab.reporting.comparison.cells import Cell, Table, count_cell, digits, duration_cell, score_cell
from relightlab.reporting.comparison.matrix import matrix_table
from relightlab.reporting.comparison.paired import FEW_SUBJECTS, interval_note
from relightlab.reporting.comparison.ranking import LEVEL, Ranking
from relightlab.reporting.comparison.rows import Row
from relightlab.reporting.comparison.settings import common_settings, differing_settings
from relightlab.runs.published import PublishedRun
from relightlab.utils.redaction import short_path


def make_tables(ranking: Ranking) -> list[Table]:
    groups = [_group_table(ranking, name) for name, labels in ranking.groups.items() if len(labels) > 1]
    tables = [_score_table(ranking), _difference_table(ranking), matrix_table(ranking), *groups]
    return [table for table in (*tables, _settings_table(ranking)) if table.lines]


def _score_table(ranking: Ranking) -> Table:
    metrics, has_seeds = ranking.metrics, any(row.seeds > 1 for row in ranking.rows)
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
        *["mult-adds", "picture"] * has_costs,
        "steps",
        "training",
        *["seeds"] * has_seeds,
    ]
    return Table(_title(ranking), columns, lines, _score_notes(ranking, has_seeds))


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


def _score_notes(ranking: Ranking, has_seeds: bool) -> list[str]:
    metrics = ranking.metrics
    higher = [metric for metric in metrics if ranking.higher_is_better(metric)]
    notes = ["Lower is better" + (f", except for {', '.join(higher)}." if higher else ".")]
    if ranking.is_pooled:
        notes.append("± is the 95% interval over subjects, folds and seeds.")
    elif has_seeds:
        notes.append("± is the standard deviation over seeds.")
    if names := _unbound(ranking):
        notes.append(
            f"Scored alike, but not made under the protocol {ranking.protocol['name']}: {', '.join(names)}."
        )
    if ranking.on:
        notes.append(f"These are the scores on {ranking.on}, and not on each run's own data.")
    if hardware := sorted({row.cost["on"] for row in ranking.rows if row.cost}):
        notes.append(f"A picture was timed on {' or '.join(hardware)}.")
    if len({isinstance(run, PublishedRun) for run in ranking.runs}) > 1:
        notes.append("The published rows' times are from another machine.")
    if any(row.oracle for row in ranking.rows):
        notes.append("An oracle reads the guidance, so it is not ranked.")
    notes += [f"{row.name} is not ranked: it was {row.leak}." for row in ranking.rows if row.leak]
    notes += [
        f"{row.name} started from an earlier {parent} than the one here."
        for row in ranking.rows
        for parent in ranking.stale_parents(row)
    ]
    notes += [
        f"The predictions of {row.name} were resized from {', '.join(f'{w}×{h}' for h, w in sorted(sizes))}."
        for row in ranking.rows
        if (sizes := {tuple(size) for run in row.runs for size in run.record.get("resized_from", ())})
    ]
    missing = {
        name: cause
        for row in ranking.rows
        for one in row.scores
        for name, cause in one.get("missing", {}).items()
    }
    notes += [f"{name} is missing: {cause}" for name, cause in missing.items()]
    notes += [
        f"{metric} is not ranked, since the runs' guidance differs."
        for metric in metrics
        if not ranking.has_same_guidance(metric)
    ]
    notes += left_out(ranking)
    if lacking := [row.label for row in ranking.rows if not row.values(ranking.metric)]:
        notes.append(f"Without {ranking.metric}, and so left out of the differences: {', '.join(lacking)}.")
    return notes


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
    listed = subjects if 1 < len(subjects) < FEW_SUBJECTS else []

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
    reference, has_seeds = ranking.reference, any(row.seeds > 1 for row in ranking.rows)
    return Table(
        f"{ranking.metric} minus that of {reference and reference.label}, paired by subject",
        ["mean", "relative", "95% interval", "better on", "p", "significant", *listed],
        lines,
        [interval_note(len(subjects), len(ranking.rows[0].subjects), has_seeds), *_test_notes(ranking)],
    )


def _test_notes(ranking: Ranking) -> list[str]:
    adjusted, notes = ranking.adjusted_p, []
    if single := [row.name for row in ranking.rows if row.is_ranked and row.lacks_seeds]:
        notes.append(
            f"There is no verdict on {_quoted(single)}: one training cannot show that a method is better, since "
            "another seed scores differently. Add runs of the same name with other seeds, or sweep with `seeds` "
            "or `folds`."
        )
    rule = f"A difference is statistically significant if p is below {LEVEL}"
    if len(adjusted) < 2:
        return notes + [f"{rule}."] * len(adjusted)
    notes.append(f"{rule} after Holm's correction for all {len(adjusted)} pairs of tested rows.")
    if all(p >= LEVEL for p in adjusted.values()):
        return [*notes, "None is."]

    def place(row: Row) -> float:
        return (-1 if ranking.higher_is_better(ranking.metric) else 1) * (row.mean(ranking.metric) or 0)

    names = [row.name for row in sorted(ranking.rows, key=place)]
    level = {
        name: [other for other in names[index + 1 :] if adjusted.get(frozenset((name, other)), 0) >= LEVEL]
        for index, name in enumerate(names)
    }
    ties = [
        f"“{name}” does not differ significantly from {_quoted(others)}."
        for name, others in level.items()
        if others
    ]
    return [*notes, *ties, f"All {'other ' * bool(ties)}tested differences are statistically significant."]


def _quoted(names: list[str]) -> str:
    return ", ".join(f"“{name}”" for name in names)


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
