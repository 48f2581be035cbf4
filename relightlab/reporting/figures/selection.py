"""Which pairs a figure shows."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from relightlab.errors import RelightError, suggest
from relightlab.reporting.figures.sources import PairName, Source

RANKS = ("best", "median", "worst")


class Scored(NamedTuple):
    source: Source
    value: float | None


def row_scores(sources: Sequence[Source], metric: str) -> dict[PairName, Scored]:
    """Every pair of a row, with the first of its runs that scored it. The runs of other folds have other pairs."""
    found: dict[PairName, Scored] = {}
    for source in sources:
        for name, value in source.scores(metric).items():
            found.setdefault(name, Scored(source, value))
    return found


def choose_pairs(
    wanted: Sequence[str],
    names: list[PairName],
    judges: Sequence[dict[PairName, Scored]],
    higher_is_better: bool,
) -> list[PairName]:
    """Each of `wanted` is one of RANKS by the mean score of the `judges`, a number from 1, or one of `names`."""

    def badness(name: PairName) -> float:
        mean = fmean(value for row in judges if (value := row[name].value) is not None)
        return math.inf if math.isnan(mean) else -mean if higher_is_better else mean

    ranked = sorted(names, key=badness)
    known = dict(zip(RANKS, (ranked[0], ranked[len(ranked) // 2], ranked[-1]), strict=True))
    known |= {str(number): name for number, name in enumerate(names, 1)} | {name: name for name in names}
    for text in (text for text in wanted if text not in known):
        fix = suggest(text, names) if ":" in text else f"The first is {names[0]}."
        raise RelightError(
            f"`{text}` is none of the scored pairs. Give {', '.join(RANKS)}, a number from 1 to {len(names)}, or "
            f"CAPTURE:SOURCE:TARGET. {fix}"
        )
    return [known[text] for text in wanted]
