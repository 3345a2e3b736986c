"""Property-based tests of the readers: what a library writes is read back unchanged."""

import gzip
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reader_files import make_csv, make_jsonl, make_lines, make_parquet, make_zip, write_file

from latentbench import UsageError
from latentbench.data.readers.file_dataset import FileDataset
from latentbench.data.readers.options import ReaderOptions
from latentbench.data.readers.table import normalize_cell

deterministic = settings(max_examples=40, derandomize=True, deadline=None, database=None)
texts = st.text(st.sampled_from([*"ab é中,;\t|\"'\\\n\x85~{@"]), max_size=12).map("a{}z".format)
label_sets = st.sets(st.sampled_from(["x", "y y", "NA", "-1"]), min_size=1).map(sorted).map(tuple)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | st.floats() | texts,
    lambda values: (
        st.lists(values, max_size=3)
        | st.dictionaries(
            st.sampled_from(["text", "label", "train", "data", "columns", "0"]), values
        )
    ),
)
WRITERS = {
    "csv": lambda rows: make_csv([rows[0], *(row.values() for row in rows)]).encode(),
    "jsonl": lambda rows: make_jsonl(rows).encode(),
    "json": lambda rows: json.dumps({"train": rows}, indent=1).encode(),
    "parquet": lambda rows: make_parquet(**{key: [row[key] for row in rows] for key in rows[0]}),
}
CONTAINERS = [bytes, gzip.compress, lambda content: make_zip({"member": content})]
formats = st.sampled_from([*WRITERS])


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def create_dataset(content, name="a", **options):
    options = ReaderOptions(encoding="utf-8", quote="double", **options)
    return FileDataset(Path(write_file(name, content)), options)


@deterministic
@given(st.lists(texts, min_size=2, max_size=8), formats, st.sampled_from(CONTAINERS))
def test_texts_round_trip_in_every_format_and_container(values, format_name, pack):
    rows = [{"text": text, "label": "xy"[n % 2]} for n, text in enumerate(values)]
    dataset = create_dataset(pack(WRITERS[format_name](rows)))
    assert dataset.load().train == [tuple(row.values()) for row in rows]
    assert [text for batch in dataset.iter_text_batches("text") for text in batch.rows] == values


@deterministic
@given(st.lists(st.tuples(texts, label_sets), min_size=2, max_size=8), formats)
def test_label_lists_round_trip(examples, format_name):
    to_cell = ";".join if format_name == "csv" else list
    rows = [{"text": text, "labels": to_cell(labels)} for text, labels in examples]
    assert create_dataset(WRITERS[format_name](rows), task="multi-label").load().train == examples


@deterministic
@given(st.lists(st.tuples(texts, texts, st.floats(-5, 5)), min_size=2, max_size=8), formats)
def test_pairs_round_trip(examples, format_name):
    rows = [dict(zip(["text", "other", "score"], row, strict=True)) for row in examples]
    dataset = create_dataset(WRITERS[format_name](rows), text_a="text", text_b="other")
    assert dataset.load().train == examples


@deterministic
@given(st.lists(st.tuples(texts, texts), min_size=2, max_size=8), formats)
def test_queries_refer_to_their_answers(examples, format_name):
    rows = [{"question": query, "answer": answer} for query, answer in examples]
    corpus = create_dataset(WRITERS[format_name](rows), query="question", document="answer").load()
    actual = {(q.text, corpus.documents[index]) for q in corpus.train for index in q.relevance}
    assert (actual, len(corpus.documents)) == (set(examples), len({a for _, a in examples}))


@deterministic
@given(
    st.lists(st.sampled_from(["text", "review", "so", ", ", "; ", " ", "\x85", '"']), min_size=1)
    .map("".join)
    .filter(str.strip),
    st.lists(st.sampled_from(["", "a b", "a, b", "a, b, c"])),
)
def test_plain_text_gives_one_text_per_line(first_line, other_lines):
    lines = [f"Well {first_line}", *other_lines]
    dataset = FileDataset(
        Path(write_file("a.txt", make_lines(lines))), ReaderOptions(encoding="utf-8")
    )
    assert dataset.read_texts("text").rows == list(map(normalize_cell, lines))


@settings(deterministic, max_examples=150)
@given(json_values)
def test_any_json_document_is_read_or_raises_usage_error(document):
    try:
        corpus = create_dataset(json.dumps(document), "a.json").load()
    except UsageError:
        return
    assert all(isinstance(row[0], str) and row[0] for row in corpus.train)
