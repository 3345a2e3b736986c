"""Coverage and false differences of each task's primary score. `pytest -s` prints the rates.

A simulation draws a test set, and returns a function that scores one more model on it. All the
models of a simulation are equally good, and their errors are correlated.
"""

from functools import cache, partial

import numpy as np
import pytest

from latentbench import EncodedQueries, Score
from latentbench.metrics.linear_probe import compute_f1_items
from latentbench.metrics.pair_similarity import (
    compute_average_precision_items,
    compute_spearman_items,
)
from latentbench.metrics.query_retrieval import QueryRetrieval
from latentbench.scoring.folds import merge_fold_scores
from latentbench.stats.hypothesis_tests import ALPHA, compute_estimate, compute_mean_difference
from latentbench.stats.variance import SeedScores

REPETITION_COUNT = 400
MARGIN = 2.5 * (ALPHA * (1 - ALPHA) / REPETITION_COUNT) ** 0.5
"""The 99% range of a simulated rate."""


def sample_macro_f1(rng, size, label_count):
    labels, difficulty = np.arange(size) % label_count, rng.normal(size=size)

    def score_model():
        is_wrong = difficulty + rng.normal(size=size) > 1
        predicted = (labels + is_wrong * rng.integers(1, 4, size)) % label_count
        items = compute_f1_items(labels[:, None].tolist(), predicted[:, None].tolist())
        return Score.mean(items["macro"])

    return score_model


def sample_micro_f1(rng, size):
    targets = rng.random((size, 4)) < [0.4, 0.2, 0.05, 0.02]
    shared = 3 * targets + rng.normal(size=(size, 1))

    def list_labels(indicator):
        return [[label for label, x in enumerate(row) if x] for row in indicator.tolist()]

    def score_model():
        predicted = shared + rng.normal(size=targets.shape) > 2
        return Score.mean(compute_f1_items(list_labels(targets), list_labels(predicted))["micro"])

    return score_model


def sample_pair_scores(rng, size, is_binary):
    latent = rng.normal(size=size)
    shared, scores = (
        latent + rng.normal(0, 0.6, size),
        1.0 * (latent > 0.5) if is_binary else latent,
    )
    compute_items = compute_average_precision_items if is_binary else compute_spearman_items
    return lambda: Score.mean(compute_items(shared + rng.normal(0, 0.6, size), scores.round()))


def sample_ndcg(rng, size):
    difficulty = rng.normal(0.5, 1.5, size)

    def score_model():
        above = np.exp(difficulty + rng.normal(size=size)).astype(int).clip(max=10)
        return Score.mean(compute_ndcg_by_rank()[above])

    return score_model


@cache
def compute_ndcg_by_rank():
    documents, relevance = np.arange(11.0, 0, -1)[:, None], [{rank: 1} for rank in range(11)]
    encoded = EncodedQueries(np.ones((11, 1)), documents, relevance, "dot")
    return np.array(QueryRetrieval().score_queries(encoded)["ndcg_at_10"].items)


def sample_cross_validation(rng, size):
    """Each model fits class means on its own noisy features, so the folds are not independent."""
    signs, folds = np.tile([1, -1], size // 2), np.arange(size) // 2 % 5
    shared = 0.5 * signs[:, None] + rng.normal(size=(size, 4))

    def score_model():
        aligned = (shared + rng.normal(size=shared.shape)) * signs[:, None]
        margins = (aligned[folds == i] @ aligned[folds != i].mean(axis=0) for i in range(5))
        return merge_fold_scores([{"accuracy": Score.mean(fold > 0)} for fold in margins])[
            "accuracy"
        ]

    return score_model


SIMULATIONS = {
    "probe_macro_f1, 5 labels": (partial(sample_macro_f1, label_count=5), 300),
    "probe_macro_f1, 77 labels": (partial(sample_macro_f1, label_count=77), 770),
    "probe_micro_f1": (sample_micro_f1, 300),
    "spearman": (partial(sample_pair_scores, is_binary=False), 300),
    "average_precision": (partial(sample_pair_scores, is_binary=True), 300),
    "ndcg_at_10": (sample_ndcg, 300),
    "cross-validation": (sample_cross_validation, 400),
}


@pytest.mark.parametrize("name", SIMULATIONS)
def test_interval_and_paired_test_are_calibrated(name):
    (simulate, size), rng = SIMULATIONS[name], np.random.default_rng(0)
    population_value, covered, different = simulate(rng, 100_000)().value, [], []
    for _ in range(REPETITION_COUNT):
        score_model = simulate(rng, size)
        first, second = (SeedScores([score_model()], deterministic=True) for _ in range(2))
        covered.append(abs(first.mean - population_value) <= compute_estimate(first).ci_half_width)
        different.append(compute_mean_difference(first, second).is_significant)
    print(f"\n{name}: coverage {np.mean(covered)}, false differences {np.mean(different)}")
    assert np.mean(covered) == pytest.approx(1 - ALPHA, abs=MARGIN)
    assert np.mean(different) <= ALPHA + MARGIN
