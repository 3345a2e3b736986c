"""Detection of a file's format from its content. The extension is optional."""

import re
from collections.abc import Iterator
from pathlib import Path

from latentbench.data.readers import arrow, delimited, limits, streams
from latentbench.data.readers.dialect_detection import is_tabular
from latentbench.data.readers.excel import read_workbook
from latentbench.data.readers.json_lines import is_json, read_json
from latentbench.data.readers.options import ReadSettings
from latentbench.data.readers.table import Table
from latentbench.interfaces.errors import UsageError

_ARFF_START = re.compile(r"(?:\s|%.*)*+@relation\s", re.IGNORECASE)


def read_file(path: Path, settings: ReadSettings) -> Iterator[Table]:
    """Yield the rows of a file of any supported format, in batches."""
    try:
        if settings.enforces_limits:
            limits.BYTES.check_size(streams.measure_size(path), path.name)
        with streams.open_bytes(path) as stream:
            signature = stream.read(8)
        if signature.startswith(streams.ZIP_SIGNATURE):
            yield read_workbook(path, settings)
        elif settings.sheet is not None:
            raise UsageError(f"sheet={settings.sheet} requires an xlsx workbook, got {path.name}.")
        elif signature.startswith(arrow.SIGNATURES):
            yield from arrow.read_arrow(path, signature, settings)
        else:
            file = streams.TextFile.from_path(path, settings.encoding)
            is_default = file.is_ascii or file.encoding.startswith("utf-8")
            notes = [] if is_default else [f"Decoded with encoding={file.encoding}."]
            yield from _read_text(file, Table(path.name, row_unit="line", notes=notes), settings)
    except streams.DECOMPRESSION_ERRORS:
        raise streams.make_binary_file_error(path) from None


def _read_text(file: streams.TextFile, source: Table, settings: ReadSettings) -> Iterator[Table]:
    suffix = streams.get_format_suffix(file.path)
    if not file.head.strip():
        raise UsageError(f"{file.name} is empty.")
    if _ARFF_START.match(file.head):
        raise UsageError(f"{file.name} is an ARFF file, which is not supported. Convert it to CSV.")
    if suffix in (".json", ".jsonl", ".ndjson") or is_json(file.head):
        return read_json(file, source)
    if settings.delimiter is None and delimited.is_fasttext(file.head):
        return delimited.read_fasttext(file, source, settings)
    if settings.labelled or suffix in (".csv", ".tsv") or is_tabular(file, settings):
        return delimited.read_delimited(file, source, settings)
    return delimited.read_lines(file, source)
