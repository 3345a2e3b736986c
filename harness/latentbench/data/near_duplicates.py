"""Near-duplicate detection in linear time, independent of the text order.

Candidates come from MinHash signatures of word bigrams, and each is verified exactly. All arrays of
cluster IDs have one entry per text, and equal IDs mean one cluster.
"""

import re
import zlib
from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from latentbench.interfaces.text import normalize_separators

type Indices = NDArray[np.integer[Any]]

_MIN_WORD_COUNT = 4
"""In a shorter text, a number is content."""
_MIN_SHARED_BIGRAMS = 8
_MIN_JACCARD = 0.5
_MAX_DISTANCE_FRACTION = (1 - _MIN_JACCARD) / (1 + _MIN_JACCARD)
_SIGNATURE_LENGTH = 24
_MIN_SIGNATURE_MATCHES = 6
_MAX_IDENTIFIER_COUNT = 2
"""A token of letters and digits that occurs more often is a word, such as `mp3`."""
_MIN_TEMPLATE_SIZE = 20
_MAX_TEMPLATE_DEPTH = 3
_MAX_NAME_BIGRAMS = 4
"""A text with at most this many bigrams outside its template differs only in a name."""
_MAX_STRATUM_FRACTION = 0.25
_ALWAYS_ALLOWED_SIZE = 8
_DIGIT = re.compile(r"\d")


def find_near_duplicates(texts: Sequence[str], strata: Sequence[str]) -> list[list[str]]:
    """Return the disjoint clusters of two or more near-duplicates among the distinct `texts`.

    Texts are near-duplicates if they differ only in case, whitespace and punctuation, or only in
    numbers, or if they share half of their word bigrams outside any template. The last two rules
    do not apply where they would join a large fraction of a stratum, which could not be split then.
    """
    if not texts:
        return []
    parts = list(map(normalize_separators, texts))
    keys = [part.translate(None, b" ") or text for part, text in zip(parts, texts, strict=True)]
    variant_ids, stratum_ids = _assign_ids(keys), _assign_ids(strata)
    bigrams, offsets = _hash_bigrams(parts)
    sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(bigrams, dtype=np.uint64)])
    lengths = np.diff(offsets)
    # Sorting by this content hash makes the later steps independent of the text order.
    hashes = np.where(lengths >= _MIN_WORD_COUNT, np.diff(sums[offsets]), 0)
    _, first_indices, content_ids = np.unique(hashes, return_index=True, return_inverse=True)
    matrix = _build_matrix(bigrams >> 33, offsets)[first_indices]
    cluster_ids = variant_ids
    for ids in (content_ids, _find_content_clusters(matrix)[content_ids]):
        sizes, limits = np.bincount(ids), np.zeros(len(texts))
        np.maximum.at(limits, ids, _MAX_STRATUM_FRACTION * np.bincount(stratum_ids)[stratum_ids])
        is_linked = (hashes > 0) & (sizes[ids] <= np.maximum(limits[ids], _ALWAYS_ALLOWED_SIZE))
        order = np.flatnonzero(is_linked)[np.argsort(ids[is_linked])]
        is_pair = ids[order[1:]] == ids[order[:-1]]
        cluster_ids = _merge_clusters(cluster_ids, order[:-1][is_pair], order[1:][is_pair])
    clusters = defaultdict(list)
    for index in np.flatnonzero(np.bincount(cluster_ids)[cluster_ids] > 1).tolist():
        clusters[cluster_ids[index]].append(texts[index])
    return list(clusters.values())


def _assign_ids(keys: Sequence[Hashable]) -> Indices:
    ids: dict[Hashable, int] = defaultdict(count().__next__)
    return np.fromiter(map(ids.__getitem__, keys), np.int64, len(keys))


def _tokenize_texts(texts: Sequence[bytes]) -> tuple[list[str], Indices, Indices]:
    """Return the distinct tokens, the index of each occurrence, and each text's offset."""
    import pyarrow as pa
    import pyarrow.compute as pc

    # `pa.array` and `to_numpy` import pandas, which takes longer than this function.
    buffers = np.cumsum([0, *map(len, texts)]), b"".join(texts)
    strings = pa.LargeStringArray.from_buffers(len(texts), *map(pa.py_buffer, buffers))
    lists = pc.ascii_split_whitespace(strings)
    tokens = lists.values.dictionary_encode()
    ids, offsets = (
        np.asarray(np.from_dlpack(a), np.int32) for a in (tokens.indices, lists.offsets)
    )
    return tokens.dictionary.to_pylist(), ids, offsets


def _hash_bigrams(texts: Sequence[bytes]) -> tuple[NDArray[np.uint64], Indices]:
    """Return a hash of each word with its predecessor, and each text's offset. Omit numbers."""
    tokens, ids, offsets = _tokenize_texts(texts)
    is_word_by_id = [
        token and not (token.isdigit() or (n <= _MAX_IDENTIFIER_COUNT and _DIGIT.search(token)))
        for token, n in zip(tokens, np.bincount(ids).tolist(), strict=True)
    ]
    is_word = np.array(is_word_by_id, bool)[ids]
    offsets = offsets - np.searchsorted(np.flatnonzero(~is_word), offsets)
    words = np.array([zlib.crc32(token.encode()) for token in tokens], np.uint64)[ids[is_word]]
    hashes = np.roll(words, 1) << 32
    hashes[offsets[:-1][np.diff(offsets) > 0]] = 0
    hashes |= words
    for _ in range(2):  # A multiply-xorshift mixer.
        hashes *= 0x9E3779B97F4A7C15
        hashes ^= hashes >> 32
    return hashes, offsets


def _build_matrix(columns: Indices, offsets: Indices) -> Any:
    """Return a boolean text-by-bigram CSR array. A row may have duplicate entries."""
    from scipy.sparse import csr_array

    entries = np.ones(len(columns), bool), columns.astype(np.int32), offsets
    return csr_array(entries, shape=(len(offsets) - 1, 2**31))


def _find_content_clusters(matrix: Any) -> Indices:
    """Cluster the rows, and divide each large cluster by the bigrams outside its template."""
    cluster_ids = _find_similar_rows(matrix)
    members = np.arange(matrix.shape[0])
    for _ in range(_MAX_TEMPLATE_DEPTH):
        sizes = np.bincount(cluster_ids)
        is_large = sizes[cluster_ids[members]] >= _MIN_TEMPLATE_SIZE
        if not is_large.any():
            break
        members, matrix = members[is_large], matrix[is_large]
        matrix.sum_duplicates()
        entry_clusters = np.repeat(cluster_ids[members], np.diff(matrix.indptr)).astype(np.int64)
        keys = entry_clusters << 32 | matrix.indices
        _, inverse, frequencies = np.unique(keys, return_inverse=True, return_counts=True)
        matrix.data = 2 * frequencies[inverse] <= sizes[entry_clusters]
        matrix.eliminate_zeros()
        has_content = np.diff(matrix.indptr) > _MAX_NAME_BIGRAMS
        members, matrix = members[has_content], matrix[has_content]
        cluster_ids[members] = len(sizes) + _find_similar_rows(matrix)
    return np.unique(cluster_ids, return_inverse=True)[1]


def _find_similar_rows(matrix: Any) -> Indices:
    """Return the connected components of the similar rows, by locality-sensitive hashing."""
    cluster_ids: Indices = np.arange(matrix.shape[0])
    rows = np.flatnonzero(np.diff(matrix.indptr) >= _MIN_SHARED_BIGRAMS)
    signatures = _compute_signatures(long_rows := matrix[rows])
    bitsets, lengths = _compute_bitsets(long_rows), np.diff(long_rows.indptr)
    for band in range(_SIGNATURE_LENGTH):
        # Two signature values are the bucket. A third sorts it, so that similar rows are adjacent.
        a, b, c = signatures.take(range(band, band + 3), axis=0, mode="wrap").astype(np.int64)
        keys = np.sort(a << 48 | b << 32 | (c & 0xFF) << 24 | np.arange(len(rows)))
        buckets, order = keys >> 32, keys & 0xFFFFFF
        ids = cluster_ids[rows[order]]
        is_candidate = (buckets[1:] == buckets[:-1]) & (ids[1:] != ids[:-1])
        left, right = order[:-1][is_candidate], order[1:][is_candidate]
        # Each differing bit is a bigram of only one row, which bounds the Jaccard index.
        distances = np.bitwise_count(bitsets[left] ^ bitsets[right]).sum(axis=1)
        is_close = distances <= _MAX_DISTANCE_FRACTION * (lengths[left] + lengths[right]) + 0.5
        left, right = left[is_close], right[is_close]
        matches = (signatures[:, left] == signatures[:, right]).sum(axis=0)
        left, right = (rows[side[matches >= _MIN_SIGNATURE_MATCHES]] for side in (left, right))
        is_similar = _verify_similarity(matrix[left], matrix[right])
        cluster_ids = _merge_clusters(cluster_ids, left[is_similar], right[is_similar])
    return cluster_ids


def _compute_signatures(matrix: Any) -> NDArray[np.uint16]:
    """Return 16 bits of each MinHash value, with a column for each of the non-empty rows."""
    signatures = np.empty((_SIGNATURE_LENGTH, matrix.shape[0]), np.uint16)
    hashes = matrix.indices.astype(np.uint32)
    for signature in signatures:
        hashes *= 0x9E3779B1  # An odd factor permutes the hashes.
        signature[:] = np.minimum.reduceat(hashes, matrix.indptr[:-1])
    return signatures


def _compute_bitsets(matrix: Any) -> NDArray[np.uint64]:
    """Return 256 bits per row, with the bit of each bigram's last byte set."""
    bits = np.zeros((matrix.shape[0], 256), bool)
    rows = np.repeat(np.arange(len(bits), dtype=np.int32), np.diff(matrix.indptr))
    bits[rows, matrix.indices.astype(np.uint8)] = True
    return np.packbits(bits, axis=1).view(np.uint64)


def _verify_similarity(left: Any, right: Any) -> NDArray[np.bool_]:
    """Return whether each row of `left` shares enough bigrams with the same row of `right`."""
    left.sum_duplicates()
    right.sum_duplicates()
    shared = np.diff(left.multiply(right).indptr)
    union = np.diff(left.indptr) + np.diff(right.indptr) - shared
    return np.asarray(shared >= np.maximum(_MIN_JACCARD * union, _MIN_SHARED_BIGRAMS))


def _merge_clusters(cluster_ids: Indices, left: Indices, right: Indices) -> Indices:
    """Merge the clusters of each pair of indices in `left` and `right`."""
    if not len(left):
        return cluster_ids
    from scipy.sparse import coo_array, csgraph

    edges = np.ones(len(left), bool), (cluster_ids[left], cluster_ids[right])
    graph = coo_array(edges, shape=(len(cluster_ids),) * 2)
    return np.asarray(csgraph.connected_components(graph, directed=False)[1][cluster_ids])
