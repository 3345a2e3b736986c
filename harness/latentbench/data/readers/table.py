"""The format-independent table that every reader returns, in batches of rows."""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

from latentbench.data.readers import limits
from latentbench.data.readers.column_aliases import normalize_name
from latentbench.interfaces.errors import UsageError

BATCH_SIZE = 2_000
"""Number of rows that a reader holds at a time."""
NON_SCALAR_CELL = "<list or object>"
"""Placeholder for bytes, a vector or another value that is neither a text nor labels."""

_LINE_END = re.compile(r"\r+\n?")
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")

type Cell = str | tuple[str, ...]
type NumberedRow = tuple[int, list[str]]


@dataclass(frozen=True)
class Table:
    """Columns of unnormalized cells. A cell is a string, or a tuple of strings for a list.

    Attributes:
        name: Name of the source. It appears in reports, so it is never a full path.
        header: Column names, or None if the source has none.
        columns: The cells of each column. All columns have the same length.
        row_numbers: Position of each row in the source, as an editor displays it.
        row_unit: What `row_numbers` counts: "row", "line", "item" or "file".
        notes: Messages about how the source was read.
        split: The split that the source assigns to all rows.
        nested_names: The names in `header` that are dotted paths into nested values.
        has_implicit_header: Whether `header` follows from the format and is not in the source.
        is_continuation: Whether the rows follow those of the previous batch of the same source.
    """

    name: str
    header: Sequence[str] | None = None
    columns: Sequence[Sequence[Any]] = ()
    row_numbers: Sequence[int] = ()
    row_unit: str = "row"
    notes: Sequence[str] = ()
    split: str | None = None
    nested_names: frozenset[str] = frozenset()
    has_implicit_header: bool = False
    is_continuation: bool = False

    @property
    def row_count(self) -> int:
        return len(self.row_numbers)

    def with_rows(self, rows: Sequence[tuple[int, Sequence[Cell]]], width: int = 0) -> Table:
        """Return a copy with the numbered `rows`, padded or cut to `width` cells if it is not 0."""
        columns = list(zip_longest(*(row for _, row in rows), fillvalue=""))
        width = width or len(self.header or columns)
        columns = columns[:width] + [("",) * len(rows)] * (width - len(columns))
        return replace(self, columns=columns, row_numbers=[number for number, _ in rows])

    def with_notes(self, *notes: str) -> Table:
        return replace(self, notes=[*self.notes, *notes])

    def get_column_name(self, index: int) -> str:
        return (self.header[index].strip() if self.header else "") or f"column {index + 1}"

    def get_column_reference(self, index: int) -> str | int:
        """Return the column's name if it is unique, or else its 1-based index."""
        name = self.header[index] if self.header else ""
        return name if name.strip() and self.find_columns(name) == [index] else index + 1

    def find_columns(self, name: str) -> list[int]:
        """Return the indices of the columns called `name`, exactly or else after normalization."""
        header, key = list(enumerate(self.header or ())), normalize_name(name)
        exact = [index for index, other in header if other == name]
        return exact or [index for index, other in header if normalize_name(other) == key]

    def extract_strings(self, indices: Sequence[int]) -> list[str]:
        """Return the normalized cells of the columns `indices`, joined by a space in each row."""
        columns = [self._extract_column(index) for index in indices]
        if len(columns) > 1:
            return [" ".join(filter(None, cells)) for cells in zip(*columns, strict=True)]
        return columns[0] if columns else [""] * self.row_count

    def format_position(self, row_index: int) -> str:
        """Return the position of a row in the source, such as `line 12`."""
        return f"{self.row_unit} {self.row_numbers[row_index]}"

    def format_location(self, row_index: int) -> str:
        """Return the source name and the position of a row, such as `a.csv, line 12`."""
        return f"{self.name}, {self.format_position(row_index)}"

    def _extract_column(self, index: int) -> list[str]:
        cells, name = self.columns[index], self.get_column_name(index)
        if has_lists(cells):
            cells = [c if isinstance(c, str) else _get_only_item(c) for c in cells]
        if NON_SCALAR_CELL in cells:
            location = self.format_location(cells.index(NON_SCALAR_CELL))
            raise UsageError(
                f"{location}: {name} must be a scalar, got a list, an object or bytes."
            )
        if longest_cell := max(cells, key=len, default=""):
            location = self.format_location(cells.index(longest_cell))
            limits.CHARACTERS.check_size(len(longest_cell), f"{location}: {name}")
        return list(map(normalize_cell, cells))


def mark_continuations(batches: Iterable[Table]) -> Iterator[Table]:
    """Yield the batches of one source, all but the first with `is_continuation` set."""
    for index, batch in enumerate(batches):
        yield replace(batch, is_continuation=index > 0)


def merge_batches(batches: Iterable[Table]) -> list[Table]:
    """Concatenate the batches of each source, within the row and cell limits."""
    sources: list[list[Table]] = []
    row_count = 0
    for batch in batches:
        if not batch.is_continuation:
            sources.append([])
        sources[-1].append(batch)
        row_count += batch.row_count
        limits.ROWS.check_size(row_count, batch.name)
        limits.CELLS.check_size(row_count * len(batch.columns), batch.name)
    return list(map(_join_batches, sources))


def _join_batches(batches: Sequence[Table]) -> Table:
    """Return one table. Columns are aligned by name if the headers differ, as JSON keys may."""
    first = batches[0]
    is_aligned = all(batch.header == first.header for batch in batches)
    columns: dict[Any, list[Cell]] = {}
    row_numbers: list[int] = []
    for batch in batches:
        keys = range(len(batch.columns)) if is_aligned else batch.header or ()
        for key, cells in zip(keys, batch.columns, strict=False):
            column = columns.setdefault(key, [])
            column += [*[""] * (len(row_numbers) - len(column)), *cells]
        row_numbers += batch.row_numbers
        limits.CELLS.check_size(len(row_numbers) * len(columns), first.name)
    for column in columns.values():
        column += [""] * (len(row_numbers) - len(column))
    return replace(
        first,
        header=first.header if is_aligned else list(columns),
        columns=list(columns.values()),
        row_numbers=row_numbers,
        notes=list(dict.fromkeys(note for batch in batches for note in batch.notes)),
        nested_names=frozenset().union(*(batch.nested_names for batch in batches)),
    )


def _get_only_item(cell: tuple[str, ...]) -> str:
    return NON_SCALAR_CELL if len(cell) > 1 else "".join(cell)


def has_lists(cells: Iterable[Cell]) -> bool:
    return tuple in map(type, cells)


def to_cell(value: object) -> str:
    """Convert a typed value to its CSV form. A spreadsheet's label 1.0 becomes `1`."""
    if isinstance(value, str):
        return value
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return NON_SCALAR_CELL if hasattr(value, "__len__") else str(value)


def normalize_cell(cell: str) -> str:
    """Strip whitespace and byte order marks, convert line endings to LF, and apply NFC.

    Args:
        cell: A text or label as it is in a data file.

    Returns:
        The string that a model receives for it.
    """
    if not cell.isascii():
        cell = unicodedata.normalize("NFC", _LONE_SURROGATE.sub("\ufffd", cell)).strip("\ufeff")
    return (_LINE_END.sub("\n", cell) if "\r" in cell else cell).strip()


def drop_blank_cells(cells: Iterable[str]) -> list[str]:
    """Return the non-blank cells, stripped."""
    return list(filter(None, map(str.strip, cells)))


def is_blank(row: Iterable[str]) -> bool:
    return not any(map(str.strip, row))
