import pytest
import torch
from fake_context import FakeContext

from latentbench.data.splits import complete_splits
from latentbench_datasets.polarity import ShortPolarity
from latentbench_datasets.subjectivity import Subjectivity


@pytest.fixture(autouse=True)
def single_thread():
    torch.set_num_threads(1)


@pytest.fixture
def subjectivity():
    return FakeContext(complete_splits(Subjectivity().load()), train_size=2000)


@pytest.fixture
def polarity():
    return FakeContext(complete_splits(ShortPolarity().load()), train_size=200)


@pytest.fixture
def tiny_bert(tmp_path):
    """The directory of a tiny transformer."""
    return pytest.importorskip("tiny_bert").write_tiny_bert(tmp_path / "tiny-bert")
