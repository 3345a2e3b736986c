"""The checks of `latentbench check`, as pytest parameters.

Example:
    @pytest.mark.parametrize("check", model_checks("my-model"), ids=str)
    def test_contract(check):
        check()
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from unittest import SkipTest

from latentbench.planning.config import PluginConfig
from latentbench.workflows.checks import CheckResult, check_dataset, check_model
from latentbench.workflows.checks.datasets import DATASET_CHECKS
from latentbench.workflows.checks.models import MODEL_CHECKS

__all__ = ["Check", "data_checks", "model_checks"]

type _CheckRunner = Callable[[PluginConfig], Iterable[CheckResult]]


@dataclass(frozen=True)
class Check:
    """One check of one plugin. Calling it raises `AssertionError` or `SkipTest` unless it passes.

    Attributes:
        subject: The model or dataset, as `-m` or `-d` names it.
        name: Name of the check.
    """

    subject: str
    name: str
    _runner: _CheckRunner

    def __str__(self) -> str:
        return f"{self.subject}-{self.name}"

    def __call__(self) -> None:
        result = _run_checks(self._runner, self.subject)[self.name]
        if result.status != "passed":
            raise (AssertionError if result.status == "failed" else SkipTest)(result.message)


def model_checks(model: str) -> list[Check]:
    """Create the checks of a model.

    Args:
        model: The model, as `-m` names it.

    Returns:
        The checks. The first one that is called fits the model and runs all of them.
    """
    return [Check(model, name, check_model) for name in MODEL_CHECKS]


def data_checks(data: str) -> list[Check]:
    """Create the checks of a dataset.

    Args:
        data: The dataset, as `-d` names it.

    Returns:
        The checks. The first one that is called runs all of them.
    """
    return [Check(data, name, check_dataset) for name in DATASET_CHECKS]


@cache
def _run_checks(runner: _CheckRunner, subject: str) -> dict[str, CheckResult]:
    return {result.name: result for result in runner(PluginConfig.from_spec(subject))}
