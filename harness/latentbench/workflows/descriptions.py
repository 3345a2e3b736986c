"""Descriptions of plugins, suites and run directories as JSON data, for `show`."""

import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from latentbench.data.readers.file_dataset import FileDataset
from latentbench.data.splits import InsufficientDataError
from latentbench.execution.model_inspection import inspect_model
from latentbench.interfaces.dataset import Corpus
from latentbench.planning.config import PluginConfig
from latentbench.planning.datasets import DatasetLoader
from latentbench.planning.metrics import ResolvedMetric
from latentbench.planning.plugin_types import infer_plugin_type
from latentbench.planning.suite_loader import read_suite
from latentbench.registry.parameters import ParameterInfo, get_parameters
from latentbench.report.loader import load_results
from latentbench.storage.run_directory import RunDirectory
from latentbench.tasks import get_task

type Description = dict[str, Any]


def describe_name(name: str) -> Description:
    config = PluginConfig.from_spec(name)
    kind = "run directory" if Path(name, "run.json").is_file() else infer_plugin_type(config)
    return {"name": name, "kind": kind, **_DESCRIBERS[kind](config)}


def _describe_model(config: PluginConfig) -> Description:
    model = inspect_model(config)
    return {
        "doc": inspect.cleandoc(model.doc),
        "encodes": "vectors" in model.outputs,
        "generates": "samples" in model.outputs,
        "uses_labels": model.uses_labels,
        "deterministic": model.deterministic,
        "device": model.placement.device,
        "precision": model.placement.precision,
        "parameters": _describe_parameters(model.parameters),
    }


def _describe_dataset(config: PluginConfig) -> Description:
    loader = DatasetLoader.from_config(config)
    corpus, dataset = loader.read_corpus(), loader.dataset
    task, examples = get_task(corpus), [*corpus.train, *corpus.validation, *corpus.test]
    parameters = [] if isinstance(dataset, FileDataset) else get_parameters(dataset)
    return {
        "doc": _get_doc(dataset),
        "task": task.name,
        "rows": len(examples) + len(corpus.unlabelled),
        "labels": task.count_labels(examples),
        "language": corpus.language,
        **_describe_splits(loader, corpus),
        "parameters": _describe_parameters(parameters),
    }


def _describe_splits(loader: DatasetLoader, corpus: Corpus) -> Description:
    try:
        data = loader.split_corpus(corpus, fold_count=None).summary
    except InsufficientDataError as error:
        return {"notes": [*corpus.notes, str(error)]}
    return {
        "splits": data.sizes | {"unlabelled": data.unlabelled_count},
        "folds": data.fold_count,
        **({"documents": data.document_count} if data.document_count else {}),
        "held_out_texts_removed_from_unlabelled": len(corpus.unlabelled) - data.unlabelled_count,
        "test_texts_in_train": data.train_test_overlap_count,
        "checksum": data.checksum,
        "notes": data.notes,
    }


def _describe_metric(config: PluginConfig) -> Description:
    plugin = ResolvedMetric.from_config(config).create_plugin()
    return {"doc": _get_doc(plugin), "parameters": _describe_parameters(get_parameters(plugin))}


def _describe_suite(config: PluginConfig) -> Description:
    suite = read_suite(config.plugin)
    models = [
        {"dataset": dataset.name, "model": model.name, "parameters": model.parameters}
        for dataset in suite.datasets
        for model in suite.get_models(dataset.name)
    ]
    return {"doc": suite.description, "seeds": suite.seeds, "models": models}


def _describe_run_directory(config: PluginConfig) -> Description:
    trials = [
        {"id": record.config.id, "dataset": experiment.entry.dataset, "model": experiment.model}
        | {"seed": record.config.seed, "status": record.status}
        for experiment in load_results(
            [RunDirectory(Path(config.name))], include_earlier=True
        ).experiments
        for record in experiment.records
    ]
    return {"trials": trials}


def _get_doc(plugin: object) -> str:
    return inspect.cleandoc(type(plugin).__doc__ or "")


def _describe_parameters(parameters: Sequence[ParameterInfo]) -> list[Description]:
    return [
        {"name": p.name, "value": p.value, "accepts": p.constraint, "doc": p.doc}
        for p in parameters
    ]


_DESCRIBERS = {
    "model": _describe_model,
    "dataset": _describe_dataset,
    "metric": _describe_metric,
    "suite": _describe_suite,
    "run directory": _describe_run_directory,
}
