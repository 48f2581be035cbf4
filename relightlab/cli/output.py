"""Results on standard output, as plain aligned text."""

import os
from typing import TYPE_CHECKING, Any

from relightlab.console import table_text

if TYPE_CHECKING:
    from relightlab.runs.folder import Run


def print_scores(results: dict[str, dict[str, Any]]) -> None:
    """One row per split, then the last split by each of the data's groups."""
    if not results:
        return
    split, last = list(results.items())[-1]
    metrics = [*last["protocol"]["metrics"], *last["missing"]]
    groups = {
        f"{split}, {group} {label}": scores
        for group, labels in last["groups"].items()
        for label, scores in labels.items()
    }
    rows = [
        [
            label,
            *("missing" if scores.get(name) is None else f"{scores[name]:.4f}" for name in metrics),
            str(scores["pairs"]),
        ]
        for label, scores in (results | groups).items()
    ]
    print(table_text(rows, ["split", *metrics, "pairs"]))
    for name, cause in last["missing"].items():
        print(f"{name} is missing: {cause}")


def is_main() -> bool:
    """Of the processes that a launcher has started, one prints the results."""
    return os.environ.get("RANK", "0") == "0"


def print_run(run: "Run") -> None:
    results = run.results
    print_scores({split: results[split] for split in ("val", "test") if split in results})
    print(f"Report: {run.report}")
