"""Benchmarks of `sentigan` at the sizes of TextGAN-PyTorch's SentiGAN.

The generator is untrained, so nearly every sample has the maximum length, as in TextGAN-PyTorch.
"""

import pytest
import torch
from fake_context import FakeContext

from latentbench import Request
from latentbench.interfaces.dataset import Corpus, Row
from latentbench_models.sentigan import Sentigan

VOCABULARY_SIZE, MAX_LENGTH, SAMPLE_COUNT = 6619, 15, 2048
SIZES = {
    "max_length": MAX_LENGTH,
    "embedding": 32,
    "hidden": 32,
    "code": 4,
    "rollouts": 16,
    "cnn_embedding": 64,
    "cnn_widths": (2, 3, 4, 5),
    "cnn_filters": 200,
}
MINIMAL_SCHEDULE = {"likelihood_steps": 1, "checkpoints": 1, "cnn_steps": 0, "rounds": 0}


@pytest.fixture
def model(precision):
    words = [f"w{n}" for n in range(VOCABULARY_SIZE)]
    examples = [
        Row(" ".join(words[n : n + MAX_LENGTH]), "ab"[n % 2])
        for n in range(0, VOCABULARY_SIZE, MAX_LENGTH)
    ]
    context = FakeContext(Corpus(train=examples, validation=examples[:10]))
    context.precision = precision
    return context.fit(Sentigan(**SIZES, **MINIMAL_SCHEDULE))


@pytest.mark.benchmark(group="sentigan, a generator step with 16 rollouts")
def test_generator_step(benchmark, model):
    token_ids = benchmark.pedantic(model.update_generator, [0, 64], rounds=5, warmup_rounds=1)
    assert torch.count_nonzero(token_ids) > 0.99 * token_ids.numel()


@pytest.mark.benchmark(group=f"sampling {SAMPLE_COUNT} sentences")
def test_sampling(benchmark, model):
    texts = benchmark.pedantic(
        model.generate, [Request("a", SAMPLE_COUNT)], rounds=5, warmup_rounds=1
    )
    assert sum(len(text.split()) for text in texts) > 0.99 * SAMPLE_COUNT * MAX_LENGTH
