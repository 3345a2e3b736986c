import numpy as np
import pytest
import torch
from scipy import sparse

from latentbench import TrainingData
from latentbench_models.contrastive import Contrastive, _SparseProduct
from latentbench_models.lsa import Lsa
from latentbench_models.shared.contrastive.features import FeatureVocabulary
from latentbench_models.shared.contrastive.neighbor_index import NeighborIndex
from latentbench_models.shared.contrastive.pair_sampling import find_neighbors, sample_views
from latentbench_models.shared.serialization import load_state


def fit_contrastive(context, texts, unlabelled=(), **parameters):
    model = Contrastive(**{**Contrastive.brief, **parameters})
    model.fit(TrainingData(texts, unlabelled=unlabelled), context)
    return model


def test_contrastive_outscores_its_lsa_initialization(subjectivity):
    model = subjectivity.fit(Contrastive(rounds=2, steps=50))
    lsa_score = subjectivity.score_encoder(subjectivity.fit(Lsa()))
    assert subjectivity.score_encoder(model) > lsa_score + 0.08


@pytest.mark.parametrize("scant", [0, 120_000])
def test_vector_depends_only_on_text_and_seed(polarity, tmp_path, scant):
    texts = ["", "qqqq zzzz", "\u0085", *polarity.validation_texts[:5]]
    model = fit_contrastive(polarity, polarity.texts, scant=scant)
    vectors = model.encode(texts)
    assert np.isfinite(vectors).all()
    np.testing.assert_allclose(
        np.vstack([model.encode([text]) for text in texts]), vectors, atol=1e-6
    )

    model.save(tmp_path)
    loaded = Contrastive()
    loaded.load(tmp_path, polarity)
    assert np.array_equal(loaded.encode(texts), vectors)
    assert np.array_equal(
        fit_contrastive(polarity, polarity.texts, scant=scant).encode(texts), vectors
    )
    polarity.seed = 1
    assert not np.allclose(
        fit_contrastive(polarity, polarity.texts, scant=scant).encode(texts), vectors
    )


@pytest.mark.parametrize(("scant", "has_index"), [(1000, False), (120_000, True)])
def test_neighbor_index_is_saved_only_below_scant(polarity, tmp_path, scant, has_index):
    fit_contrastive(polarity, polarity.texts, scant=scant).save(tmp_path)
    assert ("neighbor_index_vectors" in load_state(tmp_path)[0]) == has_index


def test_smoothing_averages_vector_with_most_similar_text(monkeypatch):
    monkeypatch.setattr("latentbench_models.shared.contrastive.neighbor_index._CELLS_PER_BLOCK", 4)
    index = NeighborIndex(sparse.csr_array(np.eye(2, dtype=np.float32)), torch.eye(3)[:2])
    features = sparse.csr_array(np.array([[3, 1], [0, 0], [0, 0.01]], np.float32))
    sqrt_half = 0.5**0.5
    np.testing.assert_allclose(
        index.apply_smoothing(features, torch.eye(3)[[2, 2, 2]]),
        [[sqrt_half, 0, sqrt_half], [0, 0, 1], [0, sqrt_half, sqrt_half]],
        atol=1e-3,
    )


def test_unsegmented_texts_are_matched_by_topic(polarity):
    texts = ["今天天气很好", "明天天气不好", "我喜欢吃米饭", "他不喜欢吃面"]
    model = fit_contrastive(polarity, texts)
    cosines = model.encode(["天气怎么样", "喜欢吃什么"]) @ model.encode(texts).T
    assert (cosines.argmax(axis=1) // 2).tolist() == [0, 1]


def test_unlabelled_texts_extend_vocabulary_and_large_corpus_adds_rounds(polarity):
    model = fit_contrastive(polarity, polarity.texts, ["zzxq wwvk"] * 100, pool=100, rounds=1)
    assert np.linalg.norm(model.encode(["zzxq"])) == pytest.approx(1)
    assert len(polarity.curve) == 4


def test_fit_rejects_texts_without_words(polarity):
    with pytest.raises(ValueError, match="no words"):
        fit_contrastive(polarity, ["", " "])


def test_misspelled_word_shares_features_with_correct_spelling():
    texts = ["transfer", "transfer", "balance", "balance"]
    vocabulary, matrices = FeatureVocabulary.fit(texts, 100, "english")
    assert (
        vocabulary.transform(texts).to_feature_matrix() != matrices.to_feature_matrix()
    ).nnz == 0
    misspelled = vocabulary.transform(["transferr"]).to_feature_matrix()
    overlap = (misspelled @ matrices.to_feature_matrix().T).toarray()
    assert (overlap > 0).tolist() == [[True, True, False, False]]


def test_self_pair_is_contiguous_span_and_its_complement():
    _, matrices = FeatureVocabulary.fit(
        [" ".join(f"word{n}" for n in range(100))] * 2, 1000, "none"
    )
    anchors = np.array([0])
    span, complement = sample_views(
        matrices.terms, anchors, anchors, 0.3, np.random.default_rng(0)
    ).toarray()
    assert (span.sum(), set(span + complement)) == (30, {1})
    assert np.count_nonzero(span != np.roll(span, 1)) == 2


@pytest.mark.parametrize(("lexical", "expected"), [(1, [1, 0, 3, 2]), (0, [2, 3, 0, 1])])
def test_find_neighbors_applies_lexical_weight_and_excludes_self(lexical, expected):
    features = sparse.csr_array(np.eye(2, dtype=np.float32)[[0, 0, 1, 1]])
    neighbors = find_neighbors(features, torch.eye(2)[[0, 1, 0, 1]], 1, lexical)
    assert neighbors.ravel().tolist() == expected


def test_sparse_product_passes_gradcheck():
    matrix = sparse.csr_array([[0, 2.0, 0], [0, 0, 0], [1, 3, 0], [0, 0, 0]])
    embeddings = torch.rand(3, 2, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda dense: _SparseProduct.apply(matrix, dense), embeddings)
