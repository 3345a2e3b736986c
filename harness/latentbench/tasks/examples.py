"""Text excerpts for the report."""

from collections.abc import Callable, Sequence

from latentbench.interfaces.dataset import Corpus, Row
from latentbench.interfaces.metric import Encoded
from latentbench.interfaces.model import Similarity, Vectors
from latentbench.metrics.similarity_search import SimilaritySearch, find_nearest
from latentbench.storage.outputs import Samples
from latentbench.storage.schema import Examples

QUERY_COUNT = 3

_SAMPLE_COUNT = 5
_NEIGHBOR_COUNT = 3
_MAX_CHARACTERS = 200


def select_examples(encoded: Encoded | None, samples: Samples, corpus: Corpus) -> Examples:
    """Take the first samples and queries of single-label data, regardless of their quality."""
    excerpts = {label: [*map(_truncate_text, t[:_SAMPLE_COUNT])] for label, t in samples.items()}
    if encoded is None:
        return Examples(excerpts)
    vectors = encoded.test.vectors, encoded.train.vectors
    return Examples(excerpts, find_neighbors(corpus.test, *vectors, lambda _, i: corpus.train[i]))


def find_neighbors(
    queries: Sequence[Row],
    query_vectors: Vectors,
    document_vectors: Vectors,
    get_result: Callable[[int, int], Row],
    similarity: Similarity = "cosine",
) -> list[list[Row]]:
    """Return the first queries, each followed by `get_result(query index, document index)`."""
    search = SimilaritySearch(query_vectors[:QUERY_COUNT], document_vectors, similarity)
    lists = (
        [queries[query], *(get_result(query, document) for document in documents)]
        for query, documents in enumerate(find_nearest(search, _NEIGHBOR_COUNT))
    )
    return [[Row(*map(_truncate_text, row)) for row in rows] for rows in lists]


def _truncate_text(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _MAX_CHARACTERS else f"{line[:_MAX_CHARACTERS]}…"
