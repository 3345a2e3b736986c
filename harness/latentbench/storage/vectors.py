"""Vectors as `.npz`: the array `vectors` or the parts of a CSR matrix, and optional `labels`."""

import json
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from latentbench.interfaces.errors import UsageError
from latentbench.interfaces.metric import LabelledVectors
from latentbench.utils.arrays import check_vectors

_MAX_PADDED_LABEL_LENGTH = 100
_CSR_PARTS = ("data", "indices", "indptr", "shape")


def write_vectors(path: Path, vectors: Any) -> None:
    is_sparse = sparse.issparse(vectors)
    parts = {name: getattr(vectors, name) for name in _CSR_PARTS} if is_sparse else {}
    np.savez(path, **parts or {"vectors": vectors})


def append_labels(path: Path, labels: Sequence[str]) -> None:
    """Store `labels` as strings, or as indices into `label_names` if any is long.

    A string array pads every item to the longest, so `label_names` holds the bytes of a JSON list.
    """
    if max(map(len, labels)) <= _MAX_PADDED_LABEL_LENGTH:
        arrays: dict[str, Any] = {"labels": np.array(labels, dtype=str)}
    else:
        names, codes = np.unique(np.array(labels, dtype=object), return_inverse=True)
        content = json.dumps(names.tolist()).encode()
        arrays = {"labels": codes, "label_names": np.frombuffer(content, np.uint8)}
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, array)


def read_vectors(path: Path) -> Any:
    with np.load(path, allow_pickle=False) as arrays:
        if "vectors" in arrays:
            return arrays["vectors"]
        if not all(name in arrays for name in _CSR_PARTS):
            raise ValueError(f"it needs the arrays `vectors` and `labels`, and has {arrays.files}")
        *parts, shape = (arrays[name] for name in _CSR_PARTS)
        vectors = sparse.csr_array(tuple(parts), shape=tuple(shape))
        vectors.check_format()
        return vectors


def read_labelled_vectors(path: Path) -> LabelledVectors:
    """Read and validate a user's file. Raises `UsageError` if it is invalid."""
    if not path.is_file():
        raise UsageError(f"The file {path} does not exist.")
    if not zipfile.is_zipfile(path):
        raise UsageError(f"{path} is not an .npz file. Write it with numpy.savez.")
    try:
        vectors, labels = read_vectors(path), _read_labels(path)
        return LabelledVectors(check_vectors(vectors, len(labels)), labels)
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        raise UsageError(f"Cannot read {path}: {error}.") from None


def _read_labels(path: Path) -> list[str]:
    with np.load(path, allow_pickle=False) as arrays:
        if "labels" not in arrays:
            raise ValueError(f"it needs the arrays `vectors` and `labels`, and has {arrays.files}")
        try:
            labels = arrays["labels"]
        except ValueError:
            raise ValueError("`labels` holds Python objects; use np.array(labels, str)") from None
        if "label_names" in arrays and arrays["label_names"].dtype == np.uint8:
            names = json.loads(arrays["label_names"].tobytes())
            return [names[code] for code in labels]
    if labels.ndim != 1 or not labels.size:
        raise ValueError(f"`labels` must have one label for each row, got shape {labels.shape}")
    if labels.dtype.kind == "f" and (labels % 1 == 0).all():
        labels = labels.astype(int)
    return list(labels.astype(str).tolist())
