"""Differences between two rows, paired by subject, since the pairs of one subject are not independent."""

from dataclasses import dataclass
from statistics import fmean

from relightlab.reporting.comparison.intervals import estimate
from relightlab.reporting.comparison.rows import Row


@dataclass(frozen=True)
class PairedDifference:
    #: The row's mean minus the reference's, for each subject.
    by_subject: dict[str, float]
    mean: float
    #: `mean` as a share of the reference's score.
    relative: float | None
    #: The 95% interval over subjects, seeds and folds; None for a single subject.
    interval: tuple[float, float] | None
    #: On how many subjects the row is better than the reference.
    wins: int
    #: Two-sided, for this difference alone. `Ranking.adjusted_p` allows for all the others. None if a row lacks seeds.
    p: float | None


def paired_difference(
    row: Row, reference: Row, metric: str, higher_is_better: bool
) -> PairedDifference | None:
    """None where either lacks the metric."""
    own, base = row.by_subject(metric), reference.by_subject(metric)
    if not (own and base):
        return None
    by_subject = {subject: own[subject] - base[subject] for subject in base}
    found = estimate(
        [[by_subject[subject] for subject in fold] for fold in reference.subjects],
        [*row.seed_variances(metric), *reference.seed_variances(metric)],
        max(row.overlap, reference.overlap),
    )
    mean, level = found.mean, abs(fmean(base.values()))
    return PairedDifference(
        by_subject,
        mean,
        mean / level if level else None,
        None if found.margin is None else (mean - found.margin, mean + found.margin),
        sum(value > 0 if higher_is_better else value < 0 for value in by_subject.values()),
        None if row.lacks_seeds or reference.lacks_seeds else found.p,
    )
