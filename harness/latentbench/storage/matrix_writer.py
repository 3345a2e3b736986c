"""Writing a matrix that arrives in batches of rows, in bounded memory."""

import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from latentbench.interfaces.errors import Failure, UsageError
from latentbench.utils.atomic_files import atomic_write

_CELLS_PER_BLOCK = 2**22


def write_matrix(path: Path, batches: Iterable[Any]) -> tuple[int, int]:
    """Write a dense `.npy`, or an `.npz` for `scipy.sparse.load_npz`. Return the shape."""
    with atomic_write(path) as temporary:
        writer = _SparseWriter(temporary) if path.suffix == ".npz" else _DenseWriter(temporary)
        row_count, widths = 0, set[int]()
        for batch in batches:
            widths.add(batch.shape[1])
            if len(widths) > 1:
                raise Failure("error", f"all vectors must have the same dimensions, got {widths}")
            writer.append_rows(batch)
            row_count += batch.shape[0]
        if not row_count:
            raise UsageError("The input has no rows.")
        writer.close(shape := (row_count, widths.pop()))
    return shape


class _DenseWriter:
    """Appends to an `.npy` file. NumPy pads its header, so that the row count can grow in place."""

    def __init__(self, path: Path) -> None:
        self.path, self.row_count = path, 0
        self._dtype: np.dtype[Any] | None = None

    def append_rows(self, rows: Any) -> None:
        if not sparse.issparse(rows):
            self._append_block(rows)
            return
        step = max(1, _CELLS_PER_BLOCK // rows.shape[1])
        for start in range(0, rows.shape[0], step):
            self._append_block(rows[start : start + step].toarray())

    def close(self, shape: tuple[int, ...]) -> None:
        with self.path.open("r+b") as file:
            self._write_header(file, shape)

    def _append_block(self, block: NDArray[Any]) -> None:
        with self.path.open("ab") as file:
            if self._dtype is None:
                self._dtype = block.dtype
                self._write_header(file, block.shape)
            file.write(block.astype(self._dtype, casting="same_kind", copy=False).tobytes())
        self.row_count += len(block)

    def _write_header(self, file: Any, shape: tuple[int, ...]) -> None:
        assert self._dtype is not None
        header = {"descr": self._dtype.str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)


class _SparseWriter:
    """Collects each part of a CSR matrix in a file beside `path`, and then archives the parts."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._parts = {
            n: _DenseWriter(path.with_name(f"{n}.npy")) for n in ("data", "indices", "indptr")
        }
        self._parts["indptr"].append_rows(np.zeros(1, np.int64))

    def append_rows(self, rows: Any) -> None:
        matrix = sparse.csr_array(rows)
        self._parts["indptr"].append_rows(
            matrix.indptr[1:].astype(np.int64) + self._parts["data"].row_count
        )
        self._parts["indices"].append_rows(matrix.indices)
        self._parts["data"].append_rows(matrix.data)

    def close(self, shape: tuple[int, ...]) -> None:
        np.savez(self._path, format=b"csr", shape=shape, _is_array=True)
        with zipfile.ZipFile(self._path, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for part in self._parts.values():
                part.close((part.row_count,))
                archive.write(part.path, part.path.name)
