"""File and directory layouts of single-label data, and inputs that could be misread."""

import bz2
import csv
import gzip
import io
import json
import lzma
import re
import tarfile

import pyarrow as pa
import pytest
from reader_files import (
    make_csv,
    make_jsonl,
    make_lines,
    make_parquet,
    make_zip,
    read_corpus,
    write_file,
)

from latentbench import UsageError
from latentbench.data.readers import limits
from latentbench.data.readers.table import BATCH_SIZE

NAMES = ["LATE", "LOST"]
ROWS = [(f"Parcel {n} never came{', again' * (n % 3 == 0)} @home", NAMES[n % 2]) for n in range(30)]
SPLITS = {"train": ROWS[:18], "validation": ROWS[18:24], "test": ROWS[24:]}
HEADER = ("text", "label")
CSV = make_csv([HEADER, *ROWS])
FEATURES = {"label": {"_type": "ClassLabel", "names": NAMES}}
METADATA = {"huggingface": json.dumps({"info": {"features": FEATURES}})}
COLUMNS = {"text": [text for text, _ in ROWS], "label": [label for _, label in ROWS]}


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def to_indexed_columns(rows):
    return {"text": [t for t, _ in rows], "label": [NAMES.index(y) if y else -1 for _, y in rows]}


def make_shard(rows):
    return make_parquet(METADATA, **to_indexed_columns(rows))


def make_arrow(rows, open_writer=pa.ipc.new_stream):
    table, buffer = pa.table(to_indexed_columns(rows), metadata=METADATA), io.BytesIO()
    with open_writer(buffer, table.schema) as writer:
        writer.write_table(table)
    return buffer.getvalue()


def make_annotation(index, text, label):
    result = [{"type": "choices", "value": {"choices": [label]}}]
    annotations = [{"completed_by": index % 3, "result": result}]
    return {"id": index, "annotations": annotations, "data": {"text": text}, "drafts": index % 2}


def make_tar(content):
    buffer, member = io.BytesIO(), tarfile.TarInfo("a.csv")
    member.size = len(content)
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


UNSPLIT_LAYOUTS = {
    "fasttext": make_lines(f"__label__{y} {t}" for t, y in ROWS),
    "fasttext, label last": make_lines(f"{t} __label__{y}" for t, y in ROWS),
    "double colon": make_lines(f"{y}::{t}" for t, y in ROWS),
    "label then text": make_lines(f"{y} {t}" for t, y in ROWS),
    "label after at": make_lines(f"{t}@{y}" for t, y in ROWS),
    "a.csv.gz": gzip.compress(CSV.encode()),
    "bzip2": bz2.compress(CSV.encode("utf-16")),
    "xz": lzma.compress(make_shard(ROWS)),
    "a.zip": make_zip({"a/a.csv": CSV, "a/README.md": "About", "__MACOSX/._a.csv": b"\0"}),
    "labels.zip": make_zip({f"{y}/{n}.txt": t for n, (t, y) in enumerate(ROWS)}),
    "class names": make_shard(ROWS),
    "feather": make_arrow(ROWS, pa.ipc.new_file),
    "saved": {"data-00000-of-00001.arrow": make_arrow(ROWS), "state.json": "{}"},
    "parallel": {"x.txt": make_lines(COLUMNS["text"]), "y.txt": make_lines(COLUMNS["label"])},
    "label list": make_jsonl({"text": t, "label": [y]} for t, y in ROWS),
    "cats": make_jsonl({"text": t, "cats": {n: float(n == y) for n in NAMES}} for t, y in ROWS),
    "annotations": json.dumps([make_annotation(n, *row) for n, row in enumerate(ROWS)], indent=1),
    "answers": make_jsonl({"text": t, "label": "PARCEL", "answer": y} for t, y in ROWS),
    "unused nested fields": make_jsonl(
        {"note": t, "queue": y, "meta": {"text": t * 3, "label": len(t) % 2}} for t, y in ROWS
    ),
    "struct": make_parquet(row=[{"text": t, "label": y, "vector": [0.5]} for t, y in ROWS]),
    "wrapped.json": json.dumps({"version": 1, "rows": [{"text": t, "label": y} for t, y in ROWS]}),
    "deep.json": json.dumps({"export": {"rows": ROWS, "settings": []}}),
    "columns.json": json.dumps({name: dict(enumerate(cells)) for name, cells in COLUMNS.items()}),
    "lists.json": json.dumps(COLUMNS),
    "arrays.json": json.dumps([HEADER, *ROWS]),
    "spill": make_csv(
        [("a", "b", ""), (*ROWS[0], "and more words"), *((*r, "") for r in ROWS[1:])]
    ),
    "label as column name": make_csv([("remark", "LATE"), *ROWS]),
    "dates": make_csv([("note", "queue", "day"), *((*r, f"{len(r[0])} Mar 2024") for r in ROWS)]),
    "ID column": make_csv([("note", "queue", "user_id"), *((*r, len(r[0])) for r in ROWS)]),
}


@pytest.mark.parametrize("name", UNSPLIT_LAYOUTS)
def test_layout_gives_the_expected_rows(name):
    assert sorted(read_corpus(write_file(name, UNSPLIT_LAYOUTS[name])).train) == sorted(ROWS)


SPLIT_LAYOUTS = {
    "shards": {"README.md": "About"}
    | {
        f"data/{split}-0000{n}-of-00002.parquet": make_shard(shard)
        for split, rows in SPLITS.items()
        for n, shard in enumerate([rows[:3], rows[3:]])
    },
    "saved": {"dataset_dict.json": "{}"}
    | {f"{s}/data-00000-of-00001.arrow": make_arrow(rows) for s, rows in SPLITS.items()}
    | {f"{split}/dataset_info.json": "{}" for split in SPLITS},
    "prefixed": {f"mail-en-{s}.csv": make_csv(rows) for s, rows in SPLITS.items()},
    "parallel": {
        f"{split}_{kind}.txt": make_lines(row[index] for row in rows)
        for split, rows in SPLITS.items()
        for index, kind in enumerate(["text", "labels"])
    },
    "archives": {f"{s}.csv.zip": make_zip({"a.csv": make_csv(r)}) for s, r in SPLITS.items()},
    "all.zip": make_zip({f"d/{s}.csv": make_csv(rows) for s, rows in SPLITS.items()}),
    "keys.json": json.dumps({"extra": ROWS, **dict(reversed(SPLITS.items()))}),
}


@pytest.mark.parametrize("name", SPLIT_LAYOUTS)
def test_layout_gives_the_expected_splits(name):
    corpus = read_corpus(write_file(name, SPLIT_LAYOUTS[name]))
    assert {split: getattr(corpus, split) for split in SPLITS} == SPLITS


@pytest.mark.parametrize(
    "test_file",
    [
        make_csv([("id", "text"), *enumerate(COLUMNS["text"][:6])]),
        make_csv(zip(COLUMNS["text"][:6]), quoting=csv.QUOTE_ALL),
        make_shard([(text, None) for text, _ in ROWS[:6]]),
    ],
    ids=["header", "no header", "hidden labels"],
)
def test_test_file_without_labels_is_skipped(test_file):
    corpus = read_corpus(write_file("d", {"train.csv": CSV, "test": test_file}))
    assert (corpus.train, corpus.test, corpus.unlabelled) == (ROWS, [], [])
    assert "held-out text with no label): 6 rows" in " ".join(corpus.notes)


BROKEN_ROWS = {
    "text first": ("text,label", "{},{}".format, "one half\nthe other,LATE"),
    "text last": ("label,text", "{1},{0}".format, "LATE,one half\nthe other"),
    "text inside": ("id,text,label", "7,{},{}".format, "7,one half\nthe other,LATE"),
}


@pytest.mark.parametrize("layout", BROKEN_ROWS)
def test_unquoted_line_break_is_rejected_or_joined(layout):
    header, format_row, broken_row = BROKEN_ROWS[layout]
    lines = [format_row(*row) for row in ROWS if "," not in row[0]]
    write_file("a.csv", make_lines([header, *lines[:2], broken_row, *lines[2:]]))
    with pytest.raises(UsageError, match=r"lines 4 to 5: .*short_rows=join.*short_rows=pad"):
        read_corpus("a.csv")
    assert read_corpus("a.csv[short_rows=join]").train[2] == ("one half\nthe other", "LATE")
    assert "Padded" in " ".join(read_corpus("a.csv[short_rows=pad]").notes)


def test_short_row_that_cannot_be_part_of_another_is_padded():
    rows = [("id", *HEADER), (0, "no label here"), *((n, *row) for n, row in enumerate(ROWS))]
    corpus = read_corpus(write_file("a.csv", make_csv(rows)))
    assert (corpus.train, corpus.unlabelled) == (ROWS, ["no label here"])


@pytest.mark.parametrize("text", ["Thanks", "Too slow", "OK"])
def test_short_first_text_is_data(text):
    rows = [(text, "LATE"), *ROWS]
    assert read_corpus(write_file("a.csv", make_csv(rows))).train == rows


@pytest.mark.parametrize("name", ["Remarks", "Ticket subject", "what_happened"])
def test_column_name_beside_a_label_value_is_a_header(name):
    assert read_corpus(write_file("a.csv", make_csv([(name, "LATE"), *ROWS]))).train == ROWS


@pytest.mark.parametrize("text", ["Great review", "narrative"])
def test_short_first_row_that_could_be_a_header_is_ambiguous(text):
    write_file("a.csv", make_csv([(text, "LATE"), *ROWS]))
    with pytest.raises(UsageError, match=r"line 1: .*header=yes.*header=no"):
        read_corpus("a.csv")
    assert (
        read_corpus("a.csv[header=yes]").train == read_corpus("a.csv[header=no]").train[1:] == ROWS
    )


def test_label_without_a_text_is_skipped_in_a_file_sorted_by_label():
    rows = [(f"So it goes {n}", str(n // BATCH_SIZE)) for n in range(BATCH_SIZE + 9)]
    corpus = read_corpus(write_file("a", make_lines([*(f"{y} {t}" for t, y in rows), "1 "])))
    assert corpus.train == rows


def test_list_literals_are_not_the_text():
    rows = [
        (text, str(["Ann Lee", "Bob Ray", f"Cy {n} Fox"] * 4), y)
        for n, (text, y) in enumerate(ROWS)
    ]
    assert (
        read_corpus(write_file("a.csv", make_csv([("name", "cast", "label"), *rows]))).train == ROWS
    )


def test_quotation_in_single_quotes_keeps_its_quote_characters():
    rows = [("'Never again'", "LATE"), *((text.replace(",", ""), y) for text, y in ROWS)]
    assert read_corpus(write_file("a.csv", make_csv([HEADER, *rows]))).train == rows


def test_doubled_apostrophe_selects_single_quotes():
    rows = [("It isn't here", "LATE"), *ROWS]
    content = make_csv([HEADER, *rows], delimiter="|", quotechar="'")
    assert read_corpus(write_file("a.csv", content)).train == rows


def test_labelled_questions_with_short_replies_are_single_label():
    rows = [(f"{text} and nobody tells me why", label) for text, label in ROWS]
    lines = [("question", "reply", "team"), *((t, f"We will see {t[7:9]}", y) for t, y in rows)]
    assert read_corpus(write_file("a.csv", make_csv(lines))).train == rows


def test_ascii_is_not_decoded_as_an_escape_encoding():
    rows = [
        (f"type ~{{<:Ky2;S{n % 10}~}} and +AOk- to go on", label)
        for n, (_, label) in enumerate(ROWS)
    ]
    assert read_corpus(write_file("a.csv", make_csv([HEADER, *rows]))).train == rows


def test_legacy_encoding_is_detected_after_a_long_ascii_prefix():
    rows = [*ROWS * 400, *[("die Gebühr für das Päckchen ist zu groß", "LATE")] * 5]
    assert read_corpus(write_file("a.csv", make_csv(rows).encode("cp1252"))).train == rows


def test_signed_labels_are_not_reported_as_similar():
    rows = [(text, ["-1", "1", "A", "A-"][n % 4]) for n, (text, _) in enumerate(ROWS)]
    assert "similar" not in " ".join(read_corpus(write_file("a.csv", make_csv(rows))).notes)


def test_text_columns_are_joined():
    write_file("a.csv", make_csv([("title", "body", "label"), ("Hi", "you", "a"), ("", "x", "b")]))
    assert read_corpus("a.csv[text=[title,body]]").train == [("Hi you", "a"), ("x", "b")]


def test_json_keys_are_aligned_across_batches():
    objects = [{"text": "a b"}] * BATCH_SIZE + [{"label": y, "text": t} for t, y in ROWS]
    corpus = read_corpus(write_file("a.jsonl", make_jsonl(objects)))
    assert (corpus.train, len(corpus.unlabelled)) == (ROWS, BATCH_SIZE)


AMBIGUOUS_FILES = {
    "first word": make_lines(f"{y.lower()} {t.lower()}" for t, y in ROWS),
    "two labels": make_csv([("remark", "a,b", "LATE"), *((t, len(t) % 2, y) for t, y in ROWS)]),
    "one label": make_csv([(*HEADER, "team"), *((t, "x", y) for t, y in ROWS)]),
    "ID as label": make_csv([("text", "team_id"), *ROWS]),
    "numbered splits": make_csv([(*HEADER, "split"), *((*r, len(r[0]) % 2) for r in ROWS)]),
    "two split sources": {
        "train.csv": make_csv([(*HEADER, "split"), *((*r, "dev") for r in ROWS)])
    },
    "real numbers": make_csv(
        [("text", "share"), *((t, n % 12 / 13) for n, (t, _) in enumerate(ROWS))]
    ),
    "two delimiters": make_lines(f"{y}|item {n} is late;{y}" for n, (_, y) in enumerate(ROWS)),
    "questions": make_csv([("prompt", "response"), *((t, t * 3) for t, _ in ROWS)]),
    "two texts": make_csv([("said", "meant", "label"), *((t, t.upper(), y) for t, y in ROWS)]),
}


@pytest.mark.parametrize("name", AMBIGUOUS_FILES)
def test_every_option_that_an_error_advises_reads_the_file(name):
    with pytest.raises(UsageError) as error:
        read_corpus(write_file(name, AMBIGUOUS_FILES[name]))
    options = re.findall(r"\[\w+=\S+\]", str(error.value))
    assert options
    for option in options:
        corpus = read_corpus(name + option)
        assert len([*corpus.train, *corpus.validation]) == len(ROWS)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("% Comment\n@RELATION a\n@attribute text string\n@data\n'a'\n", "is an ARFF file"),
        (make_jsonl({"id": n, "value": y} for n, (_, y) in enumerate(ROWS)), "no column of texts"),
        (make_csv([("note", "n"), *((t, n % 29) for n, (t, _) in enumerate(ROWS))]), "a label col"),
        (json.dumps(dict.fromkeys("abc", COLUMNS["text"])), "cannot detect a label column"),
        (make_csv((t, n % 12 / 13, n % 11 / 7) for n, (t, _) in enumerate(ROWS)), "real numbers"),
        ({"x.txt": "a b\nc d\ne f\n", "y.txt": "0\n1\n"}, "same number of rows, got 3 and 2"),
        ({"x.csv": "id,text\n1,a\n2,b", "y.csv": "id,label\n2,c\n1,d"}, "different values in id"),
        ({"train.csv": CSV, "test.csv": make_csv([("text", "team"), *ROWS])}, "Unknown label col"),
        (make_zip({"mimetype": "x", "a/1.xml": "<a/>", "b/1.xml": "<b/>"}), "not an xlsx workbook"),
        (gzip.compress(CSV.encode())[:-20], "intact ZIP or gzip"),
        (make_tar(CSV.encode()), "is not text"),
    ],
    ids=lambda value: value if len(str(value)) < 40 and isinstance(value, str) else "",
)
def test_unreadable_input_error_names_the_cause(content, message):
    with pytest.raises(UsageError, match=message):
        read_corpus(write_file("a", content))


def test_column_of_split_names_under_another_name_is_reported():
    rows = [(*row, split) for split, split_rows in SPLITS.items() for row in split_rows]
    corpus = read_corpus(write_file("a.csv", make_csv([("note", "team", "usage"), *rows])))
    assert "The column usage does not define the splits" in " ".join(corpus.notes)
    assert read_corpus("a.csv[split=usage]").test == SPLITS["test"]


@pytest.mark.parametrize("name", ["a.csv.gz", "a.zip"])
def test_size_limit_applies_to_uncompressed_bytes(monkeypatch, name):
    monkeypatch.setattr(limits, "BYTES", limits.Limit(len(CSV) - 1, "bytes"))
    assert len(UNSPLIT_LAYOUTS[name]) < limits.BYTES.maximum
    with pytest.raises(UsageError, match="exceeds the limit"):
        read_corpus(write_file(name, UNSPLIT_LAYOUTS[name]))
