"""Detection of the header row, of title rows above it, and of its repetitions."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

from latentbench.data.readers import column_aliases
from latentbench.data.readers.column_aliases import HEADER_WORDS, normalize_name
from latentbench.data.readers.options import ROLES, ReadSettings
from latentbench.data.readers.table import (
    BATCH_SIZE,
    NumberedRow,
    Table,
    drop_blank_cells,
    is_blank,
)
from latentbench.interfaces.errors import UsageError
from latentbench.utils.formatting import format_count

_MAX_SEARCH_ROWS = 30
_MAX_SHORT_FRACTION = 0.1
_RETRIEVAL_NAMES = (column_aliases.QUERY_NAMES | column_aliases.DOCUMENT_NAMES) - {"q", "a"}
_NUMBER_OR_DATE = re.compile(r"[-+]?\d[\d.,:/ T-]*")
_COLUMN_NAME = re.compile(r"(?=.{0,40}$)(\S+\s+){0,2}\S*(?<![.!?。！？])")  # noqa: RUF001

type Rows = Sequence[Sequence[str]]


class _AmbiguousRowError(Exception):
    """The row whose index is the argument could be a header or data."""


def split_header(
    source: Table, rows: Iterator[NumberedRow], settings: ReadSettings
) -> tuple[Table, Iterator[NumberedRow]]:
    """Return `source` with its header, if it has one, and the rows below the header."""
    sample = list(islice(rows, BATCH_SIZE))
    try:
        index = None if settings.header is False else _find_header([r for _, r in sample], settings)
    except _AmbiguousRowError as error:
        raise UsageError(
            f"{source.name}, {source.row_unit} {sample[error.args[0]][0]}: cannot detect whether "
            "this row is a header. Set [header=yes] or [header=no]."
        ) from None
    if index is None:
        advice = " Set [header=yes] if the first row is one." if settings.header is None else ""
        return source.with_notes(f"There is no header.{advice}"), chain(sample, rows)
    number, header = sample[index]
    if title_count := sum(not is_blank(row) for _, row in sample[:index]):
        skipped = format_count(title_count, "row")
        source = source.with_notes(
            f"Skipped {skipped} above the header in {source.row_unit} {number}."
        )
    return replace(source, header=header), chain(sample[index + 1 :], rows)


def drop_repeated_headers(table: Table) -> Table:
    """Return `table` without the rows that equal its header, as concatenated files have."""
    header = list(table.header or ())
    if len(header) < 2 or table.has_implicit_header or header[-1] not in table.columns[-1]:
        return table
    numbered_rows = zip(table.row_numbers, zip(*table.columns, strict=True), strict=True)
    # Each of the concatenated files may start with a byte order mark.
    repetitions = (tuple(header), ("\ufeff" + header[0], *header[1:]))
    rows = [(number, row) for number, row in numbered_rows if row not in repetitions]
    if not (count := table.row_count - len(rows)):
        return table
    return table.with_rows(rows).with_notes(
        f"Skipped {format_count(count, 'repeated header row')}."
    )


def _find_header(rows: Rows, settings: ReadSettings) -> int | None:
    """Return the index of the header row, found by its names or else by the values below it."""
    indices = list(islice((i for i, row in enumerate(rows) if not is_blank(row)), _MAX_SEARCH_ROWS))
    if not indices:
        return None
    requested = settings.get_column_names(*ROLES)
    known_names = requested | column_aliases.HEADER_NAMES
    # A title has one non-blank cell. A header has at least two, unless there is only one column.
    candidates = [i for i in indices if len(drop_blank_cells(rows[i])) > 1] or indices[:1]
    is_single_column = candidates[0] != indices[0] and len(candidates) < len(indices) / 2
    if is_single_column and _count_names(rows[indices[0]], known_names):
        return indices[0]
    best_index = None
    for index in candidates:
        if _count_names(rows[index], known_names | _RETRIEVAL_NAMES) > 1:
            return index
        if _matches_values_below(rows, index):
            break
        if _count_names(rows[index], known_names):
            best_index = index
    if best_index is not None:
        return best_index
    index = candidates[0]
    first_cells = drop_blank_cells(rows[index])
    is_range_index = first_cells == [str(n) for n in range(max(2, len(first_cells)))]
    if settings.header or is_range_index or _count_names(rows[index], requested):
        return index
    return index if _is_header(rows, index) else None


def _count_names(row: Sequence[str], names: set[str]) -> int:
    """Return how many of the normalized `names` occur in `row`."""
    return len(names.intersection(map(normalize_name, row)))


def _is_header(rows: Rows, index: int) -> bool:
    """Return whether a row without recognized names is a header, from the values below it.

    Raises:
        _AmbiguousRowError: If the evidence is inconclusive.
    """
    columns = _get_columns(rows, index)
    has_name_syntax = all(_COLUMN_NAME.fullmatch(cell) for cell, _ in columns)
    if len(rows[index]) == 1 and ", " in rows[index][0]:
        return False
    mismatch_count = sum(
        (_is_numeric(values) or _is_categorical(values)) and not _matches_values(cell, values)
        for cell, values in columns
    )
    if _matches_values_below(rows, index):
        # A column's name may also be one of its values, so the other columns decide.
        if not has_name_syntax or any(_NUMBER_OR_DATE.fullmatch(cell) for cell, _ in columns):
            return False
        others = [cell for cell, values in columns if values and cell not in values]
        if mismatch_count or _count_names(others, column_aliases.TEXT_NAMES):
            return True
        outliers = [column for column in columns if _is_short_outlier(*column)]
        if any(_is_column_name(cell) for cell, _ in outliers):
            return True
        if not any(_is_like_column_name(*column) for column in outliers):
            return False
    elif mismatch_count > 1 or sum(_is_column_name(c) for c, _ in columns) == len(columns) > 1:
        return True
    elif has_name_syntax == bool(mismatch_count):
        return has_name_syntax
    raise _AmbiguousRowError(index)


def _split_words(cell: str) -> list[str]:
    return [word.removesuffix("s") for word in normalize_name(cell).split()]


def _is_column_name(cell: str) -> bool:
    """Return whether `cell` is like `Remarks`, `Ticket subject` or `sent_text`."""
    return HEADER_WORDS.issuperset(_split_words(cell)) or (cell.isidentifier() and "_" in cell)


def _is_like_column_name(cell: str, values: Sequence[str]) -> bool:
    """Return whether `cell` is like `Great review`, or a lowercase word above sentences."""
    is_capitalized = sum(value[0].isupper() for value in values) > 0.9 * len(values)
    is_lowercase_word = cell.isalpha() and cell.islower()
    return (is_lowercase_word and is_capitalized) or not HEADER_WORDS.isdisjoint(_split_words(cell))


def _is_short_outlier(cell: str, values: Sequence[str]) -> bool:
    """Return whether nearly all `values` have at least two words more than `cell`."""
    word_count = len(cell.split()) + 1
    short_count = sum(len(value.split(None, word_count)) <= word_count for value in values)
    return short_count < _MAX_SHORT_FRACTION * len(values)


def _get_columns(rows: Rows, index: int) -> list[tuple[str, list[str]]]:
    """Return each non-blank cell of a row with the values below it, excluding copies of the row."""
    below = [row for row in rows[index + 1 :] if row != rows[index]]
    return [
        (cell.strip(), drop_blank_cells(row[column] for row in below if column < len(row)))
        for column, cell in enumerate(rows[index])
        if cell.strip()
    ]


def _matches_values_below(rows: Rows, index: int) -> bool:
    return any(_matches_values(*column) for column in _get_columns(rows, index))


def _matches_values(cell: str, values: Sequence[str]) -> bool:
    """Return whether `cell` recurs in its column, or is a number in a numeric column."""
    return cell in values or bool(_NUMBER_OR_DATE.fullmatch(cell) and _is_numeric(values))


def _is_numeric(values: Sequence[str]) -> bool:
    return bool(values) and all(map(_NUMBER_OR_DATE.fullmatch, values))


def _is_categorical(values: Sequence[str]) -> bool:
    """Return whether fewer than 10% of the values occur only once."""
    return sum(count == 1 for count in Counter(values).values()) < len(values) / 10
