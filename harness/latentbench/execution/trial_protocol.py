"""The trial protocol: which model methods are called, in which order, and what is measured."""

import json
import platform
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import IO, NamedTuple

from latentbench.execution.scheduler import Slot
from latentbench.execution.worker import Worker, WorkerStats
from latentbench.execution.worker_client import ProgressCallback, ValidationCallbacks, start_worker
from latentbench.interfaces.errors import Failure, UsageError
from latentbench.interfaces.hooks import PROJECT
from latentbench.interfaces.metric import Score
from latentbench.interfaces.model import Request
from latentbench.planning.dependencies import collect_dependencies
from latentbench.planning.trials import Trial
from latentbench.registry.source_fingerprint import fingerprint_source
from latentbench.storage import outputs
from latentbench.storage.json_files import write_document
from latentbench.storage.schema import LabelUsage, MachineInfo, TrainingInfo
from latentbench.storage.vectors import append_labels
from latentbench.tasks.base import EncoderInput
from latentbench.utils import hardware
from latentbench.utils.child_process import THREAD_COUNT, ProcessOptions
from latentbench.utils.file_access import FileAccesses

_WARM_UP_SAMPLE_COUNT = 32
_SWEEP_TEMPERATURES = (0.5, 0.75, 1.0, 1.25)
_SWEEP_DIVISOR = 5
_LATENCY_TEXT_COUNT = 21


class TrialJob(NamedTuple):
    trial: Trial
    output_directory: Path
    log: IO[bytes]
    on_progress: ProgressCallback
    options: ProcessOptions
    slot: Slot


def execute_trial(job: TrialJob) -> None:
    """Run the trial in a worker and write its outputs. Raises `Failure`."""
    trial, directory, log, on_progress, options, slot = job
    _check_source_unchanged(trial)

    def report_progress(fold_index: int, progress: float, metrics: dict[str, float]) -> None:
        on_progress((fold_index + progress) / len(trial.folds), metrics)

    accesses = FileAccesses()
    for fold_index, corpus in enumerate(trial.folds):
        callbacks = ValidationCallbacks(corpus, partial(report_progress, fold_index))
        slot.start_fit()
        with start_worker(trial.model, trial.config.seed, callbacks, log, options) as worker:
            run_trial_protocol(trial, worker, directory.absolute(), slot, fold_index)
            fold_accesses, parameter_paths = worker.get_file_accesses()
        accesses |= fold_accesses
    _check_source_unchanged(trial)
    excluded_paths = [*parameter_paths, directory.absolute(), directory.resolve()]
    dependencies = collect_dependencies(accesses, trial.model.spec.import_spec, excluded_paths)
    write_document(directory / outputs.DEPENDENCIES_FILE, dependencies)


def run_trial_protocol(
    trial: Trial, worker: Worker, directory: Path, slot: Slot, fold_index: int = 0
) -> None:
    """Fit and apply the model on one fold. Folds after the first produce only vectors.

    The worker receives test texts only after `fit` and `save`, and never their targets.
    """
    model, task, corpus = trial.model, trial.dataset.task, trial.folds[fold_index]
    directory = outputs.get_fold_directory(directory, fold_index)
    _prepare_resources(worker, corpus.language, model.spec.is_optional)
    worker.fit(task.get_training_data(corpus, trial.config.uses_labels))
    (directory / outputs.MODEL_DIRECTORY).mkdir(parents=True)
    costs: dict[str, float | None] = {}
    if model.is_storable and not (trial.is_search or fold_index):
        worker.save(directory / outputs.MODEL_DIRECTORY)
        paths = (path for path in directory.rglob("*") if path.is_file())
        costs["model_size_mb"] = sum(path.stat().st_size for path in paths) / 2**20
    slot.start_measurement()
    inputs = task.get_encoder_inputs(corpus) if "vectors" in model.outputs else {}
    text_counts, labels, samples_per_label = {}, list(trial.config.data.label_counts["train"]), 0
    if inputs:
        costs["dimensions"] = _write_vectors(inputs, worker, directory)
        text_counts["encode"] = len([*inputs.values()][-1].texts)
    if "samples" in model.outputs and "samples" in task.metric_methods and not fold_index:
        samples_per_label = min(1000, max(100, 10_000 // len(labels)))
        text_counts["generate"] = samples_per_label * len(labels)
        worker.generate([Request(labels[0], _WARM_UP_SAMPLE_COUNT)])
        samples = worker.generate(_create_requests(labels, samples_per_label, trial.config.seed))
        (directory / outputs.SAMPLES_FILE).write_text(json.dumps(samples, indent=1))
    if inputs and not (trial.is_search or fold_index):
        queries = next((i for i in inputs.values() if i.role == "queries"), [*inputs.values()][-1])
        seconds = worker.measure_latency(queries.texts[:_LATENCY_TEXT_COUNT], queries.role)
        costs["latency_ms"] = 1000 * seconds
    stats = worker.get_stats()
    usage: LabelUsage = "checkpoint" if stats.has_validated else "unused"
    training = TrainingInfo(
        machine=_describe_machine(stats.accelerator),
        label_usage="trained" if trial.config.uses_labels else usage,
        costs=_compute_costs(stats, costs, text_counts),
        curve=stats.curve,
        notes=stats.notes,
        samples_per_label=samples_per_label,
        resolved_model=stats.resolved_model,
        fit_concurrency=slot.fit_concurrency,
        similarity=worker.get_similarity() if any(i.role for i in inputs.values()) else "cosine",
    )
    write_document(directory / outputs.TRAINING_FILE, training)
    if samples_per_label and trial.has_plot_data:
        sweep = _sample_temperatures(worker, labels, samples_per_label // _SWEEP_DIVISOR)
        (directory / outputs.SWEEP_FILE).write_text(json.dumps(sweep, indent=1))


def _prepare_resources(worker: Worker, language: str, is_optional: bool) -> None:
    try:
        worker.prepare_resources(language)
    except Failure as failure:
        if is_optional and failure.status == "error":
            raise Failure("unavailable", failure.cause) from None
        raise


def _check_source_unchanged(trial: Trial) -> None:
    """Raise `Failure` if the source fingerprint differs from the one in the trial ID."""
    try:
        source = fingerprint_source(trial.model.spec.import_spec)
    except UsageError, OSError:
        source = None
    if source != trial.model.source:
        raise Failure("error", "the model's source changed during the run; run it again")


def _write_vectors(inputs: Mapping[str, EncoderInput], worker: Worker, directory: Path) -> int:
    """Encode each of the task's inputs, and return the dimension count."""
    dimensions = {}
    for name, (texts, labels, role) in inputs.items():
        dimensions[name] = worker.encode_to_file(texts, role, directory / f"{name}.npz")
        if labels:
            append_labels(directory / f"{name}.npz", labels)
    if len(set(dimensions.values())) > 1:
        raise Failure("error", f"all vectors must have the same dimensions, got {dimensions}")
    return dimensions[name]


def _create_requests(
    labels: Sequence[str], count: int, seed: int, temperature: float = 1.0
) -> list[Request]:
    first_seed = seed * len(labels)
    return [Request(label, count, temperature, first_seed + i) for i, label in enumerate(labels)]


def _sample_temperatures(
    worker: Worker, labels: Sequence[str], count: int
) -> dict[str, outputs.Samples]:
    try:
        requests = {str(t): _create_requests(labels, count, 0, t) for t in _SWEEP_TEMPERATURES}
        return {temperature: worker.generate(batch) for temperature, batch in requests.items()}
    except Failure as failure:
        if failure.status != "error":
            raise
        return {}  # A model that rejects other temperatures is only omitted from one figure.


def _compute_costs(
    stats: WorkerStats, usage: dict[str, float | None], text_counts: dict[str, int]
) -> dict[str, Score]:
    if stats.has_external_compute:
        dimensions = usage.get("dimensions")
        return {"dimensions": Score(dimensions, higher_is_better=False)} if dimensions else {}
    usage = usage | {
        "fit_seconds": stats.seconds["fit"],
        "fit_cpu_seconds": stats.cpu_seconds["fit"],
        "peak_memory_mb": stats.peak_memory_mb,
        "peak_device_memory_mb": stats.peak_device_memory_mb,
    }
    usage |= {f"{m}_cpu_ms": 1000 * stats.cpu_seconds[m] / n for m, n in text_counts.items()}
    costs = {name: Score(v, higher_is_better=False) for name, v in usage.items() if v is not None}
    return costs | {f"{m}_per_second": Score(n / stats.seconds[m]) for m, n in text_counts.items()}


def _describe_machine(accelerator: str | None) -> MachineInfo:
    return MachineInfo(
        latentbench=version(PROJECT),
        python=platform.python_version(),
        system=f"{platform.system()} {platform.machine()}",
        processor=hardware.get_processor_name(),
        cores=hardware.get_core_count(),
        memory_gb=hardware.get_memory_gb(),
        accelerator=accelerator,
        threads=THREAD_COUNT,
        timestamp=datetime.now(UTC).isoformat(timespec="seconds"),
    )
