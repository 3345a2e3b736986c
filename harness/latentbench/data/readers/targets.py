"""Parsing of the targets in a table: scores, 0/1 columns, and cells with several labels."""

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import chain, compress

from latentbench.data.readers.options import SEPARATORS, ReadSettings, get_char_name
from latentbench.data.readers.table import NON_SCALAR_CELL, Cell, Table, has_lists, normalize_cell
from latentbench.interfaces.errors import UsageError

_BOOLEANS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_DECIMAL_COMMA = re.compile(r"-?\d+,(?!\d{3}$)\d+")  # `1,234` could be an integer.
_RATING = re.compile(r"-?\d+(,\d)?")
_HALF_POINT_RATING = re.compile(r"-?\d+(,[05])?")
_LIST_ITEM = re.compile(r"""'([^']*)'|"([^"]*)"|(\d+)""")
_LIST_LITERAL = re.compile(rf"\[(?:(?:{_LIST_ITEM.pattern})[,\s]*)*+\]")
_MIN_STANDALONE_FRACTION = 0.75
_RARE_SEPARATORS = "\n/+&# "
"""Characters that are more often part of a label than between two labels."""


def parse_number(cell: str) -> float | None:
    """Return the value of a finite number or a boolean, or None for any other cell."""
    try:
        number = float(cell.replace(",", ".") if _DECIMAL_COMMA.fullmatch(cell) else cell)
    except ValueError:
        return _BOOLEANS.get(cell.lower())
    return number if math.isfinite(number) else None


def extract_numbers(table: Table, index: int, *, is_binary: bool = False) -> list[float | None]:
    """Return the numbers in a column, with None for a blank cell."""
    cells = table.extract_strings([index])
    numbers = {cell: parse_number(cell) for cell in dict.fromkeys(cells)}
    for cell, number in numbers.items():
        if cell and (number is None or (is_binary and number not in (0, 1))):
            raise UsageError(
                f"{table.format_location(cells.index(cell))}: {table.get_column_name(index)} must "
                f"be {'0 or 1' if is_binary else 'a number'}, got '{cell[:40]}'."
            )
    return list(map(numbers.__getitem__, cells))


def extract_labels(table: Table, indices: Sequence[int], settings: ReadSettings) -> Sequence[Cell]:
    """Return each row's label, or its labels as a tuple. A row without labels has `""`."""
    if len(indices) > 1:
        names = list(map(table.get_column_name, indices))
        rows = zip(*(extract_numbers(table, i, is_binary=True) for i in indices), strict=True)
        cells: list[Cell] = [
            "" if set(row) == {None} else tuple(compress(names, row)) for row in rows
        ]
    elif (
        indices and has_lists(column := table.columns[indices[0]]) and NON_SCALAR_CELL not in column
    ):
        cells = [normalize_cell(c) if isinstance(c, str) else _normalize_list(c) for c in column]
    else:
        return table.extract_strings(indices)
    for index, cell in enumerate(cells if settings.task == "single-label" else ()):
        if isinstance(cell, tuple) and len(set(cell)) > 1:
            raise UsageError(
                f"{table.format_location(index)}: label must be a scalar for task=single-label, "
                f"got {len(cell)} labels. Set [task=multi-label]."
            )
    return cells


def parse_label_lists(
    cells: Collection[Cell], settings: ReadSettings, name: str
) -> Mapping[Cell, tuple[str, ...]] | None:
    """Return the labels of each of the distinct `cells`, or None if the task is `single-label`."""
    if settings.task == "single-label":
        return None
    strings = [cell for cell in cells if isinstance(cell, str)]
    is_requested = settings.get_possible_tasks() == ["multi-label"]
    lists = {cell: cell for cell in cells if isinstance(cell, tuple)}
    parsed: dict[Cell, tuple[str, ...]]
    if strings and not settings.label_separator and all(map(_LIST_LITERAL.fullmatch, strings)):
        parsed = {s: _normalize_list([*map("".join, _LIST_ITEM.findall(s))]) for s in strings}
    else:
        separator = settings.label_separator or _detect_separator(strings, name, is_requested)
        parsed = {s: _normalize_list(s.split(separator) if separator else [s]) for s in strings}
    parsed |= lists.items()
    lengths = set(map(len, parsed.values()))
    if len(lengths) == 1 and min(lengths) > 1 and set(chain(*parsed.values())) == {"0", "1"}:
        # Multi-hot vectors: the labels are the indices of the ones.
        parsed = {c: tuple(str(i) for i, v in enumerate(p) if v == "1") for c, p in parsed.items()}
        is_requested = True
    labels = {cell: tuple(sorted(set(items))) for cell, items in parsed.items()}
    is_requested |= len(settings.get_columns("label")) > 1
    return labels if is_requested or any(len(items) > 1 for items in labels.values()) else None


def _is_label_separator(separator: str, cells: Sequence[str]) -> bool:
    """Return whether many of the distinct `cells` are combinations of other cells."""
    standalone = set(cells)
    joined = [_normalize_list(cell.split(separator)) for cell in cells if separator in cell]
    known = [part in standalone for part in chain(*joined)]
    return len(joined) >= 10 and sum(known) >= _MIN_STANDALONE_FRACTION * len(known)


def _normalize_list(items: Sequence[str]) -> tuple[str, ...]:
    return tuple(filter(None, map(normalize_cell, items)))


def _detect_separator(cells: Sequence[str], name: str, is_multi_label: bool) -> str | None:
    """Return the character that joins labels in the distinct `cells`, or None if there is none.

    A character joins labels if the parts also occur alone, or at several positions of a cell. It
    is part of the labels, as in `Food, drink`, if the parts occur in no other cell.

    Raises:
        UsageError: If the parts recur in another way, as in a hierarchy or in decimal numbers.
    """
    separator = max(";|,", key=lambda char: sum(char in cell for cell in cells))
    joined = [_normalize_list(cell.split(separator)) for cell in cells if separator in cell]
    if not joined:
        return next((char for char in _RARE_SEPARATORS if _is_label_separator(char, cells)), None)
    if is_multi_label:
        return separator
    if len(joined) > 1 and all(map(_HALF_POINT_RATING.fullmatch, cells)):
        return None
    parts, standalone = list(chain(*joined)), set(cells)
    cell_counts = Counter(chain(standalone, *map(set, joined)))
    if sum(cell_counts[part] > 1 for part in parts) < len(parts) / 2 or not parts:
        return None
    first = {items[0] for items in joined if items}
    unordered = first & {item for items in joined for item in items[1:]}
    evidence_count = sum(part in standalone or part in unordered for part in parts)
    is_unambiguous = evidence_count >= _MIN_STANDALONE_FRACTION * len(parts)
    if is_unambiguous and not all(map(_RATING.fullmatch, cells)):
        return separator
    raise UsageError(
        f"{name}: {len(joined):,} distinct label cells contain '{separator}'. Set "
        f"[label_separator={get_char_name(separator, SEPARATORS)}] if it separates several labels, "
        "or [task=single-label] if each cell is one label."
    )
