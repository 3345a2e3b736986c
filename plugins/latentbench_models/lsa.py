from collections.abc import Sequence
from dataclasses import dataclass

from sklearn.decomposition import TruncatedSVD

from latentbench import Context, TrainingData, Vectors, parameter
from latentbench_models.shared.bag_of_words import StopWords
from latentbench_models.tfidf import Tfidf


@dataclass
class Lsa(Tfidf):
    """Latent semantic analysis: `tfidf` projected onto its leading singular vectors."""

    dimensions: int = parameter(50, "Number of dimensions of the output vectors.", ge=1)
    stop_words: StopWords = "drop"

    def fit(self, data: TrainingData, context: Context) -> None:
        matrix = self._fit_transform(data)
        dimensions = min(self.dimensions, min(matrix.shape) - 1)
        if dimensions < self.dimensions:
            context.note(f"Reduced dimensions to {dimensions}: the corpus is too small for more.")
        # ARPACK converges to the exact vectors, so `random_state` does not affect the result.
        svd = TruncatedSVD(dimensions, algorithm="arpack", random_state=0).fit(matrix)
        self._arrays["components"] = svd.components_.T.copy()

    def encode(self, texts: Sequence[str]) -> Vectors:
        return super().encode(texts) @ self._arrays["components"]
