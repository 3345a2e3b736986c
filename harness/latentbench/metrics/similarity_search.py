"""Exact search in bounded memory, in which ties count by their expectation over random orders."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from latentbench.interfaces.metric import EncodedQueries
from latentbench.interfaces.model import Similarity, Vectors
from latentbench.metrics.labels import LabelledSplit, get_label_sets, group_rows_by_label
from latentbench.utils.arrays import iter_slices, normalize_rows, to_dense

# Similarities are computed in float64 and quantized to 1 / _SCALE of their bound. Equal ones then
# tie regardless of summation order, and NumPy sorts 32-bit integers with SIMD.
_SCALE = 2.0**30
_CELLS_PER_BLOCK = 2**19
_MIN_QUERIES_PER_BLOCK = 16
_DOCUMENTS_PER_BLOCK = 2**13
_QUERIES_PER_JUDGMENT_BLOCK = 256


class Ranks(NamedTuple):
    """The position of each of several scores in a ranking.

    Attributes:
        above: Number of higher scores.
        tied: Number of equal scores.
    """

    above: NDArray[np.intp]
    tied: NDArray[np.intp]


def find_ranks(ascending: NDArray[Any], scores: NDArray[Any]) -> Ranks:
    """Locate `scores` in the ranking whose sorted scores are `ascending`."""
    stops = ascending.searchsorted(scores, "right")
    return Ranks(len(ascending) - stops, stops - ascending.searchsorted(scores, "left"))


class ExpectedRanking(NamedTuple):
    """Expected values at each of the top ranks, over the orders of tied results.

    Attributes:
        gains: Relevance grade.
        hits: Probability of a relevant result.
        first_hits: Probability of the first relevant result.
        precisions: Precision at the rank if its result is relevant, and otherwise 0.
    """

    gains: NDArray[np.float64]
    hits: NDArray[np.float64]
    first_hits: NDArray[np.float64]
    precisions: NDArray[np.float64]

    @classmethod
    def from_ranks(cls, ranks: Ranks, grades: NDArray[Any], depth: int) -> ExpectedRanking:
        """Expand the ranks and grades of all relevant results to the first `depth` ranks."""
        starts, first, groups, counts = np.unique_all(ranks.above)
        positions = np.arange(depth)
        group = np.maximum(starts.searchsorted(positions, "right") - 1, 0)
        size, count = np.maximum(ranks.tied[first], counts)[group], counts[group]
        offset = positions - starts[group]
        share = ((offset >= 0) & (offset < size)) / size
        hazards = np.minimum((share > 0) * count / np.maximum(size - offset, 1), 1)
        earlier = (counts.cumsum() - counts)[group] + offset * (count - 1) / np.maximum(size - 1, 1)
        return cls(
            gains=share * np.bincount(groups, grades)[group],
            hits=share * count,
            first_hits=hazards * np.cumprod(np.append(1, 1 - hazards[:-1])),
            precisions=share * count * (earlier + 1) / (positions + 1),
        )


class SimilaritySearch:
    """Quantized similarities of queries to documents. They are comparable within one query."""

    def __init__(self, queries: Vectors, documents: Vectors, similarity: Similarity) -> None:
        self._similarity, self._documents = similarity, documents
        self._queries = self._convert_vectors(queries)

    def iter_scores(
        self, documents: Any = slice(None), queries: slice = slice(None)
    ) -> Iterator[NDArray[np.int32]]:
        """Yield a row of scores for each of the indexed queries against the indexed documents."""
        rows, scales = self._queries[queries], self._scales[queries, None]
        vectors = self._convert_vectors(self._documents[documents])
        columns = vectors.T.tocsr() if sparse.issparse(vectors) else vectors.T
        block_size = max(_MIN_QUERIES_PER_BLOCK, _CELLS_PER_BLOCK // vectors.shape[0])
        for block in iter_slices(rows.shape[0], block_size):
            if self._similarity in ("cosine", "dot"):
                scores = to_dense((rows[block] * scales[block]) @ columns)
            else:
                scores = -scales[block] * _compute_distances(rows[block], vectors, self._similarity)
            yield from np.rint(scores, out=np.empty(scores.shape, np.int32), casting="unsafe")

    def iter_document_blocks(self) -> Iterator[slice]:
        return iter_slices(self._documents.shape[0], _DOCUMENTS_PER_BLOCK)

    @cached_property
    def _scales(self) -> NDArray[np.float64]:
        """The factor for each query that maps the bound of its scores to `_SCALE`."""
        if self._similarity == "cosine":
            return np.full(self._queries.shape[0], _SCALE)
        blocks = (
            self._convert_vectors(self._documents[block]) for block in self.iter_document_blocks()
        )
        longest = max(self._compute_norms(block).max() for block in blocks)
        norms = self._compute_norms(self._queries)
        exponent = 2 if self._similarity == "euclidean" else 1
        bounds = norms * longest if self._similarity == "dot" else (norms + longest) ** exponent
        return np.asarray(_SCALE / np.where(bounds > 0, bounds, 1))

    def _compute_norms(self, vectors: Any) -> Any:
        order = 1 if self._similarity == "manhattan" else 2
        return (abs(vectors) ** order).sum(axis=1) ** (1 / order)

    def _convert_vectors(self, vectors: Any) -> Any:
        return normalize_rows(vectors) if self._similarity == "cosine" else vectors.astype(float)


def _compute_distances(rows: Any, vectors: Any, similarity: Similarity) -> Any:
    from sklearn.metrics.pairwise import euclidean_distances, manhattan_distances

    if similarity == "euclidean":
        return euclidean_distances(rows, vectors, squared=True)
    return manhattan_distances(rows, vectors)


def compute_paired_cosines(first: Vectors, second: Vectors) -> NDArray[np.float64]:
    """Return the quantized cosine of each row of `first` with the same row of `second`."""
    products = normalize_rows(first) * normalize_rows(second)
    return np.asarray(np.rint(products.sum(axis=1) * _SCALE) / _SCALE)


def find_nearest(search: SimilaritySearch, count: int) -> list[list[int]]:
    """Return the rows of each query's nearest documents, for a search with few queries."""
    blocks = [list(search.iter_scores(block)) for block in search.iter_document_blocks()]
    return np.argsort(-np.hstack(blocks), kind="stable")[:, :count].tolist()  # type: ignore[no-any-return]


def rank_relevant_documents(encoded: EncodedQueries) -> list[Ranks]:
    """Return the ranks of each query's relevant documents, in the order of its `relevance`."""
    search = SimilaritySearch(encoded.queries, encoded.documents, encoded.similarity)
    relevant_scores = []
    for block in iter_slices(len(encoded.relevance), _QUERIES_PER_JUDGMENT_BLOCK):
        relevant = [list(grades) for grades in encoded.relevance[block]]
        documents = np.unique(np.concatenate(relevant))
        for indices, row in zip(relevant, search.iter_scores(documents, block), strict=True):
            relevant_scores.append(row[documents.searchsorted(indices)])
    totals = [np.zeros((2, len(scores)), np.intp) for scores in relevant_scores]
    for block in search.iter_document_blocks():
        rows = search.iter_scores(block)
        for total, scores, row in zip(totals, relevant_scores, rows, strict=True):
            total += find_ranks(np.sort(row), scores)
    return [Ranks(*total) for total in totals]


@dataclass(frozen=True)
class RetrievalHits:
    """Number of relevant texts that each query retrieves, in expectation over the order of ties.

    Attributes:
        at_cutoffs: Hit counts, of shape (queries, cutoffs).
        break_even_precisions: Precision at the cutoff that equals the number of relevant texts.
        recall_denominators: Number of relevant texts, or 1 if there is none, which scores 0.
    """

    at_cutoffs: NDArray[np.float64]
    break_even_precisions: NDArray[np.float64]
    recall_denominators: NDArray[np.float64]


def count_hits(
    corpus: LabelledSplit, queries: LabelledSplit, cutoffs: Sequence[int]
) -> RetrievalHits:
    """Rank `corpus` by cosine for each query, and count the relevant texts among the top k.

    A text counts by the share of the query's labels that it has.
    """
    members, label_sets = group_rows_by_label(corpus), get_label_sets(queries)
    label_counts = np.array([[max(len(labels), 1)] for labels in label_sets])
    sizes = np.array([[sum(len(members.get(x, ())) for x in labels)] for labels in label_sets])
    relevant_counts = np.where(sizes > 0, sizes / label_counts, 1)
    depths = np.hstack([np.tile(cutoffs, (len(label_sets), 1)), relevant_counts])
    positions = -np.ceil(depths).astype(np.intp)
    counts = np.zeros((len(label_sets), 4, depths.shape[1]))
    rows = SimilaritySearch(queries.vectors, corpus.vectors, "cosine").iter_scores()
    for index, (labels, row) in enumerate(zip(label_sets, rows, strict=True)):
        if relevant := [row[members[label]] for label in labels if label in members]:
            row.sort()
            thresholds, relevant_scores = row[positions[index]], np.sort(np.concatenate(relevant))
            counts[index] = *find_ranks(row, thresholds), *find_ranks(relevant_scores, thresholds)
    above, tied, relevant_above, relevant_tied = counts.transpose(1, 0, 2)
    hits = (
        relevant_above + (depths - above) * (relevant_tied / np.maximum(tied, 1))
    ) / label_counts
    return RetrievalHits(hits[:, :-1], hits[:, -1] / relevant_counts[:, 0], relevant_counts[:, 0])
