"""The parent's side of a worker process."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from typing import IO

from latentbench.execution.preloading import select_preloaded_modules
from latentbench.execution.worker import Worker, WorkerConfig
from latentbench.interfaces.dataset import Corpus
from latentbench.interfaces.model import Similarity, Vectors
from latentbench.metrics.thread_limits import limit_threads
from latentbench.metrics.validation import ValidationScorer
from latentbench.planning.models import ResolvedModel
from latentbench.tasks import get_task
from latentbench.utils.child_process import ChildProcess, ProcessOptions
from latentbench.utils.error_summary import convert_to_failure

type ProgressCallback = Callable[[float, dict[str, float]], None]


class ValidationCallbacks:
    """Implementation of `WorkerCallbacks` with the task's validator."""

    def __init__(self, corpus: Corpus, on_progress: ProgressCallback = lambda *_: None) -> None:
        self._validator, self.on_progress = get_task(corpus).create_validator(corpus), on_progress

    def score_vectors(self, train: Vectors, validation: Vectors, similarity: Similarity) -> float:
        with _wrap_validation_errors():
            return self._validator.score_vectors(train, validation, similarity)

    def score_samples(self, samples: Mapping[str, Sequence[str]]) -> dict[str, float]:
        with _wrap_validation_errors(), limit_threads():
            if not isinstance(self._validator, ValidationScorer):
                raise TypeError("`validate_samples` needs the task single-label")
            return self._validator.score_samples(samples)


def start_worker(
    model: ResolvedModel,
    seed: int,
    callbacks: ValidationCallbacks,
    log: IO[bytes],
    options: ProcessOptions,
) -> AbstractContextManager[Worker]:
    config = WorkerConfig(model.spec, model.placement, seed, options.thread_count)
    options = replace(options, preloaded_modules=select_preloaded_modules(model.spec, model.source))
    return ChildProcess(partial(Worker, config), callbacks, log, options)


@contextmanager
def _wrap_validation_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise convert_to_failure(error, "validation: ") from error
