"""A comparison as one HTML file that works offline."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import cycle
from statistics import fmean

from relightlab.errors import RelightError
from relightlab.evaluation.charts import Chart, line_chart
from relightlab.evaluation.report import templates
from relightlab.evaluation.samples import read_samples
from relightlab.reporting.comparison import light_maps
from relightlab.reporting.comparison.cells import Table
from relightlab.reporting.comparison.ranking import Ranking
from relightlab.reporting.comparison.rows import Row
from relightlab.runs.log import read_curves
from relightlab.runs.published import PublishedRun

_COLOURS = (
    "#2a7ab9",
    "#e8710a",
    "#2f9e44",
    "#d6336c",
    "#845ef7",
    "#8c6d31",
    "#15aabf",
    "#c9a400",
    "#868e96",
    "#f783ac",
)


def html(ranking: Ranking, tables: Sequence[Table]) -> str:
    rows, split, metric = ranking.rows, ranking.protocol["split"], ranking.metric
    # Only a run's folder has sample images and each pair's scores, and only of its own data.
    shown = [row for row in rows if ranking.on is None and not isinstance(row.runs[0], PublishedRun)]
    samples = {row.label: one for row in shown if (one := read_samples(row.runs[0].path, split))}
    first = next(iter(samples.values()), None)
    dots = {row.label: light_maps.light_dots(row, split, metric) for row in shown if row.values(metric)}
    values = sorted(
        (dot.value for one in dots.values() for dot in one), reverse=ranking.higher_is_better(metric)
    )
    best, worst = (values[0], values[-1]) if values else (0.0, 0.0)
    charts = _charts(rows)
    drawn = [row.label for row in rows if any(row.label in chart.lines for chart in charts)]
    return templates.get_template("comparison.html").render(
        tables=tables,
        metric=metric,
        charts=charts,
        colours=dict(zip(drawn, cycle(_COLOURS), strict=False)),
        first=first,
        pairs=[ranking.redaction.pair(pair, ranking.protocol) for pair in first.pairs] if first else [],
        samples={label: one for label, one in samples.items() if first and one.pairs == first.pairs},
        dots=dots,
        best=best,
        worst=worst,
        colour=partial(light_maps.colour, best=best, worst=worst),
        scale=[f"rgb{stop}" for stop in light_maps.SCALE],
        radius=light_maps.RADIUS,
    )


def _charts(rows: Sequence[Row]) -> list[Chart]:
    """The checks on validation, averaged over seeds. Training losses would share no axis."""
    curves: dict[str, dict[str, dict[float, list[float]]]] = defaultdict(dict)
    for row in rows:
        for run in (run for run in row.runs if run.log.is_file()):
            try:
                logged = read_curves(run)
            except (ValueError, KeyError, AttributeError) as error:
                raise RelightError(f"{run.log} is damaged ({error}). Restore it, or remove it.") from error
            for key in (key for key in logged if key.startswith("check/")):
                by_step = curves[key.removeprefix("check/")].setdefault(row.label, defaultdict(list))
                for step, value in logged[key]:
                    by_step[step].append(value)
    return [
        line_chart(
            name,
            {label: [(step, fmean(values)) for step, values in one.items()] for label, one in by_row.items()},
        )
        for name, by_row in curves.items()
    ]
