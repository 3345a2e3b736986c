from collections import Counter
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from latentbench import Corpus, Row, UsageError
from latentbench.data.splits import InsufficientDataError
from latentbench.planning.config import PluginConfig
from latentbench.planning.datasets import DatasetLoader

ROWS = [
    Row(f"{label} {n}", label)
    for label, size in [("a", 600), ("b", 360), ("c", 40)]
    for n in range(size)
]


def split_corpus(corpus):
    return DatasetLoader(PluginConfig("data", "data"), corpus).load().corpus


def test_missing_splits_are_stratified_and_keep_every_row():
    corpus = split_corpus(Corpus(ROWS))
    assert Counter(row.label for row in corpus.test) == {"a": 150, "b": 90, "c": 10}
    assert Counter(row.label for row in corpus.validation) == {"a": 45, "b": 27, "c": 3}
    assert sorted([*corpus.train, *corpus.validation, *corpus.test]) == sorted(ROWS)


def test_splits_ignore_input_order_and_interleave_labels():
    corpus = split_corpus(Corpus(ROWS))
    assert corpus == split_corpus(Corpus(Random(1).sample(ROWS, len(ROWS))))
    assert {row.label for row in corpus.train[:20]} >= {"a", "b"}


def test_splits_preserve_corpus_metadata():
    metadata = {"public": True, "language": "german", "column": "Body", "task": "single-label"}
    corpus = split_corpus(Corpus(ROWS, **metadata))
    assert {name: getattr(corpus, name) for name in metadata} == metadata


def test_duplicate_texts_stay_in_one_split():
    corpus = split_corpus(Corpus([*ROWS, *ROWS[::2], *(Row(text, "c") for text, _ in ROWS[::7])]))
    split_texts = [
        {row.text for row in split} for split in (corpus.train, corpus.validation, corpus.test)
    ]
    assert sum(map(len, split_texts)) == len(set.union(*split_texts)) == len(ROWS)


def test_held_out_texts_are_removed_from_unlabelled():
    corpus = Corpus(
        ROWS,
        test=[Row("It's held.", "a")],
        unlabelled=["it 's HELD", "why ? it 's held . so", "free"],
    )
    assert split_corpus(corpus).unlabelled == ("free",)


@pytest.mark.parametrize("rows", [[], ROWS[:100], [ROWS[0], ROWS[-1]]])
def test_insufficient_data_raises_usage_error(rows):
    with pytest.raises(UsageError, match="Insufficient data"):
        split_corpus(Corpus(rows))


def test_every_rare_label_stays_in_training():
    rows = [Row(f"{label} {n}", str(label)) for label in range(100) for n in range(1 + label % 3)]
    corpus = split_corpus(Corpus(rows))
    assert len({row.label for row in corpus.train}) == 100
    assert (len(corpus.validation), len(corpus.test)) == (15, 50)
    assert corpus.notes[-1].startswith("Labels with no test text (50)")


def test_small_test_split_adds_a_note():
    dataset = DatasetLoader(PluginConfig("data", "data"), Corpus(ROWS[575:625])).load()
    corpus = dataset.corpus
    assert (len(corpus.train), len(corpus.validation), len(corpus.test)) == (34, 4, 12)
    assert "Only 12 texts" in dataset.summary.notes[-1]


def test_three_large_groups_fill_three_splits():
    groups = [[text for text, _ in ROWS[start::3]] for start in range(3)]
    corpus = split_corpus(Corpus(ROWS, groups=groups))
    split_texts = [
        {text for text, _ in split} for split in (corpus.train, corpus.validation, corpus.test)
    ]
    assert all(set(group) in split_texts for group in groups)


def test_oversized_held_out_splits_move_excess_to_reserve(monkeypatch):
    monkeypatch.setattr("latentbench.data.splits.MAX_TEST_SIZE", 100)
    monkeypatch.setattr("latentbench.data.splits.MAX_VALIDATION_SIZE", 20)
    corpus = split_corpus(Corpus(ROWS))
    assert Counter(row.label for row in corpus.test) == {"a": 60, "b": 36, "c": 4}
    assert (len(corpus.train), len(corpus.validation), len(corpus.reserve)) == (730, 20, 150)
    assert "sample of 100 of its 250 texts" in corpus.notes[-1]
    assert len(split_corpus(Corpus(ROWS[::2], validation=ROWS[1::2])).validation) == 20


text_strategy = st.integers(0, 60).map(str)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.builds(Row, text_strategy, st.sampled_from("abcde")), min_size=12, max_size=60),
    st.lists(st.lists(text_strategy, max_size=4), max_size=6),
    st.randoms(use_true_random=False),
)
def test_splits_preserve_rows_labels_and_groups(rows, groups, rng):
    try:
        corpus = split_corpus(Corpus(rows, groups=groups))
    except InsufficientDataError:
        assert len({row.label for row in rows}) == 1 or len(set(rows)) < 30
        return
    splits = (corpus.train, corpus.validation, corpus.test)
    assert sorted(row for split in splits for row in split) == sorted(rows)
    assert {row.label for row in corpus.train} == {row.label for row in rows}
    stock_phrases = {text for text, _ in rows if sum(text in group for group in groups) > 2}
    assert stock_phrases.isdisjoint(row.text for row in (*corpus.validation, *corpus.test))
    for group in [*({*group} - stock_phrases for group in groups), *([row.text] for row in rows)]:
        assert sum(any(row.text in group for row in split) for split in splits) <= 1
    assert corpus == split_corpus(Corpus(rng.sample(rows, len(rows)), groups=groups[::-1]))


@pytest.mark.parametrize("split", ["test", "validation"])
@pytest.mark.parametrize("fold_count", [1, 3])
def test_supplied_split_without_a_training_label_is_refused(split, fold_count):
    corpus = Corpus(ROWS, **{split: [Row("one", "-1"), Row("two", "-1")]})
    with pytest.raises(UsageError, match=rf"{split} labels \[-1\] .* labels \[a, b, c\]"):
        DatasetLoader(PluginConfig("data", "data"), corpus).load(fold_count)


def test_texts_in_the_label_column_are_not_quoted():
    test = [Row("a", "My order never reached my address")]
    with pytest.raises(UsageError, match=r"test labels \[1 as long as a text\]"):
        split_corpus(Corpus(ROWS, test))
    notes = split_corpus(Corpus(ROWS, [*test, Row("other", "a")])).notes
    assert "Labels with no training text (1): 1 as long as a text." in notes
