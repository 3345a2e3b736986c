"""Reader for JSON Lines, and for JSON documents that contain a table or one table per split."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import batched, chain, islice, zip_longest
from typing import Any

from latentbench.data.readers import limits
from latentbench.data.readers.column_aliases import (
    HEADER_NAMES,
    SPLIT_BY_ALIAS,
    TEXT_NAMES,
    normalize_name,
)
from latentbench.data.readers.nested_values import build_table
from latentbench.data.readers.streams import TextFile, get_format_suffix
from latentbench.data.readers.table import BATCH_SIZE, Table, mark_continuations
from latentbench.interfaces.errors import UsageError

_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:')
_WHITESPACE = re.compile(r"\s*")
_DECODER = json.JSONDecoder(strict=False)
_ROW_TYPES: dict[Any, str] = {dict: "object", list: "array", str: "string"}


def is_json(content: str) -> bool:
    """Return whether `content` starts with a JSON object or an array of objects."""
    return _JSON_START.match(content) is not None


def read_json(file: TextFile, source: Table) -> Iterator[Table]:
    """Yield one row per top-level value, or the rows inside the file's only value."""
    values = _decode_values(file)
    first_values = list(islice(values, 2))
    is_lines = get_format_suffix(file.path) in (".jsonl", ".ndjson")
    document = first_values[0][1]
    is_document = len(first_values) == 1 and (isinstance(document, list) or not is_lines)
    if is_document and (tables := _read_document(document, replace(source, row_unit="item"))):
        return iter(tables)
    batches = batched(chain(first_values, values), BATCH_SIZE, strict=False)
    return mark_continuations(
        _read_items([v for _, v in batch], replace(source, row_numbers=[n for n, _ in batch]))
        for batch in batches
    )


def _decode_values(file: TextFile) -> Iterator[tuple[int, Any]]:
    """Yield the line number and the value of each top-level JSON value."""
    lines = file.iter_lines()
    for line_number, line in enumerate(lines, 1):
        try:
            value = _DECODER.decode(line)
        except ValueError, RecursionError:
            if line.strip():
                yield from _decode_multiline_values(line, lines, line_number, file.name)
        else:
            yield line_number, value


def _decode_multiline_values(
    first_line: str, lines: Iterator[str], line_number: int, name: str
) -> Iterator[tuple[int, Any]]:
    """Yield the values in the rest of a file that does not have exactly one value per line."""
    parts, size = [first_line], 0
    for line in lines:
        parts.append(line)
        if (size := size + len(line)) > limits.BYTES.maximum:
            break
    content, start, end = "".join(parts), 0, 0
    while (gap := _WHITESPACE.match(content, end)) and gap.end() < len(content):
        line_number, start = line_number + content.count("\n", start, gap.end()), gap.end()
        try:
            value, end = _DECODER.raw_decode(content, start)
        except (ValueError, RecursionError) as error:
            line_number += content.count("\n", start, getattr(error, "pos", start) - 1)
            reason = getattr(error, "msg", error)
            limits.BYTES.check_size(size, f"{name}, line {line_number}: invalid JSON Lines. JSON")
            raise UsageError(f"{name}, line {line_number}: invalid JSON: {reason}.") from None
        yield line_number, value
    limits.BYTES.check_size(size, name)


def _read_document(document: Any, source: Table) -> list[Table]:
    """Return the tables in a JSON document, or `[]` if the document is a single row."""
    if isinstance(document, list):
        return [_read_items(document, replace(source, row_numbers=range(1, len(document) + 1)))]
    if not isinstance(document, dict):
        return []
    splits = {key: SPLIT_BY_ALIAS.get(normalize_name(key)) for key in document}
    if "train" in splits.values():
        if other_keys := [key for key, split in splits.items() if not split]:
            source = source.with_notes(
                f"Skipped keys that are not splits: {', '.join(other_keys[:20])}."
            )
        keys = sorted(filter(splits.get, splits), key=lambda key: splits[key] != "train")
        sources = ((k, replace(source, name=f"{source.name}/{k}", split=splits[k])) for k in keys)
        tables = [table for key, part in sources for table in _read_document(document[key], part)]
        return tables[:1] + [replace(table, notes=()) for table in tables[1:]]
    if any(normalize_name(k) in TEXT_NAMES and isinstance(v, str) for k, v in document.items()):
        return []
    match document:  # pandas' orient="split".
        case {"columns": [*names], "data": [*rows]} if all(isinstance(r, list) for r in rows):
            return _read_document(_build_objects(names, rows), source)
    if _is_indexed(document):  # pandas' orient="index".
        return _read_document(list(document.values()), source)
    values = [list(v.values()) if _is_indexed(v) else v for v in document.values()]
    lists = [value for value in values if isinstance(value, list) and value]
    row_lists = [value for value in lists if isinstance(value[0], dict | list)]
    if len(row_lists) < len(lists) == len(values) and len(set(map(len, lists))) == 1:
        source = replace(source, row_numbers=range(1, len(lists[0]) + 1))
        return [build_table(source, zip(document, lists, strict=True))]
    children = values if len(values) == 1 else row_lists
    return _read_document(children[0], source) if len(children) == 1 else []


def _build_objects(names: Sequence[Any], rows: Sequence[Sequence[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(map(str, names), row, strict=False)) for row in rows]


def _is_indexed(value: Any) -> bool:
    """Return whether `value` is an object whose keys are row numbers, as pandas writes."""
    return isinstance(value, dict) and bool(value) and all(map(str.isdecimal, value))


def _read_items(items: Sequence[Any], source: Table) -> Table:
    """Return a table with one row per item. All items are objects, arrays or strings."""
    row_type = type(items[0]) if items and type(items[0]) in _ROW_TYPES else dict
    for index, item in enumerate(items):
        if type(item) is not row_type:
            raise UsageError(
                f"{source.format_location(index)}: expected a JSON {_ROW_TYPES[row_type]}, got "
                f'{type(item).__name__}. A row has the form {{"text": "...", "label": "..."}}.'
            )
    if row_type is str:
        return replace(source, columns=[items])
    if row_type is dict:
        keys = dict.fromkeys(chain.from_iterable(items))
        limits.CELLS.check_size(len(keys) * len(items), source.name)
        return build_table(source, ((key, [item.get(key) for item in items]) for key in keys))
    if len(HEADER_NAMES.intersection(map(normalize_name, items[0]))) > 1:
        rows = _build_objects(items[0], items[1:])
        return _read_items(rows, replace(source, row_numbers=source.row_numbers[1:]))
    limits.CELLS.check_size(max(map(len, items)) * len(items), source.name)
    table = build_table(source, ((str(n), v) for n, v in enumerate(zip_longest(*items), 1)))
    return table if table.nested_names else replace(table, header=None)
