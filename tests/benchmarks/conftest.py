"""Benchmarks in a group do the same work on one thread, so that their times are comparable."""

import os

import pytest
from threadpoolctl import threadpool_limits

from latentbench.data.splits import complete_splits
from latentbench_datasets.newsgroups import Newsgroups
from latentbench_datasets.polarity import ShortPolarity
from latentbench_models.shared.torch_framework import TorchFramework


@pytest.fixture(scope="session")
def preloaded_servers():
    """Override the tests' fixture, since a benchmark includes the start of its processes."""


@pytest.fixture
def process_state():
    """Override the tests' fixture, since a benchmark includes the rendering of its figures."""


@pytest.fixture(autouse=True)
def single_thread():
    framework = TorchFramework()
    framework.prepare(framework.place("cpu"), threads=1)
    framework.seed(0)
    with threadpool_limits(1):
        yield


@pytest.fixture(params=["float32", "bfloat16"])
def precision(request):
    if request.param == "bfloat16" and TorchFramework().place("cpu").precision != "bfloat16":
        pytest.skip("this CPU has no bfloat16 instructions")
    return request.param


@pytest.fixture(scope="session")
def newsgroups():
    if not os.environ.get("LATENTBENCH_DATA"):
        pytest.skip("LATENTBENCH_DATA is not set to a directory of corpora")
    return complete_splits(Newsgroups().load())


@pytest.fixture(scope="session")
def polarity():
    return complete_splits(ShortPolarity().load())
