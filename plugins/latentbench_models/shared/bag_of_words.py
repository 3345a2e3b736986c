"""Convert texts to sparse matrices of word stem counts."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from Stemmer import Stemmer
from stop_words import safe_get_stop_words

from latentbench import words

StopWords = Literal["drop", "keep"]
TOKENIZATION_VERSION = 2
"""Version 1, which saved metadata does not name, lowercases as in English and drops emoji."""


class BagOfWords:
    """A count vectorizer over the `max_size` stems with the highest document frequency."""

    def __init__(self, max_size: int, stop_words: StopWords, language: str = "english") -> None:
        self._max_size, self._language = max_size, language
        self._stop_words = _get_stop_words(language) if stop_words == "drop" else frozenset()
        self._tokenization = TOKENIZATION_VERSION
        self.columns: dict[str, int] = {}

    def fit_transform(self, texts: Sequence[str]) -> sparse.csr_array:
        """Select the vocabulary from `texts` and return their stem counts."""
        counts, stems = self._count_stems(texts)
        if not stems:
            raise ValueError("the training texts contain no words of two or more characters")
        document_frequency = np.bincount(counts.indices, minlength=len(stems))
        most_frequent = np.lexsort((np.array(stems, object), -document_frequency))[: self._max_size]
        self.columns = {stems[index]: column for column, index in enumerate(most_frequent)}
        return self._select_columns(counts, stems)

    def transform(self, texts: Sequence[str]) -> sparse.csr_array:
        """Return the stem counts of `texts`, ignoring stems outside the vocabulary."""
        return self._select_columns(*self._count_stems(texts))

    def to_metadata(self) -> dict[str, Any]:
        """Return the JSON-serializable state that `from_metadata` restores."""
        return {
            "stems": [*self.columns],
            "stop_words": sorted(self._stop_words),
            "language": self._language,
            "tokenization": self._tokenization,
        }

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, Any]) -> BagOfWords:
        vectorizer = cls(len(metadata["stems"]), "keep", metadata["language"])
        vectorizer._stop_words = frozenset(metadata["stop_words"])
        vectorizer._tokenization = metadata.get("tokenization", 1)
        vectorizer.columns = {stem: column for column, stem in enumerate(metadata["stems"])}
        return vectorizer

    def _count_stems(self, texts: Sequence[str]) -> tuple[sparse.csr_array, list[str]]:
        """Count all stems, tokenizing each distinct chunk and stemming each distinct word once."""
        chunk_counts, chunks = _count_chunks(texts, lowercase=self._language != "turkish")
        word_counts, tokens = build_count_matrix(map(self._split_chunk, chunks))
        language = self._language
        stemmed = tokens if language == "none" else Stemmer(language, 0).stemWords(tokens)
        word_to_stem, stems = build_count_matrix(
            () if word in self._stop_words else (stem,)
            for word, stem in zip(tokens, stemmed, strict=True)
        )
        return chunk_counts @ (word_counts @ word_to_stem), stems

    def _split_chunk(self, chunk: str) -> list[str]:
        if self._tokenization == 1:
            return words(chunk)
        # An emoji's variation selector is a word character, and would join the next word.
        return words(chunk.replace("\N{VARIATION SELECTOR-16}", " "), self._language, emoji=True)

    def _select_columns(self, counts: sparse.csr_array, stems: list[str]) -> sparse.csr_array:
        """Project `counts`, whose columns are `stems`, onto the vocabulary's columns."""
        columns = np.array([self.columns.get(stem, -1) for stem in stems], dtype=np.int32)
        indices = np.flatnonzero(columns >= 0).astype(np.int32)
        entries = np.ones(len(indices), np.float32), (indices, columns[indices])
        selected = counts @ sparse.csr_array(entries, shape=(len(stems), len(self.columns)))
        selected.sort_indices()
        return selected


def build_count_matrix(groups: Iterable[Iterable[str]]) -> tuple[sparse.csr_array, list[str]]:
    """Return a group-by-item matrix with one entry per occurrence, and the item of each column."""
    columns: dict[str, int] = defaultdict(count().__next__)
    indices, indptr = array("i"), array("i", [0])
    for group in groups:
        indices.extend(map(columns.__getitem__, group))
        indptr.append(len(indices))
    entries = np.ones(len(indices), np.float32), np.asarray(indices), np.asarray(indptr)
    return sparse.csr_array(entries, shape=(len(indptr) - 1, len(columns))), list(columns)


def _count_chunks(texts: Sequence[str], lowercase: bool) -> tuple[sparse.csr_array, list[str]]:
    """Count whitespace-separated chunks in Arrow, which creates no Python object per chunk."""
    strings = pa.array((text.encode(errors="replace") for text in texts), pa.large_string())
    lists = pc.ascii_split_whitespace(pc.ascii_lower(strings) if lowercase else strings)
    encoded = lists.values.dictionary_encode()
    entries = np.ones(len(encoded), np.float32), np.array(encoded.indices), np.array(lists.offsets)
    chunks = encoded.dictionary.to_pylist()
    return sparse.csr_array(entries, shape=(len(texts), len(chunks))), chunks


def _get_stop_words(language: str) -> frozenset[str]:
    return frozenset(ENGLISH_STOP_WORDS if language == "english" else safe_get_stop_words(language))
