"""The self-contained model directory that `export` writes, and that a pickle contains."""

import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from latentbench.interfaces.model import Context
from latentbench.metrics.linear_probe import Probe
from latentbench.planning.models import ResolvedModel
from latentbench.registry.model_state import write_state
from latentbench.registry.parameters import map_paths, redact_paths
from latentbench.registry.secrets import is_redacted, redact_parameters
from latentbench.registry.source_fingerprint import find_imports, is_builtin
from latentbench.storage.json_files import write_document
from latentbench.storage.outputs import MODEL_DIRECTORY
from latentbench.storage.schema import ModelInfo
from latentbench.storage.vectors import read_vectors, write_vectors

INFO_FILE = "model.json"
CLASSIFIER_FILE = "classifier.npz"
_WEIGHTS_FILE = "classifier_weights.npz"
CODE_DIRECTORY = "code"
PARAMETER_DIRECTORY = "parameters"
ENTRY_NAMES = (
    INFO_FILE,
    CLASSIFIER_FILE,
    _WEIGHTS_FILE,
    MODEL_DIRECTORY,
    CODE_DIRECTORY,
    PARAMETER_DIRECTORY,
)


@dataclass(frozen=True)
class ModelSource:
    """The plugin behind a trained model.

    Attributes:
        model: The plugin with its parameters.
        context: The context that the model was loaded with.
        local_files: Files that the plugin reads at run time, beyond its static imports.
    """

    model: ResolvedModel
    context: Context
    local_files: list[Path] = field(default_factory=list)

    @property
    def secrets(self) -> dict[str, object]:
        """The parameter values that no file may contain."""
        overrides = self.model.spec.overrides
        return {
            k: overrides[k] for k, v in redact_parameters(overrides).items() if is_redacted(k, v)
        }

    def write_files(
        self, directory: Path, info: ModelInfo, model: Any, classifier: Probe | None
    ) -> None:
        """Write a complete model directory for the fitted `model`."""
        (directory / MODEL_DIRECTORY).mkdir(parents=True)
        write_state(model, self.model.spec, self.context, directory / MODEL_DIRECTORY)
        write_plugin(directory, info, self.model, self.local_files)
        if classifier:
            write_classifier(directory, classifier)


def write_plugin(
    directory: Path, info: ModelInfo, model: ResolvedModel, local_files: list[Path]
) -> None:
    """Write `info`, and copy the files of a plugin that is not installed or not built in."""
    spec, copied_paths = model.spec.import_spec, list[str]()

    def copy_parameter_path(path: Path) -> str:
        copied_paths.append(name := f"{PARAMETER_DIRECTORY}/{len(copied_paths)}/{path.name}")
        _copy_path(path, directory / name)
        return f"./{name}"

    # A built-in model saves everything that it read from its path parameters.
    parameters = (
        redact_paths(model.parameters)
        if is_builtin(spec)
        else map_paths(model.parameters, copy_parameter_path)
    )
    parameters = {
        name: value
        for name, value in redact_parameters(parameters).items()
        if name in model.spec.overrides or not is_redacted(name, value)
    }
    plugin = model.spec.name
    if spec.is_file:
        root = Path(spec.location).parent
        plugin = f"{CODE_DIRECTORY}/{Path(spec.location).name}:{spec.attribute}"
        for path in {*find_imports(spec)[0], *local_files}:
            if path.is_file() and path.is_relative_to(root):
                _copy_path(path, directory / CODE_DIRECTORY / path.relative_to(root))
    write_document(directory / INFO_FILE, replace(info, plugin=plugin, parameters=parameters))


def resolve_parameter_paths(value: Any, directory: Path) -> Any:
    """Return stored parameter values with the paths of copied files made absolute."""
    if isinstance(value, dict):
        return {key: resolve_parameter_paths(item, directory) for key, item in value.items()}
    if isinstance(value, list):
        return [resolve_parameter_paths(item, directory) for item in value]
    is_copied = isinstance(value, str) and value.startswith(f"./{PARAMETER_DIRECTORY}/")
    return str(directory / value) if is_copied else value


def write_classifier(directory: Path, classifier: Probe) -> None:
    arrays = {k: v for k, v in vars(classifier).items() if k not in ("labels", "weights")}
    np.savez(directory / CLASSIFIER_FILE, **{k: v for k, v in arrays.items() if v is not None})
    write_vectors(directory / _WEIGHTS_FILE, classifier.weights)


def read_classifier(directory: Path, labels: list[str]) -> Probe | None:
    if not (directory / CLASSIFIER_FILE).exists():
        return None
    with np.load(directory / CLASSIFIER_FILE, allow_pickle=False) as arrays:
        return Probe(labels=labels, weights=read_vectors(directory / _WEIGHTS_FILE), **arrays)


def _copy_path(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    (shutil.copytree if source.is_dir() else shutil.copyfile)(source, target)
