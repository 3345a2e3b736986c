"""Classifier two-sample test between generated samples and real texts."""

from collections import Counter
from collections.abc import Collection, Iterable

import numpy as np

from latentbench.interfaces.dataset import DataSummary
from latentbench.interfaces.metric import Sampled, Score, ScoreInfo
from latentbench.interfaces.text import get_ngrams, tokenize
from latentbench.metrics.casing import apply_language_casing
from latentbench.metrics.references import Samples, select_real_texts

_FREQUENT_TOKEN_COUNT = 100
_SUFFIX_LENGTH = 2
_FOLD_COUNT = 5


class Realism:
    """Syntactic similarity of samples to test texts. 1 means that they are indistinguishable.

    Perplexity rewards frequent words, so it can prefer ungrammatical text to real text. This metric
    replaces all but the most frequent tokens with their suffixes, and cross-validates a logistic
    regression on the bigrams and trigrams. The score is 1 − its AUC, relative to that of training
    texts, and at most 1.
    """

    version = 2

    def describe_scores(self, data: DataSummary) -> dict[str, ScoreInfo]:
        return {"realism": ScoreInfo("realism", (0, 1), table="Generation", header=("Realism", ""))}

    def score_samples(self, sampled: Sampled) -> dict[str, Score]:
        sampled = apply_language_casing(sampled)
        corpus, samples = sampled.corpus, sampled.samples
        test = _tokenize_distinct(row.text for row in corpus.test if row.label in samples)
        if len(test) < _FOLD_COUNT:
            return {}
        counts = Counter(t for row in (*corpus.train, *corpus.test) for t in tokenize(row.text))
        frequent = {token for token, _ in counts.most_common(_FREQUENT_TOKEN_COUNT)}
        error, real_error = (
            _compute_detector_error(test, texts, frequent)
            for texts in (samples, select_real_texts(corpus.train, samples))
        )
        return {"realism": Score(min(1.0, error / real_error))} if real_error else {}


def _tokenize_distinct(texts: Iterable[str]) -> list[tuple[str, ...]]:
    """Return each token sequence once, as the detector would memorize one that is in two folds."""
    return sorted({tuple(tokenize(text)) for text in texts})


def _compute_detector_error(
    test: list[tuple[str, ...]], samples: Samples, frequent: Collection[str]
) -> float:
    """Return 1 − the cross-validated AUC of a classifier of `test` and `samples`, at most 0.5."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedKFold, cross_val_score

    sequences = _tokenize_distinct(text for texts in samples.values() for text in texts)
    if len(sequences) < _FOLD_COUNT:
        return 0.0

    def extract_ngrams(sequence: tuple[str, ...]) -> list[tuple[str, ...]]:
        tokens = [t if t in frequent else f"-{t[-_SUFFIX_LENGTH:]}" for t in sequence]
        return [ngram for n in (2, 3) for ngram in get_ngrams(["<s>", *tokens, "</s>"], n)]

    features = TfidfVectorizer(analyzer=extract_ngrams).fit_transform([*test, *sequences])
    is_real = np.arange(features.shape[0]) < len(test)
    folds = StratifiedKFold(_FOLD_COUNT, shuffle=True, random_state=0)
    detector = LogisticRegression(solver="lbfgs", class_weight="balanced")
    auc = cross_val_score(detector, features, is_real, cv=folds, scoring="roc_auc").mean()
    return min(0.5, 1 - float(auc))
