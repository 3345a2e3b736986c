"""The trial runner: cache decisions, concurrency and progress events."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Literal, Protocol

from latentbench.execution.executor import Executor
from latentbench.execution.preloading import SCORER_MODULES
from latentbench.execution.scheduler import Job, Slot
from latentbench.execution.trial_protocol import TrialJob
from latentbench.interfaces.errors import Failure
from latentbench.metrics.thread_limits import limit_blas_threads
from latentbench.planning.dependencies import (
    find_changed_dependencies,
    hash_parameters,
    summarize_dependencies,
)
from latentbench.planning.planner import Plan
from latentbench.planning.trials import Trial
from latentbench.registry.secrets import is_redacted, remove_secrets
from latentbench.scoring.scorer import Scorer
from latentbench.scoring.trial_scoring import (
    list_missing_metrics,
    remove_outdated_scores,
    score_trial,
)
from latentbench.storage import outputs
from latentbench.storage.json_files import read_cache, read_document, write_document
from latentbench.storage.run_directory import RunDirectory
from latentbench.storage.schema import (
    MODEL_DEPENDENCIES,
    PLOTS_STEP,
    TRAINING_STEP,
    Dependencies,
    Examples,
    ModelManifest,
    RefitData,
    StepFailure,
    TrainingInfo,
    TrialRecord,
)
from latentbench.utils import hardware
from latentbench.utils.atomic_files import atomic_write
from latentbench.utils.child_process import ChildProcess, ProcessOptions

type TrialAction = Literal["cached", "rescore", "train"]


class ProgressListener(Protocol):
    def on_plan(self, plan: Plan) -> None: ...

    def on_trials_queued(self, trial_count: int) -> None: ...

    def on_trial_start(self, trial: Trial) -> None: ...

    def on_trial_progress(
        self, trial: Trial, progress: float, metrics: dict[str, float]
    ) -> None: ...

    def on_trial_end(self, trial: Trial, record: TrialRecord, action: TrialAction) -> None: ...


@dataclass(frozen=True)
class TrialRunner:
    run_directory: RunDirectory
    executor: Executor
    listener: ProgressListener
    options: ProcessOptions
    jobs: int | None = None
    force: bool = False
    _scoring_slots: threading.Semaphore = field(
        default_factory=lambda: threading.Semaphore(hardware.get_core_count()), init=False
    )
    _saved_refit_data: set[str] = field(default_factory=set, init=False)

    def run_trials(self, trials: Sequence[Trial]) -> list[TrialRecord]:
        """Train and score what the run directory lacks, and return a record for each trial."""
        self.listener.on_trials_queued(len(trials))
        records, pending = [], []
        for trial in trials:
            action, record = self.select_action(trial)
            if record and action == "cached":
                records.append(self._serve_record(trial, record))
            else:
                pending.append((trial, action, record))
        if not pending:
            return records
        scheduler = self.executor.create_scheduler([trial for trial, *_ in pending], self.jobs)
        # Several jobs start with the slow trials, so that no core idles at the end. A single job
        # starts with the fast ones, which gives results early.
        is_parallel = scheduler.cpu_slot_count > 1
        pending.sort(key=lambda item: _estimate_duration_rank(item[0]), reverse=is_parallel)
        options = replace(self.options, is_cancelled=scheduler.cancelled.is_set)
        jobs = [
            Job(
                partial(self._run_trial, trial, action, record, options),
                needs_gpu=action == "train" and trial.model.placement.gpus > 0,
            )
            for trial, action, record in pending
        ]
        with limit_blas_threads():
            return records + scheduler.run_jobs(jobs)

    def select_action(self, trial: Trial) -> tuple[TrialAction, TrialRecord | None]:
        """Return the work that `trial` needs, and the part of its stored record that is valid."""
        directory, model = self.run_directory.get_outputs_path(trial.config.id), trial.model
        manifest = read_cache(directory / outputs.MANIFEST_FILE, ModelManifest)
        if not (manifest and (dependencies := manifest.dependencies)):
            return "train", None
        if find_changed_dependencies(dependencies, model.spec.import_spec, model.source):
            return "train", None
        needs_training = self.force or not outputs.has_intact_outputs(directory, manifest)
        record = self.run_directory.load_record(trial.config.id)
        if not (record and _matches_outputs(record, directory, dependencies)):
            return "train" if needs_training else "rescore", None
        record = remove_outdated_scores(trial, directory, record)
        is_scored = not (list_missing_metrics(trial, record) or _needs_plots(trial, record))
        return "train" if needs_training else "cached" if is_scored else "rescore", record

    def _serve_record(self, trial: Trial, record: TrialRecord) -> TrialRecord:
        """Serve a cached trial. The failures in its record belong to an earlier command."""
        self._save_refit_data(trial)
        if record.step_failures or record.config.data != trial.config.data:
            return self._save_result(trial, "cached", record, {})
        self.listener.on_trial_end(trial, record, "cached")
        return record

    def _run_trial(
        self,
        trial: Trial,
        action: TrialAction,
        stored: TrialRecord | None,
        options: ProcessOptions,
        slot: Slot,
    ) -> TrialRecord:
        self.listener.on_trial_start(trial)
        directory = self.run_directory.get_outputs_path(trial.config.id)
        try:
            if action == "train" and stored:
                record, failures = self._train_replacement(trial, stored, options, slot)
            else:
                if action == "train":
                    with atomic_write(directory) as temporary:
                        self._train_model(trial, temporary, "wb", options, slot)
                record, failures = self._score_outputs(trial, directory, stored, options)
            self._save_refit_data(trial)
        except Failure as failure:
            record = stored or TrialRecord(trial.config, failure.status)
            failures = {TRAINING_STEP: failure}
        finally:
            self.run_directory.redact_log(trial.config.id, trial.secrets)
        return self._save_result(trial, action, record, failures)

    def _train_replacement(
        self, trial: Trial, stored: TrialRecord, options: ProcessOptions, slot: Slot
    ) -> tuple[TrialRecord, dict[str, Failure]]:
        """Replace the outputs, unless that would lose one of the `stored` scores."""
        with atomic_write(self.run_directory.get_outputs_path(trial.config.id)) as directory:
            self._train_model(trial, directory, "ab", options, slot)
            record, failures = self._score_outputs(trial, directory, None, options)
            for metric in list_missing_metrics(trial, record):
                if metric.fingerprint in stored.metrics:
                    error, prefix = failures[metric.display_name], f"{metric.display_name}: "
                    raise Failure(error.status, prefix + error.cause, prefix + error.summary)
        return record, failures

    def _train_model(
        self,
        trial: Trial,
        directory: Path,
        log_mode: Literal["wb", "ab"],
        options: ProcessOptions,
        slot: Slot,
    ) -> None:
        on_progress = partial(self.listener.on_trial_progress, trial)
        with self.run_directory.open_log(trial.config.id, log_mode) as log:
            self.executor.execute_trial(TrialJob(trial, directory, log, on_progress, options, slot))
        slot.release_gpu()
        write_document(directory / outputs.MANIFEST_FILE, _create_manifest(trial, directory))

    def _save_refit_data(self, trial: Trial) -> None:
        """Write the training data of a model without `save`, if it is missing or corrupt."""
        corpus, checksum = trial.dataset.corpus, trial.config.data.checksum
        if not (trial.model.is_storable or trial.is_search or checksum in self._saved_refit_data):
            self.run_directory.save_refit_data(checksum, RefitData.from_corpus(corpus))
            self._saved_refit_data.add(checksum)

    def _score_outputs(
        self, trial: Trial, directory: Path, stored: TrialRecord | None, options: ProcessOptions
    ) -> tuple[TrialRecord, dict[str, Failure]]:
        record = stored or _create_record(trial, directory)
        options = replace(options, preloaded_modules=SCORER_MODULES)
        with self._scoring_slots, self.run_directory.open_log(trial.config.id, "ab") as log:
            start = partial(ChildProcess, partial(Scorer, trial, directory), None, log, options)
            return score_trial(trial, directory, record, start, _needs_plots(trial, stored))

    def _save_result(
        self, trial: Trial, action: TrialAction, record: TrialRecord, failures: dict[str, Failure]
    ) -> TrialRecord:
        """Save the record, and apart from it whatever may quote a corpus that is not public."""
        trial_id, is_public = trial.config.id, trial.dataset.corpus.public
        # The notes, which name the data files, can change while the checksum does not.
        record = replace(record, config=replace(record.config, data=trial.config.data))
        details, summaries = [], []
        for step, failure in failures.items():
            cause, summary = (
                remove_secrets(m, trial.secrets) for m in (failure.cause, failure.summary)
            )
            details.append(StepFailure(step, failure.status, cause))
            summaries.append(StepFailure(step, failure.status, cause if is_public else summary))
        if not is_public and record.examples != Examples():
            self.run_directory.save_examples(trial_id, record.examples)
            record = replace(record, examples=Examples())
        self.run_directory.save_error_details(trial_id, details if details != summaries else [])
        self.run_directory.save_record(record := _set_failures(record, summaries))
        self.listener.on_trial_end(trial, _set_failures(record, details), action)
        return record


def _create_record(trial: Trial, directory: Path) -> TrialRecord:
    """Return a record without scores for the outputs in `directory`."""
    training = read_document(directory / outputs.TRAINING_FILE, TrainingInfo)
    dependencies = read_document(directory / outputs.DEPENDENCIES_FILE, Dependencies)
    states = {MODEL_DEPENDENCIES: summarize_dependencies(dependencies or Dependencies())}
    return TrialRecord(trial.config, "ok", None, training, dependency_states=states)


def _matches_outputs(record: TrialRecord, directory: Path, dependencies: Dependencies) -> bool:
    """Return False for a failed record, and for an older one that an interrupted run has left."""
    training = read_cache(directory / outputs.TRAINING_FILE, TrainingInfo) or record.training
    states = summarize_dependencies(dependencies)
    has_same_states = record.dependency_states.get(MODEL_DEPENDENCIES) == states
    return record.ok and has_same_states and record.training == training


def _needs_plots(trial: Trial, record: TrialRecord | None) -> bool:
    is_missing = record is None or any(f.step == PLOTS_STEP for f in record.step_failures)
    return trial.has_plot_data and is_missing


def _set_failures(record: TrialRecord, failures: list[StepFailure]) -> TrialRecord:
    if record.ok:
        return replace(record, step_failures=failures)
    return replace(record, error_message=failures[0].message)


def _estimate_duration_rank(trial: Trial) -> tuple[bool, bool]:
    return "samples" in trial.model.outputs, bool(trial.model.spec.framework)


def _create_manifest(trial: Trial, directory: Path) -> ModelManifest:
    # A secret that is a default is omitted, so that loading the model uses the default again.
    parameters = {
        p.name: p.value
        for p in trial.model.parameters
        if p.name in trial.model.spec.overrides or not is_redacted(p.name, p.value)
    }
    return ModelManifest(
        model=trial.name,
        dataset=trial.dataset.name,
        config=trial.config,
        parameters=parameters,
        encodes="vectors" in trial.model.outputs,
        generates="samples" in trial.model.outputs,
        has_saved_state=trial.model.is_storable,
        is_search_trial=trial.is_search,
        timestamp=datetime.now(UTC).isoformat(timespec="microseconds"),
        text_column=trial.dataset.corpus.column,
        checksums=outputs.compute_checksums(directory),
        dependencies=read_document(directory / outputs.DEPENDENCIES_FILE, Dependencies),
        user_source_fingerprint=trial.model.source.user_digest,
        dataset_source=trial.dataset.source,
        parameter_checksums=hash_parameters(trial.model.parameters),
    )
