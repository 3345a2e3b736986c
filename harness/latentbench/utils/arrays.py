"""Validation, normalization and ordering of dense and sparse vectors."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from latentbench.interfaces.model import Vectors

_NUMPY_TORCH_FLOATS = ("torch.float16", "torch.float32", "torch.float64")


def check_vectors(vectors: Any, row_count: int) -> Vectors:
    """Return `vectors` as a NumPy or CSR array.

    Raises:
        ValueError: Unless `vectors` is a finite real matrix with `row_count` rows and >= 1 column.
    """
    matrix = vectors if type(vectors) is np.ndarray else _convert_tensor(vectors)
    if matrix.ndim != 2 or matrix.shape[0] != row_count or not matrix.shape[1]:
        raise ValueError(f"expected a ({row_count}, >= 1) matrix, but its shape is {matrix.shape}")
    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"vectors must be real numbers, got dtype {matrix.dtype}")
    if not np.isfinite(matrix.data if sparse.issparse(matrix) else matrix).all():
        raise ValueError("vectors must be finite, got NaN or infinity")
    return matrix


def _convert_tensor(value: Any) -> Any:
    """Return any framework's tensor, or a list of row tensors, as a NumPy or CSR array."""
    if sparse.issparse(value):
        return sparse.csr_array(value)
    if isinstance(value, list | tuple) and value and hasattr(value[0], "shape"):
        return np.asarray([_convert_tensor(row) for row in value])
    library = type(value).__module__.partition(".")[0]
    if library == "keras":  # a variable
        return _convert_tensor(value.value)
    if library in ("cupy", "cupyx"):
        return _convert_tensor(value.get())
    if hasattr(type(value), "detach"):  # torch
        value = value.detach().cpu()
        if value.is_floating_point() and str(value.dtype) not in _NUMPY_TORCH_FLOATS:
            value = value.float()
        if str(value.layout) != "torch.strided":
            value = value.to_sparse_coo().coalesce()
            if value.dense_dim() == 0:
                return _create_csr_array(value.values(), value.indices().T, value.shape)
            value = value.to_dense()
    elif hasattr(type(value), "dense_shape"):  # TensorFlow
        return _create_csr_array(value.values, value.indices, value.shape)
    elif library == "jax" and hasattr(value, "todense"):
        value = value.todense()
    array = np.asarray(value)
    is_extension_type = array.dtype.type.__module__ == "ml_dtypes"  # bfloat16 and float8
    return array.astype(np.float32) if is_extension_type else array


def _create_csr_array(values: Any, indices: Any, shape: Any) -> Any:
    data = _convert_tensor(values)
    data = data.astype(np.float32) if data.dtype == np.float16 else data  # SciPy has no float16.
    return sparse.csr_array((data, tuple(np.asarray(indices).T)), shape=tuple(shape))


def check_vector_pair(train: Any, test: Any, sizes: tuple[int, int]) -> tuple[Vectors, Vectors]:
    """Apply `check_vectors` with the row counts in `sizes`, and require equal dimensions."""
    train, test = check_vectors(train, sizes[0]), check_vectors(test, sizes[1])
    if (actual := test.shape[1]) != (expected := train.shape[1]):
        raise ValueError(f"expected {expected} dimensions as in the training vectors, got {actual}")
    return train, test


def normalize_rows(vectors: Any) -> Any:
    """Return a float64 copy with L2-normalized rows. Zero rows stay zero."""
    if sparse.issparse(vectors):
        matrix = sparse.csr_array(vectors, dtype=np.float64, copy=True)
        matrix.sum_duplicates()
        norms = np.sqrt(matrix.power(2).sum(axis=1))
        matrix.data /= np.repeat(np.where(norms > 0, norms, 1), np.diff(matrix.indptr))
        return matrix
    dense = np.asarray(vectors, dtype=np.float64)
    norms = np.linalg.norm(dense, axis=1, keepdims=True)
    return dense / np.where(norms > 0, norms, 1)


def iter_slices(length: int, size: int) -> Iterator[slice]:
    """Yield consecutive slices of at most `size` items, and at least 1, that cover `length`."""
    size = max(size, 1)
    return (slice(start, start + size) for start in range(0, length, size))


def to_dense(matrix: Any) -> Any:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def find_used_columns(vectors: Any) -> Any:
    """Return an index of the columns in which a sparse matrix has entries, or of all columns."""
    return np.unique(vectors.indices) if sparse.issparse(vectors) and vectors.nnz else slice(None)


def argsort_by_content(vectors: Any, labels: Any) -> list[int]:
    """Return row indices sorted by bytes and label: a canonical order for order-sensitive fits."""
    if sparse.issparse(vectors):
        rows = zip(
            np.split(vectors.indices, vectors.indptr[1:-1]),
            np.split(vectors.data, vectors.indptr[1:-1]),
            strict=True,
        )
        contents = [indices.tobytes() + values.tobytes() for indices, values in rows]
    else:
        contents = [row.tobytes() for row in vectors]
    return sorted(range(len(contents)), key=lambda index: (contents[index], labels[index]))
