"""Detection of the task, and of the candidates for each role: by name, or else by cell values."""

import re
from collections.abc import Collection, Sequence

from latentbench.data.readers import column_aliases as aliases
from latentbench.data.readers.columns import MIN_FILL_FRACTION, Column
from latentbench.interfaces.errors import UsageError

_MIN_WORD_COUNT_RATIO = 2
"""Ratio of mean word counts by which the text column must exceed every other column."""
_PAIR_MARKER = re.compile(r"[12]|\b[ab]\b|\b(left|right|first|second)\b")
_NAMES_BY_ROLE = {
    "text": aliases.TEXT_TIERS[0],
    "query": aliases.QUERY_NAMES,
    "document": aliases.DOCUMENT_NAMES,
}


def detect_task(columns: Sequence[Column]) -> str:
    """Return the task whose roles the columns fit. The labels later tell the label tasks apart.

    Raises:
        UsageError: If there are two text columns whose relation is not evident.
    """
    if _filter_by_name(columns, aliases.TEXT_TIERS[0]):
        return "single-label"
    queries = _filter_by_name(columns, aliases.QUERY_NAMES)
    documents = [c for c in _filter_by_name(columns, aliases.DOCUMENT_NAMES) if c.word_count > 2]
    is_retrieval = len(queries) == len(documents) == 1
    texts = [*queries, *documents] if is_retrieval else find_texts(columns, "text")
    if len(texts) != 2:
        return "single-label"
    others = [column for column in columns if column not in texts]
    categorical = [column for column in others if column.is_categorical]
    labels = _filter_by_name(others, aliases.LABEL_NAMES) or categorical
    if is_retrieval:
        min_count, max_count = sorted(column.word_count for column in texts)
        if labels and max_count >= _MIN_WORD_COUNT_RATIO * min_count:
            return "single-label"
        if targets := labels or _filter_by_name(others, aliases.SCORE_NAMES):
            raise _make_task_error(texts, targets[0], ["[task=query-retrieval]"])
        return "query-retrieval"
    if not (scores := find_scores(others)):
        return "single-label"
    score = scores[0]
    if texts[0].table.header and len({_PAIR_MARKER.sub("", column.key) for column in texts}) == 1:
        is_pair = score.key in aliases.SCORE_NAMES or score.numbers <= {0, 1}
    elif any(column is not score for column in categorical):
        return "single-label"
    else:
        is_pair = score.key in aliases.SCORE_NAMES - {"score"}
    if is_pair or score.has_fractions:
        return "pair-similarity"
    raise _make_task_error(texts, score, [])


def find_texts(columns: Sequence[Column], role: str) -> list[Column]:
    """Return the candidates for a text role: by name, or else those with by far the most words."""
    columns = [column for column in columns if not column.is_list]
    flat = [column for column in columns if not column.is_nested]
    if len(named := _filter_by_name(flat, _NAMES_BY_ROLE.get(role, ()))) == 1:
        return named
    if any(column.is_prose and not column.has_low_cardinality for column in flat):
        columns = flat
    named = [c for c in _filter_by_name(columns, *aliases.TEXT_TIERS) if not c.has_low_cardinality]
    if role == "text" and len(named) == 1 and named[0].word_count:
        return named
    # A nearly empty column is no candidate, nor is one with a few single words, which are labels.
    min_count = MIN_FILL_FRACTION * max((len(column.values) for column in columns), default=0)
    columns = [column for column in columns if len(column.values) >= min_count]
    columns = [column for column in columns if column.is_prose or not column.has_low_cardinality]
    if role == "text":
        max_count = max((column.word_count for column in columns), default=0)
        columns = [c for c in columns if c.word_count * _MIN_WORD_COUNT_RATIO > max_count]
    else:
        columns = [c for c in columns if c.is_prose] or [c for c in columns if c.word_count]
    if role.startswith("text"):
        columns = [column for column in columns if not column.has_low_cardinality] or columns
    return (
        columns[:1] if role == "text_a" and len(columns) == 2 else columns
    )  # Pairs are symmetric.


def find_labels(columns: Sequence[Column], *, prefers_nested: bool = False) -> list[Column]:
    """Return the candidates for the label: by name, or else those with few distinct values.

    Args:
        columns: The columns that have no role.
        prefers_nested: Whether lists and nested fields take precedence over unnamed flat columns.
    """
    columns = [column for column in columns if not column.is_spill]
    flat = [column for column in columns if not column.is_nested]
    named = _filter_by_name(flat, *aliases.LABEL_TIERS)
    if any(len(column.distinct_values) > 1 or not column.is_scalar for column in named):
        return named
    categorical = [c for c in columns if c.is_categorical and not c.has_split_values]
    if named:
        # Annotation tools store one proposed label, and the annotator's answer in another column.
        if (answers := _filter_by_name(categorical, {"answer"})) or not categorical:
            return answers or named
        raise UsageError(
            f"{named[0].table.name}: the label column {named[0].name} must have at least 2 "
            f"distinct values, got 1. Select another, as in [label={categorical[0].option_value}]."
        )
    categorical = [column for column in categorical if not column.is_id]
    lists = _filter_by_name(columns, aliases.LABEL_LIST_NAMES)
    nested = lists or _filter_by_name(categorical, aliases.LABEL_NAMES)
    scalars = [c for c in flat if c in lists or (c in categorical and not c.is_list)]
    if candidates := (nested or scalars if prefers_nested else scalars or nested) or categorical:
        return candidates
    only = columns if len(columns) == 1 else []
    return [c for c in only if len(c.distinct_values) <= 0.8 * len(c.values) and not c.is_id]


def find_scores(columns: Sequence[Column]) -> list[Column]:
    """Return the candidates for the score of a pair: numeric columns that are not IDs."""
    numeric = [column for column in columns if column.numbers and not column.is_id]
    return (
        _filter_by_name(numeric, aliases.SCORE_NAMES, aliases.LABEL_NAMES)
        or [column for column in numeric if column.has_fractions]
        or [column for column in numeric if column.numbers == {0, 1}]
        or [column for column in numeric if column.is_categorical]
    )


def _filter_by_name(columns: Sequence[Column], *tiers: Collection[str]) -> list[Column]:
    """Return the columns whose name is in the first of `tiers` that has any."""
    return next(filter(None, ([c for c in columns if c.key in names] for names in tiers)), [])


def _make_task_error(texts: Sequence[Column], target: Column, choices: list[str]) -> UsageError:
    first, second, third = (column.option_value for column in (*texts, target))
    if target.numbers:
        choices.append(f"[task=pair-similarity,text_a={first},text_b={second},score={third}]")
    choices.append(f"[task=single-label,text={first},label={third}]")
    return UsageError(
        f"{target.table.name}: the task is ambiguous, with the text columns {texts[0].name}, "
        f"{texts[1].name} and the column {target.name}. Set {' or '.join(choices)}."
    )
