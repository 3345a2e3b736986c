"""Columns of the tables that have one row per experiment."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from latentbench.report import notes
from latentbench.report.document import DASH, Cell, Header, Table
from latentbench.report.formatting import Formatter, format_offsets
from latentbench.report.leaderboard import ScoreRanking
from latentbench.report.results import ExperimentResult

_RANK_LEGEND = (
    "Rank is one plus the number of models that are significantly better on the table's first "
    "score, by paired tests at the 5% level after Holm's correction."
)


@dataclass(frozen=True)
class Column:
    header: Header
    make_cell: Callable[[ExperimentResult], Cell]
    chance: str = ""
    score_name: str = ""


def build_table(
    title: str,
    experiments: Sequence[ExperimentResult],
    columns: Sequence[Column],
    table_notes: Sequence[str] = (),
) -> Table:
    """Build a table without the empty columns, and with the chance levels in its footer."""
    columns = [
        c for c in columns if any(c.make_cell(e).text not in (DASH, "") for e in experiments)
    ]
    rows = [[make_model_cell(e), *(column.make_cell(e) for column in columns)] for e in experiments]
    footer = []
    if any(column.chance not in (DASH, "") for column in columns):
        footer = [[Cell("(chance)"), *(Cell(column.chance) for column in columns)]]
    headers = [Header("Model", is_numeric=False), *(column.header for column in columns)]
    score_notes = notes.list_score_notes(experiments, (column.score_name for column in columns))
    return Table(title, headers, [rows], footer, [*table_notes, *score_notes])


def make_model_cell(experiment: ExperimentResult) -> Cell:
    name, symbol = experiment.model, experiment.group.symbol
    return Cell(name, symbol=symbol, model=name, detail=experiment.checkpoint)


def make_score_cell(ranking: ScoreRanking, model: str, formatter: Formatter | None = None) -> Cell:
    if (estimate := ranking.estimates.get(model)) is None:
        return Cell(DASH)
    formatter, is_best = formatter or ranking.formatter, model in ranking.best_models
    interval = format_offsets(estimate, formatter)
    return Cell(formatter(estimate.value), interval, is_best, value=estimate.value)


def make_text_column(title: str, get_text: Callable[[ExperimentResult], str]) -> Column:
    return Column(Header(title, is_numeric=False), lambda experiment: Cell(get_text(experiment)))


def make_score_column(ranking: ScoreRanking, header: Header | None = None) -> Column:
    info = ranking.info
    chance = DASH if info.chance is None else ranking.formatter(info.chance)
    header = replace(
        header or Header(*info.header or (info.title, "")), description=info.description
    )
    return Column(header, lambda e: make_score_cell(ranking, e.model), chance, ranking.name)


def make_rank_column(ranking: ScoreRanking) -> Column:
    def make_cell(experiment: ExperimentResult) -> Cell:
        if rank := ranking.ranks.get(experiment.model):
            return Cell(str(rank), value=rank)
        return Cell("!" if experiment.model in ranking.flags else DASH)

    return Column(Header("Rank", description=_RANK_LEGEND), make_cell)


def make_cost_column(name: str, header: Header, formatter: Formatter) -> Column:
    def make_cell(experiment: ExperimentResult) -> Cell:
        mean = experiment.get_cost(name)
        return Cell(DASH) if mean is None else Cell(formatter(mean), value=mean)

    return Column(header, make_cell)
