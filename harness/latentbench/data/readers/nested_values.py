"""Conversion of typed and nested values, from JSON, Arrow or a DataFrame, to table columns."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from latentbench.data.readers import limits
from latentbench.data.readers.table import NON_SCALAR_CELL, Cell, Table, to_cell

_LIST_TYPES = (list, tuple, set, frozenset, np.ndarray)
_MAX_DEPTH = 8
_MAX_KEY_COUNT = 100
"""Above this many distinct keys, an object is a mapping of data and its keys are not columns."""


def is_dataframe(value: object) -> bool:
    """Return whether `value` has the DataFrame interface, without importing pandas."""
    return hasattr(value, "columns") and hasattr(value, "iloc")


def read_dataframe(frame: Any) -> Table:
    """Convert `frame` to a table whose row numbers are the 0-based `iloc` positions."""
    limits.ROWS.check_size(len(frame), "DataFrame")
    items = frame.astype(object).where(frame.notna(), None).items()
    columns = ((str(name), values.tolist()) for name, values in items)
    return build_table(Table("DataFrame", row_numbers=range(len(frame))), columns)


def build_table(source: Table, columns: Iterable[tuple[str, Sequence[Any]]]) -> Table:
    """Return `source` with the named `columns`. Nested fields get dotted names."""
    flat = [
        (name, *column) for name, values in columns for column in _expand_column(name, values, 0)
    ]
    return replace(
        source,
        header=[path for _, path, _ in flat],
        columns=[cells for _, _, cells in flat],
        nested_names=frozenset(path for name, path, _ in flat if path != name),
    )


def _expand_column(
    path: str, values: Sequence[Any], depth: int
) -> Iterator[tuple[str, Sequence[Cell]]]:
    """Yield the path and the cells of a column, or of each field of the objects in it."""
    types = set(map(type, values))
    if types == {str}:
        yield path, values
        return
    if not any(issubclass(value_type, (dict, *_LIST_TYPES)) for value_type in types):
        yield path, list(map(to_cell, values))
        return
    objects = list(map(_to_object, values))
    keys = dict.fromkeys(chain.from_iterable(objects))
    is_expanded = 0 < len(keys) <= _MAX_KEY_COUNT and depth < _MAX_DEPTH
    cells = list(map(_to_nested_cell, values))
    if not is_expanded or any(cell and cell != NON_SCALAR_CELL for cell in cells):
        yield path, cells
    for key in keys if is_expanded else ():
        yield from _expand_column(
            f"{path}.{key}", [fields.get(key) for fields in objects], depth + 1
        )


def _to_object(value: Any) -> dict[Any, Any]:
    """Return an object unchanged, a list of objects as an object of lists, and else `{}`."""
    if isinstance(value, dict):
        return value
    if not (isinstance(value, _LIST_TYPES) and isinstance(_get_first_item(value), dict)):
        return {}
    fields: dict[Any, list[Any]] = {}
    for key, item in chain.from_iterable(v.items() for v in value if isinstance(v, dict)):
        fields.setdefault(key, []).extend(item if isinstance(item, list) else [item])
    return fields


def _to_nested_cell(value: Any) -> Cell:
    """Return a list as a tuple, and an object of 0/1 values as the tuple of its keys with 1."""
    if isinstance(value, dict):
        if not all(isinstance(v, int | float | None) and v in (0, 1, None) for v in value.values()):
            return NON_SCALAR_CELL
        return tuple(str(key) for key, is_set in value.items() if is_set) if value else ""
    if not isinstance(value, _LIST_TYPES):
        return to_cell(value)
    first_item = _get_first_item(value)
    if isinstance(first_item, float | np.floating) and not first_item.is_integer():
        return NON_SCALAR_CELL  # A vector.
    cells = tuple(map(to_cell, value.tolist() if isinstance(value, np.ndarray) else value))
    return NON_SCALAR_CELL if NON_SCALAR_CELL in cells else cells


def _get_first_item(values: Iterable[Any]) -> Any:
    return next(iter(values), None)
