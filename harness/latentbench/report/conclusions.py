"""The conclusions for a dataset: a recommendation for each purpose, and sentences."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from latentbench.report.document import Conclusion
from latentbench.report.formatting import format_cost, format_interval, join_names
from latentbench.report.leaderboard import Leaderboard, ScoreRanking
from latentbench.report.results import OUTPUT_VERBS, ExperimentResult, ModelGroup

MIN_GOOD_FRACTION = 0.9
"""A good choice has rank 1, or retains this fraction of the best model's margin over chance."""

_EQUAL_COST_RATIO, _EQUAL_COST_SECONDS = 1.25, 1.0
"""Among compute times that are this close to the lowest, the best score is selected."""


@dataclass(frozen=True)
class Recommendation:
    """The models to choose by one score, which has at least one ranked model."""

    ranking: ScoreRanking

    @property
    def purpose(self) -> str:
        return self.ranking.info.purpose or "Ranking score"

    @property
    def best(self) -> ExperimentResult:
        return self.ranking.ranked[0]

    @property
    def ties(self) -> list[ExperimentResult]:
        return [e for e in self.ranking.ranked[1:] if self.ranking.ranks[e.model] == 1]

    @cached_property
    def good_choices(self) -> list[ExperimentResult]:
        ranking, chance = self.ranking, self.ranking.info.chance
        if chance is None:
            return [self.best, *self.ties]
        min_margin = MIN_GOOD_FRACTION * ranking.get_signed_mean(self.best.model, chance)
        return [
            e
            for e in ranking.ranked
            if ranking.chance_signs[e.model] > 0
            if ranking.get_signed_mean(e.model, chance) >= min_margin or ranking.ranks[e.model] == 1
        ]

    @property
    def timed_choices(self) -> list[ExperimentResult]:
        """The good choices without those whose vectors were computed elsewhere."""
        return [e for e in self.good_choices if e.get_cost("fit_seconds") is not None]

    @cached_property
    def cheapest(self) -> ExperimentResult | None:
        """None without a timed choice, or if they ran on different processors or accelerators."""
        machines = [training.machine for e in self.timed_choices for training in e.trainings]
        accelerators = {machine.accelerator for machine in machines} - {None}
        if len({machine.processor for machine in machines}) != 1 or len(accelerators) > 1:
            return None
        seconds = [e.get_compute_seconds(self.ranking.info.output) for e in self.timed_choices]
        limit = max(_EQUAL_COST_RATIO * min(seconds), min(seconds) + _EQUAL_COST_SECONDS)
        return next(e for e, cost in zip(self.timed_choices, seconds, strict=True) if cost <= limit)


def list_recommendations(leaderboard: Leaderboard) -> list[Recommendation]:
    """Return a recommendation for each primary score, and for one score of each other purpose."""
    infos, by_purpose = leaderboard.score_info, dict[str, ScoreRanking]()
    for name in (*(r.name for r in leaderboard.primary), *leaderboard.preferred_scores, *infos):
        if infos[name].purpose or any(ranking.name == name for ranking in leaderboard.primary):
            by_purpose.setdefault(infos[name].purpose or name, leaderboard.get_ranking(name))
    rankings = sorted(by_purpose.values(), key=lambda ranking: ranking.info.output == "samples")
    # If the primary score is at chance, the leader on a score without a chance level is noise.
    outputs = {ranking.info.output for ranking in leaderboard.primary if ranking.is_at_chance}
    rankings = [r for r in rankings if r.info.chance is not None or r.info.output not in outputs]
    return [Recommendation(ranking) for ranking in rankings if ranking.ranked]


def list_chance_alerts(leaderboard: Leaderboard) -> list[Conclusion]:
    """Return a conclusion for each primary score on which no model beats chance."""
    return [
        Conclusion(
            f"No {'generator' if r.info.output == 'samples' else 'model'} beats chance on "
            f"{leaderboard.dataset}.",
            f"The best {r.info.title} is {format_interval(r.estimates[r.ranked[0].model])}, and "
            f"chance is {r.formatter(r.info.chance or 0)}.",
        )
        for r in leaderboard.primary
        if r.is_at_chance
    ]


def build_conclusions(leaderboard: Leaderboard) -> list[Conclusion]:
    """Return the sentences that follow the table of recommendations."""
    experiments = leaderboard.experiments
    conclusions = list(_compare_purposes(list_recommendations(leaderboard)))
    for ranking in leaderboard.primary:
        if ranking.ranked and not ranking.is_at_chance:
            conclusions.append(
                _describe_best(leaderboard, recommendation := Recommendation(ranking))
            )
            conclusions += _describe_cheapest(recommendation)
            conclusions += _describe_group_leaders(ranking)
        conclusions += _compare_with_baselines(ranking)
        if flagged := [
            f"{model} ({format_interval(ranking.estimates[model])}; {', '.join(flags)})"
            for model, flags in ranking.flags.items()
        ]:
            conclusions.append(Conclusion("Flagged, and not ranked:", f"{join_names(flagged)}."))
    conclusions += map(Conclusion, leaderboard.alerts)
    questions = (name for name, info in leaderboard.score_info.items() if info.question)
    conclusions += (_format_answer(leaderboard.get_ranking(name)) for name in questions)
    conclusions += _describe_unscored(leaderboard)
    if not (leaderboard.primary or conclusions):
        return [Conclusion("No metric applies to these models.")]
    if tuned := [
        f"{e.model} (for {leaderboard.get_search_title(e)})" for e in experiments if e.entry.search
    ]:
        conclusions.append(Conclusion("Tuned on validation labels:", f"{join_names(tuned)}."))
    if models := [e.model for e in experiments if e.has_single_seed]:
        is_general = len(models) > 1 and not any(e.trainings[1:] for e in experiments)
        names = "each model" if is_general else join_names(models)
        detail = f"of {names}: intervals and tests exclude seed variance."
        conclusions.append(Conclusion("There is only one seed", detail))
    return conclusions


def _format_answer(ranking: ScoreRanking) -> Conclusion:
    """Answer `ScoreInfo.question` with the ranked models that beat the chance level, if any."""
    if not ranking.ranked:
        return Conclusion(ranking.info.question, "Not shown: every model is flagged.")
    better = [model for model, sign in ranking.chance_signs.items() if sign > 0]
    values = join_names(
        f"{format_interval(ranking.estimates[model])} with {model}"
        for model in better or [ranking.ranked[0].model]
    )
    prefix = "Yes: the" if better else "No, not significantly: the best"
    return Conclusion(ranking.info.question, f"{prefix} {ranking.info.title} is {values}.")


def _describe_unscored(leaderboard: Leaderboard) -> Iterator[Conclusion]:
    """Name the models that a failure of their trials or of a metric left without a rank."""
    scored = {model for ranking in leaderboard.primary for model in ranking.scores}
    models: dict[str, list[str]] = {}
    for experiment in (e for e in leaderboard.experiments if e.model not in scored):
        if any(record.failures for record in experiment.records):
            reason = "Unavailable" if experiment.records[0].is_skipped else "Failed"
            models.setdefault(reason, []).append(experiment.model)
    for reason, names in models.items():
        yield Conclusion(f"{reason}, and not ranked:", f"{join_names(names)}.")


def _compare_purposes(recommendations: Sequence[Recommendation]) -> Iterator[Conclusion]:
    """Say whether the purposes of an encoder have different best models."""
    compared = [r for r in recommendations if r.ranking.info.output == "vectors"]
    compared = [r for r in compared if not r.ranking.is_at_chance]
    if len({recommendation.best.model for recommendation in compared}) < 2:
        return
    purposes: dict[str, list[str]] = {}
    for recommendation in compared:
        purposes.setdefault(recommendation.best.model, []).append(recommendation.purpose.lower())
    detail = "; ".join(f"{model} for {join_names(names)}" for model, names in purposes.items())
    models = (experiment.model for experiment in compared[0].ranking.ranked)
    if shared := [m for m in models if all(r.ranking.ranks.get(m) == 1 for r in compared)]:
        outcome = f"No model is significantly better than {join_names(shared, 'or')} for any."
    else:
        outcome = "No model is best or tied for all, so choose by your use."
    yield Conclusion("The uses disagree on the best model:", f"{detail}. {outcome}")


def _describe_best(leaderboard: Leaderboard, recommendation: Recommendation) -> Conclusion:
    ranking, best = recommendation.ranking, recommendation.best
    sentences = [f"with {ranking.info.title} {format_interval(ranking.estimates[best.model])}."]
    sentences += _describe_ties(recommendation)
    for name, info in best.score_info.items():
        if info.in_conclusions and info.output == ranking.info.output and name != ranking.name:
            estimate = leaderboard.get_ranking(name).estimates[best.model]
            sentences.append(f"Its {info.title} is {format_interval(estimate)}.")
    noun = "generator" if ranking.info.output == "samples" else "model"
    role = f"{'best' if ranking.ranked[1:] else 'only ranked'} {noun}"
    return Conclusion(f"The {role} is {best.full_name},", " ".join(sentences))


def _describe_ties(recommendation: Recommendation) -> Iterator[str]:
    ranking = recommendation.ranking
    best, *others = (experiment.model for experiment in ranking.ranked)
    if not others:
        return
    if ranking.ranks[best] is None:
        yield "Without seed or item variance, the differences cannot be tested."
    elif tied_models := [experiment.model for experiment in recommendation.ties]:
        labels = {m: f"{m} ({format_interval(ranking.estimates[m])})" for m in tied_models}
        tests = ranking.comparison.tests[best]
        if ties := [labels[model] for model in tied_models if not tests[model].is_significant]:
            yield f"It ties with {join_names(ties)}."
        if likely := [labels[model] for model in tied_models if tests[model].is_significant]:
            yield f"Its lead over {join_names(likely)} is likely, but needs more seeds or texts."
    elif all((best, model) in ranking.comparison.wins for model in others):
        yield f"It is significantly better than {'every other' if others[1:] else others[0]}."
    else:
        yield "No other has rank 1."


def _describe_cheapest(recommendation: Recommendation) -> Iterator[Conclusion]:
    ranking, best, cheapest = recommendation.ranking, recommendation.best, recommendation.cheapest
    if len(recommendation.timed_choices) < 2:
        return
    if cheapest is None:
        names = join_names(experiment.model for experiment in recommendation.timed_choices)
        yield Conclusion("No model is called cheapest:", f"{names} ran on different hardware.")
        return
    output, unit = ranking.info.output, "CPU" if cheapest.device == "cpu" else "device"
    detail = (
        f"it takes {format_cost(cheapest.get_compute_seconds(output))} s of {unit} time to fit "
        f"and to {OUTPUT_VERBS[output]} {cheapest.workload_size:,} texts"
    )
    if cheapest is not best and best in recommendation.timed_choices:
        detail += f", against {format_cost(best.get_compute_seconds(output))} s for {best.model}"
    if (best.model, cheapest.model) in ranking.comparison.wins:
        difference = ranking.formatter(ranking.comparison.tests[best.model][cheapest.model].value)
        detail += f". It is significantly worse, by {difference}"
    yield Conclusion(f"The cheapest good choice is {cheapest.model}:", f"{detail}.")


def _describe_group_leaders(ranking: ScoreRanking) -> Iterator[Conclusion]:
    leaders = {experiment.group: experiment for experiment in reversed(ranking.ranked)}
    descriptions = [
        f"{_describe_group(e.group, ranking)}, {e.model} ({ranking.format_mean(e.model)})"
        for e in ranking.ranked
        if leaders[e.group] is e
    ]
    if len(descriptions) > 1:
        yield Conclusion("The best of each group:", f"{'; '.join(descriptions)}.")


def _describe_group(group: ModelGroup, ranking: ScoreRanking) -> str:
    origin = "pretrained" if group.pretrained else "from scratch"
    if ranking.info.output == "samples" or (group.pretrained and not group.uses_labels):
        return origin
    return f"{origin} {'with' if group.uses_labels else 'without'} labels"


def _compare_with_baselines(ranking: ScoreRanking) -> Iterator[Conclusion]:
    """Compare the ranked models with the baseline model and with chance."""
    if ranking.is_at_chance and -1 not in ranking.chance_signs.values():
        return
    models, baseline, outcomes = [e.model for e in ranking.ranked], ranking.baseline_model, {}
    if baseline and ranking.ranks[baseline] and not ranking.is_at_chance:
        wins, others = ranking.comparison.wins, [model for model in models if model != baseline]
        signs = {m: ((m, baseline) in wins) - ((baseline, m) in wins) for m in others}
        for sign, text in ((1, "Better than"), (0, "Tied with"), (-1, "Worse than")):
            outcomes[f"{text} {baseline}"] = [model for model in others if signs[model] == sign]
    if ranking.info.chance is not None:
        for sign, text in ((0, "Not shown to beat"), (-1, "Worse than")):
            label = f"{text} chance ({ranking.formatter(ranking.info.chance)})"
            outcomes[label] = [model for model in models if ranking.chance_signs[model] == sign]
    if sentences := [
        f"{label}: {join_names(names)}." for label, names in outcomes.items() if names
    ]:
        yield Conclusion(f"Baselines for {ranking.info.title}.", " ".join(sentences))
