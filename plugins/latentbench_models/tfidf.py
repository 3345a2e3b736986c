from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sklearn.feature_extraction.text import TfidfTransformer

from latentbench import Context, TrainingData, Vectors, parameter
from latentbench_models.shared.bag_of_words import BagOfWords, StopWords
from latentbench_models.shared.serialization import load_state, save_state


@dataclass
class Tfidf:
    """Sparse TF-IDF of word stems with sublinear term frequency: the standard baseline."""

    vocabulary: int = parameter(30_000, "Maximum number of stems, by document frequency.", ge=2)
    stop_words: StopWords = parameter("keep", "Whether to drop or keep stop words.")

    deterministic = True

    def fit(self, data: TrainingData, context: Context) -> None:
        self._fit_transform(data)

    def encode(self, texts: Sequence[str]) -> Vectors:
        return self._apply_tfidf(self._vectorizer.transform(texts))

    def save(self, folder: Path) -> None:
        save_state(folder, self._arrays, bag_of_words=self._vectorizer.to_metadata())

    def load(self, folder: Path, context: Context) -> None:
        self._arrays, metadata = load_state(folder)
        self._vectorizer = BagOfWords.from_metadata(metadata["bag_of_words"])

    def _fit_transform(self, data: TrainingData) -> Vectors:
        self._vectorizer = BagOfWords(self.vocabulary, self.stop_words, data.language)
        counts = self._vectorizer.fit_transform(data.texts)
        self._arrays = {"idf": TfidfTransformer().fit(counts).idf_}
        return self._apply_tfidf(counts)

    def _apply_tfidf(self, counts: Vectors) -> Vectors:
        transformer = TfidfTransformer(sublinear_tf=True)
        transformer.idf_ = self._arrays["idf"]
        return transformer.transform(counts)
