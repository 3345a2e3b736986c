"""A trial's outputs directory, from which the trial can be scored again without training."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from latentbench.interfaces.errors import UsageError
from latentbench.interfaces.model import Vectors
from latentbench.storage.json_files import read_document
from latentbench.storage.migrations import resolve_path
from latentbench.storage.schema import ModelManifest, TrainingInfo
from latentbench.storage.vectors import read_vectors
from latentbench.utils.hashing import hash_file

MANIFEST_FILE = "manifest.json"
TRAINING_FILE = "training.json"
SAMPLES_FILE = "samples.json"
SWEEP_FILE = "temperature_sweep.json"
DEPENDENCIES_FILE = "dependencies.json"
MODEL_DIRECTORY = "model"

type Samples = dict[str, list[str]]


@dataclass(frozen=True)
class TrialOutputs:
    training: TrainingInfo
    vectors: dict[str, Vectors]
    """By the name of the task's encoder input."""
    samples: Samples
    temperature_sweep: dict[str, Samples]


def read_outputs(directory: Path) -> TrialOutputs:
    if (training := read_document(directory / TRAINING_FILE, TrainingInfo)) is None:
        raise UsageError(f"{directory / TRAINING_FILE} does not exist.")
    vectors = {path.stem: read_vectors(path) for path in directory.glob("*.npz")}
    samples, sweep = (_read_json(resolve_path(directory / n)) for n in (SAMPLES_FILE, SWEEP_FILE))
    return TrialOutputs(training, vectors, samples, sweep)


def get_fold_directory(directory: Path, fold_index: int) -> Path:
    """Return the directory of a fold's outputs. Only the first fold has a model and samples."""
    return directory / f"fold-{fold_index}" if fold_index else directory


def get_metric_dependencies_path(directory: Path, metric_fingerprint: str) -> Path:
    return directory / "metric_dependencies" / f"{metric_fingerprint}.json"


def compute_checksums(directory: Path) -> dict[str, str]:
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): hash_file(path) for path in paths}


def has_intact_outputs(directory: Path, manifest: ModelManifest) -> bool:
    """Return whether every file in the directory's manifest exists and has its checksum."""
    return manifest.checksums.items() <= compute_checksums(directory).items()


def _read_json(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else {}
