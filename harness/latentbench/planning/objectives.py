"""The scores that rank models and that a parameter search optimizes."""

from collections.abc import Sequence
from typing import NamedTuple

from latentbench.interfaces.errors import UsageError, make_unknown_name_error
from latentbench.planning.datasets import LoadedDataset
from latentbench.planning.metrics import ResolvedMetric, resolve_generator_objective
from latentbench.planning.models import ResolvedModel


class SearchObjective(NamedTuple):
    score_name: str
    metrics: Sequence[ResolvedMetric]


def list_primary_scores(dataset: LoadedDataset, rank_by: str | None) -> list[str]:
    """Return score names by preference. The first measured one of each output kind ranks."""
    names = [rank_by, *dataset.task.get_primary_scores(dataset.summary)]
    return list(dict.fromkeys(filter(None, names)))


def check_rank_by(
    rank_by: str, datasets: Sequence[LoadedDataset], metrics: Sequence[ResolvedMetric]
) -> None:
    """Raise `UsageError` if no metric can give the score `rank_by` on any dataset."""
    declared = [
        metric.get_score_names(dataset.summary)
        for dataset in datasets
        for metric in metrics
        if metric.methods.intersection(dataset.task.metric_methods.values())
    ]
    names = {name for metric_names in declared for name in metric_names or ()}
    if None not in declared and rank_by.partition("[")[0] not in names:
        raise make_unknown_name_error("score for rank_by:", rank_by, names)


def select_search_objective(
    model: ResolvedModel,
    dataset: LoadedDataset,
    metrics: Sequence[ResolvedMetric],
    rank_by: str | None,
) -> SearchObjective:
    """Return the ranking score for an encoder, and the validation judge's for a generator."""
    if "samples" in model.outputs and "samples" in dataset.task.metric_methods:
        return SearchObjective("validation", [resolve_generator_objective()])
    applicable = [m for m in metrics if dataset.task.metric_methods["vectors"] in m.methods]
    declared = [(metric, metric.get_score_names(dataset.summary)) for metric in applicable]
    undeclared = [metric for metric, names in declared if names is None]
    for name in list_primary_scores(dataset, rank_by):
        sources = [metric for metric, names in declared if name.partition("[")[0] in (names or ())]
        if sources or (name == rank_by and undeclared):
            return SearchObjective(name, sources or undeclared)
    raise UsageError(f"A parameter search on {dataset.name} needs a ranking score. Set rank_by.")
