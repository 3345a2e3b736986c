from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer

from latentbench import Context, TrainingData, Vectors, parameter


@dataclass
class ExampleModel:
    """TF-IDF of hashed character n-grams, reduced by truncated SVD."""

    dimensions: int = parameter(50, "Number of output dimensions.", ge=1)
    longest: int = parameter(5, "Maximum n-gram length, in characters.", ge=3)

    def fit(self, data: TrainingData, context: Context) -> None:
        counts = self.count_ngrams(data.texts)
        idf = TfidfTransformer().fit(counts).idf_
        svd = TruncatedSVD(self.dimensions, random_state=context.seed)
        self.projection = (svd.fit(counts.multiply(idf)).components_ * idf).T

    def encode(self, texts: Sequence[str]) -> Vectors:
        return self.count_ngrams(texts) @ self.projection

    def save(self, folder: Path) -> None:
        np.save(folder / "projection.npy", self.projection)

    def load(self, folder: Path, context: Context) -> None:
        self.projection = np.load(folder / "projection.npy")

    def count_ngrams(self, texts: Sequence[str]) -> Vectors:
        vectorizer = HashingVectorizer(
            analyzer="char_wb", ngram_range=(3, self.longest), n_features=2**15, binary=True
        )
        return vectorizer.transform(texts)
