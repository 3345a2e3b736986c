"""The benchmark workflow: plan a suite, run its trials and write the report."""

import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, get_args

from latentbench.data.download import collect_missing_files
from latentbench.execution.executor import Executor, LocalExecutor
from latentbench.execution.model_inspection import InspectionOptions
from latentbench.interfaces.errors import UsageError, make_unknown_name_error
from latentbench.interfaces.framework import Device, Precision
from latentbench.planning.config import PluginConfig, Suite
from latentbench.planning.datasets import DatasetLoader
from latentbench.planning.metrics import ResolvedMetric, resolve_metrics
from latentbench.planning.planner import Plan, create_plan, expand_grids
from latentbench.planning.trials import Trial
from latentbench.registry.display_names import normalize_value
from latentbench.registry.secrets import redact_parameters, redact_secrets
from latentbench.report.loader import load_results
from latentbench.report.results import RunResults
from latentbench.report.writer import copy_records, write_report
from latentbench.runner import ProgressListener, TrialAction, TrialRunner
from latentbench.storage.run_directory import RunDirectory
from latentbench.storage.schema import ExperimentEntry, PluginEntry, RunManifest, RunSettings
from latentbench.utils.child_process import ProcessOptions
from latentbench.utils.fork_server import ForkServerPool
from latentbench.workflows.reference import Reference


@dataclass(frozen=True)
class BenchmarkConfig:
    """A suite and the options of `latentbench run`."""

    suite: Suite
    out: Path | None = None
    force: bool = False
    quote: bool = False
    device: str = "auto"
    precision: str = "auto"
    jobs: int | None = None
    timeout: float | None = None
    memory_limit: float | None = None
    cluster: str | None = None
    command: str = ""
    reference: Reference | None = None

    def __post_init__(self) -> None:
        for name, choices in (("device", get_args(Device)), ("precision", get_args(Precision))):
            if getattr(self, name) not in choices:
                raise make_unknown_name_error(name, getattr(self, name), choices)
        for name in ("jobs", "timeout", "memory_limit"):
            if (value := getattr(self, name)) is not None and not value > 0:
                raise UsageError(f"{name} must be > 0, got {value!r}.")
        out = self.run_directory.path
        if self.reference and out.resolve().is_relative_to(self.reference.directory.path.resolve()):
            raise UsageError(f"out must be outside the reference directory, got {out}.")

    @property
    def run_directory(self) -> RunDirectory:
        return RunDirectory(self.out or Path("runs", self.suite.name))


class BenchmarkResult(NamedTuple):
    results: RunResults
    report_path: Path
    has_failures: bool


def run_benchmark(config: BenchmarkConfig, listener: ProgressListener) -> BenchmarkResult:
    """Search the grids, run the selected trials, and write the report."""
    suite, directory = config.suite, config.run_directory
    with (
        _prepare_benchmark(config, listener) as (plan, runner, settings),
        directory.acquire_lock(suite.name),
    ):
        records = runner.run_trials(plan.get_search_trials())
        entries, trials = plan.select_trials(records)
        directory.add_run(_create_manifest(config, entries, settings))
        records += runner.run_trials(trials)
        results = load_results([directory], config.quote)
        if config.reference:
            sources, names = (
                [directory, config.reference.directory],
                [d.name for d in plan.datasets],
            )
            merged = load_results(sources, config.quote, datasets=names)
            results = replace(merged, manifest=replace(merged.manifest, title=results.title))
            copy_records(results, directory)
        failures = [f for record in records if not record.is_skipped for f in record.failures]
        has_failures = bool(failures or results.outdated_trial_count)
        return BenchmarkResult(results, write_report(results, directory), has_failures)


def list_actions(
    config: BenchmarkConfig, listener: ProgressListener
) -> list[tuple[Trial, TrialAction]]:
    """Return what `run_benchmark` would do, given the stored search results. Write nothing."""
    with _prepare_benchmark(config, listener) as (plan, runner, _):
        trials = plan.get_search_trials()
        records = [config.run_directory.load_record(trial.config.id) for trial in trials]
        trials += plan.select_trials(filter(None, records))[1]
        return [(trial, runner.select_action(trial)[0]) for trial in trials]


@contextmanager
def _prepare_benchmark(
    config: BenchmarkConfig, listener: ProgressListener
) -> Iterator[tuple[Plan, TrialRunner, RunSettings]]:
    """Validate every name and parameter, and only then read the data."""
    suite = config.suite
    with ForkServerPool() as servers, _create_executor(config, servers) as executor:
        options = ProcessOptions(config.timeout, config.memory_limit, fork_servers=servers)
        loaders = [DatasetLoader.from_config(dataset) for dataset in suite.datasets]
        models = executor.inspect_models(expand_grids(suite))
        metrics = resolve_metrics(suite.metrics, suite.extra_metrics)
        has_search = any(model.grid for model in suite.models)
        has_search |= bool(config.reference and config.reference.settings.has_search)
        datasets = collect_missing_files(partial(x.load, suite.folds, has_search) for x in loaders)
        if config.reference:
            datasets = [*map(config.reference.match_dataset, datasets)]
            config.reference.check_metrics(metrics, datasets)
        plan = create_plan(suite, models, datasets, metrics)
        listener.on_plan(plan)
        directory = config.run_directory
        runner = TrialRunner(directory, executor, listener, options, config.jobs, config.force)
        yield plan, runner, _describe_settings(suite, plan, metrics, has_search)


def _describe_settings(
    suite: Suite, plan: Plan, metrics: Sequence[ResolvedMetric], has_search: bool
) -> RunSettings:
    def create_entry(name: str, config: PluginConfig, fingerprint: str = "") -> PluginEntry:
        parameters = normalize_value(redact_parameters(config.parameters), config.base_directory)
        plugin = "" if config.instance is not None else Path(config.plugin).name
        return PluginEntry(name, redact_secrets(plugin), parameters, fingerprint)

    datasets = zip(plan.datasets, suite.datasets, strict=True)
    return RunSettings(
        [create_entry(dataset.name, config) for dataset, config in datasets],
        [create_entry(m.display_name, m.config, m.fingerprint) for m in metrics],
        *(suite.seeds, suite.folds, suite.rank_by, has_search),
    )


def _create_manifest(
    config: BenchmarkConfig, entries: list[ExperimentEntry], settings: RunSettings
) -> RunManifest:
    suite = config.suite
    names = (re.sub(r"(?<=.)\[[^\[\]=]*=.*", "", dataset.name) for dataset in suite.datasets)
    return RunManifest(
        title=suite.title or ", ".join(dict.fromkeys(names)),
        experiments=entries,
        command=redact_secrets(config.command),
        published_scores=list(suite.published_scores),
        claims=list(suite.claims),
        settings=settings,
    )


def _create_executor(
    config: BenchmarkConfig, servers: ForkServerPool
) -> AbstractContextManager[Executor]:
    inspection = InspectionOptions(config.device, config.precision, include_revision=True)
    if config.cluster is None:
        return nullcontext(LocalExecutor(inspection, config.run_directory, servers))
    try:
        from latentbench.execution.dask_executor import connect_to_cluster
    except ModuleNotFoundError:
        raise UsageError("--cluster needs Dask: pip install distributed") from None
    return connect_to_cluster(config.cluster, inspection, config.timeout)
