"""Smooth vectors with those of lexically similar training texts.

On a small corpus this recovers the rare-word overlap that a low-dimensional vector loses.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

_CELLS_PER_BLOCK = 2**20
_SIMILARITY_EXPONENT = 8
_ARRAY_KEYS = [f"neighbor_index_{name}" for name in ("weights", "texts", "starts", "vectors")]


@dataclass(frozen=True)
class NeighborIndex:
    """An inverted index of the training texts, with their vectors."""

    postings: sparse.csr_array
    """Feature-by-text weights, L2-normalized per text."""
    vectors: Tensor

    def apply_smoothing(self, features: sparse.csr_array, vectors: Tensor) -> Tensor:
        """Average each of `vectors` with the similarity-weighted mean of the indexed vectors."""
        neighbor_sums = torch.empty_like(vectors)
        block_size = max(1, _CELLS_PER_BLOCK // len(self.vectors))
        for start in range(0, len(vectors), block_size):
            block = slice(start, start + block_size)
            scores = torch.from_numpy((features[block] @ self.postings).toarray())
            similarities = functional.normalize(scores.to(vectors.device), p=torch.inf)
            neighbor_sums[block] = similarities**_SIMILARITY_EXPONENT @ self.vectors
        return functional.normalize(vectors + functional.normalize(neighbor_sums))

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays that `from_arrays` restores."""
        csr_arrays = self.postings.data, self.postings.indices, self.postings.indptr
        return dict(zip(_ARRAY_KEYS, (*csr_arrays, self.vectors.cpu().numpy()), strict=True))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], device: str) -> NeighborIndex | None:
        """Restore the index from `arrays`, or return None if they contain no index."""
        if "neighbor_index_vectors" not in arrays:
            return None
        weights, indices, indptr, vectors = (arrays[key] for key in _ARRAY_KEYS)
        postings = sparse.csr_array((weights, indices, indptr), (len(indptr) - 1, len(vectors)))
        postings.check_format()  # SciPy's product does not check index bounds
        return cls(postings, torch.tensor(vectors, device=device))
