"""Vector metrics against a brute-force reference and known inputs."""

import itertools
import math
from fractions import Fraction
from statistics import fmean

import numpy as np
import pytest
from scipy import sparse

from latentbench import Encoded, LabelledVectors
from latentbench.metrics import similarity_search
from latentbench.metrics.clustering import Clustering
from latentbench.metrics.cutoffs import FRACTIONS, compute_cutoff
from latentbench.metrics.linear_probe import LinearProbe
from latentbench.metrics.retrieval import Retrieval


def compute_exact_similarity(a, b):
    """Return the signed squared cosine, which is exact and monotonic in the cosine."""
    a, b = [Fraction(float(x)) for x in a], [Fraction(float(x)) for x in b]
    dot = sum(x * y for x, y in zip(a, b, strict=True))
    return dot and dot * abs(dot) / sum(x * x for x in a) / sum(y * y for y in b)


def count_hits_brute_force(query, label, corpus, k):
    """Return the expected hit count in the top `k`, prorating the tie group at the cutoff."""
    pairs = zip(corpus.vectors, corpus.labels, strict=True)
    ranked = sorted(
        ((compute_exact_similarity(query, v), other == label) for v, other in pairs), reverse=True
    )
    hits = 0
    for _, group in itertools.groupby(ranked, key=lambda pair: pair[0]):
        relevance = [relevant for _, relevant in group]
        retrieved_count = min(k, len(relevance))
        hits, k = hits + retrieved_count * fmean(relevance), k - retrieved_count
    return hits


def make_random_encoded(seed):
    """Return random integer or real vectors, with duplicates, multiples and zero vectors."""
    rng = np.random.default_rng(seed)

    def make_split(row_count, labels):
        vectors = (
            rng.integers(-1, 3, (row_count, 3)) * 1.0
            if seed % 2
            else rng.normal(size=(row_count, 3))
        )
        vectors[rng.integers(row_count, size=6)] = vectors[rng.integers(row_count, size=6)]
        vectors[rng.integers(row_count, size=3)] = 4 * vectors[0]
        vectors[rng.integers(row_count, size=2)] = 0
        return LabelledVectors(vectors, rng.choice(labels, row_count).tolist())

    return Encoded(make_split(rng.integers(20, 50), list("aabc")), make_split(15, list("abcd")))


def convert_vectors(encoded, convert):
    splits = (encoded.train, encoded.test)
    return Encoded(*(LabelledVectors(convert(split.vectors), split.labels) for split in splits))


@pytest.mark.parametrize("array_type", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("seed", range(10))
def test_retrieval_scores_equal_brute_force_reference(seed, array_type, monkeypatch):
    monkeypatch.setattr(similarity_search, "_CELLS_PER_BLOCK", 1)
    monkeypatch.setattr(similarity_search, "_MIN_QUERIES_PER_BLOCK", 3)
    encoded = make_random_encoded(seed)
    scores = Retrieval((0.0001, 0.2, 0.5, 1.0)).score_vectors(convert_vectors(encoded, array_type))
    queries = list(zip(encoded.test.vectors, encoded.test.labels, strict=True))
    relevant = [encoded.train.labels.count(label) for label in encoded.test.labels]

    for fraction in (0.0001, 0.2, 0.5, 1.0):
        k = max(1, math.floor(fraction * len(encoded.train.labels) + 0.5))
        hits = [count_hits_brute_force(*query, encoded.train, k) for query in queries]
        precision = fmean(hits) / k
        recall = fmean(h / r if r else 0 for h, r in zip(hits, relevant, strict=True))
        assert scores[f"precision@{fraction}"].value == pytest.approx(precision, abs=1e-12)
        assert scores[f"precision@{fraction}"].items == pytest.approx(np.array(hits) / k, abs=1e-6)
        assert scores[f"recall@{fraction}"].value == pytest.approx(recall, abs=1e-12)
        harmonic = 2 * precision * recall / (precision + recall)
        assert scores[f"f_measure@{fraction}"].value == pytest.approx(harmonic)

    break_even = {}
    for (query, label), r in zip(queries, relevant, strict=True):
        break_even.setdefault(label, []).append(
            r and count_hits_brute_force(query, label, encoded.train, r) / r
        )
    assert scores["f_measure"].value == pytest.approx(fmean(itertools.chain(*break_even.values())))
    assert scores["macro_f_measure"].value == pytest.approx(fmean(map(fmean, break_even.values())))
    for label, values in break_even.items():
        assert scores[f"f_measure[{label}]"].value == pytest.approx(fmean(values))


@pytest.mark.parametrize("constant", [0.0, 0.3])
def test_retrieval_of_constant_vectors_equals_chance_level(constant):
    train = LabelledVectors(np.full((1001, 37), constant, np.float32), ["a"] * 700 + ["b"] * 301)
    test = LabelledVectors(np.full((40, 37), constant, np.float32), ["a"] * 10 + ["b"] * 30)
    scores = Retrieval().score_vectors(Encoded(train, test))
    chance = (10 * 700 + 30 * 301) / (40 * 1001)
    for name in [*(f"precision@{f}" for f in FRACTIONS), "f_measure"]:
        assert scores[name].value == pytest.approx(chance, abs=1e-12)
    assert scores["macro_f_measure"].value == pytest.approx(0.5)


@pytest.mark.parametrize("array_type", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("metric", [Retrieval(), LinearProbe(), Clustering()])
def test_vector_metrics_are_invariant_to_row_order(metric, array_type):
    rng = np.random.default_rng(0)
    unique_vectors = rng.normal(size=(90, 33)).astype(np.float32)
    vectors, labels = unique_vectors[rng.integers(90, size=700)], rng.choice(list("abc"), 700)

    def compute_scores(train, test):
        splits = (
            LabelledVectors(array_type(vectors[r]), labels[r].tolist()) for r in (train, test)
        )
        return {name: s.value for name, s in metric.score_vectors(Encoded(*splits)).items()}

    train, test = np.arange(600), np.arange(600, 700)
    assert compute_scores(train, test) == compute_scores(
        rng.permutation(train), rng.permutation(test)
    )


def test_compute_cutoff_rounds_half_up_and_returns_at_least_one():
    assert [compute_cutoff(f, 10_183) for f in FRACTIONS] == [1, 2, 5, 20, 102, 509, 2037]
    assert [compute_cutoff(0.0001, size) for size in (10, 14_999, 15_000, 25_000)] == [1, 1, 2, 3]


def test_probe_and_clustering_recover_labels_from_low_variance_vectors():
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=300)
    vectors = 100 + np.eye(3)[labels] + rng.normal(0, 0.05, (300, 3))

    def compute_scores(labels):
        splits = (LabelledVectors(vectors[r], list(map(str, labels[r]))) for r in np.s_[:200, 200:])
        encoded = Encoded(*splits)
        scores = LinearProbe().score_vectors(encoded) | Clustering().score_vectors(encoded)
        return [scores[name].value for name in ("probe_accuracy", "probe_macro_f1", "v_measure")]

    assert compute_scores(labels) == pytest.approx([1, 1, 1])
    assert max(compute_scores(rng.permutation(labels))) < 0.5
