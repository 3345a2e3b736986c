"""Coverage, false positive rate and power on simulated scores. `pytest -s` prints the rates."""

from dataclasses import replace
from statistics import fmean

import numpy as np
import pytest
from scipy import stats

from latentbench import Score
from latentbench.stats.hypothesis_tests import (
    ALPHA,
    Estimate,
    compute_estimate,
    compute_mean_difference,
)
from latentbench.stats.ranking import Ranking, apply_holm_correction
from latentbench.stats.variance import SeedScores

ITEM_COUNT = 2500  # The size of the `subjectivity` test split.
TRUE_MEAN = 0.6


class SimulatedTestSet:
    """A random test set whose per-item effects are shared by all models."""

    def __init__(self, rng):
        self.rng, self.item_effects = rng, rng.normal(0, 0.14, ITEM_COUNT)

    def sample_scores(self, seed_std, effect=0.0, seed_count=3, binary=False):
        """Return one model's scores. Items are continuous, or 0 and 1 if `binary` is true."""
        seed_effects = self.rng.normal(0, seed_std, (seed_count, 1))
        means = TRUE_MEAN + effect + self.item_effects + seed_effects
        if binary:
            items = 1.0 * (self.rng.random(means.shape) < means)
        else:
            items = means + self.rng.normal(0, 0.05, means.shape)
        return SeedScores([Score(row.mean(), items=row.tolist()) for row in items])


def measure_rate(name, event, repetition_count=1000):
    """Return the mean of `event(test_set)` over independent simulated test sets."""
    rng = np.random.default_rng(0)
    rate = fmean(event(SimulatedTestSet(rng)) for _ in range(repetition_count))
    print(f"\n{name}: {rate:.3f}")
    return rate


def contains_true_mean(scores):
    interval = compute_estimate(scores)
    return abs(interval.value - TRUE_MEAN) <= interval.ci_half_width


@pytest.mark.parametrize(("seed_std", "seed_count"), [(0, 3), (0.005, 3), (0.02, 3), (0.01, 2)])
def test_interval_with_paired_items_has_95_percent_coverage(seed_std, seed_count):
    def is_covered(test_set):
        return contains_true_mean(test_set.sample_scores(seed_std, seed_count=seed_count))

    assert 0.935 <= measure_rate(f"coverage, {seed_count=}, {seed_std=}", is_covered) <= 0.98


def test_interval_with_unpaired_items_has_95_percent_coverage():
    def is_covered(test_set):
        items = test_set.rng.random((3, 500)) < test_set.rng.normal(TRUE_MEAN, 0.03, (3, 1))
        return contains_true_mean(SeedScores([Score.mean(row, paired=False) for row in items]))

    assert 0.935 <= measure_rate("coverage, unpaired items", is_covered) <= 0.99


def test_interval_without_items_has_95_percent_coverage():
    def is_covered(test_set):
        values = test_set.rng.normal(TRUE_MEAN, 0.01, 3)
        return contains_true_mean(SeedScores([Score(value) for value in values]))

    assert 0.935 <= measure_rate("coverage, no items", is_covered) <= 0.97


@pytest.mark.parametrize(("seed_std", "seed_count"), [(0, 3), (0.005, 3), (0.02, 3), (0.02, 1)])
def test_mean_difference_of_equal_models_has_nominal_false_positive_rate(seed_std, seed_count):
    def is_significant(test_set):
        first = test_set.sample_scores(seed_std)
        second = test_set.sample_scores(seed_std, seed_count=seed_count)
        return compute_mean_difference(first, second).p_value < ALPHA

    assert measure_rate(f"false positives, {seed_count=}, {seed_std=}", is_significant) <= 0.065


@pytest.mark.parametrize(("binary", "min_power"), [(False, 0.99), (True, 0.9)])
def test_mean_difference_detects_five_point_effect(binary, min_power):
    def is_detected(test_set):
        better = test_set.sample_scores(0.005, effect=0.05, binary=binary)
        difference = compute_mean_difference(better, test_set.sample_scores(0.005, binary=binary))
        return difference.value > 0 and difference.p_value < ALPHA

    assert measure_rate(f"power, {binary=}", is_detected, 500) >= min_power


def test_ranking_of_six_equal_models_has_nominal_error_rate():
    def compute_error_rate(test_set):
        ranking = Ranking.from_scores({model: test_set.sample_scores(0.005) for model in range(6)})
        return fmean(ranking.get_rank(model) > 1 for model in range(6))

    assert measure_rate("rank > 1 among six equal models", compute_error_rate, 300) <= ALPHA


@pytest.mark.parametrize(("deterministic", "min_power"), [(False, 0.95), (True, 0.8)])
def test_ranking_of_six_models_detects_five_point_effect(deterministic, min_power):
    def is_detected(test_set):
        scores = {model: test_set.sample_scores(0.005) for model in range(5)}
        seed_std, seed_count = (0, 1) if deterministic else (0.005, 3)
        best = test_set.sample_scores(seed_std, effect=0.05, seed_count=seed_count)
        scores["best"] = replace(best, deterministic=deterministic)
        return ("best", 0) in Ranking.from_scores(scores).wins

    assert measure_rate(f"power among six, {deterministic=}", is_detected, 300) >= min_power


def test_mean_difference_of_deterministic_models_equals_paired_t_test():
    items = np.random.default_rng(0).random((2, 50)).round(6)
    first, second = (SeedScores([Score.mean(row)], deterministic=True) for row in items)
    actual, expected = compute_mean_difference(first, second), stats.ttest_rel(*items)
    assert actual.p_value == pytest.approx(expected.pvalue)
    assert actual.value + actual.ci_half_width == pytest.approx(expected.confidence_interval().high)


def test_interval_of_macro_average_weights_strata_equally():
    rng = np.random.default_rng(0)
    large, small = rng.normal(0, 1, 5000), rng.normal(9, 1, 10)
    score = Score.mean([*large, *small], strata=[0] * 5000 + [1] * 10)
    expected = compute_estimate(SeedScores([Score.mean(small)])).ci_half_width / 2
    assert compute_estimate(SeedScores([score])).ci_half_width == pytest.approx(expected, rel=0.02)


def test_ranking_prefers_lower_value_if_higher_is_better_is_false():
    low, high = (SeedScores([Score(v + n, False) for n in range(3)]) for v in (100, 200))
    assert Ranking.from_scores({"high": high, "low": low}).wins == {("low", "high")}


def test_single_seed_without_items_has_no_interval_and_no_rank():
    first, second = SeedScores([Score(0.9)]), SeedScores([Score(0.1)])
    assert compute_estimate(first).ci_half_width is None
    assert Ranking.from_scores({"a": first, "b": second}).get_rank("b") is None


def test_mean_difference_due_to_rounding_error_is_not_significant():
    constant = SeedScores([Score.mean([0.1 + 0.2] * 100)], deterministic=True)
    assert compute_mean_difference(constant, SeedScores.from_constant(0.3 - 1e-15)).p_value > 0.99


def test_holm_correction_stops_at_first_nonsignificant_p_value():
    p_values = {"a": 0.01, "b": 0.016, "c": 0.03, "d": 0.04, "untestable": None}
    tests = {key: Estimate(1, 1, p_value) for key, p_value in p_values.items()}
    assert apply_holm_correction(tests) == {"a", "b"}


def test_perfect_score_has_exact_binomial_interval():
    actual = compute_estimate(SeedScores([Score.mean([True] * 9)], True), (0, 1))
    assert (actual.low, actual.high) == pytest.approx(stats.binomtest(9, 9).proportion_ci())
