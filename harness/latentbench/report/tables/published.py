"""Comparison of the measured scores with papers' published scores and claims."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from latentbench.interfaces.metric import Score, ScoreInfo
from latentbench.report.document import DASH, Cell, Conclusion, Header, Table, TextBlock
from latentbench.report.formatting import choose_formatter, format_interval, join_names
from latentbench.report.leaderboard import Leaderboard, ScoreRanking
from latentbench.report.tables.columns import make_model_cell, make_score_cell
from latentbench.stats.hypothesis_tests import compute_mean_difference
from latentbench.storage.schema import Claim, PublishedScore

_PAPER_F_PREFIX = "paper_f_measure@"
_PAPER_F_NOTE = (
    "The paper's F@f uses the fraction retrieved, f, as recall: 2Pf / (P + f). That is close to "
    "2f for any model, so it appears only here."
)


def build_claim_blocks(
    claims: Sequence[Claim], leaderboards: Mapping[str, Leaderboard]
) -> Iterator[TextBlock]:
    """Build a block for each source. Claims are prespecified, so their tests are uncorrected."""
    for source in dict.fromkeys(claim.source for claim in claims):
        lines = []
        for claim in (claim for claim in claims if claim.source == source):
            ranking = _get_ranking(leaderboards.get(claim.dataset), claim.metric)
            outcome, evidence = _evaluate_claim(claim, ranking)
            detail = f"“{claim.text.rstrip('.')}.” Here {evidence}."
            lines.append(Conclusion(f"{outcome} on {claim.dataset}:", detail))
        yield TextBlock(f"Claims of {source}", lines)


def build_published_tables(
    published_scores: Sequence[PublishedScore], leaderboards: Mapping[str, Leaderboard]
) -> Iterator[Table]:
    """Build a table for each source."""
    headers = [Header(title, is_numeric=False) for title in ("Dataset", "Model", "Score")]
    headers += [Header("Published"), Header("Measured"), Header("Difference")]
    for source in dict.fromkeys(score.source for score in published_scores):
        scores = [score for score in published_scores if score.source == source]
        groups = [
            [_build_row(score, leaderboards.get(dataset)) for score in members]
            for dataset, members in groupby(scores, key=lambda score: score.dataset)
        ]
        notes = [_PAPER_F_NOTE] * any(s.metric.startswith(_PAPER_F_PREFIX) for s in scores)
        yield Table(f"Scores of {source}", headers, groups, notes=notes, key_count=3)


def _evaluate_claim(claim: Claim, ranking: ScoreRanking) -> tuple[str, str]:
    """Return the outcome and the evidence for it."""
    pair, title = (claim.better, claim.worse), ranking.info.title
    if missing := [model for model in pair if model not in ranking.scores]:
        return "Not tested", f"{title} was not measured for {join_names(missing)}"
    experiments = [experiment for experiment in ranking.experiments if experiment.model in pair]
    if ranking.is_cost and len({experiment.hardware for experiment in experiments}) > 1:
        return "Not tested", f"{join_names(pair)} ran on different hardware"
    better, worse = (ranking.scores[model] for model in pair)
    test = compute_mean_difference(better, worse)
    formatter = choose_formatter([better.mean, worse.mean])
    details = [f"lead {format_interval(test, formatter)}"]
    if test.p_value is not None:
        details.append("p < 0.001" if test.p_value < 0.001 else f"p = {test.p_value:.3f}")
    if models := [experiment.model for experiment in experiments if experiment.has_single_seed]:
        details.append(f"one seed of {join_names(models)}")
    details += [f"{model} is flagged, and cannot win" for model in pair if model in ranking.flags]
    winner, outcome = (claim.better, "Holds") if test.value > 0 else (claim.worse, "Reversed")
    return outcome if test.is_significant and winner not in ranking.flags else "Not shown", (
        f"{title} is {formatter(better.mean)} for {claim.better} and "
        f"{formatter(worse.mean)} for {claim.worse} ({'; '.join(details)})"
    )


def _build_row(score: PublishedScore, leaderboard: Leaderboard | None) -> list[Cell]:
    ranking = _get_ranking(leaderboard, score.metric)
    estimate = ranking.estimates.get(score.model)
    formatter = choose_formatter([score.value, estimate.value if estimate else 0])
    measured, difference = Cell(DASH), Cell(DASH)
    if estimate:
        measured = replace(make_score_cell(ranking, score.model, formatter), is_best=False)
        value = estimate.value - score.value
        difference = Cell(f"{'−' if value < 0 else '+'}{formatter(abs(value))}", value=value)
    cells = (make_model_cell(e) for e in ranking.experiments if e.model == score.model)
    keys = [Cell(score.dataset), next(cells, Cell(score.model)), Cell(ranking.info.title)]
    return [*keys, Cell(formatter(score.value), value=score.value), measured, difference]


def _get_ranking(leaderboard: Leaderboard | None, name: str) -> ScoreRanking:
    """Return the ranking on a score. The paper's F-measure is derived from the precision."""
    if leaderboard is None:
        return ScoreRanking(name, ScoreInfo(name), [], {})
    if not name.startswith(_PAPER_F_PREFIX):
        return leaderboard.get_ranking(name)
    fraction = name.removeprefix(_PAPER_F_PREFIX)
    scores = {
        model: replace(s, seeds=[_compute_paper_f(seed, float(fraction)) for seed in s.seeds])
        for model, s in leaderboard.get_ranking(f"precision@{fraction}").scores.items()
    }
    info = ScoreInfo(f"the paper's F@{fraction}", bounds=(0, 1))
    return ScoreRanking(name, info, leaderboard.experiments, scores)


def _compute_paper_f(precision: Score, fraction: float) -> Score:
    """Return the harmonic mean of precision and `fraction`, with items scaled by its derivative."""
    total = precision.value + fraction
    items = [2 * (fraction / total) ** 2 * item for item in precision.items or []]
    return replace(precision, value=2 * precision.value * fraction / total, items=items)
