"""A model under test, fitted with its `brief` parameters on a small corpus."""

from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from io import BytesIO
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from latentbench.execution.model_inspection import inspect_model
from latentbench.execution.worker import Worker
from latentbench.execution.worker_client import ValidationCallbacks, start_worker
from latentbench.interfaces.errors import Failure
from latentbench.interfaces.model import Request
from latentbench.planning.config import PluginConfig
from latentbench.planning.datasets import DatasetLoader
from latentbench.tasks import get_task
from latentbench.utils.child_process import ProcessOptions
from latentbench.utils.fork_server import ForkServerPool

_DATASET = "polarity-short"
_TRAINING_ROW_COUNT = 400
_TEXT_COUNT = 20
_SAMPLE_COUNT = 8


class ModelFixture:
    def __init__(self, config: PluginConfig, device: str, resources: ExitStack) -> None:
        fork_servers = resources.enter_context(ForkServerPool())
        model = inspect_model(config, device, fork_servers=fork_servers)
        spec = replace(model.spec, overrides=model.brief | config.parameters)
        corpus = DatasetLoader.from_config(PluginConfig.from_spec(_DATASET)).load().corpus
        self.model, self._resources = replace(model, spec=spec), resources
        self._options = ProcessOptions(fork_servers=fork_servers)
        self.corpus = replace(corpus, train=corpus.train[:_TRAINING_ROW_COUNT])
        self.texts = [row.text for row in corpus.test[:_TEXT_COUNT]]
        labels = sorted({row.label for row in self.corpus.train})
        self.requests = [Request(label, _SAMPLE_COUNT, seed=7) for label in labels]

    @cached_property
    def worker(self) -> Worker:
        """The fitted worker that most checks share."""
        worker = self.fit_worker(seed=0)
        self.initial_outputs = self.collect_outputs(worker)
        return worker

    def create_worker(self, seed: int) -> Worker:
        callbacks = ValidationCallbacks(self.corpus)
        process = start_worker(self.model, seed, callbacks, BytesIO(), self._options)
        return self._resources.enter_context(process)

    def fit_worker(self, seed: int) -> Worker:
        worker = self.create_worker(seed)
        worker.prepare_resources(self.corpus.language)
        worker.fit(get_task(self.corpus).get_training_data(self.corpus, self.model.uses_labels))
        return worker

    def collect_outputs(self, worker: Worker) -> dict[str, Any]:
        """Return vectors and samples, or the error message of a method that fails."""
        outputs: dict[str, Any] = {}
        for kind in self.model.outputs:
            try:
                if kind == "vectors":
                    outputs[kind] = to_dense(worker.encode(self.texts))
                else:
                    outputs[kind] = worker.generate(self.requests)
            except Failure as failure:
                outputs[kind] = str(failure)
        return outputs


def to_dense(vectors: Any) -> NDArray[np.float64]:
    return np.asarray(vectors.toarray() if sparse.issparse(vectors) else vectors, float)


def assert_true(condition: object, message: str) -> None:
    """Like `assert`, but also active under `python -O`."""
    if not condition:
        raise AssertionError(message)
