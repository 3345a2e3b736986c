"""Loading a trained model from a run directory or a model directory."""

import logging
import random
import sys
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from latentbench.execution.model_inspection import inspect_model_in_process
from latentbench.execution.worker import Worker
from latentbench.execution.worker_client import ValidationCallbacks, start_worker
from latentbench.inference import model_directory
from latentbench.inference.classifier import fit_stored_classifier
from latentbench.inference.selection import resolve_stored_model
from latentbench.inference.trained_model import TrainedModel, wrap_model_errors
from latentbench.interfaces.dataset import Corpus
from latentbench.interfaces.errors import Failure, UsageError
from latentbench.interfaces.model import Request, Vectors
from latentbench.planning.config import PluginConfig
from latentbench.planning.models import ResolvedModel
from latentbench.registry.import_spec import ImportSpec
from latentbench.registry.model_state import read_state
from latentbench.registry.parameters import restore_secrets
from latentbench.storage.json_files import read_document
from latentbench.storage.outputs import MODEL_DIRECTORY
from latentbench.storage.run_directory import RunDirectory
from latentbench.storage.schema import ModelInfo, ModelManifest
from latentbench.tasks import get_task
from latentbench.utils.atomic_files import write_directory
from latentbench.utils.child_process import ProcessOptions

logger = logging.getLogger(__name__)


@dataclass
class InferenceContext:
    """The `Context` of a model that is not being fitted."""

    seed: int
    device: str
    precision: str

    def progress(self, done: float, **measures: float) -> None:
        pass

    def note(self, text: str) -> None:
        logger.info("%s", text)

    def validate_vectors(self, train: Vectors, validation: Vectors) -> float:
        raise UsageError("A loaded model has no validation split.")

    def validate_samples(self, samples: Mapping[str, Sequence[str]]) -> Mapping[str, float]:
        raise UsageError("A loaded model has no validation split.")


def load_trained_model(
    path: Path,
    requested: PluginConfig | None,
    dataset: str | None = None,
    seed: int | None = None,
    device: str = "auto",
    resources: ExitStack | None = None,
) -> TrainedModel:
    """Load the model directory at `path`, or the `requested` model of the run directory there.

    Code in a run directory is never executed: the class comes from an installed plugin or from the
    file in `requested`. The model closes `resources` when it is released.

    Raises:
        UsageError: If no single trained model matches the arguments.
        Failure: If the model raises.
    """
    resources = resources or ExitStack()
    if (path / model_directory.INFO_FILE).is_file():
        if dataset is not None or seed is not None:
            raise UsageError(f"{path} holds one model, so dataset and seed must not be given.")
        secrets = requested.parameters if requested else {}
        return _load_model_directory(path.absolute(), secrets, device, resources)
    directory = RunDirectory(path.absolute())
    manifest, model = resolve_stored_model(directory, requested, dataset, seed, device)
    context = InferenceContext(
        manifest.config.seed, model.placement.device, model.placement.precision
    )
    if manifest.has_saved_state and model.is_storable:
        state = directory.get_outputs_path(manifest.config.id) / MODEL_DIRECTORY
        instance = _read_state(model, context, state)
    else:
        logger.warning("%s has no `save` and `load`, so it is being fitted again.", manifest.model)
        instance = _fit_model_again(directory, manifest, model, context, resources)
    source = model_directory.ModelSource(model, context, manifest.list_local_files())
    classifier = partial(fit_stored_classifier, directory, manifest)
    return _create_trained_model(
        ModelInfo.from_manifest(manifest), instance, source, classifier, resources
    )


def restore_trained_model(
    files: Mapping[str, bytes], secrets: Mapping[str, object], device: str = "auto"
) -> TrainedModel:
    """Load a model directory from its contents, which is what a pickled model holds."""
    resources = ExitStack()
    directory = Path(resources.enter_context(TemporaryDirectory(ignore_cleanup_errors=True)))
    write_directory(directory, files)
    return _load_model_directory(directory, secrets, device, resources)


def _load_model_directory(
    directory: Path, secrets: Mapping[str, object], device: str, resources: ExitStack
) -> TrainedModel:
    info = read_document(directory / model_directory.INFO_FILE, ModelInfo)
    assert info
    parameters = model_directory.resolve_parameter_paths(info.parameters, directory)
    name = Path(info.plugin).name if ImportSpec.from_string(info.plugin).is_file else info.plugin
    config = PluginConfig(
        info.name, info.plugin, restore_secrets(parameters, secrets, name), directory
    )
    model = inspect_model_in_process(config, device, info.precision)
    context = InferenceContext(info.seed, model.placement.device, model.placement.precision)
    instance = _read_state(model, context, directory / MODEL_DIRECTORY)
    local_files = list((directory / model_directory.CODE_DIRECTORY).rglob("*"))
    source = model_directory.ModelSource(model, context, local_files)
    classifier = model_directory.read_classifier(directory, info.labels)
    return _create_trained_model(info, instance, source, lambda: classifier, resources)


def _create_trained_model(
    info: ModelInfo,
    instance: Any,
    source: model_directory.ModelSource,
    load_classifier: Callable[[], Any],
    resources: ExitStack,
) -> TrainedModel:
    model = TrainedModel(info, instance, source, load_classifier, resources)
    weakref.finalize(model, resources.close)
    return model


def _read_state(model: ResolvedModel, context: InferenceContext, directory: Path) -> Any:
    with wrap_model_errors(model.secrets), _preserve_random_state():
        return read_state(model.spec, context, directory)


@contextmanager
def _preserve_random_state() -> Iterator[None]:
    """Restore the caller's global generators, which the initialization of a network advances."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state(legacy=False))
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_rng_state, torch.get_rng_state())
        yield


def _fit_model_again(
    directory: RunDirectory,
    manifest: ModelManifest,
    model: ResolvedModel,
    context: InferenceContext,
    resources: ExitStack,
) -> Any:
    """Fit in a worker, whose seeds and thread count reproduce the trial's weights."""
    if (data := directory.load_refit_data(manifest.config.data.checksum)) is None:
        raise UsageError(f"{directory.path} lacks the texts that {manifest.model} was fitted on.")
    task = get_task(corpus := Corpus(**vars(data)))
    corpus = task.parse_corpus(corpus)
    with ExitStack() as stack:
        callbacks = ValidationCallbacks(corpus)
        worker = stack.enter_context(
            start_worker(model, context.seed, callbacks, BytesIO(), ProcessOptions())
        )
        worker.fit(task.get_training_data(corpus, manifest.config.uses_labels))
        state = Path(stack.enter_context(TemporaryDirectory()))
        try:
            worker.export_state(state)
        except Failure:  # An unpicklable model stays in its worker.
            resources.push(stack.pop_all())
            return _RemoteModel(worker)
        return _read_state(model, context, state)


class _RemoteModel:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker

    def __reduce__(self) -> str:
        raise TypeError("it has attributes that cannot leave its process")

    def encode(self, texts: Sequence[str]) -> Vectors:
        return self._worker.encode(texts)

    def encode_queries(self, texts: Sequence[str]) -> Vectors:
        return self._worker.encode(texts, "queries")

    def encode_documents(self, texts: Sequence[str]) -> Vectors:
        return self._worker.encode(texts, "documents")

    def generate(self, request: Request) -> Sequence[str]:
        return self._worker.generate([request])[request.label]
