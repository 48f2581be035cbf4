"""What each row was trained on, against what it was scored on."""

from dataclasses import replace

from relightlab.config.stages import stage_trees
from relightlab.errors import RelightError
from relightlab.reporting.comparison.cells import Cell, Table, score_cell
from relightlab.reporting.comparison.further import by_pipeline, further_names, is_of_photos, rows_on
from relightlab.reporting.comparison.ranking import Ranking
from relightlab.reporting.comparison.rows import Row, protocol_of

#: By the row's name.
_Column = dict[str, Cell]


def matrix_table(ranking: Ranking) -> Table:
    runs, metric = ranking.runs, ranking.metric
    columns: list[tuple[str, _Column]] = []
    notes = []
    for name in further_names(runs):
        if not (rows := rows_on(ranking.rows, name)):
            continue
        try:
            protocol = protocol_of(rows)
        except RelightError:
            notes.append(f"{name} is left out, since the rows were not scored on it alike.")
            continue
        if protocol["split"] != ranking.protocol["split"]:
            continue
        if is_of_photos(runs, name):
            pipelines = by_pipeline(rows)
            notes += [
                f"{row.name} is left out of {name}, since its runs were scored with different photo pipelines."
                for row in pipelines.pop(None, ())
            ]
            for pipeline, alike in pipelines.items():
                title = f"{name} ({pipeline})" if len(pipelines) > 1 else name
                columns += _photo_columns(alike, title)
                notes.append(f"The scores under {title} were made by the photo pipeline of {pipeline}.")
            notes.append(
                f"The measures of {name} are the DSSIM of the relit photo over that of the unchanged one."
                + " Those of the cheeks are ΔE." * any(row.scores[0]["cheeks"] for row in rows)
            )
        elif metric in protocol["metrics"]:
            columns.append((name, _scores(Ranking(rows, protocol, {}, metric, None))))
        notes += [
            f"{row.name} is not ranked on {name}: it was {ranking.redaction.leak(row.leak)}."
            for row in rows
            if row.leak
        ]
    if columns and ranking.on is None:
        columns.insert(0, (ranking.protocol["data"], _scores(ranking)))
    lines = [
        (row, [Cell(_trained_on(row)), *(column.get(row.name, Cell("-")) for _, column in columns)])
        for row in (ranking.rows if columns or notes else ())
    ]
    return Table(
        f"{metric}, trained on against scored on",
        ["trained on", *(name for name, _ in columns)],
        lines,
        notes,
    )


def _scores(ranking: Ranking) -> _Column:
    return {row.name: replace(score_cell(ranking, row, ranking.metric), std="") for row in ranking.rows}


def _photo_columns(rows: list[Row], name: str) -> list[tuple[str, _Column]]:
    def share(row: Row, measure: str) -> float | None:
        relit, unchanged = (row.mean(key, "measures", measure) for key in ("dssim", "unchanged"))
        return relit / unchanged if relit is not None and unchanged else None

    first = rows[0].scores[0]
    values = {measure: [share(row, measure) for row in rows] for measure in first["measures"]}
    values |= {
        f"{tone} cheeks": [row.mean("delta_e", "cheeks", tone) for row in rows] for tone in first["cheeks"]
    }
    columns = []
    for measure, numbers in values.items():
        found = [(row, number) for row, number in zip(rows, numbers, strict=True) if number is not None]
        ranked = [number for row, number in found if row.is_ranked]
        best = min(ranked) if len(ranked) > 1 else None
        cells = {
            row.name: Cell(f"{number:.3f}", number, best=row.is_ranked and number == best)
            for row, number in found
        }
        columns.append((f"{name}: {measure}", cells))
    return columns


def _trained_on(row: Row) -> str:
    if not row.steps:
        return "-"
    stages = stage_trees([row.config], []).values()
    owners = (
        one for stage in stages for one in stage["train"].get("sources", {}).values() or [stage["train"]]
    )
    return ", ".join(
        dict.fromkeys((owner.get("data") or row.config["data"])["type"] for owner in owners if owner)
    )
