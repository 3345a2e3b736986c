"""The tasks other than `single-label`, from the corpus to the run directory."""

import json
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import latentbench
from latentbench import Corpus, MultiLabelRow, Query, TextPair, UsageError
from latentbench.storage.json_files import read_document
from latentbench.storage.schema import TrialRecord
from latentbench.tasks import get_task

FAKES = runpy.run_path(Path(__file__).parents[1] / "fakes" / "tasks.py")
PRIMARY_SCORES = {
    "MultiLabel": "probe_micro_f1",
    "Pairs": "spearman",
    "Pairs[binary=true]": "average_precision",
    "Queries": "ndcg_at_10",
    "Queries[test_only=true]": "ndcg_at_10",
}
DATASETS = ["MultiLabel", "Pairs", "Queries"]


def read_training_data(cli):
    return [json.loads(line) for line in cli.read_text("training.jsonl").splitlines()]


def get_score(record, name):
    return next(scores[name] for scores in record["metrics"].values() if name in scores)


def split_corpus(corpus):
    task = get_task(corpus)
    return task.split_corpus(task.parse_corpus(corpus))


@pytest.mark.figures
@pytest.mark.parametrize(("dataset", "primary"), PRIMARY_SCORES.items())
def test_run_scores_caches_and_refits_without_test_data(cli, dataset, primary):
    command = f"run -m tasks.py:WordCounts -d tasks.py:{dataset} --out out"
    cli(command)
    (record,), (data,) = cli.read_records(), read_training_data(cli)
    chance = record["score_info"][primary]["chance"]
    assert get_score(record, primary)["value"] > chance + 0.1
    assert data["validation_score"] > chance
    assert (
        json.loads(cli.read_text("out/run.json"))["experiments"][0]["primary_scores"][0] == primary
    )
    assert record["plots"]["curves"] or record["plots"]["retrieval"]
    assert len(record["examples"]["neighbors"]) == 3
    assert "intest" not in json.dumps(data)
    assert (data["labels"], data["label_sets"], data["pairs"]) == (None, None, [])

    cli(command)
    assert len(read_training_data(cli)) == 1
    cli.write_text("new.csv", "text\nwave wave fish\nsalt and boat\n")
    cli("embed out new.csv -m tasks.py:WordCounts --out vectors.npy")
    assert read_training_data(cli) == [data, data]
    assert np.load(cli.path / "vectors.npy")[0, :3].tolist() == [2, 1, 0]


@pytest.mark.parametrize("dataset", DATASETS)
def test_folds_score_each_example_once(cli, dataset):
    cli(f"run -m tasks.py:WordCounts -d tasks.py:{dataset} --folds 3 --out out")
    assert len(read_training_data(cli)) == 3
    record = read_document(next(cli.path.glob("out/records/*.json")), TrialRecord)
    scores = {name: s for metric in record.metrics.values() for name, s in metric.items()}
    assert len(scores[PRIMARY_SCORES[dataset]].items) == 90


@pytest.mark.parametrize("dataset", [*DATASETS, "Queries[test_only=true]"])
def test_grid_is_searched_on_primary_score(cli, dataset):
    suite = f"""
    datasets = ["tasks.py:{dataset}"]
    models = [{{ model = "tasks.py:WordCounts", grid = {{ word_count = [1, 16] }} }}]
    """
    cli.write_text("suite.toml", suite)
    cli("run suite.toml --out out")
    (experiment,) = json.loads(cli.read_text("out/run.json"))["experiments"]
    assert experiment["search_score"] == PRIMARY_SCORES[dataset]
    assert [point["selected"] for point in experiment["search"]] == [False, True]


@pytest.mark.parametrize("dataset", DATASETS)
def test_python_api_accepts_corpus(tmp_path, dataset):
    summary = latentbench.run(FAKES[dataset]().load(), "bm25", out=tmp_path)
    (row,) = summary[summary["metric"] == PRIMARY_SCORES[dataset]].to_dict("records")
    assert 0.5 < row["mean"] <= row["high"]


def test_queries_follow_roles_and_similarity(cli):
    names = ["WordCounts", "ReversedQueries", "ReversedQueriesAndDocuments", "Scaled", "ScaledDot"]
    cli(f"run {' '.join(f'-m tasks.py:{name}' for name in names)} -d tasks.py:Queries --out out")
    records = {record["config"]["model"].partition(":")[2]: record for record in cli.read_records()}
    plain, queries, both, scaled, dot = (
        get_score(records[n], "ndcg_at_10")["value"] for n in names
    )
    assert plain == pytest.approx(both) == pytest.approx(scaled)
    assert max(queries, dot) < plain - 0.2
    validation_scores = sorted(data["validation_score"] for data in read_training_data(cli))
    assert validation_scores[0] < validation_scores[1] == pytest.approx(validation_scores[-1])


@pytest.mark.parametrize("dataset", DATASETS)
def test_supervised_model_receives_training_targets(dataset):
    corpus = split_corpus(FAKES[dataset]().load())
    data = (task := get_task(corpus)).get_training_data(corpus, is_supervised=True)
    assert data.task == task.name
    if dataset == "MultiLabel":
        counts = task.count_labels(corpus.train)
        assert data.label_sets == [row.labels for row in corpus.train]
        for label, labels in zip(data.labels, data.label_sets, strict=True):
            assert counts.get(label) == min(map(counts.get, labels), default=None)
    else:
        assert [pair.text_a for pair in data.pairs] == [example[0] for example in corpus.train]
        assert {pair.text_b for pair in data.pairs} <= set(data.texts)


def test_test_only_queries_are_all_kept_and_validation_uses_documents():
    original = FAKES["Queries"](test_only=True).load()
    corpus = split_corpus(original)
    assert {query.text for query in corpus.test} == {query.text for query in original.test}
    assert not corpus.train
    assert all(q.text in corpus.documents[min(q.relevance)] for q in corpus.validation)
    assert any("excerpts of documents" in note for note in corpus.notes)


def test_document_order_does_not_change_corpus():
    corpus = FAKES["Queries"](test_only=True).load()
    last = len(corpus.documents) - 1
    test = [Query(q.text, {last - i: g for i, g in q.relevance.items()}) for q in corpus.test]
    reordered = replace(corpus, test=test, documents=corpus.documents[::-1])
    assert split_corpus(reordered) == split_corpus(corpus)


def test_training_pair_that_repeats_test_pair_is_removed():
    corpus = FAKES["Pairs"]().load()
    first, second, score = corpus.test[0]
    corpus = split_corpus(replace(corpus, train=[*corpus.train, TextPair(second, first, score)]))
    assert "intest" not in repr([corpus.train, corpus.validation])


def test_pair_and_its_reverse_stay_in_one_fold():
    pairs = FAKES["Pairs"]().load().train
    corpus = Corpus([*pairs, *(TextPair(b, a, score) for a, b, score in pairs)])
    task = get_task(corpus)
    for fold in task.create_folds(task.parse_corpus(corpus), 3, share_validation=False):
        assert {pair.text_a for pair in fold.test} == {pair.text_b for pair in fold.test}


@pytest.mark.parametrize(
    ("corpus", "message"),
    [
        (Corpus([TextPair("a", "b", float("nan"))]), "score must be a finite number, got nan"),
        (Corpus([TextPair("a", None, 1)]), "text must be a string, got None"),
        (Corpus([TextPair(f"a{i}", "b", 1) for i in range(40)]), "at least 2 different scores"),
        (Corpus([Query("a", {3: 1})], documents=["b"]), "number of documents, 1, got 3"),
        (Corpus([Query("a", {"d1": 1})], documents=["b"]), "document index, got 'd1'"),
        (Corpus([MultiLabelRow("a", ["x"]), ("b", "y")]), "multi-label cannot use the example"),
    ],
)
def test_invalid_corpus_raises_usage_error(corpus, message):
    with pytest.raises(UsageError, match=message):
        split_corpus(corpus)
