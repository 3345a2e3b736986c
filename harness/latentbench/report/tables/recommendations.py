"""The tables that open a report: the models to choose, and models against datasets."""

from collections.abc import Sequence
from dataclasses import replace

from latentbench.report import notes
from latentbench.report.conclusions import MIN_GOOD_FRACTION, Recommendation, list_recommendations
from latentbench.report.document import DASH, Cell, Header, Table
from latentbench.report.leaderboard import Leaderboard, ScoreRanking
from latentbench.report.results import ExperimentResult
from latentbench.report.tables import columns

_MAX_LISTED_TIES = 3
_CHEAPEST_LEGEND = (
    f"A good choice ties with the best model or retains {MIN_GOOD_FRACTION:.0%} of its margin over "
    "chance. The cheapest takes the least CPU or device time to fit and to process as many texts "
    "as it was fitted on."
)
_TIES_LEGEND = "A tie means that the evidence is insufficient, not that the models are equal."


def build_recommendation_table(leaderboard: Leaderboard, title: str = "") -> Table:
    """Build a row for each purpose. With a single ranked model there are no alternatives."""
    recommendations = list_recommendations(leaderboard)
    headers = [
        Header(title, is_numeric=False, is_sortable=False, description=description)
        for title, description in (
            *((title, "") for title in ("Use", "Best model", "Score")),
            ("Ties", _TIES_LEGEND),
            ("Cheapest good choice", _CHEAPEST_LEGEND),
        )
    ]
    count = len(headers) if any(r.ranking.ranked[1:] for r in recommendations) else 3
    rows = [_build_row(recommendation)[:count] for recommendation in recommendations]
    shown = (r for r in recommendations if not r.ranking.is_at_chance)
    table_notes = notes.describe_groups(
        e for r in shown for e in (r.best, *r.ties, r.cheapest) if e
    )
    return Table(title, headers[:count], [rows], notes=table_notes, is_textual=True)


def build_dataset_matrix(leaderboards: Sequence[Leaderboard]) -> Table:
    """Build a table with a row for each model, and a column for each dataset and primary score."""
    panels = [(lb.dataset, ranking) for lb in leaderboards for ranking in lb.primary]
    experiments = [*{e.model: e for _, ranking in panels for e in ranking.experiments}.values()]
    table_columns = [_make_dataset_column(dataset, ranking) for dataset, ranking in panels]
    table_notes = notes.describe_groups(experiments)
    return columns.build_table("Models against datasets", experiments, table_columns, table_notes)


def _make_dataset_column(dataset: str, ranking: ScoreRanking) -> columns.Column:
    def make_cell(experiment: ExperimentResult) -> Cell:
        cell = columns.make_score_cell(ranking, experiment.model)
        return replace(cell, text="!" * (experiment.model in ranking.flags) + cell.text)

    column = columns.make_score_column(ranking, Header(dataset, ranking.info.title))
    return columns.Column(column.header, make_cell, column.chance)


def _build_row(recommendation: Recommendation) -> list[Cell]:
    ranking, best, cheapest = recommendation.ranking, recommendation.best, recommendation.cheapest
    score = columns.make_score_cell(ranking, best.model)
    use, score = (
        Cell(recommendation.purpose),
        replace(score, is_best=False, detail=ranking.info.title),
    )
    if ranking.is_at_chance:
        return [use, Cell("none beats chance"), score, Cell(DASH), Cell(DASH)]
    names = [experiment.model + experiment.group.symbol for experiment in recommendation.ties]
    ties = ", ".join(names[:_MAX_LISTED_TIES]) or "none"
    if hidden_count := len(names[_MAX_LISTED_TIES:]):
        ties += f" and {hidden_count} more"
    cheapest_cell = Cell("not comparable")
    if cheapest:
        detail = "" if cheapest is best else f"scores {ranking.format_mean(cheapest.model)}"
        cheapest_cell = replace(columns.make_model_cell(cheapest), detail=detail)
    ties_cell = Cell(ties if ranking.ranks[best.model] else "not testable")
    return [use, columns.make_model_cell(best), score, ties_cell, cheapest_cell]
