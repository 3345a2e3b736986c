"""The input of a report: trial records grouped by experiment."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean

from latentbench.interfaces.dataset import DataSummary
from latentbench.interfaces.metric import Score, ScoreInfo
from latentbench.stats.variance import SeedScores
from latentbench.storage import schema

OUTPUT_VERBS = {"vectors": "encode", "samples": "generate"}
"""The model method of each kind of output. Its costs are `VERB_per_second` and `VERB_cpu_ms`."""

_CHECKPOINT_PARAMETERS = ("model", "model_name", "checkpoint", "path")


@dataclass(frozen=True)
class ModelGroup:
    """The information that a model had besides the training texts."""

    pretrained: bool
    uses_labels: bool

    @property
    def symbol(self) -> str:
        return "†" * self.uses_labels + "‡" * self.pretrained


@dataclass(frozen=True)
class ExperimentResult:
    """One model on one dataset, with a record for each seed."""

    entry: schema.ExperimentEntry
    records: list[schema.TrialRecord]
    private_examples: schema.Examples | None = None
    """Excerpts from a corpus that is not public. Loaded only with `--quote`."""
    private_failures: dict[str, list[schema.StepFailure]] = field(default_factory=dict)
    """Full error messages on such a corpus, by trial ID. Loaded only with `--quote`."""

    @property
    def model(self) -> str:
        return self.entry.model

    @property
    def config(self) -> schema.TrialConfig:
        return self.records[0].config

    @property
    def data(self) -> DataSummary:
        return self.config.data

    @property
    def group(self) -> ModelGroup:
        return ModelGroup(self.config.pretrained, self.config.uses_labels)

    @property
    def checkpoint(self) -> str:
        """The weights that a pretrained model loads, unless its name already states them."""
        values = [training.resolved_model for training in self.trainings]
        values += map(self.config.parameters.get, _CHECKPOINT_PARAMETERS)
        value = next((value for value in values if isinstance(value, str)), "")
        name = value.rpartition("/")[2]
        return name if self.config.pretrained and name not in self.model else ""

    @property
    def full_name(self) -> str:
        return f"{self.model} ({self.checkpoint})" if self.checkpoint else self.model

    @property
    def workload_size(self) -> int:
        """The number of texts for which compute times are compared."""
        return self.data.document_count or self.data.sizes.get("train", 0)

    @property
    def trainings(self) -> list[schema.TrainingInfo]:
        """The training measurements of each successful trial."""
        return [record.training for record in self.records if record.ok and record.training]

    @property
    def has_single_seed(self) -> bool:
        """Whether the model is stochastic and its seed variance is unknown."""
        return len(self.trainings) == 1 and not self.config.deterministic

    @property
    def plots(self) -> schema.PlotData:
        empty = schema.PlotData()
        return next((record.plots for record in self.records if record.plots != empty), empty)

    @property
    def examples(self) -> schema.Examples:
        empty = schema.Examples()
        public = (record.examples for record in self.records if record.examples != empty)
        return self.private_examples or next(public, empty)

    @property
    def device(self) -> str:
        """The device that the model used, which can differ from the one that it was offered."""
        if not self.trainings:
            return self.config.device
        return "cuda" if any(training.machine.accelerator for training in self.trainings) else "cpu"

    @property
    def hardware(self) -> str:
        """Processor and accelerator names. Timings are comparable only if these are equal."""
        machines = (training.machine for training in self.trainings)
        names = {" with ".join(filter(None, (m.processor, m.accelerator))) for m in machines}
        return " and ".join(sorted(names))

    @cached_property
    def scores(self) -> dict[str, list[Score]]:
        """Each score and cost by name, with a value for every successful seed."""
        scores: dict[str, list[Score]] = {}
        for record in self.records:
            for name, score in self.get_trial_scores(record).items():
                scores.setdefault(name, []).append(score)
        return scores

    @cached_property
    def score_info(self) -> dict[str, ScoreInfo]:
        """Metadata of each score that a metric returned, that is, of `scores` without the costs."""
        declared = {name: info for r in self.records for name, info in r.score_info.items()}
        names = (name for record in self.records for name in self._get_metric_scores(record))
        return {name: _resolve_info(name, declared) for name in dict.fromkeys(names)}

    def get_failures(self, record: schema.TrialRecord) -> list[schema.StepFailure]:
        return record.failures and (self.private_failures.get(record.config.id) or record.failures)

    def get_trial_scores(self, record: schema.TrialRecord) -> dict[str, Score]:
        """Return the requested metrics' scores and the costs, which a score's name overrides."""
        scores = self._get_metric_scores(record)
        costs = record.training.costs if record.ok and record.training else {}
        return scores | {name: cost for name, cost in costs.items() if name not in scores}

    def get_seed_scores(self, name: str) -> SeedScores:
        return SeedScores(self.scores[name], self.config.deterministic)

    def get_mean(self, name: str) -> float | None:
        return fmean(score.value for score in self.scores[name]) if name in self.scores else None

    def get_cost(self, name: str) -> float | None:
        values = [
            training.costs[name].value for training in self.trainings if name in training.costs
        ]
        return fmean(values) if values else None

    def get_compute_seconds(self, output: str) -> float:
        """Return the CPU or device time to fit, and to produce `workload_size` outputs.

        Synchronized wall time stands for device time, and for CPU times that format 1 lacks.
        """
        verb = OUTPUT_VERBS[output]
        fit_seconds, text_ms = self.get_cost("fit_cpu_seconds"), self.get_cost(f"{verb}_cpu_ms")
        if fit_seconds is None or self.device != "cpu":
            fit_seconds = self.get_cost("fit_seconds") or 0
        if text_ms is None or self.device != "cpu":
            text_ms = 1000 / (self.get_cost(f"{verb}_per_second") or math.inf)
        return fit_seconds + self.workload_size * text_ms / 1000

    def get_flags(self, output: str | None = None) -> list[str]:
        """Return the degeneracy flags of one kind of `output`, or of all. One seed can set one."""
        return sorted({flag for kind, flag in self._flags if output in (None, kind)})

    @cached_property
    def _flags(self) -> set[tuple[str, str]]:
        flags = set[tuple[str, str]]()
        for name, info in self.score_info.items():
            if info.degeneracy_flag:
                flag, threshold = info.degeneracy_flag
                for score in self.scores[name]:
                    if (score.value - threshold) * (1 if score.higher_is_better else -1) < 0:
                        flags.add((info.output, flag))
        return flags

    def _get_metric_scores(self, record: schema.TrialRecord) -> dict[str, Score]:
        fingerprints = self.entry.metrics if record.ok and record.training else []
        return {n: s for key in fingerprints for n, s in record.metrics.get(key, {}).items()}


@dataclass(frozen=True)
class RunResults:
    """The experiments of one run directory, or of several merged ones."""

    manifest: schema.RunManifest
    experiments: list[ExperimentResult]
    unfinished: list[schema.ExperimentEntry]
    """Experiments without records: the model is not installed, or no trial has finished."""
    missing_trial_count: int
    """Number of requested trials without a record, as after an interrupted run."""
    outdated_trial_count: int = 0
    """Number of trials omitted because a later seed read another version of a dependency."""
    omitted: list[schema.ExperimentEntry] = field(default_factory=list)
    """Experiments of earlier commands whose trials are not among `experiments`."""

    @property
    def title(self) -> str:
        return self.manifest.title


def split_score_name(name: str) -> tuple[str, str | None]:
    """Split `NAME[LABEL]` into its parts. The label is None for any other name."""
    base_name, bracket, suffix = name.partition("[")
    return (base_name, suffix[:-1]) if bracket and suffix.endswith("]") else (name, None)


def _resolve_info(name: str, declared: dict[str, ScoreInfo]) -> ScoreInfo:
    """Return the metadata of a score. A per-label score inherits the title, bounds and output."""
    base_name, label = split_score_name(name)
    info = declared.get(base_name) or ScoreInfo(base_name)
    if label is not None:
        info = ScoreInfo(f"{info.title} of {label}", info.bounds, table=None, output=info.output)
    return declared.get(name, info)
