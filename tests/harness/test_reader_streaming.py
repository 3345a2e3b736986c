"""Reading texts without labels, as `embed` and `predict` do."""

import gzip
import tracemalloc
from pathlib import Path

import pytest
from reader_files import make_csv, make_jsonl, make_lines, make_parquet, read_corpus, write_file

from latentbench import UsageError
from latentbench.data.readers import limits
from latentbench.data.readers.file_dataset import FileDataset
from latentbench.data.readers.options import ReaderOptions
from latentbench.data.readers.table import BATCH_SIZE

TEXTS = [f'Text {n}, with "quotes"' if n % 500 != 499 else "" for n in range(2 * BATCH_SIZE + 1)]
STREAMED_FILES = {
    "a.csv": lambda: make_csv([("id", "said"), *enumerate(TEXTS)]).encode(),
    "single.csv": lambda: make_csv([("said",), *zip(TEXTS)]).encode("utf-16"),
    "a.tsv": lambda: make_lines(["said\tid", *(f"{text}\t1" for text in TEXTS)]).encode(),
    "a.jsonl": lambda: make_jsonl({"id": 1} | ({"said": t} if t else {}) for t in TEXTS).encode(),
    "a.txt": lambda: make_lines(TEXTS).encode(),
    "a.parquet": lambda: make_parquet(id=range(len(TEXTS)), said=TEXTS),
}


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def create_dataset(name, content, **options):
    return FileDataset(Path(write_file(name, content)), ReaderOptions(**options))


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize("name", STREAMED_FILES)
def test_batches_have_every_text_and_ignore_the_size_limits(monkeypatch, name, suffix):
    content = STREAMED_FILES[name]()
    dataset = create_dataset(name + suffix, gzip.compress(content) if suffix else content)
    expected = dataset.read_texts("said")
    monkeypatch.setattr(limits, "ROWS", limits.Limit(10, "rows"))
    monkeypatch.setattr(limits, "BYTES", limits.Limit(80_000, "bytes"))
    batches = list(dataset.iter_text_batches("said"))
    assert max(len(batch.rows) for batch in batches) == BATCH_SIZE
    assert [text for batch in batches for text in batch.rows] == expected.rows == TEXTS
    assert [note for batch in batches for note in batch.notes] == expected.notes
    with pytest.raises(UsageError, match="exceeds the limit"):
        dataset.read_texts("said")


@pytest.mark.parametrize(
    ("name", "header", "line"),
    [
        ("a.csv", "id,text\n", "1,{}\n"),
        ("a.jsonl", "", '{{"text": "{}"}}\n'),
        ("a.txt", "", "{}\n"),
    ],
)
def test_peak_memory_does_not_grow_with_the_file(name, header, line):
    peaks = []
    for batch_count in (1, 5, 15):  # The first read imports modules.
        dataset = create_dataset(
            name, header + line.format("word " * 60) * BATCH_SIZE * batch_count
        )
        tracemalloc.start()
        row_count = sum(len(batch.rows) for batch in dataset.iter_text_batches("text"))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert row_count == BATCH_SIZE * batch_count
    assert peaks[2] < 1.2 * peaks[1]


@pytest.mark.parametrize("name", ["a.txt", "a", "a.csv"])
@pytest.mark.parametrize(
    "lines",
    [
        ["Hello, review, thanks", "no comma here", "one more line"],
        ["Feedback, please", "yes, of course", "it is late", "well, well"],
        ["It came late.", "Good, message, received", "It broke.", "Never again."],
    ],
)
def test_commas_in_plain_text_do_not_make_a_table(name, lines):
    assert create_dataset(name, make_lines(lines)).read_texts("text").rows == lines


def test_row_that_repeats_the_header_is_kept():
    dataset = create_dataset("a.csv", "id,text\n1,one\nid,text\n2,two\n")
    assert dataset.read_texts("text").rows == ["one", "text", "two"]


def test_missing_training_column_is_an_error_unless_there_is_one_column():
    content = "id,comment\n1,call me back\n2,all is well\n"
    with pytest.raises(UsageError, match=r"column named said.*\[text=comment\]"):
        create_dataset("a.csv", content).read_texts("said")
    assert (
        create_dataset("a.csv", content, text="comment").read_texts("said").rows[1] == "all is well"
    )
    assert create_dataset("a.csv", "comment\nall is well\n").read_texts("said").rows == [
        "all is well"
    ]


@pytest.mark.parametrize(
    ("option", "expected"), [("[title,data.body]", "Hi there"), ("data.body", "there")]
)
def test_joined_and_dotted_training_columns_are_found_again(option, expected):
    row = {"title": "Hi", "data": {"body": "there"}, "text": "other words"}
    write_file("old.jsonl", make_jsonl(row | {"label": label} for label in "ab"))
    column = read_corpus(f"old.jsonl[text={option}]").column
    assert create_dataset("new.jsonl", make_jsonl([row])).read_texts(column).rows == [expected]
