"""Deterministic stratified splits, independent of the example order and of any seed."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, compress, count
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from latentbench.interfaces.dataset import Corpus
from latentbench.interfaces.errors import UsageError
from latentbench.interfaces.text import normalize_text

SPLIT_NAMES = ("train", "validation", "test", "reserve")
TEST_FRACTION = 0.25
VALIDATION_FRACTION = 0.1
MAX_TEST_SIZE = 25_000
MAX_VALIDATION_SIZE = 2_500
TRAINING_ONLY_ID = "\0training only"
"""The group ID of the texts in a `TrainingOnlyGroup`."""

_SENTENCE_END = re.compile(r"[.!?\n]+")
_MAX_SPAN_SENTENCES = 6


class SplitItem(NamedTuple):
    """An example of any task, with the keys that splitting needs."""

    text: str
    label: str
    """The stratum."""
    example: Any


class TrainingOnlyGroup(frozenset[str]):
    """An entry of `Corpus.groups` whose texts are never moved to a held-out split."""


class InsufficientDataError(UsageError):
    """The corpus has too few examples or labels to fill the splits."""


def complete_splits(corpus: Corpus) -> Corpus:
    """Return `corpus`, whose examples are `SplitItem`s, with all splits filled and sorted by hash.

    Missing test and validation splits are taken from `train`. Examples beyond `MAX_TEST_SIZE` and
    `MAX_VALIDATION_SIZE` move to `reserve`. Unlabelled texts that contain a held-out text, or share
    a group with one, are removed. The result has no `groups`.

    Raises:
        InsufficientDataError: If a split is empty.
    """
    train, test, validation = list(corpus.train), list(corpus.test), list(corpus.validation)
    group_ids = assign_group_ids(corpus.groups)
    if not test:
        train, test = split_stratified(train, round(TEST_FRACTION * len(train)), "test", group_ids)
    if not validation:
        validation_size = min(round(VALIDATION_FRACTION * len(train)), MAX_VALIDATION_SIZE)
        train, validation = split_stratified(train, validation_size, "validation", group_ids)
    if not (train and validation and test):
        raise InsufficientDataError(
            "Insufficient data: each split must have at least 1 example, got "
            f"{len(train)} training, {len(validation)} validation and {len(test)} test examples. "
            "Each label keeps one training example; duplicates and groups are never divided."
        )
    reserve, notes = list(corpus.reserve), list(corpus.notes)

    def limit_size(rows: list[SplitItem], max_size: int, split: str) -> list[SplitItem]:
        if len(rows) <= max_size:
            return rows
        sample, excess = split_stratified(rows, len(rows) - max_size, f"{split} sample", group_ids)
        reserve.extend(excess)
        notes.append(
            f"The {split} split is a fixed, stratified sample of {len(sample):,} of its "
            f"{len(rows):,} texts. The others are in the reserve split, which no model receives."
        )
        return sample

    test = limit_size(test, MAX_TEST_SIZE, "test")
    validation = limit_size(validation, MAX_VALIDATION_SIZE, "validation")
    held_out = [*validation, *test, *reserve]
    held_out_groups = {group_ids[row.text] for row in held_out if row.text in group_ids}
    unlabelled = _remove_held_out_texts(corpus.unlabelled, held_out)
    unlabelled = [text for text in unlabelled if group_ids.get(text) not in held_out_groups]
    return replace(
        corpus,
        train=_sort_by_hash(train),
        test=_sort_by_hash(test),
        validation=_sort_by_hash(validation),
        unlabelled=tuple(sorted(unlabelled, key=hash_text)),
        reserve=_sort_by_hash(reserve),
        notes=tuple(notes),
        groups=(),
    )


def split_stratified(
    rows: Sequence[SplitItem], held_out_count: int, salt: str, group_ids: Mapping[str, str]
) -> tuple[list[SplitItem], list[SplitItem]]:
    """Return (remaining, held-out) rows, with about `held_out_count` held out, stratified by label.

    Every label keeps at least one remaining row. Identical texts, and texts with the same value in
    `group_ids`, form a group that is never divided. Changing `salt` changes the split.
    """
    keys = [group_ids.get(row.text, row.text) for row in rows]
    row_groups = _rank_values(keys, lambda group: hash_text(salt + group))
    row_labels = _rank_values([row.label for row in rows], str)
    sizes, remaining_counts = np.bincount(row_groups), np.bincount(row_labels).tolist()
    offsets = [0, *np.cumsum(sizes).tolist()]
    labels = row_labels[np.lexsort((row_labels, row_groups))]  # By group, the smallest label first.
    queue = _sort_stratified(labels[offsets[:-1]])
    if TRAINING_ONLY_ID in keys:
        queue.remove(row_groups[keys.index(TRAINING_ONLY_ID)])
    label_list: list[int] = labels.tolist()

    def get_labels(group: int) -> list[int]:
        return label_list[offsets[group] : offsets[group + 1]]

    def can_hold_out(group_labels: list[int]) -> bool:
        if len(group_labels) == 1:  # Fast path with the same result.
            return bool(remaining_counts[group_labels[0]] > 1)
        return all(remaining_counts[x] > n for x, n in Counter(group_labels).items())

    held_out_groups, missing_count = [], held_out_count
    for group in queue:
        if not missing_count:
            break
        if len(group_labels := get_labels(group)) <= missing_count and can_hold_out(group_labels):
            held_out_groups.append(group)
            missing_count -= len(group_labels)
            for label in group_labels:
                remaining_counts[label] -= 1
    if not held_out_groups:  # Every eligible group exceeds `held_out_count`: use the smallest.
        eligible = (group for group in queue if can_hold_out(get_labels(group)))
        held_out_groups = sorted(eligible, key=sizes.item)[:1]
    is_held_out = np.isin(row_groups, held_out_groups)
    return [*compress(rows, (~is_held_out).tolist())], [*compress(rows, is_held_out.tolist())]


def _rank_values(values: Sequence[str], key: Callable[[str], Any]) -> NDArray[np.int64]:
    """Return the rank of each value among the distinct values, which are sorted by `key`."""
    ids: dict[str, int] = defaultdict(count().__next__)
    indices = np.fromiter(map(ids.__getitem__, values), np.int64, len(values))
    sort_keys = list(map(key, ids))
    return np.argsort(sorted(range(len(ids)), key=sort_keys.__getitem__))[indices]


def _sort_stratified(labels: NDArray[np.int64]) -> list[int]:
    """Return indices with each label spaced evenly, so that every prefix is stratified."""
    order, counts = np.argsort(labels, kind="stable"), np.bincount(labels)
    ranks = np.arange(len(labels)) - np.repeat(np.cumsum(counts) - counts, counts)
    positions = (ranks + 0.5) / np.repeat(counts, counts)
    return cast("list[int]", order[np.argsort(positions, kind="stable")].tolist())


def assign_group_ids(groups: Iterable[Collection[str]]) -> dict[str, str]:
    """Merge overlapping groups by union-find, and map each text to its group's smallest text."""
    parents: dict[str, str] = {}

    def find_root(text: str) -> str:
        while (parent := parents.setdefault(text, text)) != text:
            parents[text] = parents[parent]
            text = parent
        return text

    training_only: dict[str, str] = {}
    for group in groups:
        if isinstance(group, TrainingOnlyGroup):
            training_only |= dict.fromkeys(group, TRAINING_ONLY_ID)
        elif roots := set(map(find_root, group)):
            parents.update(dict.fromkeys(roots, min(roots)))
    return {text: find_root(text) for text in parents} | training_only


def _remove_held_out_texts(texts: Sequence[str], held_out: Sequence[SplitItem]) -> list[str]:
    """Return the texts that neither equal a held-out text nor contain one as whole sentences."""
    excluded = {normalize_text(row.text) for row in held_out} - {""} if texts else set()
    return [text for text in texts if excluded.isdisjoint(_iter_normalized_spans(text))]


def _iter_normalized_spans(text: str) -> Iterator[str]:
    """Yield the normalized text, and each span of up to `_MAX_SPAN_SENTENCES` of its sentences."""
    sentences = list(filter(None, map(normalize_text, _SENTENCE_END.split(text))))
    yield "".join(sentences)
    for start in range(len(sentences)):
        yield from accumulate(sentences[start : start + _MAX_SPAN_SENTENCES])


def _sort_by_hash(rows: Sequence[SplitItem]) -> tuple[SplitItem, ...]:
    """Sort rows by text hash, so that a row's position reveals nothing about its label."""
    counts = Counter(row.text for row in rows)
    ties = sorted((row for row in rows if counts[row.text] > 1), key=lambda r: (r.label, repr(r)))
    unique = (row for row in rows if counts[row.text] == 1)
    return tuple(sorted([*unique, *ties], key=lambda row: hash_text(row.text)))


def hash_text(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="surrogatepass")).digest()
