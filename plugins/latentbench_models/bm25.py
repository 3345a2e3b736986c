from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import sparse

from latentbench import Context, TrainingData, Vectors, parameter
from latentbench_models.shared.bag_of_words import BagOfWords, StopWords
from latentbench_models.shared.serialization import load_state, save_state


@dataclass
class Bm25:
    """Okapi BM25 over word stems, with Lucene's IDF: the standard baseline for search.

    A query is its stem counts, and its dot product with a document's vector is the BM25 score.
    On the other tasks, every text is encoded as a document.
    """

    k1: float = parameter(1.5, "Saturation of the term frequency.", ge=0)
    b: float = parameter(0.75, "Strength of the document length normalization.", ge=0, le=1)
    vocabulary: int = parameter(1_000_000, "Maximum number of stems, by document frequency.", ge=2)
    stop_words: StopWords = parameter("drop", "Whether to drop or keep stop words.")

    deterministic = True
    similarity = "dot"

    def fit(self, data: TrainingData, context: Context) -> None:
        self._vectorizer = BagOfWords(self.vocabulary, self.stop_words, data.language)
        counts = self._vectorizer.fit_transform(data.texts)
        frequencies = np.bincount(counts.indices, minlength=counts.shape[1])
        self._idf = np.log1p((len(data.texts) - frequencies + 0.5) / (frequencies + 0.5))
        self._mean_length = float(counts.data.sum(dtype=np.float64)) / len(data.texts)

    def encode(self, texts: Sequence[str]) -> Vectors:
        counts = self._vectorizer.transform(texts)
        lengths = np.repeat(counts.sum(axis=1), np.diff(counts.indptr)) / self._mean_length
        saturation = counts.data + self.k1 * (1 - self.b + self.b * lengths)
        weights = self._idf[counts.indices] * counts.data * (self.k1 + 1) / saturation
        entries = weights.astype(np.float32), counts.indices, counts.indptr
        return sparse.csr_array(entries, shape=counts.shape)

    def encode_queries(self, texts: Sequence[str]) -> Vectors:
        return self._vectorizer.transform(texts)

    def save(self, folder: Path) -> None:
        metadata = self._vectorizer.to_metadata()
        save_state(folder, {"idf": self._idf}, bag_of_words=metadata, mean_length=self._mean_length)

    def load(self, folder: Path, context: Context) -> None:
        arrays, metadata = load_state(folder)
        self._idf, self._mean_length = arrays["idf"], metadata["mean_length"]
        self._vectorizer = BagOfWords.from_metadata(metadata["bag_of_words"])
