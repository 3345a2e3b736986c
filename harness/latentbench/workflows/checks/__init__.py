"""Checks that a plugin conforms to its interface. Each check is a function that raises."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from typing import Literal, NamedTuple
from unittest import SkipTest

from latentbench.interfaces.errors import Failure
from latentbench.planning.config import PluginConfig
from latentbench.planning.datasets import DatasetLoader
from latentbench.workflows.checks.datasets import DATASET_CHECKS
from latentbench.workflows.checks.model_fixture import ModelFixture
from latentbench.workflows.checks.models import MODEL_CHECKS


class CheckResult(NamedTuple):
    name: str
    status: Literal["passed", "failed", "skipped"]
    message: str = ""


def check_model(config: PluginConfig, device: str = "cpu") -> Iterator[CheckResult]:
    with ExitStack() as resources:
        yield from _run_checks(MODEL_CHECKS, ModelFixture(config, device, resources))


def check_dataset(config: PluginConfig) -> Iterator[CheckResult]:
    return _run_checks(DATASET_CHECKS, DatasetLoader.from_config(config))


def _run_checks[T](checks: Mapping[str, Callable[[T], None]], fixture: T) -> Iterator[CheckResult]:
    """Append the check's docstring to each failure. If the first check fails, skip the others."""
    first_name, is_blocked = next(iter(checks)), False
    for name, check in checks.items():
        try:
            if is_blocked:
                raise SkipTest(f"{first_name} failed")
            check(fixture)
            yield CheckResult(name, "passed")
        except SkipTest as reason:
            yield CheckResult(name, "skipped", str(reason))
        except (AssertionError, Failure) as failure:
            is_blocked = name == first_name
            advice = " ".join((check.__doc__ or "").split())
            yield CheckResult(name, "failed", f"{str(failure).rstrip('.')}. {advice}")
