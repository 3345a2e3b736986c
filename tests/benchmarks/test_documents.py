"""Benchmarks of `dae-ebgan` training and of bag-of-words vectorization."""

from itertools import islice

import pytest
import torch
from fake_context import FakeContext
from reference_gan import iter_reference_updates
from sklearn.feature_extraction.text import CountVectorizer

from latentbench.interfaces.metric import Encoded, LabelledVectors
from latentbench.metrics.retrieval import Retrieval
from latentbench_models.dae_ebgan import DaeEbgan
from latentbench_models.shared.bag_of_words import BagOfWords
from latentbench_models.shared.torch_framework import TorchFramework

STEP_COUNT = 200
REFERENCE_PRECISION = 0.555


@pytest.fixture(scope="module")
def bags(newsgroups):
    texts = [example.text for example in newsgroups.train]
    return BagOfWords(2000, "drop").fit_transform(texts).astype(bool)


def measure_steps(benchmark, updates):
    benchmark.group = f"dae-ebgan, {STEP_COUNT} steps"
    benchmark.pedantic(lambda: list(islice(updates, STEP_COUNT)), rounds=5, warmup_rounds=1)


def test_dae_ebgan_step_time(benchmark, newsgroups, bags, precision):
    context = FakeContext(newsgroups)
    context.precision = precision
    measure_steps(benchmark, DaeEbgan().iter_updates(bags, context))


def test_reference_gan_step_time(benchmark, bags):
    measure_steps(
        benchmark, iter_reference_updates(torch.tensor(bags.toarray(), dtype=torch.float32))
    )


@pytest.mark.benchmark(group="dae-ebgan, from raw text to the reference's precision")
def test_dae_ebgan_fit_reaches_reference_precision(benchmark, newsgroups):
    context = FakeContext(newsgroups)
    context.precision = TorchFramework().place("cpu").precision
    model = benchmark.pedantic(context.fit, [DaeEbgan()])
    encoded = Encoded(
        *(
            LabelledVectors(
                model.encode([example.text for example in split]),
                [example.label for example in split],
            )
            for split in (newsgroups.train, newsgroups.test)
        )
    )
    assert Retrieval().score_vectors(encoded)["precision@0.0001"].value >= REFERENCE_PRECISION


@pytest.mark.benchmark(group="vectorizing 20 Newsgroups")
@pytest.mark.parametrize(
    "vectorizer",
    [BagOfWords(2000, "drop"), CountVectorizer(max_features=2000, stop_words="english")],
    ids=["latentbench", "scikit-learn"],
)
def test_vectorizer_time(benchmark, newsgroups, vectorizer):
    texts = [
        example.text for example in (*newsgroups.train, *newsgroups.validation, *newsgroups.test)
    ]
    assert benchmark.pedantic(vectorizer.fit_transform, [texts], rounds=3).shape == (
        len(texts),
        2000,
    )
