"""Scoring of precomputed single-label vectors."""

from pathlib import Path

from latentbench.interfaces.errors import UsageError
from latentbench.interfaces.metric import Encoded
from latentbench.metrics.thread_limits import limit_threads
from latentbench.planning.metrics import resolve_metrics
from latentbench.scoring.scorer import apply_metric
from latentbench.storage.vectors import read_labelled_vectors
from latentbench.tasks.single_label import SingleLabelTask
from latentbench.utils.arrays import check_vector_pair


def score_files(train_path: Path, test_path: Path) -> dict[str, float]:
    """Apply the default metrics to two `.npz` files, and return the values by score name."""
    train, test = read_labelled_vectors(train_path), read_labelled_vectors(test_path)
    try:
        check_vector_pair(train.vectors, test.vectors, (len(train.labels), len(test.labels)))
    except ValueError as error:
        raise UsageError(f"{train_path} and {test_path} do not match: {error}.") from None
    if len(set(train.labels)) < 2:
        raise UsageError(f"{train_path} has only one label, and scoring needs two.")
    if set(train.labels).isdisjoint(test.labels):
        raise UsageError(
            f"The files share no label: {train_path} has {train.labels[0]!r} "
            f"where {test_path} has {test.labels[0]!r}."
        )
    methods, encoded = SingleLabelTask.metric_methods, Encoded(train, test)
    with limit_threads():
        results = [
            apply_metric(m.name, m.create_plugin(), methods, {"vectors": encoded})
            for m in resolve_metrics()
        ]
    return {name: score.value for scores in results for name, (_, score) in scores.items()}
