import numpy as np

from latentbench_models.shared.bag_of_words import BagOfWords
from latentbench_models.shared.contrastive.features import FeatureVocabulary

TEXTS = ["k\u0131r\u0131k iyi", "KIRIK İYİ"]


def test_bag_of_words_has_turkish_lowercasing_and_emoji_after_reloading():
    texts = [*TEXTS, "iyi 😍", "iyi 😡", "❤\ufe0fiyi", "❤ iyi"]
    vectorizer = BagOfWords(20, "keep", "turkish")
    vectorizer.fit_transform(texts)
    counts = BagOfWords.from_metadata(vectorizer.to_metadata()).transform(texts).toarray()
    assert (counts[0::2] == counts[1::2]).all(axis=1).tolist() == [True, False, True]


def test_bag_of_words_without_a_version_keeps_its_tokenization():
    metadata = {"stems": ["kirik", "iyi"], "stop_words": [], "language": "turkish"}
    counts = BagOfWords.from_metadata(metadata).transform(["KIRIK İYİ", "❤\ufe0fiyi"])
    assert counts.toarray().tolist() == [[1, 0], [0, 0]]


def test_contrastive_features_have_turkish_lowercasing_from_version_2():
    vocabulary, _ = FeatureVocabulary.fit(TEXTS[:1], 100, "turkish")
    for version in (1, 2):
        loaded = FeatureVocabulary(vocabulary.names, vocabulary.weights, "turkish", version)
        features = loaded.transform(TEXTS).to_feature_matrix().toarray()
        assert np.array_equal(*features) == (version == 2)
