"""The rows of a comparison as they scored on what a sweep's `score_on` names."""

from collections.abc import Sequence
from dataclasses import replace

from relightlab.reporting.comparison.rows import Row
from relightlab.runs.folder import Run


def further_names(runs: Sequence[Run]) -> list[str]:
    return list(dict.fromkeys(name for run in runs for name in run.further_scores))


def is_of_photos(runs: Sequence[Run], name: str) -> bool:
    return any("measures" in run.further_scores.get(name, {}) for run in runs)


def rows_on(rows: Sequence[Row], name: str) -> list[Row]:
    """Those of which every run has that scoring."""
    stored = [[run.further_scores.get(name) for run in row.runs] for row in rows]
    return [
        replace(row, scores=list(filter(None, scores)))
        for row, scores in zip(rows, stored, strict=True)
        if all(scores)
    ]
