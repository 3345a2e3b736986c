"""Speed of the built-in metrics compared with FAISS and NLTK."""

import faiss
import numpy as np
import pytest
from nltk.translate.bleu_score import SmoothingFunction, sentence_bleu

from latentbench import tokenize
from latentbench.interfaces.dataset import Corpus
from latentbench.interfaces.metric import Encoded, EncodedQueries, LabelledVectors, Sampled
from latentbench.metrics.bleu import ORDERS, Bleu
from latentbench.metrics.cutoffs import FRACTIONS, compute_cutoff
from latentbench.metrics.query_retrieval import QueryRetrieval
from latentbench.metrics.retrieval import Retrieval

retrieval_group = pytest.mark.benchmark(group="retrieval, 7,532 queries in 11,314 texts")
bleu_group = pytest.mark.benchmark(
    group="BLEU and Self-BLEU 2 to 5, 606 samples and 606 references"
)


@pytest.fixture(scope="module")
def encoded():
    rng = np.random.default_rng(0)
    centroids = rng.normal(size=(20, 50))

    def make_split(size):
        labels = rng.integers(20, size=size)
        vectors = centroids[labels] + 2 * rng.normal(size=(size, 50))
        return LabelledVectors(vectors.astype(np.float32), list(map(str, labels)))

    return Encoded(make_split(11_314), make_split(7_532))


@retrieval_group
def test_retrieval_metric_speed(benchmark, encoded):
    benchmark.pedantic(Retrieval().score_vectors, [encoded], rounds=5)


@retrieval_group
def test_faiss_search_speed(benchmark, encoded):
    """Time only the search, at the largest cutoff. It computes no score and ignores ties."""

    def search_index():
        corpus, queries = encoded.train.vectors.copy(), encoded.test.vectors.copy()
        faiss.normalize_L2(corpus)
        faiss.normalize_L2(queries)
        index = faiss.IndexFlatIP(corpus.shape[1])
        index.add(corpus)
        return index.search(queries, compute_cutoff(max(FRACTIONS), len(corpus)))

    benchmark.pedantic(search_index, rounds=3)


@pytest.mark.benchmark(group="query retrieval, 300 queries, 64 dimensions")
@pytest.mark.parametrize("document_count", [100_000, 1_000_000])
def test_query_metric_speed(benchmark, document_count):
    rng = np.random.default_rng(0)
    documents = rng.standard_normal((document_count, 64), dtype=np.float32)
    queries = documents[:300] + rng.standard_normal((300, 64), dtype=np.float32)
    encoded = EncodedQueries(queries, documents, [{row: 1} for row in range(300)])
    benchmark.pedantic(QueryRetrieval().score_queries, [encoded], rounds=1)


@pytest.fixture(scope="module")
def sampled(polarity):
    samples, references = polarity.train[:606], polarity.train[606:1212]
    return Sampled({"any": [row.text for row in samples]}, Corpus(train=(), test=references))


@bleu_group
def test_bleu_metric_speed(benchmark, sampled):
    benchmark.pedantic(Bleu().score_samples, [sampled], rounds=10)


@bleu_group
def test_nltk_bleu_speed(benchmark, sampled):
    """Compute all four orders in one call, which is NLTK's fastest mode."""
    samples = [tokenize(text) for text in sampled.samples["any"]]
    references = [tokenize(row.text) for row in sampled.corpus.test]
    weights, smoothing = [(1 / n,) * n for n in ORDERS], SmoothingFunction().method1

    def compute_bleu():
        return [
            sentence_bleu(others, sample, weights, smoothing)
            for n, sample in enumerate(samples)
            for others in (references, samples[:n] + samples[n + 1 :])
        ]

    benchmark.pedantic(compute_bleu)
