"""Student's intervals and tests for a mean over subjects, seeds and folds, and Holm's correction."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from scipy.special import stdtrit

#: The variance of a mean, and its degrees of freedom.
Variance = tuple[float, float]


@dataclass(frozen=True)
class Estimate:
    mean: float
    #: Half the width of the 95% interval; None for a single subject.
    margin: float | None
    #: Two-sided, for a true mean of 0.
    p: float | None


def estimate(
    folds: Sequence[Sequence[float]], seeds: Sequence[Variance] = (), overlap: float = 0.0
) -> Estimate:
    """From each fold's subjects' values, and what each row's seeds add to the variance of their mean.

    The subjects of a fold share a training and its luck, so an interval over subjects alone is too narrow. One over
    the folds' means allows for that, but so few of them can agree by chance. The wider is taken.

    `overlap` is the size of a fold over that of the rest. Nadeau and Bengio's correction adds it to 1 / len(folds),
    since folds that share training data are correlated.
    """
    values = [value for fold in folds for value in fold]
    mean = fmean(values)
    if len(values) < 2 or not math.isfinite(mean):
        return Estimate(mean, None, None)
    subjects = variance_of_mean(values)
    tests = [[subjects, *seeds]]
    if (count := len(folds)) > 1:
        between = sum(len(fold) * (fmean(fold) - mean) ** 2 for fold in folds) / (count - 1) / len(values)
        # The folds' means hold each training's luck, but not that of a seed which all folds share.
        variance = between * (1 + count * overlap) + sum(variance for variance, _ in seeds)
        tests = [[subjects], [(variance, count - 1)]]

    def margin(level: float) -> float:
        return max(_margin(parts, level) for parts in tests)

    # p is the level at which the interval just reaches 0, found by bisecting its logarithm.
    low, high = -100.0, 0.0
    while high - low > 1e-8:
        middle = (low + high) / 2
        low, high = (low, middle) if margin(math.exp(middle)) < abs(mean) else (middle, high)
    return Estimate(mean, margin(0.05), math.exp(high))


def variance_of_mean(values: Sequence[float], overlap: float = 0.0) -> Variance:
    mean, count = fmean(values), len(values)
    return sum((value - mean) ** 2 for value in values) / (count - 1) * (1 / count + overlap), count - 1


def holm(ps: Sequence[float]) -> list[float]:
    """Each p-value, raised so that the chance of any false finding among them all is at most the level used."""
    adjusted, highest = [1.0] * len(ps), 0.0
    for rank, index in enumerate(sorted(range(len(ps)), key=ps.__getitem__)):
        highest = max(highest, (len(ps) - rank) * ps[index])
        adjusted[index] = min(1.0, highest)
    return adjusted


def _margin(parts: Sequence[Variance], level: float) -> float:
    """Banerjee's: each part's own Student margin, added in squares. It misses at most as often as `level` says.

    Welch's pooled degrees of freedom would miss twice as often where a row has only two seeds.
    """
    return math.sqrt(sum(stdtrit(freedom, level / 2) ** 2 * variance for variance, freedom in parts))
