"""The experiments on one dataset, and their ranking on each score."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from statistics import fmean

from latentbench.interfaces.metric import ScoreInfo
from latentbench.report.formatting import Formatter, choose_formatter
from latentbench.report.results import (
    ExperimentResult,
    RunResults,
    split_score_name,
)
from latentbench.stats.hypothesis_tests import Estimate, compute_estimate, compute_mean_difference
from latentbench.stats.ranking import Ranking, apply_holm_correction
from latentbench.stats.variance import SeedScores
from latentbench.storage.schema import ExperimentEntry

_BASELINE_MODELS = ("tfidf", "bm25")


class ScoreRanking:
    """The estimates, paired tests and ranks of one score or cost.

    Attributes:
        experiments: The experiments that have the score, best first and flagged ones last.
        flags: Degeneracy flags of the flagged models, which are not ranked.
        ranked: The experiments that are not flagged. Costs are not ranked.
    """

    def __init__(
        self,
        name: str,
        info: ScoreInfo | None,
        experiments: Iterable[ExperimentResult],
        scores: Mapping[str, SeedScores],
    ) -> None:
        """`info` is None for a cost. `scores` is keyed by model name."""
        self.name, self.scores, self.is_cost = name, scores, info is None
        self.info = info or ScoreInfo(name.replace("_", " "), bounds=(0, None))
        scored = [experiment for experiment in experiments if experiment.model in scores]
        self.flags = {e.model: f for e in scored if info and (f := e.get_flags(info.output))}
        self.experiments = sorted(
            scored, key=lambda e: (e.model in self.flags, -self.get_signed_mean(e.model))
        )
        self.ranked = [e for e in self.experiments if info and e.model not in self.flags]

    def get_signed_mean(self, model: str, origin: float = 0.0) -> float:
        """Return the model's mean minus `origin`, negated if lower is better."""
        scores = self.scores[model]
        return (scores.mean - origin) * (1 if scores.higher_is_better else -1)

    def format_mean(self, model: str) -> str:
        return self.formatter(self.scores[model].mean)

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        return {
            model: compute_estimate(scores, self.info.bounds)
            for model, scores in self.scores.items()
        }

    @cached_property
    def formatter(self) -> Formatter:
        return choose_formatter(scores.mean for scores in self.scores.values())

    @cached_property
    def comparison(self) -> Ranking[str]:
        return Ranking.from_scores({e.model: self.scores[e.model] for e in self.ranked})

    @cached_property
    def ranks(self) -> dict[str, int | None]:
        return {e.model: self.comparison.get_rank(e.model) for e in self.ranked}

    @property
    def baseline_model(self) -> str | None:
        return next((model for model in _BASELINE_MODELS if model in self.ranks), None)

    @cached_property
    def best_models(self) -> set[str]:
        """The models with rank 1, if another has a worse rank."""
        best = {model for model, rank in self.ranks.items() if rank == 1}
        return best if any((rank or 1) > 1 for rank in self.ranks.values()) else set()

    @cached_property
    def chance_signs(self) -> dict[str, int]:
        """By ranked model: 1 or -1 if significantly better or worse than chance, and else 0."""
        if self.info.chance is None:
            return {}
        chance = SeedScores.from_constant(self.info.chance)
        tests = {
            e.model: compute_mean_difference(self.scores[e.model], chance) for e in self.ranked
        }
        significant = apply_holm_correction(tests)
        return {m: (m in significant) * (1 if test.value > 0 else -1) for m, test in tests.items()}

    @property
    def is_at_chance(self) -> bool:
        """Whether the score has a chance level, and no ranked model is significantly better."""
        return max(self.chance_signs.values(), default=1) < 1


class Leaderboard:
    """The experiments on one dataset.

    Attributes:
        experiments: By primary score, with failed experiments last.
        score_info: Metadata of every measured score, without the costs.
        preferred_scores: The measured ones of the entries' `primary_scores`.
        alerts: The distinct `ScoreInfo.alert` sentences.
        primary: Rankings on the measured primary scores, or else, without alerts, on the first.
    """

    def __init__(
        self, experiments: Sequence[ExperimentResult], unfinished: Sequence[ExperimentEntry] = ()
    ) -> None:
        self.dataset, self.data = experiments[0].entry.dataset, experiments[0].data
        self.unfinished = [entry for entry in unfinished if entry.dataset == self.dataset]
        self.experiments = experiments
        self.score_info = {name: info for e in experiments for name, info in e.score_info.items()}
        self._rankings: dict[str, ScoreRanking] = {}
        requested = dict.fromkeys(name for e in experiments for name in e.entry.primary_scores)
        self.preferred_scores = [name for name in requested if name in self.score_info]
        self.alerts = [*dict.fromkeys(i.alert for i in self.score_info.values() if i.alert)]
        names = self.preferred_scores or ([] if self.alerts else [*self.score_info][:1])
        by_output = {self.score_info[name].output: name for name in reversed(names)}
        self.primary = [self.get_ranking(name) for name in names if name in by_output.values()]
        self.experiments = self._sort_experiments(self.primary)
        self.labels = list(self.data.label_counts.get("train", ()))
        self.has_uniform_hardware = len({e.hardware for e in experiments if e.trainings}) <= 1

    def get_ranking(self, name: str) -> ScoreRanking:
        if name not in self._rankings:
            scores = {
                e.model: e.get_seed_scores(name) for e in self.experiments if name in e.scores
            }
            info = self.score_info.get(name)
            self._rankings[name] = ScoreRanking(name, info, self.experiments, scores)
        return self._rankings[name]

    def get_search_title(self, experiment: ExperimentResult) -> str:
        """Return the title of the score that the experiment's grid search optimized."""
        name = experiment.entry.search_score
        return self.score_info[name].title if name in self.score_info else f"the {name} score"

    def get_label_rankings(self, base_name: str) -> dict[str, ScoreRanking]:
        """Return the ranking on each `base_name[LABEL]` score, by label."""
        parts = ((name, *split_score_name(name)) for name in self.score_info)
        return {
            label: self.get_ranking(name)
            for name, base, label in parts
            if base == base_name and label is not None
        }

    def get_experiments(self, output: str) -> list[ExperimentResult]:
        """Return the experiments with scores of this kind of `output`, in its ranking order."""
        ordered = self._sort_experiments(r for r in self.primary if r.info.output == output)
        return [e for e in ordered if any(info.output == output for info in e.score_info.values())]

    def _sort_experiments(self, rankings: Iterable[ScoreRanking]) -> list[ExperimentResult]:
        ranked = [experiment for ranking in rankings for experiment in ranking.experiments]
        unique = {experiment.model: experiment for experiment in (*ranked, *self.experiments)}
        return sorted(unique.values(), key=lambda experiment: not experiment.trainings)


def select_hardest_labels(
    rankings: Mapping[str, ScoreRanking], count: int
) -> dict[str, ScoreRanking]:
    """Return the `count` per-label rankings with the worst mean over the models."""
    means = {label: fmean(map(r.get_signed_mean, r.scores)) for label, r in rankings.items()}
    return {label: rankings[label] for label in sorted(means, key=means.__getitem__)[:count]}


def build_leaderboards(results: RunResults) -> list[Leaderboard]:
    by_dataset: dict[str, list[ExperimentResult]] = {}
    for experiment in results.experiments:
        by_dataset.setdefault(experiment.entry.dataset, []).append(experiment)
    return [Leaderboard(experiments, results.unfinished) for experiments in by_dataset.values()]
