"""Agreement of the cosines of text pairs with their scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from latentbench.interfaces.dataset import DataSummary
from latentbench.interfaces.metric import Curve, EncodedPairs, Score, ScoreInfo
from latentbench.metrics.similarity_search import (
    ExpectedRanking,
    compute_paired_cosines,
    find_ranks,
)

type Array = NDArray[np.float64]

_CURVE_POINT_COUNT = 10
_LEGEND = "Each test pair's cosine similarity is compared with its score in the dataset."


@dataclass(frozen=True)
class PairSimilarity:
    """Spearman's and Pearson's correlation of cosine with score, and average precision for 0/1."""

    version = 2

    def describe_scores(self, data: DataSummary) -> dict[str, ScoreInfo]:
        info = partial(
            ScoreInfo, description=_LEGEND, table=None, purpose="Comparing pairs", in_summary=True
        )
        infos = {
            "spearman": info("Spearman correlation", (-1, 1), 0.0, header=("Spearman", "")),
            "pearson": info("Pearson correlation", (-1, 1), 0.0, header=("Pearson", "")),
        }
        if (chance := data.chance_levels.get("average_precision")) is None:
            return infos
        precision = info("average precision", (0, 1), chance, header=("Average", "precision"))
        return {"average_precision": precision} | infos

    def score_pairs(self, encoded: EncodedPairs) -> dict[str, Score]:
        return self.score_folds([encoded])

    def score_folds(self, folds: Sequence[EncodedPairs]) -> dict[str, Score]:
        """Score the pooled cosines. Correlations and precisions of small folds are biased."""
        cosines = np.concatenate([compute_paired_cosines(f.vectors_a, f.vectors_b) for f in folds])
        scores = np.concatenate([fold.scores for fold in folds], dtype=float)
        functions = {"spearman": compute_spearman_items, "pearson": compute_pearson_items}
        if folds[0].is_binary:
            functions = {"average_precision": compute_average_precision_items} | functions
        return {name: Score.mean(function(cosines, scores)) for name, function in functions.items()}

    def compute_plot_data(self, encoded: EncodedPairs) -> Mapping[str, Any]:
        """Return the curve of the mean score against the percentile of the cosine."""
        cosines = compute_paired_cosines(encoded.vectors_a, encoded.vectors_b)
        groups = np.unique(cosines, return_inverse=True)[1]
        scores = (np.bincount(groups, encoded.scores) / np.bincount(groups))[np.sort(groups)]
        bins = np.array_split(scores, min(_CURVE_POINT_COUNT, len(scores)))
        curve = Curve(
            "Score against cosine similarity",
            "Percentile of the cosine",
            "Share of positive pairs" if encoded.is_binary else "Mean score",
            [(100 * (i + 0.5) / len(bins), round(float(b.mean()), 5)) for i, b in enumerate(bins)],
            caption="The test pairs are sorted by each model's cosine and divided into equal bins. "
            "A steeper line is better.",
        )
        return {"curves": [curve]}


def compute_pearson_items(x: Array, y: Array) -> Array:
    """Return the correlation plus each pair's influence. It is 0 if `x` or `y` is constant."""
    x, y = _compute_z_scores(x), _compute_z_scores(y)
    return np.asarray(x * y - (x * y).mean() * ((x**2 + y**2) / 2 - 1))


def compute_spearman_items(x: Array, y: Array) -> Array:
    """Return the rank correlation plus each pair's influence, including that on others' ranks."""
    ranks = [_compute_higher_weights(values, np.ones(len(values))) for values in (x, y)]
    items = compute_pearson_items(*ranks)
    correlation = items.mean()
    for values, own, other in ((x, *ranks), (y, *ranks[::-1])):
        gradient = (_compute_z_scores(other) - correlation * _compute_z_scores(own)) / (
            own.std() or np.inf
        )
        shifts = _compute_higher_weights(-values, gradient)
        items += shifts - shifts.mean()
    return items


def compute_average_precision_items(x: Array, y: Array) -> Array:
    """Return the average precision of the ranking by `x` plus each pair's influence."""
    if not (positive_count := y.sum()):
        return np.zeros(len(y))
    ranks = find_ranks(np.sort(x), x[y > 0])
    value = ExpectedRanking.from_ranks(ranks, y[y > 0], len(x)).precisions.sum() / positive_count
    depths = _compute_higher_weights(x, np.ones(len(x)), tie_weight=1)
    precisions = _compute_higher_weights(x, y, tie_weight=1) / depths
    on_lower = y * _compute_higher_weights(-x, y / depths, 1) - _compute_higher_weights(
        -x, y * precisions / depths, 1
    )
    influence = (y * (precisions - precisions[y > 0].mean()) + on_lower) / y.mean()
    return np.asarray(value + influence)


def _compute_higher_weights(values: Array, weights: Array, tie_weight: float = 0.5) -> Array:
    """Return, for each value, the sum of the weights of higher values, and a share of its ties."""
    groups = np.unique(-values, return_inverse=True)[1]
    sums = np.bincount(groups, weights)
    return np.asarray((sums.cumsum() - (1 - tie_weight) * sums)[groups])


def _compute_z_scores(values: Array) -> Array:
    return (values - values.mean()) / values.std() if np.ptp(values) else np.zeros(len(values))
