"""Readers for line-oriented text: CSV and TSV, fastText, and one text per line."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched, chain, islice

from latentbench.data.readers.dialect_detection import Dialect, detect_dialect
from latentbench.data.readers.header_detection import split_header
from latentbench.data.readers.options import QUOTES, ReadSettings, get_char_name
from latentbench.data.readers.streams import TextFile
from latentbench.data.readers.table import (
    BATCH_SIZE,
    Cell,
    NumberedRow,
    Table,
    drop_blank_cells,
    is_blank,
    mark_continuations,
)
from latentbench.interfaces.errors import UsageError
from latentbench.utils.formatting import format_count

_FASTTEXT_START = re.compile(r"\s*(?:__label__[^\s,;|]+ |[^\t\r\n]*[^\s,;|] __label__\S+\s)")
_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)(?: ,)?\s*")
_MAX_FRAGMENT_COUNT = 200
"""Maximum number of lines that one row with unquoted line breaks is assumed to span."""


def read_lines(file: TextFile, source: Table) -> Iterator[Table]:
    """Yield a single-column table with one row per line."""
    rows = ((number, [line]) for number, line in enumerate(file.iter_lines(), 1))
    return _build_batches(source.with_notes("Read one text per line."), rows, 1)


def is_fasttext(content: str) -> bool:
    return _FASTTEXT_START.match(content) is not None


def read_fasttext(file: TextFile, source: Table, settings: ReadSettings) -> Iterator[Table]:
    """Yield the texts and labels of lines such as `__label__a __label__b text`."""
    header = ["text", "label"] if settings.labelled else ["text"]
    rows = (
        (number, ["".join(parts[::2]), tuple(parts[1::2]) or ""])
        for number, parts in enumerate(map(_FASTTEXT_LABEL.split, file.iter_lines()), 1)
    )
    source = replace(source, header=header, has_implicit_header=True)
    return _build_batches(source.with_notes("Read as fastText."), rows, len(header))


def read_delimited(file: TextFile, source: Table, settings: ReadSettings) -> Iterator[Table]:
    """Yield delimited text, and detect the dialect and the header unless `settings` sets them."""
    dialect = detect_dialect(file, settings)
    source = source.with_notes(f"Read with {dialect}.")
    source, rows = split_header(source, _parse_rows(file, dialect), settings)
    sample = list(islice(rows, BATCH_SIZE))
    fitter = _RowFitter.from_sample(source, dialect, settings, [row for _, row in sample])
    for batch in _build_batches(source, fitter.fit_rows(chain(sample, rows)), fitter.width):
        if settings.quote is None:
            _reject_merged_rows(batch, dialect)
        yield batch
    if notes := fitter.describe_repairs():
        yield replace(source.with_rows((), fitter.width), notes=notes, is_continuation=True)


def _build_batches(
    source: Table, rows: Iterable[tuple[int, Sequence[Cell]]], width: int
) -> Iterator[Table]:
    """Yield at least one batch."""
    batches = batched(rows, BATCH_SIZE, strict=False)
    return mark_continuations(
        source.with_rows(b, width) for b in chain([next(batches, ())], batches)
    )


def _parse_rows(file: TextFile, dialect: Dialect) -> Iterator[NumberedRow]:
    """Yield the number of the first line of each row, and its cells."""
    for line_number, row in dialect.parse_lines(file.iter_lines()):
        if row is None:
            raise UsageError(
                f"{file.name}, line {line_number}: a cell that starts with a quote character must "
                f"end with one (read with {dialect}). Correct the line, or set [quote=none] if "
                "quote characters are literal text."
            )
        yield line_number, row


@dataclass
class _RowFitter:
    """Handles the rows whose cell count differs from the table's."""

    name: str
    dialect: Dialect
    settings: ReadSettings
    width: int
    text_indices: set[int]
    """The columns with long cells, in which a line break is plausible."""
    first_values: set[str]
    """The values that recur in the first column. A line with only such a value is a row."""
    repairs: dict[str, tuple[int, int]]
    """The row count and the first line number of each kind of repair."""

    @classmethod
    def from_sample(
        cls, source: Table, dialect: Dialect, settings: ReadSettings, rows: Sequence[list[str]]
    ) -> _RowFitter:
        widths = Counter(len(row) for row in rows if not is_blank(row))
        width = len(source.header or ()) or max(widths, key=lambda w: (widths[w], w), default=1)
        full_rows = [row for row in rows if len(row) >= width]
        lengths = [sum(len(row[index]) for row in full_rows) for index in range(width)]
        text_indices = {i for i, length in enumerate(lengths) if 2 * length > max(lengths)}
        counts = Counter(row[0] for row in full_rows if 0 not in text_indices)
        first_values = {value for value, count in counts.items() if count > 1}
        return cls(source.name, dialect, settings, width, text_indices, first_values, {})

    def fit_rows(self, rows: Iterable[NumberedRow]) -> Iterator[NumberedRow]:
        """Yield the rows. Lines that could together be one row are joined, padded or rejected."""
        fragments: list[NumberedRow] = []
        empty_lines: list[NumberedRow] = []
        cell_count, width = 0, self.width
        for numbered_row in rows:
            if not (row := numbered_row[1]):
                empty_lines.append(numbered_row)
                continue
            if cell_count == len(row) == width and len(fragments) == 1 and not empty_lines:
                yield fragments[0]  # Fast path with the same result.
                fragments[0] = numbered_row
                continue
            if len(row) > width and not is_blank(row[width:]):
                raise self._make_long_row_error(numbered_row)
            if len(fragments) < _MAX_FRAGMENT_COUNT and self._is_continuation(row, cell_count):
                fragments.append(numbered_row)
                cell_count += len(row) - 1
            else:
                yield from self._resolve_fragments(fragments, cell_count)
                # Without labels, an empty line is a row only in a single-column table.
                yield from empty_lines if self.settings.labelled or width == 1 else ()
                fragments, cell_count = [numbered_row], len(row)
            empty_lines = []
        yield from self._resolve_fragments(fragments, cell_count)
        yield from empty_lines if self.settings.labelled else ()

    def describe_repairs(self) -> list[str]:
        return [
            f"{action} {format_count(count, 'row')} with fewer than {self.width} cells, first at "
            f"line {line_number}."
            for action, (count, line_number) in self.repairs.items()
        ]

    def _is_continuation(self, row: Sequence[str], cell_count: int) -> bool:
        """Return whether `row` could continue the last of the preceding `cell_count` cells."""
        return (
            self.settings.short_rows != "pad"
            and cell_count - 1 in self.text_indices
            and min(cell_count, len(row)) < self.width >= cell_count + len(row) - 1
            and not is_blank(row)
            and row[0] not in self.first_values
        )

    def _resolve_fragments(
        self, fragments: list[NumberedRow], cell_count: int
    ) -> list[NumberedRow]:
        if len(fragments) < 2 or cell_count < self.width:
            for line_number, row in fragments:
                if len(row) < self.width and not is_blank(row):
                    self._count_repair("Padded", line_number)
            return fragments
        (line_number, cells), *others = fragments
        if self.settings.short_rows is None:
            raise UsageError(
                f"{self.name}, lines {line_number} to {others[-1][0]}: a line has fewer than "
                f"{self.width} cells. Set [short_rows=join] if these lines are one row whose text "
                "has an unquoted line break, or [short_rows=pad] if they are separate rows."
            )
        for _, row in others:
            cells = [*cells[:-1], f"{cells[-1]}\n{row[0]}", *row[1:]]
        self._count_repair("Joined the lines of", line_number)
        return [(line_number, cells)]

    def _count_repair(self, action: str, line_number: int) -> None:
        count, first_line_number = self.repairs.get(action, (0, line_number))
        self.repairs[action] = (count + 1, first_line_number)

    def _make_long_row_error(self, row: NumberedRow) -> UsageError:
        advice = " [delimiter=none] reads one text per line."
        if self.settings.labelled:
            advice = " Each row must have a text and a label." if self.width == 1 else ""
        return UsageError(
            f"{self.name}, line {row[0]}: expected {format_count(self.width, 'cell')}, got "
            f"{len(row[1])} (read with {self.dialect}). Quote each text that contains the "
            f"delimiter.{advice}"
        )


def _reject_merged_rows(table: Table, dialect: Dialect) -> None:
    """Raise `UsageError` if two literal quote characters may have merged rows into one cell.

    A multiline row is rejected if each of its lines has one cell per column, and in some column
    all of those cells are values that occur in the table.
    """
    delimiter, width = dialect.delimiter, len(table.columns)
    if width < 2 or not any("\n" in "".join(column) for column in table.columns):
        return
    multiline_rows = {
        index: [line.split(delimiter) for line in joined.split("\n") if line.strip()]
        for index, row in enumerate(zip(*table.columns, strict=True))
        if "\n" in (joined := delimiter.join(row)).strip()
    }
    candidates = {i: v for i, v in multiline_rows.items() if set(map(len, v)) == {width}}
    for column in range(width if candidates else 0):
        values = set(drop_blank_cells(table.columns[column]))
        for index, lines in candidates.items():
            if all(line[column].strip() in values for line in lines):
                raise UsageError(
                    f"{table.format_location(index)}: a quoted cell spans {len(lines)} lines that "
                    "are each a valid row. Set [quote=none] if they are rows, or "
                    f"[quote={get_char_name(dialect.quote_char, QUOTES)}] if they are one text."
                )
