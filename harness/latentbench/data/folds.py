"""Stratified cross-validation folds, independent of the example order and of any seed."""

from collections import Counter, defaultdict
from dataclasses import replace

from latentbench.data.splits import (
    TRAINING_ONLY_ID,
    VALIDATION_FRACTION,
    InsufficientDataError,
    SplitItem,
    assign_group_ids,
    hash_text,
    split_stratified,
)
from latentbench.interfaces.dataset import Corpus


def assign_folds(corpus: Corpus, fold_count: int, share_validation: bool) -> list[Corpus]:
    """Pool the `SplitItem`s of all splits, and return a corpus for each fold as the test split.

    Duplicates and groups stay in one fold. A group that has every example of a label stays in
    training, since no fold could test it fairly. So does a `TrainingOnlyGroup`.

    Args:
        corpus: A corpus of `SplitItem`s.
        fold_count: Number of folds.
        share_validation: Whether to hold out one validation split that no fold tests. A parameter
            search needs that. Otherwise each fold's validation split is left to `complete_splits`.

    Raises:
        InsufficientDataError: If a fold would be empty.
    """
    items: list[SplitItem] = [*corpus.train, *corpus.validation, *corpus.test]
    group_ids = assign_group_ids(corpus.groups)
    validation: list[SplitItem] = []
    if share_validation:
        count = round(VALIDATION_FRACTION * len(items))
        items, validation = split_stratified(items, count, "validation", group_ids)
    groups: dict[str, list[SplitItem]] = defaultdict(list)
    for item in items:
        groups[group_ids.get(item.text, item.text)].append(item)
    totals = Counter(item.label for item in items)
    folds: list[list[SplitItem]] = [[] for _ in range(fold_count)]
    fold_labels: list[Counter[str]] = [Counter() for _ in folds]
    untested: list[SplitItem] = []
    for key in sorted(groups, key=lambda key: (-len(groups[key]), hash_text("fold" + key))):
        labels = Counter(item.label for item in groups[key])
        if key == TRAINING_ONLY_ID or any(
            count == totals[label] for label, count in labels.items()
        ):
            untested += groups[key]
            continue
        loads = [
            (sum(seen[label] for label in labels), len(fold))
            for seen, fold in zip(fold_labels, folds, strict=True)
        ]
        index = loads.index(min(loads))
        folds[index] += groups[key]
        fold_labels[index].update(labels)
    if not all(folds):
        raise InsufficientDataError(
            f"Insufficient data: folds must be at most {sum(map(bool, folds))}, the number of "
            f"independent groups of examples that can be tested, got {fold_count}."
        )
    return [
        replace(
            corpus,
            train=[*untested, *(item for other in folds if other is not fold for item in other)],
            test=fold,
            validation=validation,
        )
        for fold in folds
    ]
