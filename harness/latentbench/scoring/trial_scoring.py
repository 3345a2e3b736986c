"""Scoring of a trial in worker processes, so that one failing metric loses no other score."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from pathlib import Path

from latentbench.interfaces.errors import Failure
from latentbench.planning import dependencies
from latentbench.planning.metrics import ResolvedMetric
from latentbench.planning.trials import Trial
from latentbench.scoring.scorer import MetricResult, Scorer
from latentbench.storage.json_files import read_cache, write_document
from latentbench.storage.outputs import get_metric_dependencies_path
from latentbench.storage.schema import PLOTS_STEP, Dependencies, TrialRecord


def remove_outdated_scores(trial: Trial, directory: Path, record: TrialRecord) -> TrialRecord:
    """Return `record` without the scores of the metrics whose dependencies have changed."""

    def is_outdated(metric: ResolvedMetric) -> bool:
        path = get_metric_dependencies_path(directory, metric.fingerprint)
        stored = read_cache(path, Dependencies)
        return (
            stored is None
            or dependencies.summarize_dependencies(stored) != states.get(metric.fingerprint)
            or bool(
                dependencies.find_changed_dependencies(stored, metric.import_spec, metric.source)
            )
        )

    states = record.dependency_states
    outdated = {m.fingerprint for m in trial.metrics if not m.is_builtin and is_outdated(m)}
    return replace(
        record,
        metrics={key: scores for key, scores in record.metrics.items() if key not in outdated},
        dependency_states={key: state for key, state in states.items() if key not in outdated},
    )


def list_missing_metrics(trial: Trial, record: TrialRecord) -> list[ResolvedMetric]:
    return [metric for metric in trial.metrics if metric.fingerprint not in record.metrics]


def score_trial(
    trial: Trial,
    directory: Path,
    record: TrialRecord,
    start_scorer: Callable[[], AbstractContextManager[Scorer]],
    include_plots: bool,
) -> tuple[TrialRecord, dict[str, Failure]]:
    """Add the missing scores to `record`, and return it with the failures by step name.

    Built-in metrics share a process, which is replaced after a failure. Any other metric has its
    own, in which its imports and file reads are recorded.
    """
    metrics, failures = list_missing_metrics(trial, record), {}
    steps: Iterable[ResolvedMetric | None] = [
        *(metric for metric in metrics if metric.is_builtin),
        *[None] * include_plots,
        *(metric for metric in metrics if not metric.is_builtin),
    ]
    with ExitStack() as process:
        scorer = None
        for metric in steps:
            if scorer is None or (metric and not metric.is_builtin):
                process.close()
                scorer = None
            try:
                scorer = scorer or process.enter_context(start_scorer())
                if metric:
                    record = _add_scores(
                        trial, directory, record, metric, scorer.score_metric(metric)
                    )
                else:
                    plots, examples = scorer.build_report_data()
                    plots = replace(
                        plots, curves=record.plots.curves, confusions=record.plots.confusions
                    )
                    record = replace(record, plots=plots, examples=examples)
            except Failure as failure:
                failures[metric.display_name if metric else PLOTS_STEP], scorer = failure, None
    return record, failures


def _add_scores(
    trial: Trial, directory: Path, record: TrialRecord, metric: ResolvedMetric, result: MetricResult
) -> TrialRecord:
    names = {name for m in trial.metrics for name in record.metrics.get(m.fingerprint, ())}
    if duplicates := names & result.scores.keys():
        raise Failure("error", f"two metrics both return a score named {min(duplicates)}")
    states = dict(record.dependency_states)
    if result.accesses:
        stored = dependencies.collect_dependencies(
            result.accesses, metric.import_spec, metric.paths
        )
        write_document(get_metric_dependencies_path(directory, metric.fingerprint), stored)
        states[metric.fingerprint] = dependencies.summarize_dependencies(stored)
    plots = replace(record.plots, **result.plot_data)
    curves = {curve.title: curve for curve in (*record.plots.curves, *plots.curves)}
    return replace(
        record,
        plots=replace(plots, curves=list(curves.values())),
        metrics=record.metrics | {metric.fingerprint: result.scores},
        score_info=record.score_info | result.score_info,
        dependency_states=states,
    )
