"""Differences between two rows, paired by subject, since the pairs of one subject are not independent."""

from dataclasses import dataclass
from statistics import fmean

from relightlab.reporting.comparison.intervals import estimate
from relightlab.reporting.comparison.rows import Row

#: Below this, not even a difference that every subject shows reaches p < 0.05 in a two-sided sign test.
FEW_SUBJECTS = 6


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


def interval_note(subjects: int, folds: int, has_seeds: bool) -> str:
    """What so many subjects can show."""
    if subjects == 1:
        return "One subject gives no interval, and says nothing of other people."
    if folds > 1:
        scope = "The interval is the wider of Student's over subjects and Nadeau and Bengio's over folds."
    elif has_seeds:
        scope = "The interval is Student's, over subjects, and over the seeds of the rows that have several."
    else:
        scope = "The interval is Student's, over subjects alone."
    if subjects >= FEW_SUBJECTS:
        return scope
    return (
        f"{scope} {subjects} subjects are weak evidence: of two equally good methods, one wins on all "
        f"{subjects} by chance 1 time in {2 ** (subjects - 1)}."
    )
