"""Convert texts to a text-by-term matrix and a term-by-feature matrix.

A term is a word, a symbol or, in a short text, a token bigram. A word's features are its stem and
its character 4-grams, so an out-of-vocabulary word still has features. The two matrices are kept
separate because they are much sparser than their product.
"""

from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, pairwise
from typing import Self

import numpy as np
import regex
from numpy.typing import NDArray
from scipy import sparse
from Stemmer import Stemmer

from latentbench import tokenize, words
from latentbench_models.shared.bag_of_words import TOKENIZATION_VERSION, build_count_matrix

_SYMBOL_PATTERN = regex.compile(r"[\p{P}\p{S}]|\b\w\b")  # the tokens that `words` omits
_MAX_BIGRAM_TEXT_LENGTH = 250
_MAX_NGRAM_WORD_LENGTH = 20
_NGRAM_SIZE = 4
_TEXTS_PER_BLOCK = 4096
# The first character of a feature name identifies its type.
_STEM_PREFIX, _BIGRAM_PREFIX, _NGRAM_PREFIX = "=", "+", "#"
_WEIGHT_BY_PREFIX = {_STEM_PREFIX: 1.0, _BIGRAM_PREFIX: 0.5, _NGRAM_PREFIX: 0.3}


@dataclass(frozen=True)
class TermMatrices:
    """A text-by-feature matrix in factored form."""

    terms: sparse.csr_array
    """Text-by-term sublinear counts. A row's entries are in order of first occurrence."""
    features: sparse.csr_array
    """Term-by-feature weights."""

    def to_feature_matrix(self) -> sparse.csr_array:
        """Return the text-by-feature weights."""
        return self.terms @ self.features

    def with_terms(self, terms: sparse.csr_array) -> TermMatrices:
        """Return a copy with other rows over the same term columns, dropping unused terms."""
        is_used = np.bincount(terms.indices, minlength=terms.shape[1]) > 0
        columns = (np.cumsum(is_used, dtype=np.int32) - 1)[terms.indices]
        entries, shape = (terms.data, columns, terms.indptr), (terms.shape[0], is_used.sum())
        return TermMatrices(sparse.csr_array(entries, shape), self.features[is_used])


class FeatureVocabulary:
    """The selected feature names and their weights."""

    def __init__(
        self,
        names: Sequence[str],
        weights: NDArray[np.float32],
        language: str,
        tokenization: int = TOKENIZATION_VERSION,
    ) -> None:
        self.tokenization = tokenization
        self.names, self.weights, self.language = names, weights, language
        self._columns = {name: column for column, name in enumerate(names)}

    @classmethod
    def fit(cls, texts: Sequence[str], max_size: int, language: str) -> tuple[Self, TermMatrices]:
        """Select the `max_size` most frequent features, weight them by IDF, and apply them."""
        counts, terms = _count_terms(texts, language)
        features, names = build_count_matrix(_iter_feature_names(terms, language))
        if not names:
            raise ValueError("the training texts contain no words")
        document_frequency = np.zeros(len(names), np.int64)
        for start in range(0, len(texts), _TEXTS_PER_BLOCK):
            block = counts[start : start + _TEXTS_PER_BLOCK] @ features
            document_frequency += np.bincount(block.indices, minlength=len(names))
        selected = np.argsort(-document_frequency, kind="stable")[:max_size]
        features, names = features[:, selected], [names[column] for column in selected]
        idf = 1 + np.log((1 + len(texts)) / (1 + document_frequency[selected]))
        weights = (idf * [_WEIGHT_BY_PREFIX[name[0]] for name in names]).astype(np.float32)
        features.data *= weights[features.indices]
        return cls(names, weights, language), TermMatrices(counts, features)

    def transform(self, texts: Sequence[str]) -> TermMatrices:
        """Return the matrices of `texts`, ignoring features outside the vocabulary."""
        counts, terms = _count_terms(texts, self.language if self.tokenization > 1 else "english")
        indices, indptr = array("i"), array("i", [0])
        for names in _iter_feature_names(terms, self.language):
            indices.extend([self._columns[name] for name in names if name in self._columns])
            indptr.append(len(indices))
        entries = self.weights[np.asarray(indices)], np.asarray(indices), np.asarray(indptr)
        return TermMatrices(counts, sparse.csr_array(entries, shape=(len(terms), len(self.names))))


def _count_terms(texts: Sequence[str], language: str) -> tuple[sparse.csr_array, list[str]]:
    """Return the text-by-term sublinear counts, and the term of each column."""
    raw_counts = array("f")

    @cache
    def split_chunk(chunk: str) -> list[str]:
        return words(chunk, language) + _SYMBOL_PATTERN.findall(chunk.lower())

    def iter_term_counts() -> Iterator[Counter[str]]:
        for text in texts:
            term_counts = Counter(chain.from_iterable(map(split_chunk, text.split())))
            if len(text) <= _MAX_BIGRAM_TEXT_LENGTH:
                term_counts.update(map(" ".join, pairwise(tokenize(text, language))))
            raw_counts.extend(term_counts.values())
            yield term_counts

    counts, terms = build_count_matrix(iter_term_counts())
    counts.data = 1 + np.log(np.asarray(raw_counts))
    return counts, terms


def _iter_feature_names(terms: Sequence[str], language: str) -> Iterator[list[str]]:
    """Yield the feature names of each of `terms`."""
    stem = str if language == "none" else Stemmer(language).stemWord
    for term in terms:
        if " " in term:
            yield [_BIGRAM_PREFIX + " ".join(map(stem, term.split(" ")))]
        else:
            padded = f"<{term}>" if len(term) <= _MAX_NGRAM_WORD_LENGTH else ""
            starts = range(len(padded) - _NGRAM_SIZE + 1)
            ngrams = [_NGRAM_PREFIX + padded[start : start + _NGRAM_SIZE] for start in starts]
            yield [_STEM_PREFIX + stem(term), *ngrams]
