"""The classifier of a trained encoder: the linear probe that its run scored."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from latentbench.interfaces.dataset import Corpus
from latentbench.interfaces.model import Vectors
from latentbench.metrics.linear_probe import LinearProbe, Probe, fit_probe
from latentbench.metrics.thread_limits import limit_threads
from latentbench.registry.parameters import instantiate_plugin
from latentbench.storage.run_directory import RunDirectory
from latentbench.storage.schema import ModelManifest
from latentbench.storage.vectors import read_labelled_vectors

_TASKS = ("single-label", "multi-label")


def fit_classifier(
    directory: RunDirectory,
    manifest: ModelManifest,
    corpus: Corpus,
    encode: Callable[[list[str]], Vectors],
) -> Probe | None:
    """Fit the probe on the training split of `corpus`. Return None if the model has none."""
    if not _has_classifier(manifest):
        return None
    texts, labels = zip(*corpus.train, strict=True)
    return _fit_scored_probe(directory, manifest, encode(list(texts)), labels)


def fit_stored_classifier(directory: RunDirectory, manifest: ModelManifest) -> Probe | None:
    """Fit the probe on a trial's stored training vectors. Return None if the model has none."""
    if not _has_classifier(manifest):
        return None
    train = read_labelled_vectors(directory.get_outputs_path(manifest.config.id) / "train.npz")
    is_multi_label = manifest.config.data.task == "multi-label"
    labels = list(map(json.loads, train.labels)) if is_multi_label else train.labels
    return _fit_scored_probe(directory, manifest, train.vectors, labels)


def _has_classifier(manifest: ModelManifest) -> bool:
    return manifest.encodes and manifest.config.data.task in _TASKS


def _fit_scored_probe(
    directory: RunDirectory, manifest: ModelManifest, vectors: Vectors, labels: Sequence[Any]
) -> Probe:
    """Fit with the parameters that the metric `probe` had in the trial's latest run."""
    run = next(
        r
        for r in directory.load_runs()
        if any(manifest.config.id in e.trials for e in r.experiments)
    )
    metrics = run.settings.metrics if run.settings else []
    parameters = next((metric.parameters for metric in metrics if metric.plugin == "probe"), {})
    with limit_threads():
        return fit_probe(vectors, labels, instantiate_plugin(LinearProbe, parameters, "probe").c)
