"""CSV output: `results.csv`, `summary.csv` and `comparisons.csv`."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence

from latentbench.report.leaderboard import Leaderboard
from latentbench.report.results import RunResults
from latentbench.report.summary import Comparison, ScoreSummary, iter_comparisons, iter_summaries
from latentbench.utils.formatting import escape_formula, strip_control_characters

_RESULT_COLUMNS = ("dataset", "model", "seed", "status", "metric", "value", "trial", "parameters")


def render_csv_files(results: RunResults, leaderboards: Sequence[Leaderboard]) -> dict[str, str]:
    return {
        "results.csv": _render_rows(_RESULT_COLUMNS, _iter_trial_rows(results)),
        "summary.csv": _render_rows(ScoreSummary._fields, iter_summaries(leaderboards)),
        "comparisons.csv": _render_rows(Comparison._fields, iter_comparisons(leaderboards)),
    }


def _iter_trial_rows(results: RunResults) -> Iterator[Sequence[object]]:
    for experiment in results.experiments:
        for record in experiment.records:
            config, scores = record.config, experiment.get_trial_scores(record)
            key = experiment.entry.dataset, experiment.model, config.seed
            parameters = json.dumps(config.parameters, sort_keys=True, ensure_ascii=False)
            values: list[tuple[str, float | None]] = [
                (n, float(s.value)) for n, s in scores.items()
            ]
            rows = [(record.status, *value) for value in values or [("", None)]]
            rows += [(failure.status, failure.step, None) for failure in record.step_failures]
            yield from ((*key, *row, config.id, parameters) for row in rows)


def _render_rows(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    writer = csv.writer(file := io.StringIO())
    writer.writerow(columns)
    writer.writerows(map(_format_field, row) for row in rows)
    return file.getvalue()


def _format_field(value: object) -> object:
    """Remove control characters, and prevent a spreadsheet from evaluating text as a formula."""
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return value
    return escape_formula(strip_control_characters(value))
