"""The rows of a comparison as they scored on what a sweep's `score_on` names."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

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


def by_pipeline(rows: Sequence[Row]) -> dict[str | None, list[Row]]:
    """Group rows of photo scores by the pipeline that made them. Those whose runs differ in it are under None."""
    groups = defaultdict(list)
    for row in rows:
        first, *others = {_pipeline_label(scores) for scores in row.scores}
        groups[None if others else first].append(row)
    return groups


def _pipeline_label(scores: dict[str, Any]) -> str:
    """Release 0.2.0 had one pipeline, which its scores do not name."""
    if "pipeline" not in scores:
        return "release 0.2.0"
    return "{detector}/{matting}/{upsampler} {digest}".format(**scores["pipeline"])
