import pytest

from latentbench.testing import model_checks


@pytest.mark.parametrize("check", model_checks("example"), ids=str)
def test_model_passes_conformance_check(check):
    check()
