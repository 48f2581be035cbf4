import numpy as np
import pytest
from scipy import stats

from relightlab.reporting.comparison.intervals import estimate, holm, variance_of_mean


def agrees(found, test):
    low, high = test.confidence_interval()
    return (found.margin, found.p) == pytest.approx(((high - low) / 2, test.pvalue))


def test_one_training_gives_students_test_over_subjects():
    values = np.random.default_rng(0).normal(0.5, 1, 9).tolist()
    assert agrees(estimate([values]), stats.ttest_1samp(values, 0))


def test_seeds_alone_give_students_test_over_seeds():
    seeds = np.random.default_rng(1).normal(0.5, 1, 3)
    found = estimate([[seeds.mean()] * 9], [variance_of_mean(seeds.tolist())])
    assert agrees(found, stats.ttest_1samp(seeds, 0))


def test_the_margins_of_subjects_and_of_each_rows_seeds_add_in_squares():
    random = np.random.default_rng(1)
    values, few, many = (random.normal(3, 1, count) for count in (9, 3, 6))
    found = estimate([values.tolist()], [variance_of_mean(one.tolist()) for one in (few, many)])

    def margin(level):
        tests = (stats.ttest_1samp(one, 0) for one in (values, few, many))
        return np.linalg.norm([np.ptp(test.confidence_interval(1 - level)) / 2 for test in tests])

    assert (found.margin, found.mean) == pytest.approx((margin(0.05), margin(found.p)))


@pytest.mark.parametrize("counts", [(2, 2), (2, 10), (3, 5)])
def test_false_claims_stay_below_five_percent_with_any_numbers_of_seeds(counts):
    """Welch's test makes 11% with two seeds against ten."""
    random, claims = np.random.default_rng(4), []
    for _ in range(1000):
        ours, theirs = (random.normal(size=(n, 1)) + 0.3 * random.normal(size=(n, 8)) for n in counts)
        seeds = [variance_of_mean(one.mean(1).tolist()) for one in (ours, theirs)]
        claims.append(estimate([(ours.mean(0) - theirs.mean(0)).tolist()], seeds).p < 0.05)
    assert np.mean(claims) < 0.05


def test_false_claims_stay_at_five_percent_when_folds_are_correlated():
    random = np.random.default_rng(5)
    means = random.multivariate_normal(np.zeros(4), 0.25 + 0.75 * np.eye(4), 2000)
    trials = (means[..., None] + 0.1 * random.normal(size=(2000, 4, 8))).tolist()
    assert np.mean(stats.ttest_1samp(means, 0, axis=1).pvalue < 0.05) > 0.1
    assert 0.04 < np.mean([estimate(one, overlap=1 / 3).p < 0.05 for one in trials]) < 0.06


def test_folds_that_disagree_give_students_test_over_folds():
    folds = np.random.default_rng(2).normal(0, 0.1, (4, 8)) + np.array([[1], [2], [0], [4]])
    assert agrees(estimate(folds.tolist()), stats.ttest_1samp(folds.mean(1), 0))


@pytest.mark.parametrize("luck", [0, 0.5, 2])
def test_the_interval_holds_the_truth_however_much_a_training_matters(luck):
    """An interval over subjects alone misses 5%, 21% and 51% of these."""
    random = np.random.default_rng(3)
    trials = random.normal(size=(1500, 4, 8)) + luck * random.normal(size=(1500, 4, 1))
    missed = np.mean([abs(one.mean) > one.margin for one in map(estimate, trials.tolist())])
    assert 0.005 < missed < 0.065


def test_equal_rows_and_a_single_subject():
    assert estimate([[0.0, 0.0], [0.0]]).p == 1
    assert estimate([[0.3]]).margin is None


def test_holm_steps_down_and_keeps_the_order():
    # 4 × 0.005, 3 × 0.01, 2 × 0.03, and 1 × 0.04, which may not fall below the one before it.
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.9, 0.6]) == [1, 1]
