"""`run --reference`: ranking new models among the rows of another run, under its settings."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from latentbench.interfaces.errors import UsageError
from latentbench.planning.config import PluginConfig, Suite
from latentbench.planning.datasets import LoadedDataset
from latentbench.planning.metrics import ResolvedMetric
from latentbench.planning.suite_loader import build_suite
from latentbench.registry.discovery import get_registrations
from latentbench.report.loader import describe_data_difference, load_results
from latentbench.report.results import RunResults
from latentbench.storage.run_directory import RunDirectory
from latentbench.storage.schema import PluginEntry, RunSettings

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reference:
    """A run directory that is only read. Only registered plugins are loaded from its manifest."""

    directory: RunDirectory
    results: RunResults
    settings: RunSettings

    @classmethod
    def load(cls, path: Path) -> Reference:
        results = load_results([directory := RunDirectory(path)])
        if results.manifest.settings is None:
            raise UsageError(
                f"The reference {path} has format 1, whose metric versions differ from this "
                "latentbench's. Repeat its `latentbench run` command to score it again."
            )
        return cls(directory, results, results.manifest.settings)

    def build_suite(
        self,
        name: str | None,
        models: Sequence[PluginConfig],
        datasets: Sequence[PluginConfig],
        metrics: Sequence[PluginConfig],
        **overrides: Any,
    ) -> Suite:
        """Call `build_suite` with the reference's datasets, metrics and settings as defaults."""
        if not (name or models):
            raise UsageError("--reference needs a model to train. Pass -m.")
        stored = {entry.name: entry for entry in self.settings.datasets}
        datasets = [
            self._to_dataset_config(stored[config.name], config)
            if config.name in stored and not config.parameters
            else config
            for config in datasets
        ] or [self._to_dataset_config(entry) for entry in stored.values()]
        defaults = {key: getattr(self.settings, key) for key in ("seeds", "folds", "rank_by")}
        defaults["title"] = self.results.title
        defaults |= {key: value for key, value in overrides.items() if value is not None}
        suite = build_suite(name, models, datasets, metrics, **defaults)
        return replace(suite, metrics=tuple(self._iter_metric_configs()))

    def match_dataset(self, dataset: LoadedDataset) -> LoadedDataset:
        """Return `dataset` under the name of the reference's dataset with the same checksum."""
        stored = {e.entry.dataset: e.data for e in self.results.experiments}
        names = [name for name, data in stored.items() if data.checksum == dataset.summary.checksum]
        if names:
            return dataset if dataset.name in names else replace(dataset, name=names[0])
        candidates = [dataset.name] if dataset.name in stored else stored
        differences = "; ".join(
            f"{name} ({describe_data_difference(dataset.summary, stored[name])})"
            for name in candidates
        )
        raise UsageError(
            f"The checksum of {dataset.name} differs from that of the reference's {differences}. "
            "Use the reference's data, data options and folds."
        )

    def check_metrics(
        self, metrics: Sequence[ResolvedMetric], datasets: Sequence[LoadedDataset]
    ) -> None:
        """Raise `UsageError` if a metric has another fingerprint in the reference's rows."""
        names = {dataset.name for dataset in datasets}
        entries = (e.entry for e in self.results.experiments if e.entry.dataset in names)
        outdated = {f for e in entries for f in e.metrics} - {m.fingerprint for m in metrics}
        current = {metric.display_name for metric in metrics}
        stored = (m.name for m in self.settings.metrics if m.fingerprint in outdated)
        if changed := sorted(current.intersection(stored)):
            raise UsageError(
                f"The reference {self.directory.path} was scored with other versions of the "
                f"metrics {', '.join(changed)}, so its scores are not comparable. Install the "
                "versions that it was made with, or run it again."
            )

    def _to_dataset_config(
        self, entry: PluginEntry, supplied: PluginConfig | None = None
    ) -> PluginConfig:
        if entry.plugin in get_registrations("dataset"):
            return PluginConfig(entry.name, entry.plugin, entry.parameters)
        if supplied:
            return replace(supplied, parameters=entry.parameters)
        raise UsageError(
            f"The reference's dataset {entry.name} is not a registered dataset. Pass it with -d."
        )

    def _iter_metric_configs(self) -> Iterator[PluginConfig]:
        for entry in {entry.name: entry for entry in self.settings.metrics}.values():
            if entry.plugin in get_registrations("metric"):
                config = PluginConfig(entry.name, entry.plugin, entry.parameters)
                try:
                    ResolvedMetric.from_config(config)
                except UsageError as error:
                    logger.warning("The reference's metric %s is skipped: %s", entry.name, error)
                else:
                    yield config
