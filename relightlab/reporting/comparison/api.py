"""The call behind `relightlab.compare`."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from relightlab.console import say
from relightlab.errors import RelightError, suggest
from relightlab.reporting.comparison import formats
from relightlab.reporting.comparison.discovery import find_runs
from relightlab.reporting.comparison.further import further_names, is_of_photos
from relightlab.reporting.comparison.html_report import html
from relightlab.reporting.comparison.protocols import shared_protocol, shared_split
from relightlab.reporting.comparison.ranking import Ranking
from relightlab.reporting.comparison.rows import make_rows, protocol_of, require_readable, whole_rows
from relightlab.reporting.comparison.tables import left_out, make_tables
from relightlab.runs.folder import Run
from relightlab.runs.published import published_text

RunPath = str | os.PathLike[str]


class RunComparison(Ranking):
    """Runs side by side, as `compare` returns them. Print it, `render` it, or read its `rows`.

    A row holds the runs that differ only in their seed and fold. It has a `name`, its `runs`, and `mean(metric)`.

    Example:
        >>> import relightlab
        >>> comparison = relightlab.compare("runs/ours")
        >>> [(row.name, len(row.runs)) for row in comparison.rows]
        [('ours_dssim', 1)]
        >>> comparison.render("csv").split(",")[:4]
        ['run', 'oracle', 'leak', 'seeds']
    """

    def render(self, format: str = "table") -> str:
        """Write the comparison as text.

        Args:
            format: `table`, `markdown`, `csv`, `latex`, `html`, or `scores`, which is a file that `compare` reads in
                place of the runs.

        Returns:
            The content of a file in that format.
        """
        shown = self.redacted()
        writers = {
            "table": lambda: formats.terminal(make_tables(shown)),
            "markdown": lambda: formats.markdown(make_tables(shown)),
            "csv": lambda: formats.csv(shown),
            "latex": lambda: formats.latex(make_tables(shown)),
            "html": lambda: html(shown, make_tables(shown)),
            "scores": lambda: published_text(self.runs),
        }
        if format not in writers:
            raise RelightError(f"There is no format `{format}`. {suggest(format, writers)}")
        for note in left_out(self) if format in ("csv", "scores") else ():  # which show no notes
            say(note)
        return writers[format]()

    def __str__(self) -> str:
        return self.render()


def compare(
    runs: RunPath | Iterable[RunPath],
    *,
    split: str | None = None,
    metric: str | None = None,
    against: str | None = None,
    on: str | None = None,
) -> RunComparison:
    """Put finished runs side by side, with paired differences and tests of statistical significance.

    Runs that were scored by different protocols are refused with a `RelightError`.

    Args:
        runs: Run folders, folders that hold them, files of scores, or `published:NAME`.
        split: `val` or `test`. By default it is `test` if all runs have it.
        metric: The metric in which differences are taken, by default `dssim`.
        against: The name of the row from which differences are taken, by default the best.
        on: An entry of the sweep's `score_on` by which to rank the runs, in place of their own data.

    Returns:
        The comparison, which prints as tables.

    Example:
        >>> import relightlab
        >>> [row] = relightlab.compare("runs/ours").rows
        >>> row.name, row.mean("dssim") == row.runs[0].results["test"]["dssim"]
        ('ours_dssim', True)
    """
    finished, unfinished = find_runs([runs] if isinstance(runs, str | os.PathLike) else runs)
    for run in finished:
        require_readable(run)
    try:
        scored = _scores(finished, split, on)
    except RelightError:
        # Runs that were trained on different data can have been scored on the same.
        if on is not None or split is not None or (on := _shared_scoring(finished)) is None:
            raise
        scored = _scores(finished, None, on)
    rows, partial = whole_rows(make_rows(scored))
    protocol = protocol_of(rows)
    default = "dssim" if "dssim" in protocol["metrics"] else next(iter(protocol["metrics"]), "dssim")
    absent = {run.path: "has not finished" for run in unfinished}
    return RunComparison(rows, protocol, absent, metric or default, against, on, partial)


def _scores(runs: Sequence[Run], split: str | None, on: str | None) -> list[tuple[Run, dict[str, Any]]]:
    """Each run with the scores by which it is ranked, if these can be compared."""
    if on is None:
        split = shared_split(runs, split)
        scored = [(run, run.results[split]) for run in runs]
    else:
        names = [name for name in further_names(runs) if not is_of_photos(runs, name)]
        if is_of_photos(runs, on):
            raise RelightError(
                f"`{on}` holds photo measures, which have no score for each subject. Leave out --on."
            )
        if on not in names:
            raise RelightError(f"These runs cannot be ranked on `{on}`. {suggest(on, names)}")
        scored = [(run, run.further_scores.get(on, {})) for run in runs if not run.record["oracle"]]
        for run, scores in scored:
            if not scores or split not in (None, scores["protocol"]["split"]):
                raise RelightError(
                    f"{run.path} has no {f'{split} ' if split else ''}scores on `{on}`. Leave it out, or make it "
                    "with a sweep that has that under `score_on`."
                )
    shared_protocol(scored)
    return scored


def _shared_scoring(runs: Sequence[Run]) -> str | None:
    if len({run.config["data"]["type"] for run in runs}) < 2:
        return None
    for name in further_names(runs):
        with suppress(RelightError):
            _scores(runs, None, name)
            return name
    return None
