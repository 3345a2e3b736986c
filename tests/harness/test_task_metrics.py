"""The scores of the four tasks, against ir-measures, scikit-learn, SciPy and brute force."""

import tracemalloc
from itertools import permutations, product

import numpy as np
import pytest
from scipy import sparse, stats
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, f1_score
from sklearn.preprocessing import MultiLabelBinarizer

from latentbench import (
    Corpus,
    Encoded,
    EncodedMultiLabel,
    EncodedPairs,
    EncodedQueries,
    LabelledVectors,
    MultiLabelRow,
    MultiLabelVectors,
    Row,
)
from latentbench.metrics import clustering, logistic_regression, pair_similarity, similarity_search
from latentbench.metrics.few_shot import FewShot
from latentbench.metrics.linear_probe import LinearProbe, compute_f1_items, fit_probe
from latentbench.metrics.pair_similarity import PairSimilarity
from latentbench.metrics.query_retrieval import QueryRetrieval, compute_chance_levels
from latentbench.metrics.retrieval import Retrieval
from latentbench.storage.vectors import append_labels, read_labelled_vectors, write_vectors
from latentbench.tasks import get_task

SIMILARITIES = {
    "cosine": lambda a, b: -cdist(a, b, "cosine"),
    "dot": lambda a, b: a @ b.T,
    "euclidean": lambda a, b: -cdist(a, b),
    "manhattan": lambda a, b: -cdist(a, b, "cityblock"),
}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def get_values(scores):
    return {name: score.value for name, score in scores.items()}


def make_multi_label(rng, size, frequencies=(0.4, 0.2, 0.05, 0.02), noise=0.5):
    indicator = rng.random((size, len(frequencies))) < frequencies
    vectors = np.hstack([indicator + rng.normal(0, noise, indicator.shape), np.full((size, 1), 3)])
    return MultiLabelVectors(vectors, [[f"l{i}" for i in row.nonzero()[0]] for row in indicator])


def make_single_label(rng, size, label_count=4, noise=0.5):
    codes = np.arange(size) % label_count
    vectors = np.eye(label_count)[codes] + rng.normal(0, noise, (size, label_count))
    return LabelledVectors(vectors, [f"l{code}" for code in codes])


def describe_scores(metric, train, test):
    corpus = Corpus(train, test)
    return metric.describe_scores(get_task(corpus).summarize_corpus(corpus))


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("similarity", SIMILARITIES)
def test_query_scores_equal_ir_measures_without_ties(rng, monkeypatch, similarity, convert):
    ir_measures = pytest.importorskip("ir_measures")
    monkeypatch.setattr(similarity_search, "_DOCUMENTS_PER_BLOCK", 70)
    monkeypatch.setattr(similarity_search, "_QUERIES_PER_JUDGMENT_BLOCK", 7)
    queries, documents = rng.normal(size=(20, 6)), rng.normal(size=(300, 6)) * rng.random((300, 1))
    relevance = [
        {int(i): int(rng.integers(1, 4)) for i in rng.choice(300, rng.integers(1, 200))}
        for _ in queries
    ]
    ranks = stats.rankdata(SIMILARITIES[similarity](queries, documents), axis=1)
    run = {str(q): {str(d): float(r) for d, r in enumerate(row)} for q, row in enumerate(ranks)}
    qrels = {str(q): {str(d): g for d, g in grades.items()} for q, grades in enumerate(relevance)}
    measures = [
        ir_measures.nDCG @ 10,
        ir_measures.R @ 100,
        ir_measures.RR @ 10,
        ir_measures.AP @ 100,
    ]
    expected = ir_measures.calc_aggregate(measures, qrels, run)
    encoded = EncodedQueries(convert(queries), convert(documents), relevance, similarity)
    actual = get_values(QueryRetrieval().score_queries(encoded))
    assert list(actual.values()) == pytest.approx([expected[measure] for measure in measures])


def test_query_search_memory_does_not_grow_with_documents(rng):
    documents, peaks = rng.standard_normal((200_000, 16), dtype=np.float32), []
    for count in (20_000, 200_000):
        encoded = EncodedQueries(documents[:20], documents[:count], [{0: 1}] * 20, "dot")
        tracemalloc.start()
        QueryRetrieval().score_queries(encoded)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_tied_query_scores_equal_mean_over_all_orders():
    levels, relevance = np.array([3.0] * 7 + [2] * 4 + [1] * 2), [{7: 1, 8: 3, 11: 2}]

    def score_documents(values):
        encoded = EncodedQueries(np.ones((1, 1)), values[:, None], relevance, "dot")
        return list(get_values(QueryRetrieval().score_queries(encoded)).values())

    orders = product(permutations(range(4)), permutations(range(2)))
    scores = [score_documents(levels + np.array([*range(7), *a, *b]) / 10) for a, b in orders]
    assert score_documents(levels) == pytest.approx(np.mean(scores, axis=0))


@pytest.mark.parametrize("value", [0.0, 0.3])
def test_constant_encoder_scores_chance_on_queries(value):
    relevance = [{1: 1}, {2: 2, 5: 1, 150: 1}]
    encoded = EncodedQueries(np.full((2, 3), value), np.full((200, 3), value), relevance)
    scores = get_values(QueryRetrieval().score_queries(encoded))
    assert scores == pytest.approx(compute_chance_levels(relevance, 200))
    assert scores["recall_at_100"] == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("compute_items", "reference", "decimals"),
    [
        (pair_similarity.compute_pearson_items, lambda x, y: stats.pearsonr(x, y)[0], 0),
        (pair_similarity.compute_spearman_items, lambda x, y: stats.spearmanr(x, y)[0], 0),
        (pair_similarity.compute_spearman_items, lambda x, y: stats.spearmanr(x, y)[0], 9),
        (
            lambda x, y: pair_similarity.compute_average_precision_items(x, 1.0 * (y > 0)),
            lambda x, y: average_precision_score(y > 0, x),
            9,
        ),
    ],
)
def test_pair_items_match_reference_and_jackknife(rng, compute_items, reference, decimals):
    x, y = rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 200).round(decimals).T
    items = compute_items(x, y)
    assert items.mean() == pytest.approx(reference(x, y))
    jackknife = [reference(np.delete(x, n), np.delete(y, n)) for n in range(len(x))]
    assert items.std() == pytest.approx(np.std(jackknife) * (len(x) - 1), rel=0.05)
    assert np.corrcoef(items, jackknife)[0, 1] < -0.99


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_pair_scores_use_cosine(rng, convert):
    first, second, labels = *rng.normal(size=(2, 50, 4)), rng.integers(0, 2, 50)
    cosines = 1 - np.diag(cdist(first, second, "cosine"))
    scores = PairSimilarity().score_pairs(
        EncodedPairs(convert(first), convert(second), labels, True)
    )
    assert get_values(scores) == {
        "average_precision": pytest.approx(average_precision_score(labels, cosines)),
        "spearman": pytest.approx(stats.spearmanr(cosines, labels)[0]),
        "pearson": pytest.approx(stats.pearsonr(cosines, labels)[0]),
    }


def test_constant_encoder_scores_chance_on_pairs():
    vectors, labels = np.full((4, 3), 0.1), [1, 0, 1, 0]
    chance = np.mean([average_precision_score(labels, order) for order in permutations(range(4))])
    scores = get_values(PairSimilarity().score_pairs(EncodedPairs(vectors, vectors, labels, True)))
    assert scores == {"average_precision": pytest.approx(chance), "spearman": 0, "pearson": 0}


@pytest.mark.parametrize("average", ["micro", "macro"])
def test_multi_label_f1_items_match_scikit_learn_and_jackknife(rng, average):
    y_true = rng.random((150, 3)) < [0.5, 0.3, 0.2]
    y_pred = y_true ^ (rng.random(y_true.shape) < 0.2)
    binarizer = MultiLabelBinarizer().fit(["abc"])
    items = compute_f1_items(*(binarizer.inverse_transform(1 * y) for y in (y_true, y_pred)))[
        average
    ]
    assert items.mean() == pytest.approx(f1_score(y_true, y_pred, average=average))
    jackknife = [
        f1_score(np.delete(y_true, n, 0), np.delete(y_pred, n, 0), average=average)
        for n in range(150)
    ]
    assert items.std() == pytest.approx(np.std(jackknife) * 149, rel=0.05)


def test_multi_label_precision_counts_share_of_query_labels():
    train = MultiLabelVectors(np.array([[1, 0], [1, 1], [0, 1], [-1, 0]]), ["ab", "a", "b", ""])
    test = MultiLabelVectors(np.array([[1, 0], [0, 1]]), ["ab", ""])
    scores = get_values(Retrieval((0.25, 0.5, 1)).score_multi_label(EncodedMultiLabel(train, test)))
    assert [scores[f"precision@{f}"] for f in (0.25, 0.5, 1)] == [1, 0.75, 0.5]
    assert (scores["f_measure"], scores["recall@1"]) == (0.75, 1)


def test_constant_encoder_does_not_beat_chance_on_multi_label(rng):
    splits = [make_multi_label(rng, size).label_sets for size in (300, 200)]
    encoded = EncodedMultiLabel(*(MultiLabelVectors(np.ones((len(s), 2)), s) for s in splits))
    rows = [[MultiLabelRow("", labels) for labels in split] for split in splits]
    for name in ("f_measure", "precision@0.01"):
        chance = describe_scores(Retrieval(), *rows)[name].chance
        assert Retrieval().score_multi_label(encoded)[name].value == pytest.approx(chance)
    for name, score in LinearProbe().score_multi_label(encoded).items():
        assert score.value <= describe_scores(LinearProbe(), *rows)[name].chance + 1e-9


def test_multi_label_thresholds_beat_one_half_on_rare_labels(rng):
    train, test = (make_multi_label(rng, 3000, (0.05, 0.03, 0.02, 0.01), 0.7) for _ in range(2))
    probe = fit_probe(train.vectors, train.label_sets)
    y_true = MultiLabelBinarizer(classes=probe.labels).fit_transform(test.label_sets)
    probabilities = probe.predict_proba(test.vectors)
    scores = LinearProbe().score_multi_label(EncodedMultiLabel(train, test))
    for average in ("micro", "macro"):
        actual = scores[f"probe_{average}_f1"].value
        assert actual > f1_score(y_true, probabilities >= 0.5, average=average) + 0.1
        assert actual == pytest.approx(
            f1_score(y_true, probabilities >= probe.thresholds, average=average)
        )


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_blocked_solver_matches_scikit_learn(rng, monkeypatch, convert):
    monkeypatch.setattr(logistic_regression, "_MAX_SCIKIT_LEARN_LABELS", 0)
    monkeypatch.setattr(logistic_regression, "_LOGITS_PER_BLOCK", 100)
    codes = np.arange(200) % 4
    vectors, targets = make_single_label(rng, 200).vectors + 1, sparse.csr_array(np.eye(4)[codes])
    reference = LogisticRegression(alpha=1, tol=1e-8)
    model = logistic_regression.fit_multinomial(convert(vectors), codes, 1, 100)
    assert model.weights == pytest.approx(reference.fit(vectors, codes).coef_.T, abs=0.02)
    model = logistic_regression.fit_one_vs_rest(convert(vectors), targets, 1, 100)
    reference.fit(vectors, codes == 2)
    assert model.weights[:, 2] == pytest.approx(reference.coef_[0], abs=0.02)
    assert model.intercepts[2] == pytest.approx(reference.intercept_[0], abs=0.05)


def test_large_sparse_probe_has_weights_only_for_observed_pairs(rng, monkeypatch):
    codes = np.arange(400) % 20
    counts = rng.poisson(0.03 + np.repeat(np.eye(20), 5, axis=1)[codes] * 0.6)
    labels, vectors = [f"l{code:02}" for code in codes], sparse.csr_array(counts)
    expected = fit_probe(vectors[:200], labels[:200]).predict(vectors[200:])
    monkeypatch.setattr(logistic_regression, "_MAX_WEIGHT_COUNT", 100)
    monkeypatch.setattr(logistic_regression, "_LOGITS_PER_BLOCK", 600)
    probe = fit_probe(vectors[:200], labels[:200])
    assert probe.weights.nnz == np.count_nonzero(counts[:200].T @ np.eye(20)[codes[:200]])
    assert np.mean(np.array(probe.predict(vectors[200:])) == expected) > 0.9


@pytest.mark.parametrize("label_count", [2, 4])
def test_probe_probabilities_equal_scikit_learn(rng, label_count):
    train = make_single_label(rng, 80, label_count)
    probe = fit_probe(train.vectors, train.labels)
    inputs = (
        train.vectors / np.linalg.norm(train.vectors, axis=1)[:, None] - probe.mean
    ) / probe.scale
    reference = LogisticRegression(alpha=0.1).fit(inputs, train.labels)
    assert probe.predict_proba(train.vectors) == pytest.approx(reference.predict_proba(inputs))
    assert probe.predict(train.vectors) == reference.predict(inputs).tolist()


def test_probe_and_pair_scores_pool_folds(rng):
    folds = [Encoded(make_single_label(rng, 12), make_single_label(rng, 6)) for _ in range(3)]
    probes = [fit_probe(fold.train.vectors, fold.train.labels) for fold in folds]
    y_pred = np.hstack([p.predict(f.test.vectors) for p, f in zip(probes, folds, strict=True)])
    expected = f1_score(np.hstack([fold.test.labels for fold in folds]), y_pred, average="macro")
    assert LinearProbe().score_folds(folds)["probe_macro_f1"].value == pytest.approx(expected)

    arrays = *rng.normal(size=(2, 30, 4)), rng.random(30)
    halves = [EncodedPairs(*(a[part] for a in arrays)) for part in (slice(10), slice(10, None))]
    assert PairSimilarity().score_folds(halves) == PairSimilarity().score_pairs(
        EncodedPairs(*arrays)
    )


def test_probe_reports_most_frequent_confusions_first():
    train = LabelledVectors(np.eye(3), ["a", "b", "c"])
    encoded = Encoded(train, LabelledVectors(np.eye(3)[[0, 1, 2, 2]], ["a", "a", "b", "b"]))
    (probe := LinearProbe()).score_vectors(encoded)
    assert probe.compute_plot_data(encoded) == {"confusions": [("b", "c", 2), ("a", "b", 1)]}


def test_few_shot_accuracy_equals_scikit_learn_on_whole_training_split(rng):
    train, test = make_single_label(rng, 32), make_single_label(rng, 200)
    expected = (
        LogisticRegression().fit(train.vectors, train.labels).score(test.vectors, test.labels)
    )
    scores = FewShot().score_vectors(Encoded(train, test))
    assert scores["few_shot_accuracy"].value == pytest.approx(expected)


def test_few_shot_curve_rises_and_label_trained_model_has_no_score(rng):
    splits = make_single_label(rng, 200), make_single_label(rng, 400)
    (curve,) = FewShot().compute_plot_data(Encoded(*splits))["curves"]
    assert [shots for shots, _ in curve.points] == [1, 2, 4, 8, 16, 32]
    assert curve.points[0][1] < curve.points[-1][1] - 0.05
    supervised = Encoded(*splits, uses_labels=True)
    assert FewShot().score_vectors(supervised) == FewShot().compute_plot_data(supervised) == {}


def test_constant_encoder_scores_chance_on_unbalanced_single_label():
    labels = ["a"] * 70 + ["b"] * 20 + ["c"] * 10
    split, rows = LabelledVectors(np.ones((100, 2)), labels), [Row("", label) for label in labels]
    for metric, name, chance in [
        (FewShot(), "few_shot_accuracy", 1 / 3),
        (LinearProbe(), "probe_accuracy", 0.7),
    ]:
        assert metric.score_vectors(Encoded(split, split))[name].value == pytest.approx(chance)
        assert describe_scores(metric, rows, rows)[name].chance == pytest.approx(chance)


def test_many_labels_are_clustered_in_subsets(rng, monkeypatch):
    monkeypatch.setattr(clustering, "_MAX_CLUSTER_COUNT", 4)
    split = make_single_label(rng, 100, label_count=10, noise=0.01)
    score = clustering.Clustering().score_vectors(Encoded(split, split))["v_measure"]
    assert score.value == pytest.approx(1)
    assert "3 disjoint subsets" in score.note


def test_long_label_is_stored_once(tmp_path):
    labels, path = ["x" * 50_000, *["short"] * 999], tmp_path / "train.npz"
    write_vectors(path, np.ones((1000, 1)))
    append_labels(path, labels)
    assert path.stat().st_size < 20_000
    assert read_labelled_vectors(path).labels == labels
