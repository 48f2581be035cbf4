"""Reading scores_SPLIT.csv, in which a run keeps the scores of each pair."""

import csv
from collections.abc import Callable
from typing import TypeVar

from relightlab.errors import RelightError
from relightlab.runs.folder import Run

T = TypeVar("T")


def read_pair_scores(
    run: Run, split: str, parse: Callable[[dict[str, str]], T], count: int | None = None
) -> list[T]:
    """What `parse` makes of each line, of which there must be `count` if that is given."""
    path = run.path / f"scores_{split}.csv"
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = list(map(parse, csv.DictReader(file)))
        if count not in (None, len(lines)):
            raise ValueError(f"it has {len(lines)} of {count} pairs")
    except (OSError, KeyError, TypeError, ValueError, csv.Error) as error:
        raise RelightError(f"{path} cannot be read ({error!r}). Restore it from a copy.") from error
    return lines
