"""Sample positive pairs for the contrastive loss without using labels."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

type Indices = NDArray[np.int64]

_CELLS_PER_BLOCK = 2**20
_MIN_PRODUCT_BUDGET = 16_000_000
_MIN_BATCHES_PER_EPOCH = 20
_MIN_BATCH_SIZE = 16
_MAX_WALK_LENGTH = 4
_PARTNER_KEEP_PROBABILITY = 0.5


def find_neighbors(features: sparse.csr_array, vectors: Tensor, k: int, lexical: float) -> Indices:
    """Return the `k` nearest other texts of each text.

    The similarity is `lexical` times the cosine of `features` plus `1 - lexical` times that of
    `vectors`. The most frequent features are skipped, because they dominate the running time.
    """
    text_count = features.shape[0]
    document_frequency = np.bincount(features.indices, minlength=features.shape[1])
    order = np.argsort(document_frequency, kind="stable")
    product_counts = np.cumsum(document_frequency[order] ** 2)
    rare = features[:, order[product_counts <= max(text_count**2, _MIN_PRODUCT_BUDGET)]]
    postings = rare.T.tocsr()

    def score_block(block: slice) -> Tensor:
        scores = torch.from_numpy((rare[block] @ postings).toarray()).to(vectors.device)
        return scores.addmm_(vectors[block], vectors.T, beta=lexical, alpha=1 - lexical)

    return _select_neighbors(score_block, text_count, k)


def find_dense_neighbors(vectors: Tensor, k: int) -> Indices:
    """Return the `k` other rows with the highest dot product, for each of `vectors`."""
    return _select_neighbors(lambda block: vectors[block] @ vectors.T, len(vectors), k)


def limit_batch_size(batch_size: int, text_count: int) -> int:
    """Reduce `batch_size` on a small corpus, where large batches mean many epochs and overfit."""
    return min(batch_size, text_count, max(_MIN_BATCH_SIZE, text_count // _MIN_BATCHES_PER_EPOCH))


def sample_random_walks(neighbors: Indices, starts: Indices, rng: Generator) -> Indices:
    """Return the end node of a short random walk on the `neighbors` graph from each of `starts`."""
    nodes, lengths = starts, rng.integers(1, _MAX_WALK_LENGTH, len(starts), endpoint=True)
    for step in range(_MAX_WALK_LENGTH):
        next_nodes = neighbors[nodes, rng.integers(neighbors.shape[1], size=len(nodes))]
        nodes = np.where(step < lengths, next_nodes, nodes)
    return nodes


def sample_views(
    terms: sparse.csr_array, anchors: Indices, partners: Indices, span: float, rng: Generator
) -> sparse.csr_array:
    """Return a contiguous span of each anchor's terms, stacked above a random half of its partner.

    If an anchor is its own partner, the second view is the complement of the span.
    """
    views = terms[np.concatenate([anchors, partners])]
    lengths = np.diff(views.indptr)
    rows = np.repeat(np.arange(len(lengths)), lengths)
    positions = (np.arange(views.nnz) - views.indptr[rows]) / lengths[rows]
    span_mask = (positions + np.tile(rng.random(len(anchors)), 2)[rows]) % 1 < span
    is_self_pair = np.tile(anchors == partners, 2)[rows]
    keep_mask = rng.random(views.nnz) < _PARTNER_KEEP_PROBABILITY
    partner_mask = np.where(is_self_pair, ~span_mask, keep_mask)
    views.data *= np.where(rows < len(anchors), span_mask, partner_mask)
    views.eliminate_zeros()
    return views


def _select_neighbors(score_block: Callable[[slice], Tensor], text_count: int, k: int) -> Indices:
    neighbors, block_size = [], max(1, _CELLS_PER_BLOCK // text_count)
    for start in range(0, text_count, block_size):
        scores = score_block(slice(start, start + block_size))
        scores.diagonal(start).fill_(-torch.inf)
        neighbors.append(scores.topk(max(1, min(k, text_count - 1))).indices)
    return torch.cat(neighbors).cpu().numpy()
