"""Benchmarks of the five GANs' training steps on a GPU, with and without CUDA graphs."""

from itertools import cycle

import pytest
import torch
from fake_context import FakeContext
from reference_gan import iter_reference_updates

from latentbench.data.splits import complete_splits
from latentbench_datasets.subjectivity import Subjectivity
from latentbench_models.ae_ebgan import AeEbgan
from latentbench_models.dae_ebgan import DaeEbgan
from latentbench_models.gan import Gan
from latentbench_models.sentigan import Sentigan
from latentbench_models.shared import cuda_graphs
from latentbench_models.shared.bag_of_words import BagOfWords
from latentbench_models.shared.torch_framework import TorchFramework
from latentbench_models.vae_seqgan import VaeSeqgan

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="this machine has no GPU")


@pytest.fixture(params=["graphs", "eager"])
def context(request, monkeypatch, polarity):
    if request.param == "eager":
        monkeypatch.setattr(cuda_graphs, "_CudaGraphStep", lambda step: step)
    TorchFramework().prepare(TorchFramework().place("cuda"), threads=1)
    context = FakeContext(polarity)
    context.device = "cuda"
    return context


@pytest.fixture(scope="module")
def bags():
    texts = [example.text for example in complete_splits(Subjectivity().load()).train]
    return BagOfWords(2000, "drop").fit_transform(texts).astype(bool)


def measure_steps(benchmark, name, step_count, step):
    def run_steps():
        for _ in range(step_count):
            step()
        torch.cuda.synchronize()

    benchmark.group = f"{name} on CUDA, {step_count} times"
    benchmark.pedantic(run_steps, rounds=5, warmup_rounds=1)


@pytest.mark.parametrize("cls", [Gan, DaeEbgan, AeEbgan])
def test_document_gan_step_time(benchmark, context, bags, cls):
    updates = cls().iter_updates(bags, context)
    measure_steps(benchmark, f"a step of {cls.__name__}", 200, updates.__next__)


def test_reference_gan_step_time(benchmark, bags):
    updates = iter_reference_updates(
        torch.tensor(bags.toarray(), dtype=torch.float32, device="cuda")
    )
    measure_steps(benchmark, "a step of DaeEbgan", 200, updates.__next__)


@pytest.mark.parametrize("cls", [VaeSeqgan, Sentigan])
def test_likelihood_step_time(benchmark, context, cls):
    model = context.fit(cls(**cls.brief))
    update = model.make_likelihood_update()
    batch = model.training_set.sample_balanced_batch(model.batch_size)
    measure_steps(benchmark, f"a likelihood step of {cls.__name__}", 100, lambda: update(*batch))


@pytest.mark.parametrize("cls", [VaeSeqgan, Sentigan])
def test_adversarial_round_time(benchmark, context, cls):
    model = context.fit(cls(likelihood_steps=300, checkpoints=1, cnn_steps=5, rounds=0))
    run_round, round_indices = (
        cuda_graphs.capture_cuda_graph(model.run_round, "cuda"),
        cycle(torch.arange(10, device="cuda")),
    )
    measure_steps(
        benchmark, f"a round of {cls.__name__}", 10, lambda: run_round(next(round_indices))
    )
