"""The geometry of a line chart, which the HTML templates draw as SVG."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

WIDTH, HEIGHT = 300, 150
_MAX_POINTS = 400


@dataclass(frozen=True)
class Chart:
    title: str
    #: By name, the `points` of an SVG polyline in a box of WIDTH × HEIGHT.
    lines: dict[str, str]
    low: float
    high: float
    last_step: float


def line_chart(title: str, series: Mapping[str, Sequence[tuple[float, float]]]) -> Chart:
    """Scale (step, value) series to one box. Long ones are thinned."""
    finite = {name: [point for point in points if math.isfinite(point[1])] for name, points in series.items()}
    thinned = {
        name: points[:: -math.ceil(len(points) / _MAX_POINTS)][::-1]
        for name, points in finite.items()
        if points
    }
    every = [point for points in thinned.values() for point in points] or [(0, 0)]
    last_step = max(step for step, _ in every)
    low, high = min(value for _, value in every), max(value for _, value in every)

    def place(step: float, value: float) -> str:
        return f"{WIDTH * step / (last_step or 1):.1f},{HEIGHT * (high - value) / (high - low or 1):.1f}"

    lines = {name: " ".join(place(*point) for point in points) for name, points in thinned.items()}
    return Chart(title, lines, low, high, last_step)
