"""The call behind `relightlab.compare`."""

import os
from collections.abc import Iterable

from relightlab.comparison import formats
from relightlab.comparison.discovery import find_runs
from relightlab.comparison.html_report import html
from relightlab.comparison.protocols import shared_protocol, shared_split
from relightlab.comparison.ranking import Ranking
from relightlab.comparison.rows import make_rows, require_readable
from relightlab.comparison.tables import make_tables
from relightlab.errors import RelightError, suggest

RunPath = str | os.PathLike[str]


class RunComparison(Ranking):
    """Runs side by side. Print it, `render` it, or read its `rows`."""

    def render(self, format: str = "table") -> str:
        """As table, markdown, csv, latex or html."""
        writers = {
            "table": formats.terminal,
            "markdown": formats.markdown,
            "csv": lambda _: formats.csv(self),
            "latex": formats.latex,
            "html": lambda tables: html(self, tables),
        }
        if format not in writers:
            raise RelightError(f"There is no format `{format}`. {suggest(format, writers)}")
        return writers[format](make_tables(self))

    def __str__(self) -> str:
        return self.render()


def compare(
    runs: RunPath | Iterable[RunPath],
    *,
    split: str | None = None,
    metric: str | None = None,
    against: str | None = None,
) -> RunComparison:
    """Compare run folders, or the runs in folders. Runs whose protocols differ are a RelightError.

    Differences are taken in `metric`, by default dssim, from the row named `against`, by default the best.
    """
    finished, unfinished = find_runs([runs] if isinstance(runs, str | os.PathLike) else runs)
    for run in finished:
        require_readable(run)
    split = shared_split(finished, split)
    protocol = shared_protocol(finished, split)
    default = "dssim" if "dssim" in protocol["metrics"] else next(iter(protocol["metrics"]), "dssim")
    return RunComparison(make_rows(finished, split), protocol, unfinished, metric or default, against)
