"""The score and cost tables of a dataset. The metrics' `ScoreInfo` defines their columns."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from latentbench.interfaces.metric import ScoreInfo
from latentbench.report import notes
from latentbench.report.document import DASH, Block, Cell, CollapsibleBlock, Header, Table
from latentbench.report.formatting import choose_formatter, format_cost, format_rate
from latentbench.report.leaderboard import Leaderboard, ScoreRanking, select_hardest_labels
from latentbench.report.results import ExperimentResult, split_score_name
from latentbench.report.tables import columns
from latentbench.report.tables.columns import Column, build_table
from latentbench.storage.schema import ExperimentEntry

_LABEL_USAGE = {"trained": "train", "checkpoint": "select", "unused": "none"}
_MAX_LABEL_COLUMNS = 6
_MAX_LABEL_ROWS = 200
_MAX_CONFUSIONS = 10
_COSTS = (
    # Name, header in the cost table, header in the summary table, formatter.
    ("fit_seconds", ("Fit", "s"), ("Fit", "s"), "{:.1f}".format),
    ("fit_cpu_seconds", ("Fit", "CPU s"), None, "{:.1f}".format),
    ("encode_per_second", ("Encode", "texts/s"), ("Enc.", "/s"), format_rate),
    ("latency_ms", ("Latency", "ms"), None, format_cost),
    ("generate_per_second", ("Generate", "texts/s"), ("Gen.", "/s"), format_rate),
    ("dimensions", ("Dimensions", ""), None, "{:,.0f}".format),
    ("model_size_mb", ("Model size", "MB"), None, format_cost),
    ("peak_memory_mb", ("Peak memory", "MB"), ("Peak", "MB"), "{:.0f}".format),
    ("peak_device_memory_mb", ("Peak GPU memory", "MB"), None, "{:.0f}".format),
)
_COST_LEGENDS = {
    "encode_per_second": "Encoding rates are texts per second, in batches.",
    "latency_ms": "Latency is the median time to encode a single text.",
    "generate_per_second": "Generation rates are samples per second.",
}
_LABEL_USAGE_HEADER = Header(
    "Labels",
    is_numeric=False,
    description="Labels says whether labels trained the model, only selected its checkpoint or "
    "parameters, or were unused.",
)


def build_summary_table(leaderboard: Leaderboard) -> Table:
    """Build the table of all experiments. Generators are ranked in their own table."""
    names = (name for name, info in leaderboard.score_info.items() if info.in_summary)
    rankings = _sort_rankings(leaderboard, {*names, *(r.name for r in leaderboard.primary)})
    table_columns = [
        *map(
            columns.make_rank_column, (r for r in leaderboard.primary if r.info.output == "vectors")
        ),
        *(_make_summary_column(leaderboard, ranking) for ranking in rankings),
        *_make_cost_columns(leaderboard, for_summary=True),
    ]
    if not all(experiment.trainings for experiment in leaderboard.experiments):
        status = columns.make_text_column("Status", _get_status)
        table_columns.insert(0, status)
    table_notes = notes.list_summary_notes(leaderboard)
    table = build_table("Summary", leaderboard.experiments, table_columns, table_notes)
    unfinished = [
        [Cell(entry.model), Cell("not installed" if entry.install_command else "did not finish")]
        for entry in leaderboard.unfinished
    ]
    return replace(table, footer=[*unfinished, *table.footer])


def build_score_tables(
    leaderboard: Leaderboard, output: str, *, main_only: bool = False
) -> Iterator[Table]:
    """Build a table for each `ScoreInfo.table` of one kind of `output`.

    With `main_only`, if the output has a primary score, build only its table and the default one.
    A table whose columns are all in the summary table is omitted.
    """
    names = (
        n for n, info in leaderboard.score_info.items() if info.output == output and info.table
    )
    tables: dict[str, list[ScoreRanking]] = {}
    for ranking in _sort_rankings(leaderboard, names):
        tables.setdefault(str(ranking.info.table), []).append(ranking)
    main_titles = [r.info.table for r in leaderboard.primary if r.info.output == output]
    summary_headers = set(build_summary_table(leaderboard).headers)
    for index, (title, rankings) in enumerate(tables.items()):
        if main_only and main_titles and title not in (*main_titles, ScoreInfo.table):
            continue
        experiments, table_notes = _select_experiments(leaderboard, rankings), []
        table_columns = [columns.make_rank_column(r) for r in rankings if r in leaderboard.primary]
        table_columns += map(columns.make_score_column, rankings)
        if index == 0:
            flags = columns.make_text_column("Flags", lambda e: ", ".join(e.get_flags(output)))
            table_columns.append(flags)
        if index == 0 and output == "samples":
            counts = sorted({t.samples_per_label for e in experiments for t in e.trainings})
            sample_count = " or ".join(f"{count:,}" for count in counts)
            table_notes.append(f"{sample_count} samples per label, at temperature 1.")
        table = build_table(title, experiments, table_columns, table_notes)
        if table_notes or not summary_headers.issuperset(table.headers):
            yield table


def build_label_blocks(leaderboard: Leaderboard, output: str) -> Iterator[Block]:
    """Build a table for each score with per-label values, collapsed unless it is a conclusion."""
    infos = leaderboard.score_info
    parts = (split_score_name(name) for name, info in infos.items() if info.output == output)
    for name in dict.fromkeys(name for name, label in parts if label is not None):
        ranking = leaderboard.get_ranking(name)
        title = f"Per-label {ranking.info.title}"
        table = _build_label_table(leaderboard, leaderboard.get_label_rankings(name))
        if ranking in leaderboard.primary or ranking.info.in_conclusions:
            yield replace(table, title=title)
        else:
            yield CollapsibleBlock(title, [table])


def build_cost_table(leaderboard: Leaderboard) -> Table:
    is_uniform = leaderboard.has_uniform_hardware
    table_columns = [
        columns.make_text_column("Hardware", lambda e: "" if is_uniform else e.hardware),
        columns.make_text_column("Device", lambda e: f"{e.device}, {e.config.precision}"),
        Column(_LABEL_USAGE_HEADER, _make_label_usage_cell),
        Column(Header("Seeds"), lambda e: Cell(str(count := len(e.trainings)), value=count)),
        *_make_cost_columns(leaderboard, for_summary=False),
    ]
    return build_table("Cost", [e for e in leaderboard.experiments if e.trainings], table_columns)


def build_confusion_blocks(leaderboard: Leaderboard) -> Iterator[Block]:
    """Build a table of each model's most frequent errors. All but the first are collapsed."""
    headers = [Header(title, is_numeric=False) for title in ("True label", "Predicted label")]
    tables = []
    for experiment in (e for e in leaderboard.experiments if e.plots.confusions):
        confusions = experiment.plots.confusions[:_MAX_CONFUSIONS]
        rows = [[Cell(a), Cell(b), Cell(f"{count:,}", value=count)] for a, b, count in confusions]
        title = f"Most confused labels of {experiment.model}"
        tables.append(Table(title, [*headers, Header("Test texts")], [rows], key_count=2))
    yield from tables[:1]
    if tables[1:]:
        yield CollapsibleBlock("Most confused labels of the other models", tables[1:])


def build_search_table(entry: ExperimentEntry, score_title: str) -> Table:
    """Build the table of a grid search, with a column for each parameter that varies."""
    keys = list(dict.fromkeys(key for result in entry.search for key in result.parameters))
    keys = [k for k in keys if len({repr(r.parameters.get(k)) for r in entry.search}) > 1] or keys
    formatter, rows = choose_formatter(result.validation or 0 for result in entry.search), []
    for result in entry.search:
        values = (result.parameters.get(key, DASH) for key in keys)
        row = [Cell(str(v), value=float(v) if isinstance(v, int | float) else None) for v in values]
        text = "failed" if result.validation is None else formatter(result.validation)
        row.append(Cell(text, is_best=result.selected, value=result.validation))
        rows.append([*row, Cell("selected" if result.selected else "")])
    headers = [Header(key, is_numeric=False) for key in keys]
    headers += [Header("Validation"), Header("Choice", is_numeric=False)]
    note = f"Tuned on validation labels, for {score_title}. Only the selected candidate was tested."
    return Table(f"Grid search for {entry.model}", headers, [rows], notes=[note], key_count=0)


def _sort_rankings(leaderboard: Leaderboard, names: Iterable[str]) -> list[ScoreRanking]:
    """Return the named rankings in column order: by output kind, primary first, then by header."""

    def get_sort_key(ranking: ScoreRanking) -> tuple[object, ...]:
        info, is_secondary = ranking.info, ranking not in leaderboard.primary
        is_other_table = all(r.info.table != info.table for r in leaderboard.primary)
        return (
            info.output == "samples",
            is_secondary,
            is_other_table,
            info.header or (info.title, ""),
        )

    return sorted(map(leaderboard.get_ranking, names), key=get_sort_key)


def _select_experiments(
    leaderboard: Leaderboard, rankings: list[ScoreRanking]
) -> list[ExperimentResult]:
    experiments = leaderboard.get_experiments(rankings[0].info.output)
    return [e for e in experiments if any(e.model in ranking.scores for ranking in rankings)]


def _build_label_table(leaderboard: Leaderboard, rankings: dict[str, ScoreRanking]) -> Table:
    """Build a table with a column per label or, for many labels, a row per label."""
    experiments = _select_experiments(leaderboard, list(rankings.values()))
    if len(rankings) <= _MAX_LABEL_COLUMNS:
        label_columns = [columns.make_score_column(r, Header(k)) for k, r in rankings.items()]
        return build_table("", experiments, label_columns)
    table_notes = []
    if (count := len(rankings)) > _MAX_LABEL_ROWS:
        rankings = select_hardest_labels(rankings, _MAX_LABEL_ROWS)
        table_notes.append(f"The {_MAX_LABEL_ROWS} hardest labels of {count:,}. See summary.csv.")
    headers = [Header("Label", is_numeric=False), *(Header(e.model) for e in experiments)]
    rows = [
        [Cell(label), *(columns.make_score_cell(ranking, e.model) for e in experiments)]
        for label, ranking in rankings.items()
    ]
    table_notes += notes.list_score_notes(experiments, (r.name for r in rankings.values()))
    return Table("", headers, [rows], notes=table_notes)


def _get_status(experiment: ExperimentResult) -> str:
    if experiment.trainings:
        return "ok"
    return "unavailable" if experiment.records[0].is_skipped else "failed"


def _make_label_usage_cell(experiment: ExperimentResult) -> Cell:
    usage = experiment.trainings[0].label_usage
    return Cell(
        _LABEL_USAGE["checkpoint" if usage == "unused" and experiment.entry.search else usage]
    )


def _make_cost_columns(leaderboard: Leaderboard, *, for_summary: bool) -> Iterator[Column]:
    for name, full_header, short_header, formatter in _COSTS:
        if lines := short_header if for_summary else full_header:
            header = Header(
                *lines,
                is_sortable=leaderboard.has_uniform_hardware,
                description=_COST_LEGENDS.get(name, ""),
                is_optional=for_summary,
            )
            yield columns.make_cost_column(name, header, formatter)


def _make_summary_column(leaderboard: Leaderboard, ranking: ScoreRanking) -> Column:
    """Make a score column. A per-label sample score shows both labels' values, or their range."""
    column = columns.make_score_column(ranking)
    if ranking.info.output != "samples" or not (
        labels := leaderboard.get_label_rankings(ranking.name)
    ):
        return column

    def make_cell(experiment: ExperimentResult) -> Cell:
        model = experiment.model
        means = [r.scores[model].mean for r in labels.values() if model in r.scores]
        text = " ".join(f"{mean:.2f}" for mean in means) or DASH
        if len(means) > 2:
            text = f"{min(means):.2f}–{max(means):.2f}"
        return Cell("!" * (model in ranking.flags) + text, value=experiment.get_mean(ranking.name))

    short = [label if len(label) <= 4 else f"{label[:3]}." for label in labels]
    pair = " ".join(f"{label:>4}" for label in short) if len(set(short)) == 2 else "by label"
    header = replace(column.header, subtitle="min–max" if len(labels) > 2 else pair)
    chance = ranking.info.chance
    return Column(header, make_cell, DASH if chance is None else f"{chance:.2f}")
