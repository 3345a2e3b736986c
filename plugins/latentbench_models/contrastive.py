import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.random import Generator
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd
from torch import Tensor
from torch.nn import functional

from latentbench import Context, TrainingData, Vectors, parameter
from latentbench_models.shared.contrastive import pair_sampling as pairs
from latentbench_models.shared.contrastive.features import FeatureVocabulary, TermMatrices
from latentbench_models.shared.contrastive.neighbor_index import NeighborIndex
from latentbench_models.shared.serialization import load_state, save_state
from latentbench_models.shared.training import apply_gradients

_INITIAL_STD = 0.04
_MAX_SMALL_CORPUS_NEIGHBORS = 3


@dataclass
class Contrastive:
    """Sum of feature embeddings, trained to match a span with its text or a neighboring text.

    It uses the InfoNCE loss, needs no labels or pretrained weights, and also trains on unlabelled
    text.
    """

    dimensions: int = parameter(50, "Number of dimensions of the output vectors.", ge=1)
    vocabulary: int = parameter(60_000, "Maximum number of features, by document frequency.", ge=1)
    rounds: int = parameter(4, "Minimum number of rounds; each runs one neighbor search.", ge=1)
    pool: int = parameter(12_000, "Maximum number of texts per round.", ge=2)
    steps: int = parameter(100, "Number of optimizer steps per round.", ge=1)
    batch_size: int = parameter(512, "Maximum number of pairs per step.", ge=2)
    learning_rate: float = parameter(0.025, "Initial learning rate; decays linearly to 0.", gt=0)
    temperature: float = parameter(0.5, "InfoNCE temperature; lower separates texts more.", gt=0)
    span: float = parameter(0.3, "Fraction of a text's terms in its sampled span.", gt=0, lt=1)
    neighbours: int = parameter(5, "Number of neighbors per text in the random walk graph.", ge=1)
    walks: float = parameter(0.6, "Fraction of spans paired by a random walk.", ge=0, le=1)
    lexical: float = parameter(0.7, "Weight of feature overlap in neighbor search.", ge=0, le=1)
    scant: int = parameter(
        120_000,
        "Below this term count, search neighbors by features only and smooth output vectors.",
        ge=0,
    )

    brief: ClassVar = {"rounds": 2, "steps": 5, "pool": 2000}

    def fit(self, data: TrainingData, context: Context) -> None:
        rng = np.random.default_rng(context.seed)
        all_texts = [*data.texts, *data.unlabelled]
        pool_indices = np.array([*self._sample_pools(data, rng)])
        used_indices = np.unique(pool_indices)  # only these texts are tokenized
        texts = [all_texts[index] for index in used_indices]
        pools = np.searchsorted(used_indices, pool_indices)
        self._vocabulary, corpus = FeatureVocabulary.fit(texts, self.vocabulary, data.language)
        initial = self._initialize_embeddings(corpus.with_terms(corpus.terms[pools[0]]), rng)
        self._embeddings = torch.tensor(initial, device=context.device, requires_grad=True)
        optimizer = torch.optim.Adam([self._embeddings], self.learning_rate, fused=True)

        step, step_count = 0, len(pools) * self.steps
        for pool in pools:
            for loss in self._iter_round_losses(corpus.with_terms(corpus.terms[pool]), rng):
                optimizer.param_groups[0]["lr"] = self.learning_rate * (1 - step / step_count)
                apply_gradients(optimizer, loss)
                step += 1
                context.progress(step / step_count)
            context.progress(step / step_count, loss=loss.item())
        self._embeddings, self._index = self._embeddings.detach(), None
        if corpus.terms.nnz < self.scant:
            postings = normalize(corpus.to_feature_matrix()).T.tocsr()
            self._index = NeighborIndex(postings, _embed_texts(corpus, self._embeddings))

    def encode(self, texts: Sequence[str]) -> Vectors:
        matrices = self._vocabulary.transform(texts)
        vectors = _embed_texts(matrices, self._embeddings)
        if self._index:
            vectors = self._index.apply_smoothing(matrices.to_feature_matrix(), vectors)
        return vectors.cpu().numpy()

    def save(self, folder: Path) -> None:
        vocabulary, embeddings = self._vocabulary, self._embeddings.cpu().numpy()
        arrays = {"embeddings": embeddings, "feature_weights": vocabulary.weights}
        if self._index:
            arrays |= self._index.to_arrays()
        save_state(
            folder,
            arrays,
            features=vocabulary.names,
            language=vocabulary.language,
            tokenization=vocabulary.tokenization,
        )

    def load(self, folder: Path, context: Context) -> None:
        arrays, metadata = load_state(folder)
        names, language = metadata["features"], metadata["language"]
        self._vocabulary = FeatureVocabulary(
            names, arrays["feature_weights"], language, metadata.get("tokenization", 1)
        )
        self._embeddings = torch.tensor(arrays["embeddings"], device=context.device)
        self._index = NeighborIndex.from_arrays(arrays, context.device)

    def _sample_pools(self, data: TrainingData, rng: Generator) -> Iterator[np.ndarray]:
        """Yield each round's text indices. The `pool` limit keeps fit time linear in the corpus."""
        train_count, unlabelled_count = len(data.texts), len(data.unlabelled)
        # Unlabelled text may be out of domain, so half of the pool is reserved for training texts.
        train_size = min(train_count, max(self.pool // 2, self.pool - unlabelled_count))
        unlabelled_size = min(unlabelled_count, self.pool - train_size)
        for _ in range(max(self.rounds, math.ceil(train_count / train_size))):
            train_indices = rng.choice(train_count, train_size, replace=False)
            unlabelled_indices = rng.choice(unlabelled_count, unlabelled_size, replace=False)
            yield np.append(train_indices, train_count + unlabelled_indices)

    def _initialize_embeddings(self, pool: TermMatrices, rng: Generator) -> np.ndarray:
        """Return the LSA components of `pool`, padded with noise if there are too few."""
        features = normalize(pool.to_feature_matrix())
        embeddings = rng.standard_normal((features.shape[1], self.dimensions), np.float32) / 100
        *_, components = randomized_svd(features, self.dimensions, n_iter=2, random_state=0)
        embeddings[:, : len(components)] = components.T * math.sqrt(len(embeddings))
        return np.asarray(embeddings * _INITIAL_STD, np.float32)

    def _iter_round_losses(self, pool: TermMatrices, rng: Generator) -> Iterator[Tensor]:
        """Build the neighbor graph of `pool`, then yield the loss of each step."""
        k, lexical = self.neighbours, self.lexical
        if pool.terms.nnz < self.scant:  # embeddings and distant neighbors are unreliable here
            k, lexical = min(k, _MAX_SMALL_CORPUS_NEIGHBORS), 1.0
        vectors = _embed_texts(pool, self._embeddings.detach())
        neighbors = pairs.find_neighbors(normalize(pool.to_feature_matrix()), vectors, k, lexical)
        batch_size = pairs.limit_batch_size(self.batch_size, len(vectors))
        for _ in range(self.steps):
            anchors = rng.choice(len(vectors), batch_size, replace=False)
            uses_walk = rng.random(batch_size) < self.walks
            walk_ends = pairs.sample_random_walks(neighbors, anchors, rng)
            partners = np.where(uses_walk, walk_ends, anchors)
            views = pairs.sample_views(pool.terms, anchors, partners, self.span, rng)
            batch = _embed_texts(pool.with_terms(views), self._embeddings)
            yield compute_info_nce(batch[:batch_size], batch[batch_size:], self.temperature)


def compute_info_nce(anchors: Tensor, positives: Tensor, temperature: float) -> Tensor:
    """Return the symmetric InfoNCE loss, with the other rows of the batch as negatives."""
    scores = anchors @ positives.T / temperature
    return (scores.logsumexp(dim=0) + scores.logsumexp(dim=1)).mean() / 2 - scores.diagonal().mean()


def _embed_texts(matrices: TermMatrices, embeddings: Tensor) -> Tensor:
    sums = _SparseProduct.apply(matrices.terms, _SparseProduct.apply(matrices.features, embeddings))
    return functional.normalize(sums, eps=1e-3)


class _SparseProduct(torch.autograd.Function):
    """A SciPy matrix times a tensor, with a faster backward pass than that of `embedding_bag`."""

    @staticmethod
    def forward(ctx: Any, matrix: sparse.csr_array, dense: Tensor) -> Tensor:
        ctx.matrix = matrix
        return _compute_product(matrix, dense)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, _compute_product(ctx.matrix.T.tocsr(), gradient)


def _compute_product(matrix: sparse.csr_array, dense: Tensor) -> Tensor:
    arrays = matrix.indices, matrix.indptr[:-1], matrix.data
    indices, offsets, weights = (torch.as_tensor(array, device=dense.device) for array in arrays)
    dense = dense.detach().contiguous()
    return functional.embedding_bag(indices, dense, offsets, mode="sum", per_sample_weights=weights)
