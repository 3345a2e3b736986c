"""Means, intervals, ranks and paired tests as flat rows, for the Python API and the CSV files."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

from latentbench.report.leaderboard import Leaderboard
from latentbench.stats.hypothesis_tests import compute_mean_difference


class ScoreSummary(NamedTuple):
    """One model's score on one dataset over all its seeds, or one of its failures."""

    dataset: str
    model: str
    metric: str | None
    mean: float | None = None
    low: float | None = None
    high: float | None = None
    """Bounds of the 95% interval. None if neither seed nor item variance is known."""
    rank: int | None = None
    """Rank among all models. None for costs, flagged models and untestable scores."""
    seeds: int | None = None
    status: str = "ok"
    is_primary: bool = False


class Comparison(NamedTuple):
    """The mean of `model_a` minus that of `model_b`. `p_value` is not corrected."""

    dataset: str
    metric: str
    model_a: str
    model_b: str
    difference: float
    low: float | None
    high: float | None
    p_value: float | None


def iter_summaries(leaderboards: Iterable[Leaderboard]) -> Iterator[ScoreSummary]:
    """Yield every score, cost and failure of every experiment."""
    for leaderboard in leaderboards:
        for experiment in leaderboard.experiments:
            dataset, model = leaderboard.dataset, experiment.model
            for name, scores in experiment.scores.items():
                ranking = leaderboard.get_ranking(name)
                estimate, rank = ranking.estimates[model], ranking.ranks.get(model)
                values = estimate.value, estimate.low, estimate.high, rank, len(scores)
                yield ScoreSummary(
                    dataset, model, name, *values, "ok", ranking in leaderboard.primary
                )
            for record in experiment.records:
                for failure in experiment.get_failures(record):
                    status = f"{failure.status}: {failure.message}"
                    step = failure.step if record.ok else None
                    yield ScoreSummary(dataset, model, step, status=status)


def iter_comparisons(leaderboards: Iterable[Leaderboard]) -> Iterator[Comparison]:
    """Yield each pair of models on each primary score, in ranking order."""
    for dataset, ranking in ((lb.dataset, r) for lb in leaderboards for r in lb.primary):
        low, high = ranking.info.bounds
        bounds = (None, None) if low is None or high is None else (low - high, high - low)
        for model_a, model_b in combinations(
            (experiment.model for experiment in ranking.experiments), 2
        ):
            a, b = ranking.scores[model_a], ranking.scores[model_b]
            test = replace(compute_mean_difference(a, b), value=a.mean - b.mean, bounds=bounds)
            values = test.value, test.low, test.high, test.p_value
            yield Comparison(dataset, ranking.name, model_a, model_b, *values)
