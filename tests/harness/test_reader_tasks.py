"""Reading multi-label data, text pairs, and queries with documents."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from reader_files import (
    load_corpus,
    make_csv,
    make_jsonl,
    make_lines,
    make_parquet,
    make_zip,
    write_file,
)

from latentbench import UsageError
from latentbench.data.readers.file_dataset import FileDataset
from latentbench.data.readers.options import ReaderOptions

TAGS = ["billing", "login", "refund"]
TAG_SETS = [("billing",), ("billing", "refund"), ("login",), ("refund",), ("billing", "login")]
TAGGED = [(f"please look at ticket {n}", TAG_SETS[n % 5]) for n in range(30)]
INDEXED = [(text, [TAGS.index(tag) for tag in tags]) for text, tags in TAGGED]
INDICATORS = [(text, *(int(tag in tags) for tag in TAGS)) for text, tags in TAGGED]
FEATURES = {"labels": {"_type": "List", "feature": {"_type": "ClassLabel", "names": TAGS}}}
PAIRS = [(f'a "cat" sits on mat {n}', f"a dog lies on rug {n}", n % 6 * 0.75) for n in range(30)]
BINARY_PAIRS = [(a, b, float(score > 2)) for a, b, score in PAIRS]
ANSWERS = [(f"how do I do task {n}?", f"Open the menu and select item {n % 4}.") for n in range(12)]


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make_tag_csv(format_tags, header=("text", "tags")):
    return make_csv([header, *((text, format_tags(tags)) for text, tags in TAGGED)])


MULTI_LABEL_FILES = {
    "lists": make_jsonl({"text": text, "labels": tags[::-1]} for text, tags in TAGGED),
    "semicolons": make_tag_csv(";".join),
    "commas": make_tag_csv(", ".join, ("note", "team")),
    "python lists": make_tag_csv(lambda tags: str(list(tags))),
    "numpy arrays": make_tag_csv(lambda tags: str(np.array(tags))),
    "a[label_separator=space]": make_tag_csv(" ".join),
    "a[label=[billing,login,refund]]": make_csv([("text", *TAGS), *INDICATORS]),
    "cats": make_jsonl({"text": t, "cats": {k: k in y for k in TAGS}} for t, y in TAGGED),
    "fasttext": make_lines(" ".join([*(f"__label__{k}" for k in y), t]) for t, y in TAGGED),
    "class names": make_parquet(
        {"huggingface": json.dumps({"info": {"features": FEATURES}})},
        text=[text for text, _ in INDEXED],
        labels=[indices for _, indices in INDEXED],
    ),
    "indices": {
        "train.tsv": make_lines(f"{t}\t{','.join(map(str, y))}" for t, y in INDEXED) + "x\t0,1,2\n",
        "labels.txt": make_lines(TAGS),
    },
}


@pytest.mark.parametrize("spec", MULTI_LABEL_FILES)
def test_multi_label_file_gives_label_tuples(spec):
    write_file(spec.partition("[")[0], MULTI_LABEL_FILES[spec])
    corpus = load_corpus(spec)
    assert (corpus.task, corpus.train[:30]) == ("multi-label", TAGGED)


def test_multi_hot_vectors_give_label_indices():
    write_file("a", make_jsonl({"text": text, "labels": flags} for text, *flags in INDICATORS))
    assert [list(map(int, row.labels)) for row in load_corpus("a").train] == [y for _, y in INDEXED]


def test_many_combinations_of_known_labels_are_split_at_spaces():
    cells = [*"abcde", *(f"{a} {b}" for a in "abcde" for b in "abcde" if a < b)]
    write_file("a", make_csv([("text", "tags"), *((f"text {cell}", cell) for cell in cells)]))
    assert load_corpus("a").train[-1].labels == ("d", "e")


@pytest.mark.parametrize(
    "labels",
    [
        ["Food, drink", "Travel"],
        ["card lost", "card found", "card"],
        ["[A]", "[B]"],
        ["1,0", "1,5", "2,0"],
    ],
)
def test_punctuation_inside_a_label_is_not_a_separator(labels):
    rows = [(text, labels[n % len(labels)]) for n, (text, _) in enumerate(TAGGED)]
    assert load_corpus(write_file("a", make_csv([("text", "label"), *rows]))).train == rows


def test_task_option_keeps_joined_tags_as_one_label():
    write_file("a", make_tag_csv(";".join))
    assert load_corpus("a[task=single-label]").train[1].label == "billing;refund"


PAIR_FILES = {
    "no header": (make_csv(PAIRS), PAIRS),
    "decimal commas": (
        make_csv([(a, b, str(s).replace(".", ",")) for a, b, s in PAIRS], delimiter=";"),
        PAIRS,
    ),
    "extra columns": (
        make_jsonl({"year": 2020 + len(a) % 2, "s1": a, "s2": b, "score": s} for a, b, s in PAIRS),
        PAIRS,
    ),
    "bare quotes": (
        "\ufeffSame\t#1 ID\t#2 ID\t#1 Text\t#2 Text\n"
        + make_lines(f"{s:.0f}\t{n}\t{n}\t{a}\t{b}" for n, (a, b, s) in enumerate(BINARY_PAIRS)),
        BINARY_PAIRS,
    ),
    "a[text_a=2,text_b=1,score=3]": (make_csv(PAIRS), [(b, a, s) for a, b, s in PAIRS]),
}


@pytest.mark.parametrize("spec", PAIR_FILES)
def test_pair_file_gives_text_pairs(spec):
    content, expected = PAIR_FILES[spec]
    write_file(spec.partition("[")[0], content)
    corpus = load_corpus(spec)
    assert (corpus.task, corpus.train) == ("pair-similarity", expected)


def test_equal_answers_are_one_document():
    extra = [(ANSWERS[0][0], ANSWERS[1][1]), ("", "An answer to no question."), ("why?", "")]
    corpus = load_corpus(write_file("a", make_csv([("Question", "Answer"), *ANSWERS, *extra])))
    assert corpus.documents == [*(answer for _, answer in ANSWERS[:4]), extra[1][1]]
    assert [query.text for query in corpus.train] == [question for question, _ in ANSWERS]
    assert [set(query.relevance) for query in corpus.train[:5]] == [{0, 1}, {1}, {2}, {3}, {0}]


BEIR_FILES = {
    "corpus.jsonl": make_jsonl(
        {"_id": key, "title": title, "text": text, "metadata": {}}
        for key, title, text in [("d1", "Wings", "They lift."), ("7", "", "Drag."), ("d3", "", "")]
    ),
    "queries.jsonl": make_jsonl({"_id": str(n), "text": f"query {n}"} for n in range(5)),
    "qrels/train.tsv": "query-id\tcorpus-id\tscore\r\n0\td1\t1\r\n0\t7\t2\r\n0\td3\t0\r\n",
    "qrels/dev.tsv": "query-id\tcorpus-id\tscore\n1\t7\t1\n",
    "qrels/test.tsv": "2\td1\t1\n2\tabsent\t1\n3\td1\t0\n",
}


@pytest.mark.parametrize(
    "content", [BEIR_FILES, make_zip({f"a/{k}": v for k, v in BEIR_FILES.items()})], ids=type
)
def test_beir_directory_gives_documents_and_judged_queries(content):
    corpus = load_corpus(write_file("a", content))
    assert corpus.documents == ["Wings They lift.", "Drag.", ""]
    assert corpus.train == [("query 0", {0: 1, 1: 2})]
    assert (corpus.validation, corpus.test) == ([("query 1", {1: 1})], [("query 2", {0: 1})])
    assert "Skipped 1 judgement of an unknown" in " ".join(corpus.notes)


def test_dataframes_give_each_task():
    frames = [
        pd.DataFrame([(t, np.array(y)) for t, y in TAGGED], columns=["text", "tags"]),
        pd.DataFrame(PAIRS, columns=["sentence1", "sentence2", "score"]),
        pd.DataFrame(ANSWERS, columns=["query", "document"]),
    ]
    tagged, pairs, queries = (FileDataset(frame, ReaderOptions()).load() for frame in frames)
    assert (tagged.train, pairs.train) == (TAGGED, PAIRS)
    assert (len(queries.train), len(queries.documents)) == (12, 4)


def make_labelled_csv(labels):
    return make_csv(
        [("text", "label"), *((t, labels[len(t) % 2 + n % 2]) for n, (t, _) in enumerate(TAGGED))]
    )


@pytest.mark.parametrize(
    ("content", "tasks"),
    [
        (make_labelled_csv(["card;lost", "card;found", "card;late"]), {"multi", "single"}),
        (make_labelled_csv(["1", "1,5", "5"]), {"multi", "single"}),
        (make_csv([("text", *TAGS), *INDICATORS]), {"multi", "single"}),
        (make_csv([("old", "new", "label"), *BINARY_PAIRS]), {"pair", "single"}),
        (
            make_csv([("question", "answer", "topic"), *((q, a, a[-2]) for q, a in ANSWERS)]),
            {"query", "pair", "single"},
        ),
    ],
    ids=["hierarchy", "decimal commas", "0/1 columns", "two texts", "answers with topics"],
)
def test_error_for_ambiguous_task_advises_an_option_for_each_task(content, tasks):
    with pytest.raises(UsageError) as error:
        load_corpus(write_file("a", content))
    options = re.findall(r"\[\w+=\S+\]", str(error.value))
    assert {load_corpus("a" + option).task.partition("-")[0] for option in options} == tasks


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (make_csv(PAIRS), "text=1,score=3", "text, score must belong to the same task"),
        (make_csv(PAIRS), "task=pairs", "task='pairs'"),
        (make_csv([*PAIRS, ("a", "b", "high")]), "header=no", "line 31: column 3 must be a number"),
        (make_csv(PAIRS), "text=1,label=[2,3]", "line 1: column 2 must be 0 or 1"),
        (BEIR_FILES, "task=single-label", "takes no task or column option"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_invalid_task_input_error_names_the_cause(content, options, message):
    with pytest.raises(UsageError, match=message):
        load_corpus(f"{write_file('a', content)}[{options}]")
