from math import log

import pytest

from latentbench import TrainingData
from latentbench_models.bm25 import Bm25

DOCUMENTS = ["cat cat dog", "dog bird", "fish bird bird cat salt", "salt"]


@pytest.mark.parametrize(("k1", "b"), [(1.5, 0.75), (0.9, 0.4)])
def test_dot_product_equals_bm25_formula(k1, b):
    documents, query = [text.split() for text in DOCUMENTS], ["cat", "cat", "fish", "unknown"]

    def score_term(term, words):
        frequency, count = sum(term in document for document in documents), words.count(term)
        idf = log(1 + (len(documents) - frequency + 0.5) / (frequency + 0.5))
        return idf * count * (k1 + 1) / (count + k1 * (1 - b + b * len(words) / 2.75))

    (model := Bm25(k1, b)).fit(TrainingData(DOCUMENTS), None)
    actual = model.encode_queries([" ".join(query)]) @ model.encode(DOCUMENTS).T
    expected = [sum(score_term(term, words) for term in query) for words in documents]
    assert actual.toarray()[0] == pytest.approx(expected)
    assert model.similarity == "dot"
