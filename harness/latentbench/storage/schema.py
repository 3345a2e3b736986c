"""The JSON documents of a run directory.

Field names are JSON keys. Changing them after a release requires a new `FORMAT_VERSION` and a
migration.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from latentbench.interfaces.dataset import Corpus, DataSummary, Row
from latentbench.interfaces.metric import Curve as Curve
from latentbench.interfaces.metric import Score, ScoreInfo
from latentbench.interfaces.model import Similarity

FORMAT_VERSION = 2
MODEL_DEPENDENCIES = "model"
"""Key of the model in `TrialRecord.dependency_states`."""
TRAINING_STEP, PLOTS_STEP = "training", "plot data"
"""The values of `StepFailure.step` that name no metric."""

type LabelUsage = Literal["trained", "checkpoint", "unused"]


@dataclass(frozen=True)
class TrialConfig:
    """Everything that is determined before a trial starts."""

    id: str
    config_fingerprint: str
    """Fingerprint without the seed: equal for trials whose scores may be averaged."""
    model: str
    parameters: dict[str, Any]
    seed: int
    deterministic: bool
    uses_labels: bool
    """Whether the model was trained on the task's labels, scores or relevance judgments."""
    pretrained: bool
    revision: str | None
    """Version of the model's external state, such as weights on a hub."""
    dataset: str
    data: DataSummary
    source_fingerprint: str
    libraries: dict[str, str]
    device: str
    precision: str


@dataclass(frozen=True)
class MachineInfo:
    """Software, hardware and time of a trial."""

    latentbench: str
    python: str
    system: str
    processor: str
    cores: int
    memory_gb: float
    accelerator: str | None
    threads: int
    timestamp: str


@dataclass(frozen=True)
class TrainingInfo:
    """Measurements taken while a model was fitted and applied."""

    machine: MachineInfo
    label_usage: LabelUsage
    costs: dict[str, Score]
    curve: list[dict[str, float]]
    """Logged metrics. Each point also has `progress`, from 0 to 1."""
    notes: list[str]
    samples_per_label: int
    similarity: Similarity = "cosine"
    resolved_model: str | None = None
    """The pretrained model that was loaded, where the `model` parameter may be `auto`."""
    fit_concurrency: int | None = None
    """Most trials that ran at once on the same GPU, or on the CPU, during `fit`."""


@dataclass(frozen=True)
class FileDependency:
    """A module or file that a plugin read, or a directory that it listed."""

    path: str
    relative_path: str
    is_relative_to_cwd: bool
    """If false, `relative_path` starts at the plugin's directory."""
    checksum: str | None
    """None if the file did not exist."""


@dataclass(frozen=True)
class Dependencies:
    """What a plugin used at run time beyond its fingerprint. It has paths, so no record has it."""

    files: list[FileDependency] = field(default_factory=list)
    libraries: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class DatasetSource:
    """Where `export` reads a trial's dataset again."""

    plugin: str
    parameters: dict[str, Any]
    base_directory: Path


@dataclass(frozen=True)
class ModelManifest:
    """What is needed to load a trained model. It may contain paths, so it is not in the record."""

    model: str
    """Experiment name of the model. `config.model` is the plugin name."""
    dataset: str
    config: TrialConfig
    parameters: dict[str, Any]
    encodes: bool
    generates: bool
    has_saved_state: bool
    """If false, loading fits the model again on the `RefitData`."""
    is_search_trial: bool
    timestamp: str
    text_column: str | None = None
    checksums: dict[str, str] = field(default_factory=dict)
    """SHA-256 of each output file, by relative path."""
    dependencies: Dependencies | None = None
    """None in format 1."""
    user_source_fingerprint: str = ""
    parameter_checksums: dict[str, str] = field(default_factory=dict)
    """Hash of the content of each parameter that names a file or directory."""
    dataset_source: DatasetSource | None = None
    """None in format 1, and for data that was passed as a Python object."""

    def list_local_files(self) -> list[Path]:
        return [Path(file.path) for file in self.dependencies.files] if self.dependencies else []


@dataclass(frozen=True)
class ModelInfo:
    """The description of an exported model directory."""

    name: str
    plugin: str
    """A registered name, or `file.py:Class` relative to the directory."""
    parameters: dict[str, Any]
    seed: int
    precision: str
    task: str
    labels: list[str]
    text_column: str | None
    encodes: bool
    generates: bool

    @classmethod
    def from_manifest(cls, manifest: ModelManifest) -> ModelInfo:
        config = manifest.config
        return cls(
            name=manifest.model,
            plugin=config.model,
            parameters=manifest.parameters,
            seed=config.seed,
            precision=config.precision,
            task=config.data.task,
            labels=list(config.data.label_counts["train"]),
            text_column=manifest.text_column,
            encodes=manifest.encodes,
            generates=manifest.generates,
        )


@dataclass(frozen=True)
class RefitData:
    """Training data of models that do not implement `save` and `load`."""

    train: list[Any]
    """Each example as a list of its fields."""
    validation: list[Any]
    unlabelled: list[str]
    language: str
    task: str = "single-label"
    documents: list[str] = field(default_factory=list)

    @classmethod
    def from_corpus(cls, corpus: Corpus) -> RefitData:
        splits = list(corpus.train), list(corpus.validation), list(corpus.unlabelled)
        return cls(*splits, corpus.language, str(corpus.task), list(corpus.documents))


@dataclass(frozen=True)
class PlotData:
    """Figure data other than scores. Only the trial with seed 0 has it."""

    retrieval: list[dict[str, float]] = field(default_factory=list)
    """`fraction`, `precision` and `recall` at cutoffs from 1 to the corpus size."""
    tsne: dict[str, list[tuple[float, float]]] = field(default_factory=dict)
    """t-SNE positions of a fixed sample of the test texts, by label."""
    temperatures: list[dict[str, float]] = field(default_factory=list)
    """`temperature`, `conformance`, `diversity` and `perplexity`, at equal sample counts."""
    curves: list[Curve] = field(default_factory=list)
    confusions: list[tuple[str, str, int]] = field(default_factory=list)
    """True label, predicted label and count of the linear probe's most frequent test errors."""


@dataclass(frozen=True)
class Examples:
    """Text excerpts for the report. Only the trial with seed 0 has them."""

    samples: dict[str, list[str]] = field(default_factory=dict)
    """The first generated samples of each label."""
    neighbors: list[list[Row]] = field(default_factory=list)
    """Fixed test queries, each followed by its nearest training texts."""


@dataclass(frozen=True)
class StepFailure:
    """An error in one step of a trial."""

    step: str
    """A metric's name, `TRAINING_STEP` or `PLOTS_STEP`."""
    status: str
    message: str


@dataclass(frozen=True)
class ErrorDetails:
    """The full messages of a trial's failures, which may quote a corpus that is not public."""

    failures: list[StepFailure]


@dataclass(frozen=True)
class TrialRecord:
    """The result of one trial. Reports are built from records and the run manifest alone."""

    config: TrialConfig
    status: str
    """`ok`, `error`, `crashed`, `timeout`, `memory`, `unscored` or `unavailable`."""
    error_message: str | None = None
    training: TrainingInfo | None = None
    metrics: dict[str, dict[str, Score]] = field(default_factory=dict)
    """Scores by metric fingerprint and score name."""
    score_info: dict[str, ScoreInfo] = field(default_factory=dict)
    """Metadata by score name, without the `NAME[LABEL]` scores that inherit from `NAME`."""
    plots: PlotData = field(default_factory=PlotData)
    examples: Examples = field(default_factory=Examples)
    """Empty unless the corpus is public. Private examples are stored with the outputs."""
    step_failures: list[StepFailure] = field(default_factory=list)
    """Failed metrics or a failed retraining in the latest run. The record's scores are valid."""
    dependency_states: dict[str, dict[str, str]] = field(default_factory=dict)
    """By `MODEL_DEPENDENCIES` or metric fingerprint: hashes of each dependency's name and state."""

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @property
    def is_skipped(self) -> bool:
        """Whether a model that the user did not name could not be downloaded."""
        return self.status == "unavailable"

    @property
    def failures(self) -> list[StepFailure]:
        """The failure of the whole trial, or else those of its steps."""
        if self.ok:
            return self.step_failures
        return [StepFailure(TRAINING_STEP, self.status, self.error_message or "")]


@dataclass(frozen=True)
class SearchResult:
    """The validation score of one point of a parameter grid."""

    parameters: dict[str, Any]
    validation: float | None
    """None if the search trial failed."""
    selected: bool


@dataclass(frozen=True)
class ExperimentEntry:
    """One model on one dataset, under the user's names, with a trial ID for each seed."""

    dataset: str
    model: str
    trials: list[str]
    metrics: list[str]
    """Fingerprints of the requested metrics."""
    primary_scores: list[str] = field(default_factory=list)
    """Score names by preference. The first measured one of each output kind ranks the models."""
    search: list[SearchResult] = field(default_factory=list)
    install_command: str | None = None
    """Set if the model is not installed, in which case there are no trials."""
    search_score: str = "validation"
    """Name of the score that `search` optimized on the validation split."""


@dataclass(frozen=True)
class PublishedScore:
    """A score from a paper, shown beside the experiment with these names."""

    source: str
    dataset: str
    model: str
    metric: str
    value: float

    def replace_names(
        self, datasets: Mapping[str, str], models: Mapping[str, str]
    ) -> PublishedScore:
        dataset = datasets.get(self.dataset, self.dataset)
        return replace(self, dataset=dataset, model=models.get(self.model, self.model))


@dataclass(frozen=True)
class Claim:
    """A paper's assertion that one model scores better than another."""

    source: str
    text: str
    dataset: str
    metric: str
    better: str
    worse: str

    def replace_names(self, datasets: Mapping[str, str], models: Mapping[str, str]) -> Claim:
        better, worse = (models.get(name, name) for name in (self.better, self.worse))
        dataset = datasets.get(self.dataset, self.dataset)
        return replace(self, dataset=dataset, better=better, worse=worse)


@dataclass(frozen=True)
class PluginEntry:
    """A dataset or metric of a run. Paths are reduced to their last component."""

    name: str
    plugin: str
    parameters: dict[str, Any]
    fingerprint: str = ""
    """Metrics only."""


@dataclass(frozen=True)
class RunSettings:
    """What `run --reference` needs to score another model under the same conditions."""

    datasets: list[PluginEntry]
    metrics: list[PluginEntry]
    seeds: int
    folds: int | None
    rank_by: str | None
    has_search: bool
    """Whether the folds exclude the validation split of a parameter search."""


@dataclass(frozen=True)
class RunManifest:
    """The experiments that one command requested."""

    title: str
    experiments: list[ExperimentEntry]
    command: str = ""
    """Command line that repeats the run."""
    published_scores: list[PublishedScore] = field(default_factory=list)
    claims: list[Claim] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Differences between merged run directories."""
    settings: RunSettings | None = None
    """None in format 1."""
    is_copy: bool = False
    """Whether every row was copied here by `report --out`."""
    earlier_runs: list[RunManifest] = field(default_factory=list)
    """Previous commands, latest first, without the experiments that a later one includes."""
