"""Scoring of stored outputs. It runs in a worker process, under the trial's limits."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from latentbench.interfaces.errors import UsageError
from latentbench.interfaces.metric import OutputKind, Score, ScoreInfo
from latentbench.metrics.thread_limits import limit_threads
from latentbench.planning.metrics import ResolvedMetric
from latentbench.planning.trials import Trial
from latentbench.registry.secrets import remove_secrets
from latentbench.registry.source_fingerprint import find_plugin_directory
from latentbench.scoring.folds import merge_fold_scores, read_metric_inputs
from latentbench.storage.outputs import read_outputs
from latentbench.storage.schema import Examples, PlotData
from latentbench.utils.file_access import FileAccesses, FileAccessRecorder


class MetricResult(NamedTuple):
    scores: dict[str, Score]
    score_info: dict[str, ScoreInfo]
    accesses: FileAccesses | None
    """None for a built-in metric."""
    plot_data: Mapping[str, Any]
    """`PlotData` fields from a built-in metric's `compute_plot_data`, which reuses its results."""


class Scorer:
    """Applies metrics to the outputs of `trial` in `directory`."""

    def __init__(self, trial: Trial, directory: Path, callbacks: object = None) -> None:
        self._dataset, self._outputs = trial.dataset, read_outputs(directory)
        self._folds = read_metric_inputs(trial, directory, self._outputs)
        self._has_plot_data = trial.has_plot_data

    def score_metric(self, metric: ResolvedMetric) -> MetricResult:
        dataset, recorder = self._dataset, None
        with limit_threads():
            if not metric.is_builtin:
                recorder = FileAccessRecorder(find_plugin_directory(metric.import_spec))
            plugin = metric.create_plugin()
            methods, folds = dataset.task.metric_methods, self._folds
            if metric.is_builtin and hasattr(plugin, "score_folds"):  # It pools the folds itself.
                methods = {"vectors": "score_folds"}
                folds = [{"vectors": [fold["vectors"] for fold in folds]}]
            results = [_call_metric(plugin, methods, fold) for fold in folds]
            describe: Any = getattr(plugin, "describe_scores", lambda _: {})
            infos = dict(describe(dataset.summary))
            if hasattr(plugin, "calibrate_scores") and "samples" in self._folds[0]:
                infos = plugin.calibrate_scores(infos, self._folds[0]["samples"])
            plot_data = {}
            if self._has_plot_data and metric.is_builtin and hasattr(plugin, "compute_plot_data"):
                plot_data = plugin.compute_plot_data(self._folds[0]["vectors"])
        scores = {name: item for result in results for name, item in result.items()}
        pooled = merge_fold_scores([{n: s for n, (_, s) in result.items()} for result in results])
        return MetricResult(
            {n: _redact_note(score, metric.secrets) for n, score in pooled.items()},
            _collect_info(scores, infos),
            recorder.get_accesses() if recorder else None,
            plot_data,
        )

    def build_report_data(self) -> tuple[PlotData, Examples]:
        with limit_threads():
            return self._dataset.task.build_report_data(self._outputs, self._dataset.corpus)


def apply_metric(
    name: str, plugin: Any, methods: Mapping[OutputKind, str], inputs: Mapping[OutputKind, object]
) -> dict[str, tuple[OutputKind, Score]]:
    """Return each score, with the kind of output that it measures, by score name.

    Raises:
        UsageError: If the metric raises, or returns anything but finite `Score`s.
    """
    try:
        return _call_metric(plugin, methods, inputs)
    except Exception as error:
        raise UsageError(f"the metric {name}: {type(error).__name__}: {error}") from error


def _call_metric(
    plugin: Any, methods: Mapping[OutputKind, str], inputs: Mapping[OutputKind, object]
) -> dict[str, tuple[OutputKind, Score]]:
    scores: dict[str, tuple[OutputKind, Score]] = {}
    for kind in (kind for kind in inputs if hasattr(plugin, methods[kind])):
        for score_name, score in getattr(plugin, methods[kind])(inputs[kind]).items():
            if not (isinstance(score, Score) and math.isfinite(score.value)):
                raise ValueError(f"{score_name} must be a Score with a finite value")
            scores[score_name] = kind, score
    return scores


def _redact_note(score: Score, secrets: Sequence[str]) -> Score:
    return replace(score, note=remove_secrets(score.note, secrets)) if secrets else score


def _collect_info(
    scores: Mapping[str, tuple[OutputKind, Score]], declared: Mapping[str, ScoreInfo]
) -> dict[str, ScoreInfo]:
    return {
        name: replace(declared.get(name) or ScoreInfo(name), output=kind)
        for name, (kind, _) in scores.items()
        if "[" not in name or name.partition("[")[0] not in scores
    }
