"""Statistics of a table's columns, from which their roles are detected."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from statistics import fmean

from latentbench.data.readers import column_aliases as aliases
from latentbench.data.readers.table import NON_SCALAR_CELL, Table, drop_blank_cells, has_lists
from latentbench.data.readers.targets import parse_number
from latentbench.interfaces.text import tokenize

MIN_FILL_FRACTION = 0.1
"""Fraction of non-blank cells below which a column is nearly empty."""
_SAMPLE_SIZE = 200
_MIN_PROSE_WORD_COUNT = 2
_MAX_RATING_COUNT = 10
_DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}\b|(\d\d?\W+\w{3,9}|\w{3,9} \d\d?)\W+20\d\d$")
_IDENTIFIER = re.compile(r"(?<!\S)[!-~]*[\d@/_][!-~]*(?!\S)")  # An ID, address, URL or number.
_LIST_LITERAL = re.compile(r"""\[u?['"].*['"]\]""")
_ID_NAME = re.compile(r"(.* )?(id|idx|index|uuid|guid)")
_PLAIN_NAME = re.compile(r"(?!\d+$)[^,\[\]'\"]+")


@dataclass(frozen=True, eq=False)
class Column:
    """Statistics of one column, computed on demand."""

    table: Table
    index: int

    @property
    def name(self) -> str:
        return self.table.get_column_name(self.index)

    @property
    def option_value(self) -> str | int:
        """The name or index that selects the column on a command line, without quoting."""
        value = self.table.get_column_reference(self.index)
        return value if _PLAIN_NAME.fullmatch(str(value)) else self.index + 1

    @property
    def is_nested(self) -> bool:
        return self.name in self.table.nested_names

    @cached_property
    def key(self) -> str:
        """The normalized name, or the last component of a dotted path."""
        return aliases.normalize_name(self.name.rpartition(".")[2] if self.is_nested else self.name)

    @cached_property
    def is_list(self) -> bool:
        return has_lists(self.table.columns[self.index])

    @cached_property
    def values(self) -> list[str]:
        """The non-blank cells, or the items of the lists."""
        cells = self.table.columns[self.index]
        if self.is_list:
            cells = list(chain.from_iterable([c] if isinstance(c, str) else c for c in cells))
        return drop_blank_cells(cells)

    @cached_property
    def distinct_values(self) -> set[str]:
        return set(self.values)

    @cached_property
    def numbers(self) -> set[float]:
        """The distinct values if nearly all of them are numbers, and else no value."""
        if self.is_list or parse_number(self.values[0]) is None:
            return set()
        numbers = [n for n in map(parse_number, self.values) if n is not None]
        return set(numbers) if len(numbers) >= 0.9 * len(self.values) else set()

    @cached_property
    def word_count(self) -> float:
        """The mean number of words per cell in a sample, not counting identifiers and lists."""
        sample = self.values[:: 1 + len(self.values) // _SAMPLE_SIZE]
        cells = ("" if c == NON_SCALAR_CELL or _LIST_LITERAL.fullmatch(c) else c for c in sample)
        token_lists = (tokenize(_IDENTIFIER.sub("", cell[:500])) for cell in cells)
        return fmean(sum(token[0].isalpha() for token in tokens) for tokens in token_lists)

    @property
    def is_prose(self) -> bool:
        return self.word_count >= _MIN_PROSE_WORD_COUNT

    @property
    def is_scalar(self) -> bool:
        return self.values[0] != NON_SCALAR_CELL

    @property
    def is_date(self) -> bool:
        return _DATE.match(self.values[0]) is not None

    @property
    def is_id(self) -> bool:
        """Whether the name is that of an ID, such as `user_id`, and not `label_id`."""
        is_label = not aliases.LABEL_NAMES.isdisjoint(self.key.split())
        return bool(_ID_NAME.fullmatch(self.key)) and not is_label

    @property
    def has_low_cardinality(self) -> bool:
        return len(self.distinct_values) <= len(self.values) / 2 and self.is_scalar

    @property
    def is_categorical(self) -> bool:
        return self.has_low_cardinality and len(self.distinct_values) > 1 and not self.is_date

    @property
    def has_fractions(self) -> bool:
        return not all(map(float.is_integer, self.numbers))

    @property
    def is_continuous(self) -> bool:
        """Whether the values are measurements, not ratings such as 4.5 or codes such as 1.12."""
        return len(self.numbers) > _MAX_RATING_COUNT and any(round(n, 4) != n for n in self.numbers)

    @property
    def has_split_values(self) -> bool:
        return all(value.lower() in aliases.SPLIT_BY_ALIAS for value in self.values)

    @property
    def is_split(self) -> bool:
        """Whether the name is `split`, or is similar and some value is a split name."""
        if self.is_nested or self.key not in aliases.SPLIT_COLUMNS:
            return False
        values = map(aliases.normalize_name, self.distinct_values)
        return self.key == "split" or not aliases.SPLIT_BY_ALIAS.keys().isdisjoint(values)

    @property
    def is_spill(self) -> bool:
        """Whether the column is unnamed in a table with a header, and nearly empty."""
        is_unnamed = self.table.header is not None and not self.table.header[self.index].strip()
        return is_unnamed and len(self.values) < MIN_FILL_FRACTION * self.table.row_count


def list_free_columns(table: Table, assigned: Iterable[Sequence[int]] = ()) -> list[Column]:
    """Return the columns that are not blank and not among the `assigned` indices."""
    indices = set(range(len(table.columns))).difference(*assigned)
    return [column for index in sorted(indices) if (column := Column(table, index)).values]
