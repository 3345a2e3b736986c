"""The worker: the object in a model's process that fits, applies and times the model."""

import copy
import math
import random
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, Protocol, cast, get_args

import numpy as np

from latentbench.interfaces.framework import Placement
from latentbench.interfaces.model import Request, Similarity, TextRole, TrainingData, Vectors
from latentbench.registry.model_factory import ModelSpec, create_model, get_encoder, load_framework
from latentbench.registry.model_state import write_state
from latentbench.registry.parameters import get_parameters, get_secrets, list_paths
from latentbench.registry.secrets import remove_secrets
from latentbench.registry.source_fingerprint import find_plugin_directory
from latentbench.storage.vectors import write_vectors
from latentbench.utils.arrays import check_vector_pair, check_vectors
from latentbench.utils.error_summary import set_message_filter
from latentbench.utils.file_access import FileAccesses, FileAccessRecorder
from latentbench.utils.hardware import get_open_gpu_name
from latentbench.utils.process_tree import get_peak_memory_mb, measure_cpu_seconds

_PROGRESS_INTERVAL_SECONDS = 0.2
_LATENCY_BUDGET_SECONDS = 0.5


@dataclass(frozen=True)
class WorkerConfig:
    spec: ModelSpec
    placement: Placement
    seed: int
    thread_count: int


class WorkerCallbacks(Protocol):
    """Calls into the parent, which keeps the validation labels out of the model's process."""

    def on_progress(self, progress: float, logged_metrics: dict[str, float]) -> None: ...

    def score_vectors(
        self, train: Vectors, validation: Vectors, similarity: Similarity
    ) -> float: ...

    def score_samples(self, samples: Mapping[str, Sequence[str]]) -> dict[str, float]: ...


@dataclass
class WorkerStats:
    seconds: dict[str, float] = field(default_factory=dict)
    """Duration of each model method's latest call."""
    cpu_seconds: dict[str, float] = field(default_factory=dict)
    peak_memory_mb: float = 0.0
    peak_device_memory_mb: float | None = None
    accelerator: str | None = None
    curve: list[dict[str, float]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    has_validated: bool = False
    has_external_compute: bool = False
    resolved_model: str | None = None
    mutating_methods: list[str] = field(default_factory=list)
    """Model methods that modified their arguments."""


class Worker:
    def __init__(self, config: WorkerConfig, callbacks: WorkerCallbacks) -> None:
        self._config, self._stats, spec = config, WorkerStats(), config.spec
        self._context = _Context(config, callbacks, self._stats)
        self._recorder = FileAccessRecorder(find_plugin_directory(spec.import_spec))
        random.seed(config.seed)  # `load_framework` may import the model.
        np.random.seed(config.seed)
        self._framework = load_framework(spec)
        if self._framework:
            self._framework.prepare(config.placement, config.thread_count)
        self._seed_generators()
        spec.import_spec.load()
        self._seed_generators()  # A module that seeds at import would make all seeds equal.
        self._model = create_model(spec)
        self._parameter_paths = list_paths(get_parameters(self._model))
        self._redact = partial(remove_secrets, secrets=get_secrets(self._model))
        set_message_filter(self._redact)

    def prepare_resources(self, language: str) -> None:
        if hasattr(self._model, "prepare_resources"):
            self._model.prepare_resources(language)

    def fit(self, data: TrainingData) -> None:
        argument = copy.deepcopy(data)
        self._context.split_sizes = len(data.texts), len(data.validation_texts)
        if data.task == "query-retrieval":
            self._context.get_similarity = self.get_similarity
        self._measure_call("fit", lambda: self._model.fit(argument, self._context))
        if argument != data:
            self._stats.mutating_methods.append("fit")

    def encode(self, texts: Sequence[str], role: TextRole | None = None) -> Vectors:
        argument, encode = list(texts), get_encoder(self._model, role)
        vectors = self._measure_call("encode", lambda: encode(argument))
        if argument != list(texts):
            self._stats.mutating_methods.append("encode")
        return check_vectors(vectors, len(texts))

    def encode_to_file(self, texts: Sequence[str], role: TextRole | None, path: Path) -> int:
        """Write the vectors to `path`, and return their dimension count."""
        write_vectors(path, vectors := self.encode(texts, role))
        return int(vectors.shape[1])

    def measure_latency(self, texts: Sequence[str], role: TextRole | None) -> float:
        """Return the median seconds to encode one text, over as many as fit in the time budget."""
        encode, seconds = get_encoder(self._model, role), list[float]()
        for text in texts:
            self._measure_call("latency", partial(encode, [text]))
            seconds.append(self._stats.seconds["latency"])
            if sum(seconds) > _LATENCY_BUDGET_SECONDS:
                break
        return median(seconds)

    def get_similarity(self) -> Similarity:
        similarity: Any = getattr(self._model, "similarity", "cosine")
        if callable(similarity):  # A method of that name is not a declaration.
            return "cosine"
        if similarity not in (choices := get_args(Similarity.__value__)):
            raise ValueError(f"similarity must be one of {choices}, got {similarity!r}")
        return cast(Similarity, similarity)

    def generate(self, requests: Sequence[Request]) -> dict[str, list[str]]:
        generate = self._model.generate
        batches = self._measure_call("generate", lambda: [list(generate(r)) for r in requests])
        for request, texts in zip(requests, batches, strict=True):
            if len(texts) != request.count or not all(isinstance(text, str) for text in texts):
                raise ValueError(
                    f"`generate` must return {request.count} strings for {request.label!r}"
                )
        return {r.label: list(map(str, texts)) for r, texts in zip(requests, batches, strict=True)}

    def save(self, directory: Path) -> None:
        self._model.save(directory)

    def export_state(self, directory: Path) -> None:
        write_state(self._model, self._config.spec, self._context, directory)

    def load(self, directory: Path) -> None:
        self._model.load(directory, self._context)

    def get_file_accesses(self) -> tuple[FileAccesses, list[Path]]:
        """Return the model's file accesses, and the paths that its parameters name."""
        return self._recorder.get_accesses(), self._parameter_paths

    def get_stats(self) -> WorkerStats:
        self._stats.notes = list(map(self._redact, self._stats.notes))
        self._stats.has_external_compute = bool(getattr(self._model, "external_compute", False))
        if isinstance(name := getattr(self._model, "resolved_model", None), str):
            self._stats.resolved_model = name
        self._stats.peak_memory_mb = get_peak_memory_mb()
        if framework := self._framework:
            self._stats.accelerator = framework.accelerator(self._config.placement)
            self._stats.peak_device_memory_mb = framework.peak_memory_mb(self._config.placement)
        else:
            self._stats.accelerator = get_open_gpu_name()
        return self._stats

    def _seed_generators(self) -> None:
        random.seed(self._config.seed)
        np.random.seed(self._config.seed)
        if self._framework:
            self._framework.seed(self._config.seed)

    def _measure_call[T](self, method: str, call: Callable[[], T]) -> T:
        cpu_start, start = measure_cpu_seconds(), time.perf_counter()
        result = call()
        if self._framework:
            self._framework.synchronize(self._config.placement)
        self._stats.seconds[method] = time.perf_counter() - start
        self._stats.cpu_seconds[method] = measure_cpu_seconds() - cpu_start
        return result


class _Context:
    """Implementation of `latentbench.Context`."""

    def __init__(
        self, config: WorkerConfig, callbacks: WorkerCallbacks, stats: WorkerStats
    ) -> None:
        self.seed, self.split_sizes = config.seed, (0, 0)
        self.get_similarity: Callable[[], Similarity] = lambda: "cosine"
        self.device, self.precision = config.placement.device, config.placement.precision
        self._callbacks, self._stats, self._last_progress_time = callbacks, stats, -math.inf

    def progress(self, done: float, **measures: float) -> None:
        curve = self._stats.curve
        if finite := {name: float(v) for name, v in measures.items() if math.isfinite(v)}:
            curve.append(finite | {"progress": float(done)})
        if time.monotonic() - self._last_progress_time > _PROGRESS_INTERVAL_SECONDS:
            self._last_progress_time = time.monotonic()
            self._callbacks.on_progress(float(done), curve[-1] if curve else {})

    def note(self, text: str) -> None:
        if str(text) not in self._stats.notes:
            self._stats.notes.append(str(text))

    def validate_vectors(self, train: Vectors, validation: Vectors) -> float:
        self._stats.has_validated = True
        return self._callbacks.score_vectors(
            *check_vector_pair(train, validation, self.split_sizes), self.get_similarity()
        )

    def validate_samples(self, samples: Mapping[str, Sequence[str]]) -> Mapping[str, float]:
        self._stats.has_validated = True
        texts = {str(label): list(map(str, texts)) for label, texts in samples.items()}
        if not (texts and all(texts.values())):
            raise ValueError("`validate_samples` needs at least one sample for each label")
        return self._callbacks.score_samples(texts)
