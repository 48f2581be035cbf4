"""From the paths that a user gives to finished runs."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from relightlab.errors import RelightError
from relightlab.pretrained import locate
from relightlab.runs.folder import Run, resume_command

MAX_DEPTH = 3


def find_runs(paths: Iterable[str | os.PathLike[str]]) -> tuple[list[Run], list[Run]]:
    """The finished runs and the unfinished ones, each once. A folder's runs come in the order they began."""
    runs: dict[Path, Run] = {}
    for path in map(locate, paths):
        if not path.is_dir():
            raise RelightError(f"{path} is not a folder. Give run folders, or folders that hold them.")
        found = sorted(_runs_under(path, MAX_DEPTH), key=lambda run: str(run.record.get("started")))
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
            if child.is_dir():
                yield from _runs_under(child, depth - 1)
