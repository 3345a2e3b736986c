"""The planner: a pure function from resolved models, datasets and metrics to trials."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from latentbench.interfaces.errors import UsageError
from latentbench.interfaces.metric import Score
from latentbench.planning.config import PluginConfig, Suite
from latentbench.planning.datasets import LoadedDataset
from latentbench.planning.judging import check_judges
from latentbench.planning.metrics import ResolvedMetric
from latentbench.planning.models import InspectedModel, ResolvedModel, UnavailableModel
from latentbench.planning.objectives import (
    check_rank_by,
    list_primary_scores,
    select_search_objective,
)
from latentbench.planning.parameter_grid import sample_grid
from latentbench.planning.trials import Trial, create_trial
from latentbench.registry.parameters import redact_paths
from latentbench.storage.schema import ExperimentEntry, SearchResult, TrialRecord


@dataclass(frozen=True)
class SearchCandidate:
    """A grid point, with the trials to run if it is selected."""

    parameters: dict[str, object]
    search_trial: Trial | None
    trials: list[Trial]

    def find_score(self, name: str, records: Mapping[str, TrialRecord]) -> Score | None:
        record = self.search_trial and records.get(self.search_trial.config.id)
        if not (self.search_trial and record):
            return None
        results = (record.metrics.get(m.fingerprint, {}) for m in self.search_trial.metrics)
        return next((scores[name] for scores in results if name in scores), None)


@dataclass(frozen=True)
class Experiment:
    """One model on one dataset. Without a grid, it has a single candidate."""

    entry: ExperimentEntry
    candidates: list[SearchCandidate]

    def select_trials(
        self, records: Mapping[str, TrialRecord]
    ) -> tuple[ExperimentEntry, list[Trial]]:
        """Select the first candidate with the best validation score."""
        if not self.candidates:
            return self.entry, []
        scores = [c.find_score(self.entry.search_score, records) for c in self.candidates]
        gains = {i: s.value if s.higher_is_better else -s.value for i, s in enumerate(scores) if s}
        best = max(gains, key=gains.__getitem__, default=0)
        search = [
            SearchResult(candidate.parameters, score.value if score else None, index == best)
            for index, (candidate, score) in enumerate(zip(self.candidates, scores, strict=True))
            if candidate.search_trial
        ]
        trials = self.candidates[best].trials
        ids, metrics = [t.config.id for t in trials], [m.fingerprint for m in trials[0].metrics]
        return replace(self.entry, trials=ids, metrics=metrics, search=search), trials


@dataclass(frozen=True)
class Plan:
    datasets: Sequence[LoadedDataset]
    experiments: list[Experiment]
    notes: Mapping[str, str] = field(default_factory=dict)
    """What the judge cannot evaluate, by the name of a dataset that has a generator."""

    def get_search_trials(self) -> list[Trial]:
        trials = (c.search_trial for e in self.experiments for c in e.candidates)
        return _deduplicate_trials(filter(None, trials))

    def select_trials(
        self, search_records: Iterable[TrialRecord]
    ) -> tuple[list[ExperimentEntry], list[Trial]]:
        records = {record.config.id: record for record in search_records}
        selected = [experiment.select_trials(records) for experiment in self.experiments]
        trials = _deduplicate_trials(trial for _, trials in selected for trial in trials)
        return [entry for entry, _ in selected], trials


def expand_grids(suite: Suite) -> list[PluginConfig]:
    """Return a config for each grid point of each model, in the order that `create_plan` takes."""
    return [
        replace(config, parameters=config.parameters | point)
        for config in suite.models
        for point in sample_grid(config.grid, suite.budget)
    ]


def create_plan(
    suite: Suite,
    models: Iterable[InspectedModel],
    datasets: Sequence[LoadedDataset],
    metrics: Sequence[ResolvedMetric],
) -> Plan:
    """Pair each model with each of its datasets whose task it supports.

    Raises:
        UsageError: If `rank_by` is unknown, a required model supports none of its datasets, or
            only generators are requested and no dataset can have a judge.
    """
    if suite.rank_by:
        check_rank_by(suite.rank_by, datasets, metrics)
    remaining, experiments = iter(models), []
    for config in suite.models:
        points = [next(remaining) for _ in sample_grid(config.grid, suite.budget)]
        requested = [d for d in datasets if config in suite.get_models(d.name)]
        reasons = [_describe_unsupported(points[0], dataset) for dataset in requested]
        if reasons and all(reasons) and not config.is_optional:
            raise UsageError(f"{config.name} cannot run on {requested[0].name}: {reasons[0]}.")
        experiments += [
            _create_experiment(suite, config, points, dataset, metrics)
            for dataset, reason in zip(requested, reasons, strict=True)
            if not reason
        ]
    names = [dataset.name for dataset in datasets]
    notes = check_judges([c.trials[0] for e in experiments for c in e.candidates[:1]])
    return Plan(datasets, sorted(experiments, key=lambda e: names.index(e.entry.dataset)), notes)


def _describe_unsupported(model: InspectedModel, dataset: LoadedDataset) -> str | None:
    task = dataset.task
    if not isinstance(model, ResolvedModel):
        return None
    if task.metric_methods.keys().isdisjoint(model.outputs):
        return f"the task {task.name} scores only encoders"
    if model.uses_labels and not getattr(model, task.supervision):
        return f"it sets `uses_labels`, and the task {task.name} has no class labels"
    return None


def _create_experiment(
    suite: Suite,
    config: PluginConfig,
    points: Sequence[InspectedModel],
    dataset: LoadedDataset,
    metrics: Sequence[ResolvedMetric],
) -> Experiment:
    primary_scores = list_primary_scores(dataset, suite.rank_by)
    entry, candidates = ExperimentEntry(dataset.name, config.name, [], [], primary_scores), []
    search_data = dataset.to_validation_only() if config.grid else dataset
    for model in points:
        if isinstance(model, UnavailableModel):
            return Experiment(replace(entry, install_command=model.install_command), [])
        point, search = redact_paths([p for p in model.parameters if p.name in config.grid]), None
        if point:
            objective = select_search_objective(model, dataset, metrics, suite.rank_by)
            name = f"{config.name}[{','.join(f'{key}={value}' for key, value in point.items())}]"
            search = create_trial(name, model, search_data, objective.metrics, is_search=True)
            entry = replace(entry, search_score=objective.score_name)
        seeds = range(1 if model.deterministic else suite.seeds)[: config.max_seeds]
        trials = [create_trial(config.name, model, dataset, metrics, seed) for seed in seeds]
        candidates.append(SearchCandidate(point, search, trials))
    return Experiment(entry, candidates)


def _deduplicate_trials(trials: Iterable[Trial]) -> list[Trial]:
    """Experiments with different names may have the same trial."""
    return list({trial.config.id: trial for trial in trials}.values())
