"""Resolving the metrics of a suite."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from latentbench.interfaces.dataset import DataSummary
from latentbench.interfaces.errors import UsageError
from latentbench.planning.config import PluginConfig
from latentbench.registry.discovery import get_registrations, resolve_import_spec
from latentbench.registry.display_names import normalize_name
from latentbench.registry.import_spec import ImportSpec
from latentbench.registry.parameters import (
    fingerprint_parameters,
    get_parameters,
    get_revision,
    get_secrets,
    instantiate_plugin,
    list_paths,
)
from latentbench.registry.plugin_errors import wrap_plugin_errors
from latentbench.registry.source_fingerprint import (
    SourceFingerprint,
    fingerprint_source,
    is_builtin,
)
from latentbench.tasks import TASKS
from latentbench.utils.hashing import hash_json

METRIC_METHODS = [
    *dict.fromkeys(m for task in TASKS.values() for m in task.metric_methods.values())
]

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ResolvedMetric:
    config: PluginConfig
    import_spec: ImportSpec
    source: SourceFingerprint
    fingerprint: str = ""
    """Hash of the code or version, and the parameters. A change rescores the stored outputs."""
    methods: frozenset[str] = frozenset()
    paths: Sequence[Path] = ()
    """Files and directories that the parameters name."""
    secrets: Sequence[str] = field(default=(), repr=False)

    @classmethod
    def from_config(cls, config: PluginConfig, spec: ImportSpec | None = None) -> ResolvedMetric:
        spec = spec or resolve_import_spec("metric", config.plugin, config.base_directory)
        metric = cls(config, spec, source := fingerprint_source(spec))
        plugin = metric.create_plugin()
        if not (methods := frozenset(m for m in METRIC_METHODS if hasattr(plugin, m))):
            required = " or ".join(f"`{method}`" for method in METRIC_METHODS)
            raise UsageError(f"{config.plugin} is not a metric: it needs {required}.")
        version, parameters = getattr(plugin, "version", None), get_parameters(plugin)
        code = [spec.attribute, version] if metric.is_builtin and version else source.digest
        inputs = [code, source.libraries, fingerprint_parameters(parameters), get_revision(plugin)]
        return replace(
            metric,
            fingerprint=hash_json(inputs)[:16],
            methods=methods,
            paths=list_paths(parameters),
            secrets=get_secrets(plugin),
        )

    @property
    def name(self) -> str:
        return self.config.name

    def get_score_names(self, data: DataSummary) -> Collection[str] | None:
        """Return the names of the declared scores, or None if the metric declares none."""
        describe_scores = getattr(self.create_plugin(), "describe_scores", None)
        return describe_scores(data).keys() if describe_scores else None

    @property
    def display_name(self) -> str:
        """The name without directories, for records and reports."""
        return normalize_name(self.name, self.config.base_directory)

    @property
    def is_builtin(self) -> bool:
        """Whether the class attribute `version` identifies the code, in place of its source."""
        return is_builtin(self.import_spec)

    def create_plugin(self) -> Any:
        config = self.config
        with wrap_plugin_errors(f"The metric {config.plugin} could not be loaded"):
            cls = self.import_spec.load()
            return instantiate_plugin(cls, config.parameters, config.plugin, config.base_directory)


def resolve_metrics(
    configs: Sequence[PluginConfig] | None = None, extra_configs: Sequence[PluginConfig] = ()
) -> list[ResolvedMetric]:
    """Resolve `configs`, or the default metrics if it is None, and then `extra_configs`."""
    metrics = _resolve_default_metrics() if configs is None else []
    metrics += map(ResolvedMetric.from_config, [*(configs or ()), *extra_configs])
    return list({metric.fingerprint: metric for metric in metrics}.values())


def resolve_generator_objective() -> ResolvedMetric:
    spec = ImportSpec("latentbench.metrics.validation", "GeneratorObjective")
    return ResolvedMetric.from_config(PluginConfig.from_spec("validation"), spec)


def _resolve_default_metrics() -> list[ResolvedMetric]:
    """Resolve every registered metric that does not opt out, skipping broken ones."""
    metrics = []
    for name, registration in get_registrations("metric").items():
        try:
            if getattr(resolve_import_spec("metric", name).load(), "by_default", True):
                metrics.append(ResolvedMetric.from_config(PluginConfig(name, name)))
        except Exception as error:
            logger.warning(f"The metric {name} of {registration.package} failed to load: {error}")
    return metrics
