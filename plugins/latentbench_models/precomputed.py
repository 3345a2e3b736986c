from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any, ClassVar, Literal
from zipfile import is_zipfile

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import parquet

from latentbench import Context, TrainingData, UsageError, Vectors, normalize_cell, parameter
from latentbench_models.shared.serialization import load_state, save_state

_TEXT_NAMES = ("text", "texts")
_VECTOR_NAMES = ("vector", "vectors", "embedding", "embeddings")


@dataclass
class Precomputed:
    """Vectors that were computed elsewhere, looked up by text in an .npz or Parquet file.

    The file needs a vector for every text of the dataset. The first row of a repeated text is used.
    """

    path: Path | None = parameter(None, "An .npz or Parquet file of texts and their vectors.")
    text: str = parameter("", "Name of the array or column of texts, if there are several.")
    vector: str = parameter("", "Name of the array or column of vectors, if there are several.")
    missing: Literal["error", "zeros"] = parameter("error", "Result for a text that has no row.")

    pretrained = True
    deterministic = True
    external_compute = True
    brief: ClassVar = {"missing": "zeros"}

    def fit(self, data: TrainingData, context: Context) -> None:
        if self.path is None:
            raise UsageError("precomputed needs a path, as in precomputed[path=vectors.npz].")
        self._file_name, self._note = self.path.name, context.note
        try:
            texts, vectors = self._read_file(self.path)
        except (OSError, ValueError) as error:
            reason = str(error).replace(str(self.path), self.path.name)
            raise UsageError(f"Cannot read vectors from {self.path.name}: {reason}") from None
        self._build_index(np.array([_hash_text(text) for text in texts], "V32"), vectors)

    def encode(self, texts: Sequence[str]) -> Vectors:
        rows = np.array([self._rows.get(_hash_text(text), -1) for text in texts])
        if missing_count := np.count_nonzero(rows < 0):
            message = (
                f"{self._file_name} has no vector for {missing_count:,} of {len(rows):,} texts"
            )
            if self.missing == "error":
                raise UsageError(
                    f"{message}, first at index {rows.argmin()}. It needs the texts of all splits, "
                    "and every text that the trained model will encode."
                )
            self._note(f"{message}, which get zero vectors.")
        return np.where(rows[:, None] < 0, 0, self._vectors[rows])

    def save(self, folder: Path) -> None:
        digests = self._digests.view(np.uint8)
        save_state(folder, {"digests": digests, "vectors": self._vectors}, name=self._file_name)

    def load(self, folder: Path, context: Context) -> None:
        arrays, metadata = load_state(folder)
        self._file_name, self._note = metadata["name"], context.note
        self._build_index(arrays["digests"].view("V32"), arrays["vectors"])

    def describe_state(self) -> dict[str, str]:
        return {
            "Training text": (
                f"the files contain the vector and the SHA-256 hash of all {len(self._rows):,} "
                f"texts of {self._file_name}. Share them only as you would the data."
            ),
            "Limit": f"the model has no vector for a text that was not in {self._file_name}.",
        }

    def _build_index(self, digests: NDArray[Any], vectors: NDArray[np.float32]) -> None:
        self._digests, self._vectors = digests, vectors
        self._rows = {digest: row for row, digest in reversed([*enumerate(digests.tolist())])}

    def _read_file(self, path: Path) -> tuple[list[str], NDArray[np.float32]]:
        arrays = _read_npz(path) if is_zipfile(path) else _read_parquet(path)
        strings = {k: v for k, v in arrays.items() if v.ndim == 1 and v.dtype.kind in "SUO"}
        matrices = {k: v for k, v in arrays.items() if v.ndim == 2 and v.dtype.kind in "biuf"}
        texts = _select_array(strings, "text", self.text, _TEXT_NAMES).tolist()
        vectors = _select_array(matrices, "vector", self.vector, _VECTOR_NAMES).astype(np.float32)
        if len(texts) != len(vectors) or not vectors.size:
            raise ValueError(f"it has {len(texts):,} texts, and vectors of shape {vectors.shape}.")
        if invalid_count := np.count_nonzero(~np.isfinite(vectors).all(axis=1)):
            raise ValueError(f"{invalid_count:,} of its vectors have NaN or infinite values.")
        return [t.decode() if isinstance(t, bytes) else t or "" for t in texts], vectors


def _hash_text(text: str) -> bytes:
    """Return the lookup key of a text. A saved model has only these keys, not the texts."""
    return sha256(normalize_cell(text).encode()).digest()


def _read_npz(path: Path) -> dict[str, NDArray[Any]]:
    try:
        with np.load(path, allow_pickle=False) as file:
            return {name: np.asarray(array) for name, array in file.items()}
    except ValueError:
        raise ValueError(
            "it has an array of Python objects, which needs a pickle. Save the texts as "
            "np.array(list(texts), dtype=str), and the vectors as one matrix."
        ) from None


def _read_parquet(path: Path) -> dict[str, NDArray[Any]]:
    """Return the string columns, and the list columns whose rows have equal lengths as matrices."""
    with path.open("rb") as file:
        table = parquet.ParquetFile(file).read()
    arrays = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        value_type = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
        if value_type in (pa.string(), pa.large_string(), pa.string_view()):
            arrays[name] = np.array(column.to_pylist(), object)
        elif hasattr(value_type, "value_type"):
            lists = column.combine_chunks()
            if not lists.null_count and len(lists.value_lengths().unique()) == 1:
                arrays[name] = lists.flatten().to_numpy(False).reshape(len(lists), -1)
    return arrays


def _select_array(
    arrays: Mapping[str, NDArray[Any]], option: str, name: str, usual_names: Sequence[str]
) -> NDArray[Any]:
    """Return the array called `name`. By default, the one with a usual name, or the only one."""
    candidates = [key for key in arrays if key.lower() in usual_names] or list(arrays)
    if name in arrays or (not name and len(candidates) == 1):
        return arrays[name or candidates[0]]
    if arrays:
        raise ValueError(f"{option} must be one of {', '.join(arrays)}, got {name!r}.")
    content = "strings" if option == "text" else "numeric vectors of one length, with none missing"
    raise ValueError(f"it has no array or column of {content}.")
