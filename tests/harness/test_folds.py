from collections import Counter
from random import Random

import numpy as np
import pandas as pd
import pytest

from latentbench import Corpus, Row, Score, UsageError
from latentbench.data import grouping
from latentbench.planning.config import PluginConfig
from latentbench.planning.datasets import DatasetLoader
from latentbench.scoring.folds import merge_fold_scores

SIZES = {"kettle": 50, "ladder": 35, "pillow": 15}
ROWS = [Row(f"my {label} {n}", label) for label, size in SIZES.items() for n in range(size)]


def load_dataset(data, fold_count=None, has_search=False):
    if isinstance(data, list):
        data = pd.DataFrame(data, columns=["text", "label"])
    config = PluginConfig("data", "", instance=data)
    return DatasetLoader.from_config(config).load(fold_count, has_search)


def test_small_table_has_five_stratified_folds_that_test_each_row_once():
    dataset = load_dataset(ROWS)
    assert dataset.summary.fold_count == 5
    assert sorted(row for fold in dataset.folds for row in fold.test) == sorted(ROWS)
    for fold in dataset.folds:
        assert Counter(row.label for row in fold.test) == {"kettle": 10, "ladder": 7, "pillow": 3}
        assert sorted([*fold.train, *fold.validation, *fold.test]) == sorted(ROWS)


def test_single_split_is_used_for_other_data_or_on_request():
    large = [Row(f"text {n}", "ab"[n % 2]) for n in range(2000)]
    assert len(load_dataset(large[1:]).folds) == 5
    assert len(load_dataset(large).folds) == len(load_dataset(Corpus(ROWS)).folds) == 1
    assert [len(fold.test) for fold in load_dataset(ROWS, 1).folds] == [25]


def test_folds_ignore_row_order():
    assert load_dataset(ROWS) == load_dataset(Random(0).sample(ROWS, len(ROWS)))


def test_groups_and_duplicates_stay_in_one_fold_and_are_found_once(monkeypatch):
    calls, find = [], grouping.find_near_duplicates
    monkeypatch.setattr(grouping, "find_near_duplicates", lambda *a: calls.append(a) or find(*a))
    rows = [*ROWS, *ROWS[::3], *(Row(text.upper(), label) for text, label in ROWS[::2])]
    groups = [[text for text, _ in ROWS[start::20]] for start in range(20)]
    folds = load_dataset(Corpus(rows, groups=groups), 4).folds
    assert len(calls) == 1
    for fold in folds:
        splits = [{text.lower() for text, _ in s} for s in (fold.train, fold.validation, fold.test)]
        assert all(sum(not split.isdisjoint(group) for split in splits) == 1 for group in groups)


def test_search_has_one_validation_split_that_no_fold_tests():
    folds = load_dataset(ROWS, has_search=True).folds
    (validation,) = {fold.validation for fold in folds}
    assert len(validation) == 10
    assert sorted([*validation, *(row for fold in folds for row in fold.test)]) == sorted(ROWS)


def test_label_with_one_example_stays_in_training_with_a_note():
    dataset = load_dataset([*ROWS, Row("my lamp", "lamp")])
    assert all(("my lamp", "lamp") in fold.train for fold in dataset.folds)
    assert "Labels that no fold tests (1): lamp." in dataset.summary.notes


def test_more_folds_than_groups_are_refused():
    groups = [[text for text, _ in ROWS[start::4]] for start in range(4)]
    with pytest.raises(UsageError, match=r"folds must be at most 4, .* got 5"):
        load_dataset(Corpus(ROWS, groups=groups), 5)


def test_pooling_counts_each_item_once_and_matches_strata_by_name():
    items, strata = ([1, 1, 0], [0, 1]), (["a", "b", "b"], ["b", "c"])
    plain = merge_fold_scores([{"x": Score.mean(values)} for values in items])["x"]
    macro = merge_fold_scores(
        [{"x": Score.mean(values, strata=s)} for values, s in zip(items, strata, strict=True)]
    )["x"]
    assert (plain.value, macro.value) == pytest.approx((3 / 5, (1 + 1 / 3 + 1) / 3))


def test_command_line_cross_validates_a_search_and_stores_the_first_fold(cli):
    pd.DataFrame(ROWS).to_csv(cli.path / "rows.csv", index=False)
    cli.write_text(
        "suite.toml",
        'datasets = ["rows.csv"]\nmetrics = ["probe"]\nseeds = 1\nfolds = 3\n'
        'models = [{ name = "tfidf", grid = { vocabulary = [2, 9] } }]',
    )
    output = cli("run suite.toml --out out").stderr
    assert "3-fold cross-validation, which tests 90 of the 100" in " ".join(output.split())
    assert cli.read_scores()["tfidf", "0", "probe_macro_f1"] == 1
    cli("embed out -m tfidf rows.csv --out vectors.npy")
    assert np.load(cli.path / "vectors.npy").shape == (100, 9)
    assert "cross-validation" not in cli("run suite.toml --out out --folds 1 --dry-run").stderr
