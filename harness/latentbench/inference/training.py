"""Fitting a model outside a trial, under a trial's seeds and thread limits."""

from dataclasses import replace
from io import BytesIO
from pathlib import Path

from latentbench.data.splits import MAX_VALIDATION_SIZE, VALIDATION_FRACTION, hash_text
from latentbench.execution.worker_client import ValidationCallbacks, start_worker
from latentbench.interfaces.dataset import Corpus
from latentbench.planning.models import ResolvedModel
from latentbench.tasks import get_task
from latentbench.utils.child_process import ProcessOptions


def merge_splits(corpus: Corpus) -> Corpus:
    """Return a corpus that trains on every example, and validates on a fixed sample of them."""
    examples = sorted(
        [*corpus.train, *corpus.validation, *corpus.test], key=lambda e: hash_text(repr(e))
    )
    count = min(max(1, round(VALIDATION_FRACTION * len(examples))), MAX_VALIDATION_SIZE)
    return replace(corpus, train=examples, validation=examples[:count], test=(), reserve=())


def fit_model(
    model: ResolvedModel,
    corpus: Corpus,
    seed: int,
    directory: Path,
    callbacks: ValidationCallbacks | None = None,
) -> None:
    """Fit `model` in a worker, and write its state to the new directory `directory`.

    Raises:
        Failure: If the model raises, or can be neither saved nor pickled.
    """
    task, callbacks = get_task(corpus), callbacks or ValidationCallbacks(corpus)
    directory.mkdir(parents=True)
    with start_worker(model, seed, callbacks, BytesIO(), ProcessOptions()) as worker:
        worker.fit(task.get_training_data(corpus, getattr(model, task.supervision)))
        worker.export_state(directory.absolute())
