"""From the paths that a user gives to finished runs."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from relightlab.errors import RelightError
from relightlab.runs.folder import Run, resume_command
from relightlab.runs.published import SUFFIX, PublishedRun, read_published
from relightlab.utils.pretrained import locate_scores

MAX_DEPTH = 3
#: Where a sweep keeps the trials of its search, which get no rows unless that folder itself is compared.
SEARCH_FOLDER = ".search"


def find_runs(paths: Iterable[str | os.PathLike[str]]) -> tuple[list[Run], list[Run]]:
    """The finished runs and the unfinished ones, each once. A folder's runs come in the order they began."""
    runs: dict[Path, Run] = {}
    for given in paths:
        path = locate_scores(given)
        if isinstance(given, PublishedRun):
            found: list[Run] = [given]
        elif path.suffix.lower() == SUFFIX and path.is_file():
            found = read_published(path)
        elif path.is_dir():
            found = sorted(_runs_under(path, MAX_DEPTH), key=lambda run: str(run.record.get("started")))
        else:
            raise RelightError(
                f"{path} {'is not a folder' if path.exists() else 'does not exist'}. Give run folders, folders that "
                f"hold them, or a file of scores whose name ends in {SUFFIX}."
            )
        if not found:
            raise RelightError(
                f"{path} holds no run within {MAX_DEPTH} levels. Give a folder that `run` or `sweep` wrote."
            )
        if not any(run.finished for run in found):
            raise RelightError(
                f"{found[0].path} has not finished. Continue it with `{resume_command(found[0].path)}`."
            )
        for run in found:
            runs.setdefault(run.path.resolve(), run)
    if not runs:
        raise RelightError("There is nothing to compare. Give at least one run folder.")
    return [run for run in runs.values() if run.finished], [run for run in runs.values() if not run.finished]


def _runs_under(folder: Path, depth: int) -> Iterator[Run]:
    if (folder / "run.json").is_file():
        yield Run(folder)
    elif depth:
        for child in sorted(folder.iterdir()):
            if child.is_dir() and child.name != SEARCH_FOLDER:
                yield from _runs_under(child, depth - 1)
