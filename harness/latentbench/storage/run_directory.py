"""The run directory, which is both the result store and the cache. It is relocatable."""

import logging
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Literal

from filelock import FileLock, Timeout

from latentbench.interfaces.errors import UsageError
from latentbench.registry.display_names import normalize_name
from latentbench.registry.secrets import remove_secrets
from latentbench.storage.json_files import (
    CorruptFileError,
    read_cache,
    read_document,
    write_document,
)
from latentbench.storage.outputs import MANIFEST_FILE
from latentbench.storage.schema import (
    ErrorDetails,
    Examples,
    ExperimentEntry,
    ModelManifest,
    RefitData,
    RunManifest,
    StepFailure,
    TrialRecord,
)
from latentbench.utils.atomic_files import TEMPORARY_PREFIX

_CSV_NAMES = ("results.csv", "summary.csv", "comparisons.csv")
_REPORT_NAMES = ("report.html", "report.md", "tables.tex", *_CSV_NAMES, "figures")
_SUBDIRECTORIES = ("records", "outputs", "logs", "metadata_cache", "refit_data")
_RESERVED_NAMES = ("run.json", *_REPORT_NAMES, *_SUBDIRECTORIES)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunDirectory:
    """The `load_*` methods return None for a missing file, and with a warning for a corrupt one."""

    path: Path

    @contextmanager
    def acquire_lock(self, title: str) -> Iterator[None]:
        """Acquire the write lock, initialize the directory and delete stale temporary files."""
        self._check_not_foreign()
        lock = FileLock(self.path / ".latentbench.lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            logger.warning("Another run is using %s. Waiting for it to end.", self.path)
            lock.acquire()
        except OSError as error:
            raise UsageError(f"Cannot write to {self.path}: {error.strerror}.") from None
        try:
            if self.load_manifest() is None:
                self.save_manifest(RunManifest(title, []))
            for subdirectory in (".", *_SUBDIRECTORIES):
                for stale_path in (self.path / subdirectory).glob(f"{TEMPORARY_PREFIX}*"):
                    shutil.rmtree(stale_path, ignore_errors=True)
            yield
        finally:
            lock.release()

    def load_manifest(self) -> RunManifest | None:
        return _load_document(self.path / "run.json", RunManifest)

    def save_manifest(self, manifest: RunManifest) -> None:
        write_document(self.path / "run.json", manifest)

    def add_run(self, manifest: RunManifest) -> None:
        """Save `manifest` as the latest run, and keep the other experiments as earlier runs."""
        entries, earlier_runs = list(manifest.experiments), []
        for run in self.load_runs():
            finished = (e for e in run.experiments if any(map(self.has_record, e.trials)))
            if kept := [e for e in finished if not any(_contains_entry(new, e) for new in entries)]:
                earlier_runs.append(replace(run, experiments=kept))
                entries += kept
        self.save_manifest(replace(manifest, earlier_runs=earlier_runs))

    def load_runs(self) -> list[RunManifest]:
        """Return the latest run, the earlier runs, and a run of the trials that neither lists."""
        if (latest := self.load_manifest()) is None:
            return []
        runs = [replace(latest, earlier_runs=[]), *latest.earlier_runs]
        unlisted = self._find_unlisted_experiments([e for run in runs for e in run.experiments])
        return [*runs, RunManifest(latest.title, unlisted)] if unlisted else runs

    def has_record(self, trial_id: str) -> bool:
        return self._get_path("records", trial_id, ".json").is_file()

    def load_record(self, trial_id: str) -> TrialRecord | None:
        return _load_document(self._get_path("records", trial_id, ".json"), TrialRecord)

    def save_record(self, record: TrialRecord) -> None:
        write_document(self._get_path("records", record.config.id, ".json"), record)

    def load_examples(self, trial_id: str) -> Examples | None:
        """Load the excerpts of a private corpus, which records do not contain."""
        return _load_document(self.get_outputs_path(trial_id) / "examples.json", Examples)

    def save_examples(self, trial_id: str, examples: Examples) -> None:
        write_document(self.get_outputs_path(trial_id) / "examples.json", examples)

    def load_model_manifests(self) -> list[ModelManifest]:
        """Load the manifest of every trained model, of any run."""
        paths = sorted(self.path.glob("outputs/[0-9a-f]*"))
        return [m for path in paths if (m := _load_document(path / MANIFEST_FILE, ModelManifest))]

    def load_refit_data(self, checksum: str) -> RefitData | None:
        return _load_document(self._get_path("refit_data", checksum, ".json"), RefitData)

    def save_refit_data(self, checksum: str, data: RefitData) -> None:
        if self.load_refit_data(checksum) is None:
            write_document(self._get_path("refit_data", checksum, ".json"), data)

    def open_log(self, trial_id: str, mode: Literal["wb", "ab"]) -> IO[bytes]:
        (self.path / "logs").mkdir(exist_ok=True)
        return self._get_path("logs", trial_id, ".log").open(mode, buffering=0)

    def redact_log(self, trial_id: str, secrets: Sequence[str]) -> None:
        if secrets and (path := self._get_path("logs", trial_id, ".log")).exists():
            text = remove_secrets(path.read_bytes().decode(errors="replace"), secrets)
            path.write_text(text, encoding="utf-8")

    def load_error_details(self, trial_id: str) -> list[StepFailure]:
        """Load the full error messages, which the record of a private corpus does not contain."""
        details = _load_document(self._get_path("logs", trial_id, ".errors.json"), ErrorDetails)
        return details.failures if details else []

    def save_error_details(self, trial_id: str, failures: list[StepFailure]) -> None:
        path = self._get_path("logs", trial_id, ".errors.json")
        if failures:
            write_document(path, ErrorDetails(failures))
        else:
            path.unlink(missing_ok=True)

    def get_outputs_path(self, trial_id: str) -> Path:
        return self._get_path("outputs", trial_id)

    def get_metadata_cache_path(self, key: str) -> Path:
        return self._get_path("metadata_cache", key, ".json")

    def _find_unlisted_experiments(
        self, listed: Sequence[ExperimentEntry]
    ) -> list[ExperimentEntry]:
        """Rebuild entries from the outputs, since format 1 lists only the latest command's."""
        listed_ids = {trial for entry in listed for trial in entry.trials}
        primary_scores = listed[0].primary_scores if listed else []
        entries: dict[str, ExperimentEntry] = {}
        paths = (p for p in self.path.glob("outputs/[0-9a-f]*") if p.name not in listed_ids)
        manifests = filter(None, (read_cache(p / MANIFEST_FILE, ModelManifest) for p in paths))
        for manifest in sorted(manifests, key=lambda manifest: manifest.timestamp, reverse=True):
            if not manifest.is_search_trial and (record := self.load_record(manifest.config.id)):
                dataset, model = map(normalize_name, (manifest.dataset, manifest.model))
                entry = ExperimentEntry(dataset, model, [], list(record.metrics), primary_scores)
                key = manifest.config.config_fingerprint
                entries.setdefault(key, entry).trials.append(manifest.config.id)
        return list(entries.values())

    def _check_not_foreign(self) -> None:
        """Raise `UsageError` if writing here would overwrite a file of another program."""
        existing = [name for name in _RESERVED_NAMES if (self.path / name).exists()]
        records = (read_cache(path, TrialRecord) for path in self.path.glob("records/*.json"))
        if existing and self.load_manifest() is None and not any(records):
            raise UsageError(
                f"{self.path} is not a run directory, and its {existing[0]} would be overwritten. "
                "Choose another --out."
            )

    def _get_path(self, subdirectory: str, key: str, suffix: str = "") -> Path:
        if not re.fullmatch("[0-9a-f]+", key):
            raise UsageError(f"{self.path} is corrupt: {key!r} is not a trial ID.")
        return self.path / subdirectory / f"{key}{suffix}"


def _contains_entry(entry: ExperimentEntry, other: ExperimentEntry) -> bool:
    """Return whether `entry` has the names, and all trials and metrics, of `other`."""
    return (
        (entry.dataset, entry.model) == (other.dataset, other.model)
        and set(entry.trials) >= set(other.trials)
        and set(entry.metrics) >= set(other.metrics)
    )


def _load_document[T](path: Path, document_type: type[T]) -> T | None:
    try:
        return read_document(path, document_type)
    except CorruptFileError as error:
        logger.warning("%s It is ignored.", error)
        return None
