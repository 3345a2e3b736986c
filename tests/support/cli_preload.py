"""Imported by the fork server of `cli_runner`, to do the work that every command would repeat."""

import gc
from importlib import import_module

from latentbench.data.languages import load_identifier
from latentbench.registry.discovery import get_registrations, resolve_import_spec
from latentbench.registry.source_fingerprint import fingerprint_source

MODULES = [
    "cli_runner",
    "latentbench.api",
    "latentbench.inference.trained_model",
    "latentbench.metrics.validation",
    "latentbench.report.builder",
    "latentbench.report.formats.html",
    "latentbench.report.formats.markdown",
    "latentbench.tasks.plot_data",
    "latentbench.workflows.benchmark",
    "pytest",  # A child runs the parent's main script again.
    "scipy.stats",
    "sklearn.cluster",
    "sklearn.feature_extraction.text",
]

for name in MODULES:
    import_module(name)
for name in get_registrations("metric"):
    fingerprint_source(resolve_import_spec("metric", name))
load_identifier()
gc.freeze()
