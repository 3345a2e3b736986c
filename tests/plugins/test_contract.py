"""Every built-in model passes every applicable conformance check."""

from contextlib import suppress
from unittest import SkipTest

import pytest

from latentbench import UsageError
from latentbench.registry.discovery import get_registrations
from latentbench.testing import model_checks

BUILT_IN_MODELS = [
    name
    for name, plugin in get_registrations("model").items()
    # These two need an endpoint or a file, so their own test modules run the checks.
    if plugin.package == "latentbench" and name not in ("openai", "precomputed")
]


@pytest.mark.parametrize("name", BUILT_IN_MODELS)
def test_built_in_model_passes_model_checks(name):
    passed_checks = []
    try:
        for check in model_checks(name):
            with suppress(SkipTest):
                check()
                passed_checks.append(check.name)
    except UsageError as error:
        if "Install it with" not in str(error):
            raise
        pytest.skip(str(error))
    assert "saves_and_loads" in passed_checks
