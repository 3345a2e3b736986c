"""The groups of a user's corpus that splitting must not divide, and the overlap of its splits."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations

from latentbench.data.near_duplicates import find_near_duplicates
from latentbench.data.splits import SPLIT_NAMES, SplitItem, TrainingOnlyGroup, assign_group_ids
from latentbench.interfaces.dataset import Corpus, DataSummary

_OVERLAP_PHRASE = "supplied {} split overlap with the {} split"
_MAX_LINKED_GROUPS = 2
"""A text that occurs in more of the user's groups is a stock phrase."""


def group_duplicates(corpus: Corpus) -> Corpus:
    """Add the near-duplicates among the `SplitItem`s to `groups`, and notes on them to `notes`.

    Stock phrases leave the user's groups, which they would merge, and form a `TrainingOnlyGroup`.
    """
    items: list[SplitItem] = [item for name in SPLIT_NAMES for item in getattr(corpus, name)]
    strata = dict.fromkeys(corpus.unlabelled, "")
    for text, label, _ in items:
        strata[text] = max(label, strata.get(text, label))
    clusters = find_near_duplicates(list(strata), list(strata.values()))
    cluster_ids = assign_group_ids(clusters)
    stock_phrases = _find_stock_phrases(corpus.groups, strata, cluster_ids)
    user_groups = [set(group) - stock_phrases for group in corpus.groups]
    groups = [*user_groups, *(cluster for cluster in clusters if cluster[0] not in stock_phrases)]
    notes = [*corpus.notes, *_describe_overlap(corpus, cluster_ids, assign_group_ids(user_groups))]
    created = [name for name in ("validation", "test") if not getattr(corpus, name)]
    if created and (count := sum(item.text in cluster_ids for item in corpus.train)):
        notes.append(
            f"Examples with a near-duplicate: {count:,}. Creating the {' and '.join(created)} "
            f"split{'s' * (len(created) > 1)} kept near-duplicates together."
        )
    if count := sum(item.text in stock_phrases for item in corpus.train):
        notes.append(
            f"Examples whose text occurs in several groups: {count:,}. They join no group, and are "
            "not moved to a held-out split."
        )
    return replace(corpus, groups=[*groups, TrainingOnlyGroup(stock_phrases)], notes=notes)


def describe_test_overlap(data: DataSummary) -> list[str]:
    """Return a note on test examples that occur in training, unless `data.notes` counts them."""
    count, phrase = data.train_test_overlap_count, _OVERLAP_PHRASE.format("test", "train")
    if not count or any(phrase in note for note in data.notes):
        return []
    return [f"Test {data.unit} that also occur in the training split: {count:,}."]


def _find_stock_phrases(
    groups: Sequence[Collection[str]], texts: Collection[str], cluster_ids: Mapping[str, str]
) -> set[str]:
    """Return the `texts` that, with their near-duplicates, occur in too many of `groups`.

    If texts that link only two groups would merge most of the data, they are included.
    """
    id_sets = [{cluster_ids.get(text, text) for text in group if text in texts} for group in groups]
    group_counts = Counter(key for ids in id_sets for key in ids)
    stock = {key for key, count in group_counts.items() if count > _MAX_LINKED_GROUPS}
    if len(stock) < len(shared := {key for key, count in group_counts.items() if count > 1}):
        merged_ids = assign_group_ids(ids - stock for ids in id_sets)
        sizes = Counter(merged_ids[min(ids - stock)] for ids in id_sets if ids - stock)
        if max(sizes.values()) > max(len(groups) / 2, 2 * _MAX_LINKED_GROUPS + 2):
            stock = shared
    return stock | {text for text, key in cluster_ids.items() if key in stock}


def _describe_overlap(
    corpus: Corpus, cluster_ids: Mapping[str, str], group_ids: Mapping[str, str]
) -> Iterator[str]:
    """Yield a note for every two of the user's splits that overlap. An example counts once."""
    kinds = {"exact duplicates": {}, "near-duplicates": cluster_ids, "in the same group": group_ids}
    supplied = [name for name in SPLIT_NAMES if getattr(corpus, name)]
    for first, second in combinations(supplied, 2):
        remaining, counts = [item.text for item in getattr(corpus, second)], {}
        for kind, ids in kinds.items():
            seen = {ids.get(item.text, item.text) for item in getattr(corpus, first)}
            unseen = [text for text in remaining if ids.get(text, text) not in seen]
            remaining, counts[kind] = unseen, len(remaining) - len(unseen)
        if any(counts.values()):
            details = ", ".join(f"{kind}: {count:,}" for kind, count in counts.items() if count)
            yield (
                f"{sum(counts.values()):,} of the {len(getattr(corpus, second)):,} examples in the "
                f"{_OVERLAP_PHRASE.format(second, first)} ({details})."
            )
