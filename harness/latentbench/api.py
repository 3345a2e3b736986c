"""The Python API: `run`, `export` and `load`."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from latentbench.inference.loading import load_trained_model
from latentbench.inference.trained_model import TrainedModel
from latentbench.planning.config import PluginConfig
from latentbench.planning.suite_loader import build_suite
from latentbench.registry.object_pickling import get_object_name, write_plugin_file
from latentbench.report.leaderboard import build_leaderboards
from latentbench.report.results import RunResults
from latentbench.report.summary import ScoreSummary, iter_summaries
from latentbench.workflows.benchmark import BenchmarkConfig, run_benchmark
from latentbench.workflows.progress import ConsoleProgress
from latentbench.workflows.reference import Reference


def run(
    data: Any = None,
    models: Any = (),
    *,
    suite: str | os.PathLike[str] | None = None,
    metrics: Any = (),
    seeds: int | None = None,
    folds: int | None = None,
    rank_by: str | None = None,
    title: str | None = None,
    reference: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    force: bool = False,
    quote: bool = False,
    device: str = "auto",
    precision: str = "auto",
    jobs: int | None = None,
    timeout: float | None = None,
    memory_limit: float | None = None,
    cluster: str | None = None,
    **data_options: object,
) -> pd.DataFrame:
    """Train and score models, and write the report, as `latentbench run` does.

    `data`, `models` and `metrics` each take one value, a list, or a dictionary by display name.

    Args:
        data: A DataFrame, a `Corpus`, or a name or path as for `-d`.
        models: A name as for `-m`, a class, an instance, or a scikit-learn transformer.
        suite: Name or TOML path of a suite. `models` are added; `data` replaces its datasets.
        metrics: Metrics to add to the suite's.
        seeds: Number of seeds for each model. Defaults to the suite's, or 3.
        folds: Number of cross-validation folds for encoders; 1 means a single split. Defaults to 5
            for a file or DataFrame of fewer than 2,000 labelled rows that has no splits.
        rank_by: Score that ranks the models. Defaults to the suite's, or the task's primary score.
        title: Title of the report. Defaults to the name of the suite or of the data.
        reference: A run directory, which is not modified. Only `models` are trained, with its
            datasets and settings, and they are ranked among its rows.
        out: Run directory. Defaults to `runs/SUITE`.
        force: Whether to retrain cached trials.
        quote: Whether the report may quote texts of a corpus that is not public.
        device: `auto`, `cpu` or `cuda`.
        precision: `auto`, `float32` or `bfloat16`.
        jobs: Number of concurrent trials.
        timeout: Time limit of a trial, in seconds.
        memory_limit: Memory limit of a trial, in GB.
        cluster: Address of a Dask scheduler.
        **data_options: Options of the data, such as `text` and `label`.

    Returns:
        A row for each dataset, model and score, and a row without a score for each failed trial.
        `attrs["folder"]` and `attrs["report"]` are the paths of the run directory and the report.

    Raises:
        UsageError: If an argument is invalid or the data cannot be read.
    """
    reference_run = Reference.load(Path(reference)) if reference else None
    with TemporaryDirectory() as directory, ConsoleProgress() as listener:
        merged_suite = (reference_run.build_suite if reference_run else build_suite)(
            os.fspath(suite) if suite else None,
            [_to_plugin_config(*item, Path(directory)) for item in _assign_names(models)],
            [_to_dataset_config(*item, data_options) for item in _assign_names(data)],
            [_to_plugin_config(*item, Path(directory)) for item in _assign_names(metrics)],
            seeds=seeds,
            folds=folds,
            rank_by=rank_by,
            title=title,
        )
        options = force, quote, device, precision, jobs, timeout, memory_limit, cluster
        config = BenchmarkConfig(
            merged_suite, Path(out) if out else None, *options, "", reference_run
        )
        result = run_benchmark(config, listener)
    frame = _to_dataframe(result.results)
    frame.attrs |= {"folder": str(config.run_directory.path), "report": str(result.report_path)}
    return frame


def export(
    directory: str | os.PathLike[str],
    model: Any,
    out: str | os.PathLike[str],
    *,
    data: Any = None,
    dataset: str | None = None,
    seed: int | None = None,
    device: str = "auto",
    **data_options: object,
) -> Path:
    """Retrain a model on all labelled rows, and write it to a self-contained directory.

    Args:
        directory: Path of the run directory.
        model: The model's name in the report, or the class or object that was passed to `run`.
        out: Directory to write. An earlier export there is replaced.
        data: The data that was passed to `run`, if that was an object or has moved.
        dataset: Name of the dataset in the report, if the model was trained on several.
        seed: Training seed. Defaults to the lowest stored one.
        device: `auto`, `cpu` or `cuda`.
        **data_options: The options of `data` that were passed to `run`.

    Returns:
        The path `out`, which `load` takes.

    Raises:
        UsageError: If no single trained model matches, or the data differs from the run's.
        Failure: If the model raises.
    """
    from latentbench.workflows.export import export_model

    (item,) = _assign_names(model)
    source = None if data is None else _to_dataset_config("data", data, data_options)
    with TemporaryDirectory() as temporary_directory:
        config = _to_plugin_config(*item, Path(temporary_directory))
        path = Path(directory)
        export_model(
            path, config, Path(out), dataset=dataset, data=source, seed=seed, device=device
        )
    return Path(out)


def load(
    folder: str | os.PathLike[str],
    model: Any = None,
    *,
    dataset: str | None = None,
    seed: int | None = None,
    device: str = "auto",
) -> TrainedModel:
    """Load a trained model into this process.

    Loading an export of a built-in model runs no stored code. An export of your own model contains
    that model's code, and runs it.

    Args:
        folder: An exported model directory, or a run directory.
        model: For a run directory: the model's name in the report, or the class or object that was
            passed to `run`.
        dataset: Name of the dataset, if the model was trained on several.
        seed: Training seed. Defaults to the lowest stored one.
        device: `auto`, `cpu` or `cuda`.

    Returns:
        A thread-safe, picklable model with `encode`, `transform`, `predict`, `predict_proba` and
        `generate`.

    Raises:
        UsageError: If no single trained model matches the arguments.
        Failure: If the model raises while it is loaded.
    """
    with ExitStack() as stack:
        directory = Path(stack.enter_context(TemporaryDirectory()))
        config = next((_to_plugin_config(*item, directory) for item in _assign_names(model)), None)
        return load_trained_model(Path(folder), config, dataset, seed, device, stack.pop_all())


def _assign_names(argument: Any) -> list[tuple[str, Any]]:
    """Pair each value with its display name. Repeated names get a number."""
    if isinstance(argument, Mapping):
        return [(str(name), value) for name, value in argument.items()]
    values: Sequence[Any] = argument if isinstance(argument, list | tuple) else [argument]
    names = [
        os.fspath(v) if isinstance(v, str | os.PathLike) else get_object_name(v) for v in values
    ]
    return [
        (f"{name} {names[:index].count(name) + 1}" if name in names[:index] else name, value)
        for index, (name, value) in enumerate(zip(names, values, strict=True))
        if value is not None
    ]


def _to_plugin_config(name: str, value: object, temporary_directory: Path) -> PluginConfig:
    if isinstance(value, str):
        return replace(PluginConfig.from_spec(value), name=name)
    return PluginConfig(name, write_plugin_file(value, temporary_directory), is_object=True)


def _to_dataset_config(name: str, value: object, options: dict[str, object]) -> PluginConfig:
    if isinstance(value, str | os.PathLike):
        config = PluginConfig.from_spec(os.fspath(value))
        return replace(config, name=name, parameters=config.parameters | options)
    return PluginConfig(name, name, options, instance=value)


def _to_dataframe(results: RunResults) -> pd.DataFrame:
    summaries = iter_summaries(build_leaderboards(results))
    return pd.DataFrame(summaries, columns=ScoreSummary._fields).drop(columns="is_primary")
