"""pluggy hook specifications."""

from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

import pluggy

PROJECT = "latentbench"
hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)
"""Decorator that marks a plugin function as the implementation of a method of `Hooks`."""


class Hooks(Protocol):
    """Registration hooks. Import strings (`package.module:Class`) let classes load lazily."""

    @hookspec
    def register_models(self) -> Mapping[str, str]:
        """Return the import strings of model classes, by model name."""

    @hookspec
    def register_datasets(self) -> Mapping[str, str]:
        """Return the import strings of dataset classes, by dataset name."""

    @hookspec
    def register_metrics(self) -> Mapping[str, str]:
        """Return the import strings of metric classes, by metric name."""

    @hookspec
    def register_suites(self) -> Mapping[str, Path]:
        """Return the paths of TOML files, by suite name."""

    @hookspec
    def register_frameworks(self) -> Mapping[str, str]:
        """Return the import strings of `Framework` classes, by the framework's module name."""
