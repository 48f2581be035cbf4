"""Differences between two rows, paired by subject, since the pairs of one subject are not independent."""

import math
from dataclasses import dataclass
from statistics import fmean

from scipy.special import stdtrit

from relightlab.comparison.rows import Row

#: Below this, not even a difference that every subject shows reaches p < 0.05 in a two-sided sign test.
FEW_SUBJECTS = 6


@dataclass(frozen=True)
class PairedDifference:
    #: The row's mean minus the reference's, for each subject.
    by_subject: dict[str, float]
    mean: float
    #: `mean` as a share of the reference's score.
    relative: float | None
    #: Student's 95% interval over subjects; None for a single subject.
    interval: tuple[float, float] | None
    #: On how many subjects the row is better than the reference.
    wins: int


def paired_difference(
    row: Row, reference: Row, metric: str, higher_is_better: bool
) -> PairedDifference | None:
    """None where either lacks the metric."""
    by_subject, bases = {}, []
    for subject in reference.scores[0].get("subjects", ()):
        own, base = (one.mean(metric, "subjects", subject) for one in (row, reference))
        if own is None or base is None:
            return None
        by_subject[subject] = own - base
        bases.append(base)
    differences, count = list(by_subject.values()), len(by_subject)
    if not differences:
        return None
    mean, interval = sum(differences) / count, None
    if count > 1:
        error = math.sqrt(sum((value - mean) ** 2 for value in differences) / (count - 1) / count)
        half = float(stdtrit(count - 1, 0.975)) * error
        interval = (mean - half, mean + half)
    wins = sum(value > 0 if higher_is_better else value < 0 for value in differences)
    return PairedDifference(
        by_subject, mean, mean / abs(fmean(bases)) if fmean(bases) else None, interval, wins
    )


def interval_note(subjects: int) -> str:
    """What so many subjects can show."""
    if subjects == 1:
        return "One subject gives no interval, and says nothing of other people."
    scope = "The interval is Student's, over subjects; it leaves out the spread over seeds."
    if subjects >= FEW_SUBJECTS:
        return scope
    return (
        f"{scope} {subjects} subjects are weak evidence: of two equally good methods, one wins on all "
        f"{subjects} by chance 1 time in {2 ** (subjects - 1)}."
    )
