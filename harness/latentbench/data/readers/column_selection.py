"""Assignment of columns to roles: by option, or else to the only detected candidate."""

from collections.abc import Iterable, Sequence
from itertools import combinations

from latentbench.data.readers import column_aliases as aliases
from latentbench.data.readers.columns import Column, list_free_columns
from latentbench.data.readers.options import ROLES, ROLES_BY_TASK, ReadSettings
from latentbench.data.readers.role_detection import (
    detect_task,
    find_labels,
    find_scores,
    find_texts,
)
from latentbench.data.readers.table import Table, drop_blank_cells
from latentbench.interfaces.errors import UsageError, make_unknown_name_error

type Roles = dict[str, list[int]]
"""The 0-based column indices of each role, such as `text`."""


def select_columns(table: Table, settings: ReadSettings) -> Roles:
    """Return the columns for the roles of one task, and for `split` and `group` if there are any.

    Raises:
        UsageError: If a role has no column or several candidates.
    """
    roles = _resolve_roles(table, settings, ROLES)
    columns = list_free_columns(table, roles.values())
    split_columns = [column for column in columns if column.is_split]
    if settings.split is None and split_columns:
        roles["split"] = [max(split_columns, key=lambda column: column.key == "split").index]
    columns = [column for column in columns if column not in split_columns]
    tasks = settings.get_possible_tasks()
    task = detect_task(columns) if len(tasks) == len(ROLES_BY_TASK) else tasks[0]
    for role in (role for role in ROLES_BY_TASK[task] if role not in roles):
        if role == "label":
            is_nested = Column(table, roles["text"][0]).is_nested
            candidates = find_labels(columns, prefers_nested=is_nested or tasks == ["multi-label"])
        else:
            candidates = find_scores(columns) if role == "score" else find_texts(columns, role)
            # Advice on the text column is useless if no choice leaves a label column.
            if role == "text" and len(candidates) > 1 and "label" not in roles:
                others = [c for c in columns if c not in candidates]
                if not (any(c.is_categorical for c in columns) or find_labels(others)):
                    raise _make_missing_column_error(table, "label", others)
        roles[role] = [(column := _require_single_column(table, role, candidates, columns)).index]
        columns.remove(column)
    _reject_shared_columns(table, {role: roles[role] for role in ROLES_BY_TASK[task]})
    return {role: roles[role] for role in ROLES if role in roles}


def select_text_columns(table: Table, settings: ReadSettings) -> list[int]:
    """Return the text columns of a table that needs no labels.

    They are those of the `text` option, else the only column, else those of the training data.
    They are detected only if the training data had no named column.
    """
    if roles := _resolve_roles(table, settings, ["text"]):
        return roles["text"]
    if len(table.columns) == 1:
        return [0]
    columns = list_free_columns(table)
    if not settings.training_columns:
        return [_require_single_column(table, "text", find_texts(columns, "text"), columns).index]
    matches = [table.find_columns(name) for name in settings.training_columns]
    if all(len(indices) == 1 for indices in matches):
        return [indices[0] for indices in matches]
    example = next(iter(find_texts(columns, "text") or columns), Column(table, 0))
    raise UsageError(
        f"{table.name} must have exactly one column named {' and '.join(settings.training_columns)}"
        f", as the training data had; got {_join_names(table, range(len(table.columns)))}. Select "
        f"the text column, as in [text={example.option_value}]."
    )


def select_unlabelled_columns(table: Table, first_table: Table, settings: ReadSettings) -> Roles:
    """Return the text columns of a test table that has no labels or scores, and else `{}`.

    Args:
        table: The test table.
        first_table: The training table.
        settings: Options that select the columns of `first_table`.
    """
    if table.header:
        targets = [str(name) for role in ("label", "score") for name in settings.get_columns(role)]
        if not targets or any(name.isdecimal() or table.find_columns(name) for name in targets):
            return {}
        roles = _resolve_roles(table, settings, ["text", "text_a", "text_b"])
    elif settings.text and len(table.columns) < len(first_table.columns):
        roles = {"text": select_text_columns(table, ReadSettings())}
    else:
        return {}
    # A categorical column that the training table lacks may be the labels under another name.
    others = (
        c for c in list_free_columns(table, roles.values()) if not first_table.find_columns(c.name)
    )
    return {} if any(c.is_categorical or c.key in aliases.LABEL_NAMES for c in others) else roles


def describe_columns(table: Table, roles: Roles) -> list[str]:
    """Return notes on the used and unused columns."""
    if table.has_implicit_header:
        return []
    used = ", ".join(f"{role} from {_join_names(table, i, ' + ')}" for role, i in roles.items())
    unused = list_free_columns(table, roles.values())
    suffix = f"; not used: {_join_names(table, [c.index for c in unused])}" if unused else ""
    notes = [f"Columns: {used}{suffix}."]
    for column in unused if "text" not in roles or "label" in roles else ():
        if column.has_split_values or column.key in aliases.SPLIT_COLUMNS - {"set", "dataset"}:
            notes.append(f"The column {column.name} does not define the splits.")
        elif column.is_spill:
            notes.append(
                f"Rows with a cell in the unnamed {column.name}: {len(column.values):,}. Their "
                "texts may be cut at an unquoted delimiter."
            )
    return notes


def _resolve_roles(table: Table, settings: ReadSettings, roles: Iterable[str]) -> Roles:
    """Return the columns that the options among `roles` select."""
    given = ((role, values) for role in roles if (values := settings.get_columns(role)))
    return {role: [_resolve_column(table, role, str(v)) for v in values] for role, values in given}


def _resolve_column(table: Table, role: str, value: str) -> int:
    prefix, width = f"{table.name}: {role}={value}", len(table.columns)
    if len(matches := table.find_columns(value)) > 1:
        indices = " or ".join(str(index + 1) for index in matches)
        raise UsageError(f"{prefix} matches several columns. Use a column index: {indices}.")
    if matches:
        return matches[0]
    if value.isdecimal() and 1 <= int(value) <= width:
        return int(value) - 1
    if not table.header or value.isdecimal():
        reason = "" if table.header else ", because there is no header"
        raise UsageError(f"{prefix} must be a column index from 1 to {width}{reason}.")
    names = drop_blank_cells(table.header)
    raise make_unknown_name_error(f"{role} column of {table.name}:", value, names)


def _reject_shared_columns(table: Table, roles: Roles) -> None:
    for (role, indices), (other_role, other_indices) in combinations(roles.items(), 2):
        if shared := sorted(set(indices) & set(other_indices)):
            raise UsageError(
                f"{table.name}: {role} and {other_role} must be different columns, got "
                f"{_join_names(table, shared)}."
            )


def _require_single_column(
    table: Table, role: str, candidates: Sequence[Column], columns: Sequence[Column]
) -> Column:
    """Return the only candidate, or raise `UsageError` with an option that selects a column."""
    if role == "label" and candidates and all(column.is_continuous for column in candidates):
        column = candidates[0]
        raise UsageError(
            f"{table.name}: the label column {column.name} must have classes, got "
            f"{len(column.numbers):,} distinct real numbers. Convert them to classes, or set "
            f"[label={column.option_value}] to make each number a class."
        )
    if len(candidates) == 1:
        return candidates[0]
    if candidates:
        example = min(candidates, key=lambda column: bool(column.numbers))
        advice = f"Select one, as in [{role}={example.option_value}]"
        values = ",".join(str(column.option_value) for column in candidates)
        if role == "label" and all(c.numbers and c.numbers <= {0, 1} for c in candidates):
            advice += f", or all as 0/1 columns with [label=[{values}]]"
        elif role == "text":
            advice += f", or join them with [text=[{values}]]"
        names = _join_names(table, [column.index for column in candidates])
        raise UsageError(f"{table.name}: the {role} column is ambiguous: {names}. {advice}.")
    raise _make_missing_column_error(table, role, columns)


def _make_missing_column_error(table: Table, role: str, columns: Sequence[Column]) -> UsageError:
    if not (filled := list_free_columns(table)):
        return UsageError(f"{table.name} has no texts.")
    if role not in ("label", "score"):
        columns = [c for c in columns if c.is_scalar and not (c.is_list or c.has_low_cardinality)]
        options = [c for c in columns if not (c.numbers or c.is_date or c.is_id)]
        advice = "There is no column of texts."
    else:
        options = [column for column in columns if column.is_categorical]
        advice = "To use texts without labels, pass them as another dataset's `unlabelled` option."
        if len(texts := [c.option_value for c in filled if c.is_prose and not c.is_list]) == 2:
            advice += f" For questions and answers, set [query={texts[0]},document={texts[1]}]."
    if options:
        advice = f"Select one, as in [{role}={options[0].option_value}]."
    names = _join_names(table, range(len(table.columns)))
    return UsageError(f"{table.name}: cannot detect a {role} column among: {names}. {advice}")


def _join_names(table: Table, indices: Sequence[int], separator: str = ", ") -> str:
    names = separator.join(map(table.get_column_name, indices[:20]))
    return names + (", ..." if indices[20:] else "")
