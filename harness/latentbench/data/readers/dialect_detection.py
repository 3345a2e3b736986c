"""Detection of the delimiter and the quote character of delimited text, by trial parsing."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import dropwhile, islice
from typing import Literal, NamedTuple

from latentbench.data.readers.column_aliases import HEADER_NAMES, TEXT_NAMES, normalize_name
from latentbench.data.readers.options import DELIMITERS, QUOTES, ReadSettings, get_char_name
from latentbench.data.readers.streams import HEAD_LENGTH, TextFile
from latentbench.interfaces.errors import UsageError

_COMMON_DELIMITERS = "\t,;|"
_LABEL_DELIMITERS = ("::", "##", "@@", " ", "@", "#", ":", "~", "^", "=")
"""Strings that may separate a label at either end of a line from an unquoted text."""
_SAMPLE_SIZE = 200
_MIN_REGULAR_FRACTION = 0.8
"""Fraction of rows with the same number of cells above which a file is a table."""
_MIN_LABELLED_FRACTION = 0.98
_MAX_CELL_LENGTH = 1_000_000_000
_NO_DELIMITER = "\uffff"  # `csv` requires a delimiter; this noncharacter occurs in no text.
_TABLE_OPTIONS = ("text", "header", "delimiter", "quote", "short_rows")


class Dialect(NamedTuple):
    """Syntax of a delimited file. `delimiter` and `quote_char` are empty if the file has none."""

    delimiter: str
    quote_char: str = '"'
    uses_backslash_escapes: bool = False
    """Whether a quote character in a quoted cell is escaped by a backslash, not by doubling."""
    split_at: Literal["every", "first", "last"] = "every"
    """Which occurrences of the delimiter in a line separate cells."""

    def __str__(self) -> str:
        delimiter = get_char_name(self.delimiter, DELIMITERS)
        return f"delimiter={delimiter}, quote={get_char_name(self.quote_char, QUOTES)}"

    def parse_lines(self, lines: Iterable[str]) -> Iterator[tuple[int, list[str] | None]]:
        """Yield the first line number of each row, and its cells or None for invalid quoting."""
        if self.split_at != "every":
            split = str.split if self.split_at == "first" else str.rsplit
            for line_number, line in enumerate(lines, 1):
                yield line_number, split(line.lstrip().rstrip("\r\n"), self.delimiter, 1)
            return
        if self.uses_backslash_escapes:
            lines = (line.replace("\\" + self.quote_char, 2 * self.quote_char) for line in lines)
        csv.field_size_limit(_MAX_CELL_LENGTH)
        reader = csv.reader(
            lines,
            delimiter=self.delimiter or _NO_DELIMITER,
            quotechar=self.quote_char or None,
            quoting=csv.QUOTE_MINIMAL if self.quote_char else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=True,
        )
        while True:
            line_number = reader.line_num + 1
            try:
                yield line_number, next(reader)
            except csv.Error:
                yield line_number, None
            except StopIteration:
                return


class _Shape(NamedTuple):
    """The most frequent cell count above 1 in the first rows, and the fraction that has it."""

    regular_fraction: float
    cell_count: int

    @property
    def is_table(self) -> bool:
        return self.regular_fraction >= _MIN_REGULAR_FRACTION


def detect_dialect(file: TextFile, settings: ReadSettings) -> Dialect:
    """Return the dialect of `file`. `settings.delimiter` and `settings.quote` take precedence."""
    lines = file.head_lines[:_SAMPLE_SIZE]
    if settings.delimiter is not None:
        delimiter = DELIMITERS.get(settings.delimiter, settings.delimiter)
        if _has_only_label_and_text(file, delimiter):
            return _find_label_end(file.head_lines, delimiter)[0]
        return _detect_quoting(file, delimiter, settings)
    if header_delimiter := _find_header_delimiter(lines[:10], settings):
        delimiters = [header_delimiter]
    elif normalize_name(lines[0].strip("\"'")) in _get_text_names(settings):
        delimiters = [""]
    else:
        delimiters = [char for char in _COMMON_DELIMITERS if any(char in line for line in lines)]
    dialect = _select_dialect(file, delimiters or [""], settings)
    shape = _measure_shape(file, dialect)
    if settings.labelled:
        is_table = header_delimiter or shape.is_table
        return dialect if is_table else _detect_labelled_lines(file) or dialect
    if shape.regular_fraction < 1 and _is_punctuation(dialect.delimiter, lines):
        return _detect_quoting(file, "", settings)
    return dialect


def is_tabular(file: TextFile, settings: ReadSettings) -> bool:
    """Return whether a file without a known extension has columns, not one text per line."""
    if any(getattr(settings, name) is not None for name in _TABLE_OPTIONS):
        return True
    lines = file.head_lines[:_SAMPLE_SIZE]
    if sum("\t" in line.strip() for line in lines) > _MIN_REGULAR_FRACTION * len(lines):
        return True
    delimiter = _find_header_delimiter(lines[:3], settings)
    if delimiter is None or _is_punctuation(delimiter, lines):
        return False
    return _has_named_header(lines, delimiter) or _measure_shape(file, Dialect(delimiter)).is_table


def _measure_shape(file: TextFile, dialect: Dialect) -> _Shape:
    rows = (row for _, row in dialect.parse_lines(io.StringIO(file.head, newline="")) if row != [])
    cell_counts = [len(row or ()) for row in islice(rows, _SAMPLE_SIZE)]
    for cell_count, row_count in Counter(n for n in cell_counts if n > 1).most_common(1):
        return _Shape(row_count / len(cell_counts), cell_count)
    return _Shape(0, 1)


def _select_dialect(file: TextFile, delimiters: Sequence[str], settings: ReadSettings) -> Dialect:
    """Return the dialect that gives the most regular rows. Punctuation loses a tie."""
    scores = {}
    for delimiter in delimiters:
        dialect = _detect_quoting(file, delimiter, settings)
        fraction, cell_count = _measure_shape(file, dialect)
        is_punctuation = _is_punctuation(delimiter, file.head_lines[:_SAMPLE_SIZE])
        scores[dialect] = fraction, delimiter == "\t", not is_punctuation, cell_count
    best, *tied = (dialect for dialect, score in scores.items() if score == max(scores.values()))
    if tied and scores[best][0] >= _MIN_REGULAR_FRACTION:
        names = (get_char_name(dialect.delimiter, DELIMITERS) for dialect in (best, *tied))
        choices = " or ".join(f"[delimiter={name}]" for name in names)
        raise UsageError(f"Cannot detect the delimiter of {file.name}. Set {choices}.")
    return best


def _detect_quoting(file: TextFile, delimiter: str, settings: ReadSettings) -> Dialect:
    """Return standard quoting, unless another kind gives more regular rows."""
    if settings.quote is not None:
        dialect = Dialect(delimiter, QUOTES.get(settings.quote, settings.quote))
    else:
        dialect = Dialect(delimiter, "'" if _is_single_quoted(file, delimiter) else '"')
        if delimiter == "\t" and _is_unquoted_tsv(file, dialect):
            return Dialect(delimiter, "")
    if not dialect.quote_char or "\\" + dialect.quote_char not in file.head:
        return dialect
    options = (dialect, dialect._replace(uses_backslash_escapes=True))
    return min(options, key=lambda option: _count_invalid_rows(file, option))


def _count_invalid_rows(file: TextFile, dialect: Dialect) -> int:
    return sum(row is None for _, row in dialect.parse_lines(io.StringIO(file.head, newline="")))


def _compile_quoted_cell(dialect: Dialect) -> re.Pattern[str]:
    """Return the pattern of a well-formed quoted cell."""
    quote, other = re.escape(dialect.quote_char), rf"[^{re.escape(dialect.delimiter)}\r\n]"
    return re.compile(rf"{quote}(?<!{other}.)(?:[^{quote}]++|{quote}{quote})*+{quote}(?!{other})")


def _is_single_quoted(file: TextFile, delimiter: str) -> bool:
    """Return whether cells in single quotes prevail, and are not just texts that are quotations."""
    single, double = Dialect(delimiter, "'"), Dialect(delimiter)
    cells = _compile_quoted_cell(single).findall(file.head) if delimiter else []
    if len(cells) <= len(_compile_quoted_cell(double).findall(file.head)):
        return False
    has_escape = any(re.search(r"\w''\w", cell) for cell in cells)
    if has_escape or len(cells) > len(file.head_lines) / 2:
        return True
    return _measure_shape(file, single)[0] > _measure_shape(file, double)[0]


def _is_unquoted_tsv(file: TextFile, dialect: Dialect) -> bool:
    """Return whether the quote characters in a TSV file are literal text.

    They are if all lines have the same number of tabs, and some line has a quote character outside
    a quoted cell. A fully quoted first row, or a majority of lines that escape their quote
    characters, overrules this, so that one malformed line cannot change how the others are parsed.
    """
    quote, quoted_cell = dialect.quote_char, _compile_quoted_cell(dialect)
    lines = dropwhile(lambda line: "\t" not in line, file.iter_lines())
    cells = next(dropwhile(lambda line: "\t" not in line, file.head_lines), "").split("\t")
    if all(cell[:1] == cell[-1:] == quote for cell in cells):
        return False
    literal_count = escaped_count = 0
    for line in lines:
        if line.count("\t") != len(cells) - 1 and line.strip():
            return False
        if quote in line:
            is_literal = quote in quoted_cell.sub("", line)
            literal_count += is_literal
            escaped_count += not is_literal and 2 * quote in line
    return literal_count >= max(1, escaped_count)


def _is_punctuation(delimiter: str, lines: Sequence[str]) -> bool:
    """Return whether a space follows `delimiter`, as in prose, and no header contradicts that."""
    if delimiter in ("", "\t") or _has_named_header(lines, delimiter):
        return False
    return not re.search(rf"(?<!\d){re.escape(delimiter)}(?! )", lines[0]) and (
        "\n".join(lines).count(delimiter + " ") >= 0.9 * "".join(lines).count(delimiter)
    )


def _split_names(line: str, delimiter: str) -> list[str]:
    return [normalize_name(cell.strip("\"' ")) for cell in line.split(delimiter)]


def _has_named_header(lines: Sequence[str], delimiter: str) -> bool:
    """Return whether most cells in one of the first lines are recognized column names."""
    rows = (_split_names(line, delimiter) for line in lines[:3])
    return any(len(HEADER_NAMES.intersection(row)) > max(1, len(row) / 2) for row in rows)


def _find_header_delimiter(lines: Sequence[str], settings: ReadSettings) -> str | None:
    """Return the delimiter that splits a line into column names that include a text column's."""
    text_names = _get_text_names(settings)
    for line in lines:
        for delimiter in _COMMON_DELIMITERS:
            cells = _split_names(line, delimiter)
            known_count = sum(cell in HEADER_NAMES or cell in text_names for cell in cells)
            is_short = len(cells) > 1 and all(len(cell.split()) <= 3 for cell in cells)
            if text_names & set(cells) and (known_count > 1 or (is_short and line is lines[0])):
                return delimiter
    return None


def _get_text_names(settings: ReadSettings) -> set[str]:
    return TEXT_NAMES | settings.get_column_names("text", "text_a", "query")


def _detect_labelled_lines(file: TextFile) -> Dialect | None:
    """Return the dialect of lines that each start or end with a label, as in `LOC Where is it?`.

    Raises:
        UsageError: If the labels are ordinary words, which could also be the start of the texts.
    """
    lines = file.head_lines
    min_label_count = 1 if len(file.head) >= HEAD_LENGTH else 2  # Lines may be sorted by label.
    for delimiter in _LABEL_DELIMITERS:
        if sum(delimiter in line for line in lines) < _MIN_LABELLED_FRACTION * len(lines):
            continue
        dialect, labels = _find_label_end(lines, delimiter)
        is_categorical = sum(count == 1 for count in labels.values()) < len(lines) / 10
        has_delimiter = not set(_COMMON_DELIMITERS).isdisjoint("".join(labels))
        if len(labels) < min_label_count or not is_categorical or has_delimiter:
            continue
        if delimiter != " ":
            return dialect
        if dialect.split_at == "last":
            continue
        has_words = any(label.isalpha() and not label.isupper() for label in labels)
        capitalized_count = sum(line.split(None, 1)[-1][0].isupper() for line in lines)
        if not has_words or capitalized_count > len(lines) / 2:
            return dialect
        raise UsageError(
            f"{file.name}: cannot detect whether the first word of each line is a label. If it "
            "is, set [delimiter=space]."
        )
    return None


def _find_label_end(lines: Sequence[str], delimiter: str) -> tuple[Dialect, Counter[str]]:
    """Return the dialect that splits off the end with fewer distinct values, and the values."""
    first = Counter(line.strip().partition(delimiter)[0].strip() for line in lines)
    last = Counter(line.strip().rpartition(delimiter)[2].strip() for line in lines)
    # Texts often end with the same word or with punctuation, which is not a label.
    is_label = len(last) > 1 and all(re.search(r"\w", value) for value in last)
    if len(first) <= len(last) or (delimiter == " " and not is_label):
        return Dialect(delimiter, "", split_at="first"), first
    return Dialect(delimiter, "", split_at="last"), last


def _has_only_label_and_text(file: TextFile, delimiter: str) -> bool:
    """Return whether an uncommon delimiter splits off only a label, and may recur in the text."""
    if delimiter in _COMMON_DELIMITERS:
        return False
    lines = file.head_lines[:_SAMPLE_SIZE]
    if not (shape := _measure_shape(file, Dialect(delimiter))).is_table:
        return True
    if any(line[0] in "\"'" or line[-1] in "\"'" for line in lines):
        return False
    return shape.cell_count == 2 or (delimiter == " " and not _has_named_header(lines, delimiter))
