"""The judge: a classifier that predicts the label of a generated text."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from latentbench.interfaces.dataset import Corpus, Row
from latentbench.interfaces.metric import Score, summarize_conformance
from latentbench.interfaces.text import get_ngrams, normalize_text, tokenize

_MIN_HELD_OUT_COUNT = 500


class Judge:
    """Class-balanced one-vs-rest logistic regression on unigrams and bigrams.

    Each feature is weighted by its naive Bayes log-count ratio (Wang and Manning 2012).
    """

    def __init__(self, rows: Sequence[Row]) -> None:
        from sklearn.feature_extraction.text import CountVectorizer

        self._vectorizer = CountVectorizer(analyzer=_extract_features, binary=True)
        features = self._vectorizer.fit_transform(row.text for row in rows)
        labels = np.array([row.label for row in rows])
        self._labels = np.unique(labels)
        classifiers = [_fit_one_vs_rest(features, labels == label) for label in self._labels]
        self._weights = np.array([weights for weights, _ in classifiers]).T
        self._biases = np.array([bias for _, bias in classifiers])

    def predict(self, texts: Sequence[str]) -> NDArray[np.str_]:
        """Return the label with the highest logit for each text."""
        logits = self._vectorizer.transform(texts) @ self._weights + self._biases
        return np.asarray(self._labels[logits.argmax(axis=1)])

    def score_conformance(self, samples: Mapping[str, Sequence[str]]) -> dict[str, Score]:
        matches = {label: self.predict(texts) == label for label, texts in samples.items()}
        return summarize_conformance(matches, samples=samples)


@lru_cache(maxsize=4)
def get_judge(rows: tuple[Row, ...]) -> Judge:
    """Return a cached judge that is fitted on `rows`."""
    return Judge(rows)


def get_held_out_rows(corpus: Corpus) -> tuple[Row, ...]:
    """Return the test and reserve rows whose text is not in the training or validation split."""
    excluded = {normalize_text(row.text) for row in (*corpus.train, *corpus.validation)}
    held_out = (*corpus.test, *corpus.reserve)
    return tuple(row for row in held_out if normalize_text(row.text) not in excluded)


def get_judge_rows(corpus: Corpus) -> tuple[Row, ...]:
    """Return the held-out rows and, if they are few, the validation rows. None is in training."""
    rows = get_held_out_rows(corpus)
    if len(rows) >= _MIN_HELD_OUT_COUNT:
        return rows
    excluded = {normalize_text(row.text) for row in corpus.train}
    return (*rows, *(r for r in corpus.validation if normalize_text(r.text) not in excluded))


def _extract_features(text: str) -> list[str]:
    tokens = ["<start>", *tokenize(text)]
    return [*tokens, *map(" ".join, get_ngrams(tokens[1:], 2))]


def _fit_one_vs_rest(features: Any, targets: NDArray[np.bool_]) -> tuple[NDArray[Any], float]:
    """Return the weights and the bias of a binary classifier for `targets`."""
    from sklearn.linear_model import LogisticRegression

    positive, negative = (1 + np.ravel(features[mask].sum(axis=0)) for mask in (targets, ~targets))
    log_ratios = np.log(positive / positive.sum()) - np.log(negative / negative.sum())
    # liblinear shares one random number generator between threads, so it is not reproducible.
    classifier = LogisticRegression(solver="lbfgs", class_weight="balanced", max_iter=1000)
    classifier.fit(features.multiply(log_ratios).tocsr(), targets)
    return classifier.coef_[0] * log_ratios, classifier.intercept_[0]
