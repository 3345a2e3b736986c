"""Reader for Parquet and Arrow files, with the class names in Hugging Face's schema metadata."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from latentbench.data.readers import limits
from latentbench.data.readers.column_aliases import normalize_name
from latentbench.data.readers.nested_values import build_table
from latentbench.data.readers.options import ROLES, ReadSettings
from latentbench.data.readers.streams import open_bytes
from latentbench.data.readers.table import BATCH_SIZE, NON_SCALAR_CELL, Table
from latentbench.interfaces.errors import UsageError

_PARQUET, _ARROW_FILE, _ARROW_STREAM = SIGNATURES = (b"PAR1", b"ARROW1", b"\xff\xff\xff\xff")
_BUFFER_SIZE = 1 << 20
_MAX_NESTED_BYTES_PER_ROW = 1_000
"""Larger lists, such as token IDs or vectors, are decoded only if an option names them."""


def read_arrow(path: Path, signature: bytes, settings: ReadSettings) -> Iterator[Table]:
    """Yield the rows of a Parquet file, an Arrow IPC file or an Arrow IPC stream."""
    from pyarrow import ArrowException, ipc, parquet

    try:
        with open_bytes(path) as stream:
            if signature.startswith(_PARQUET):
                if settings.enforces_limits:
                    _check_parquet_size(stream, path.name)
                reader = parquet.ParquetFile(stream, buffer_size=_BUFFER_SIZE, pre_buffer=False)
                schema = reader.schema_arrow
                batches = reader.iter_batches(BATCH_SIZE, use_threads=False)
            elif signature.startswith(_ARROW_FILE):
                schema = (reader := ipc.open_file(stream)).schema
                batches = map(reader.get_batch, range(reader.num_record_batches))
            else:
                schema = (batches := ipc.open_stream(stream)).schema
            yield from _convert_batches(schema, batches, Table(path.name), settings)
    except (ArrowException, OSError, KeyError, ValueError, OverflowError) as error:
        kind = "Parquet" if signature.startswith(_PARQUET) else "Arrow"
        raise UsageError(f"{path.name} is not a readable {kind} file: {error}") from None


def _convert_batches(
    schema: Any, batches: Iterable[Any], source: Table, settings: ReadSettings
) -> Iterator[Table]:
    class_names, row_count, byte_count = _read_class_names(schema), 0, 0
    requested = {name.partition(".")[0] for name in settings.get_column_names(*ROLES)}
    for batch in filter(len, batches):
        byte_count *= settings.enforces_limits  # Without limits, only each batch must fit.
        byte_count += sum(map(_count_decoded_bytes, batch.columns))
        limits.BYTES.check_size(byte_count, source.name)
        columns = []
        for name, column in zip(schema.names, batch.columns, strict=True):
            values = _to_values(column, is_requested=normalize_name(name) in requested)
            if names := class_names.get(name):
                values = [_get_class_name(value, names) for value in values]
            columns.append((name, values))
        row_numbers = range(row_count + 1, row_count + len(batch) + 1)
        yield build_table(
            replace(source, row_numbers=row_numbers, is_continuation=row_count > 0), columns
        )
        row_count += len(batch)
    if not row_count:
        yield build_table(source, ((name, []) for name in schema.names))


def _to_values(column: Any, *, is_requested: bool) -> Sequence[Any]:
    is_list = hasattr(column, "values")
    if is_list and not is_requested and column.nbytes > _MAX_NESTED_BYTES_PER_ROW * len(column):
        return [NON_SCALAR_CELL] * len(column)
    values: list[Any] = column.to_pylist()
    return values


def _read_class_names(schema: Any) -> dict[str, list[str]]:
    """Return the names of each column whose feature is a `ClassLabel` or a list of them."""
    metadata = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    class_names = {}
    for name, feature in (metadata.get("info", {}).get("features") or {}).items():
        item = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        if isinstance(item, dict) and item.get("_type") == "ClassLabel":
            class_names[name] = item.get("names", [])
    return class_names


def _get_class_name(value: Any, names: Sequence[str]) -> Any:
    """Return the name of a class index. Hugging Face stores -1 for a missing label."""
    if isinstance(value, list):
        return [_get_class_name(item, names) for item in value]
    if not isinstance(value, int) or value >= len(names):
        return value
    return names[value] if value >= 0 else None


def _check_parquet_size(stream: IO[bytes], name: str) -> None:
    """Check the limits without expanding dictionaries, whose one value can fill every row."""
    from pyarrow import parquet

    metadata = parquet.read_metadata(stream)
    groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
    limits.ROWS.check_size(metadata.num_rows, name)
    limits.CELLS.check_size(metadata.num_rows * metadata.num_columns, name)
    limits.BYTES.check_size(sum(group.total_byte_size for group in groups), name)
    chunks = (group.column(index) for group in groups for index in range(group.num_columns))
    paths = {chunk.path_in_schema for chunk in chunks if chunk.has_dictionary_page}
    file, byte_count = parquet.ParquetFile(stream, read_dictionary=list(paths)), 0
    for index in range(len(groups)):
        columns = file.read_row_group(index, use_threads=False).columns
        byte_count += sum(_count_decoded_bytes(chunk) for c in columns for chunk in c.chunks)
        limits.BYTES.check_size(byte_count, name)


def _count_decoded_bytes(array: Any) -> int:
    """Return the size of an Arrow array after dictionary decoding."""
    from pyarrow import compute, types

    if types.is_dictionary(array.type) and not types.is_primitive(array.type.value_type):
        lengths = compute.binary_length(array.dictionary).take(array.indices)
        return int(compute.sum(lengths).as_py() or 0)
    if types.is_struct(array.type):
        return sum(map(_count_decoded_bytes, array.flatten()))
    if types.is_list(array.type) or types.is_large_list(array.type):
        return _count_decoded_bytes(array.flatten())
    return int(array.nbytes)
