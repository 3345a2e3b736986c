import csv
import io
import json
import subprocess
import sys
import unicodedata
import zipfile
from collections import Counter

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from reader_files import make_csv, make_parquet, read_corpus, write_file

from latentbench import Corpus, Row, UsageError
from latentbench.cli.catalog import show
from latentbench.data.readers import limits
from latentbench.data.readers.table import normalize_cell
from latentbench.planning.config import PluginConfig
from latentbench.planning.datasets import DatasetLoader, iter_text_batches
from latentbench.planning.plugin_types import infer_plugin_type
from latentbench.planning.suite_loader import read_suite
from latentbench.registry.spec_parser import parse_spec
from latentbench.workflows.descriptions import describe_name

TEXTS = [
    "my card was charged twice, and I want it back",
    'the "express" parcel isn\'t here yet',
    '"Sorry is all that your café ever says',
    "it costs £5; that’s too much for me",
    'a screen of 15"',
    "nothing works since the last update",
]
LABELS = ["NA", "None", "01", "1", "Größe"]
ROWS = [(f"ticket {n}: " * (n % 4 > 0) + TEXTS[n % 6], LABELS[n % 5]) for n in range(60)]
HEADER = ("text", "label")
LABEL_FIRST_ROWS = [row[::-1] for row in ROWS]
deterministic = settings(max_examples=60, derandomize=True, deadline=None, database=None)


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make_unquoted_tsv(rows):
    return "".join("\t".join(row) + "\n" for row in rows)


def make_json_lines(rows):
    return "".join(json.dumps(dict(zip(HEADER, row, strict=True))) + "\n" for row in rows)


def make_workbook(merged_range=None, **sheets):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for sheet_name, rows in sheets.items():
        sheet = book.create_sheet(sheet_name)
        for row in rows:
            sheet.append(row)
    if merged_range:
        sheet.merge_cells(merged_range)
    book.save(buffer)
    return buffer.getvalue()


def create_loader(instance, options):
    return DatasetLoader.from_config(PluginConfig("data", "", options, instance=instance))


PLAIN_CSV = make_csv([HEADER, *ROWS])
FILE_VARIANTS = {
    "no header.csv": make_csv(ROWS),
    "label first.csv": make_csv(LABEL_FIRST_ROWS),
    "reversed.csv": make_csv([HEADER, *ROWS[::-1]]),
    "no extension": PLAIN_CSV,
    "brackets [2024].csv": PLAIN_CSV,
    "copy[1]": PLAIN_CSV,
    "semicolons.csv": make_csv([HEADER, *ROWS], delimiter=";"),
    "semicolons, no header.csv": make_csv(ROWS, delimiter=";"),
    "excel's hint.csv": "sep=;\r\n" + make_csv([HEADER, *ROWS], delimiter=";"),
    "pipes.txt": make_csv(LABEL_FIRST_ROWS, delimiter="|"),
    "single quotes.csv": make_csv([HEADER, *ROWS], quotechar="'"),
    "all single quotes.csv": make_csv(ROWS, quotechar="'", quoting=csv.QUOTE_ALL),
    "backslashes.csv": make_csv(
        [HEADER, *ROWS], quoting=csv.QUOTE_ALL, doublequote=False, escapechar="\\"
    ),
    "quoted.tsv": make_csv([HEADER, *ROWS], delimiter="\t"),
    "literal quotes.tsv": make_unquoted_tsv([HEADER, *ROWS]),
    "literal quotes, label first": make_unquoted_tsv(LABEL_FIRST_ROWS),
    "old mac.csv": make_csv([HEADER, *ROWS], lineterminator="\r"),
    "bom.csv": PLAIN_CSV.encode("utf-8-sig"),
    "utf-16.txt": make_csv([HEADER, *ROWS], delimiter="\t").encode("utf-16"),
    "utf-16 without bom.csv": PLAIN_CSV.encode("utf-16-le"),
    "windows.csv": PLAIN_CSV.encode("cp1252"),
    "decomposed.csv": unicodedata.normalize("NFD", PLAIN_CSV),
    "title.csv": "Tickets, by queue\nExported on,2024-03-01\n\n" + PLAIN_CSV,
    "padded title.csv": make_csv([("Export", ""), ("", ""), ("Anliegen", "Abteilung"), *ROWS]),
    "empty rows.csv": make_csv([(), HEADER, *ROWS[:9], (), ("", ""), *ROWS[9:], ()]),
    "joined.csv": make_csv([HEADER, *ROWS[:9], HEADER, *ROWS[9:]]),
    "header case.csv": make_csv([(" TEXT ", "Label "), *((t, f" {y} ") for t, y in ROWS)]),
    "numbered header.csv": make_csv([(0, 1), *ROWS]),
    "extra columns.csv": make_csv(
        [
            ("", "Opened", "Queue", "Body", "Source"),
            *((n, f"2024-03-0{n % 3 + 1}", y, t, "web") for n, (t, y) in enumerate(ROWS)),
        ]
    ),
    "extra columns, no header.csv": make_csv((f"T-{n}", *row) for n, row in enumerate(ROWS)),
    "lines.jsonl": make_json_lines(ROWS),
    "json without extension": "\ufeff" + make_json_lines(ROWS).replace("\n", "\r\n\r\n"),
    "list.json": json.dumps([{"label": y, "text": t, "tags": []} for t, y in ROWS], indent=1),
    "book.xlsx": make_workbook(Tickets=[("Tickets of March",), (), (None, "Body", "Queue")] + [
        (None, text, 1 if label == "1" else label) for text, label in ROWS
    ]),
    "book without extension": make_workbook(Tickets=ROWS),
    "table.parquet": make_parquet(
        vector=[[0.5]] * 60,
        text=[t for t, _ in ROWS],
        label=pa.array([y for _, y in ROWS]).dictionary_encode(),
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", FILE_VARIANTS)
def test_all_file_variants_give_the_same_corpus(name):
    assert sorted(read_corpus(write_file(name, FILE_VARIANTS[name])).train) == sorted(ROWS)
    assert (
        describe_name(name)["checksum"]
        == describe_name(write_file("clean.csv", PLAIN_CSV))["checksum"]
    )


def read_texts(spec):
    return [text for batch in iter_text_batches(spec) for text in batch.rows]


def test_directory_and_dataframe_give_the_same_checksum_as_csv():
    for n, (text, label) in enumerate(ROWS):
        write_file(f"mail/{label}/{n}.txt", text + "\r\n")
    write_file("mail/NA/.DS_Store", b"\0\1")
    write_file("mail/README", "About this directory")
    frame = pd.DataFrame(ROWS, columns=["Body", "Queue"]).astype({"Queue": "category"})
    expected = describe_name(write_file("clean.csv", PLAIN_CSV))["checksum"]
    assert describe_name("mail")["checksum"] == expected
    assert create_loader(frame, {}).load(fold_count=None).summary.checksum == expected
    assert "Skipped 1 file outside any subdirectory." in read_corpus("mail").notes


@pytest.mark.parametrize("delimiter", ",;\t")
def test_line_breaks_inside_a_text_are_preserved(delimiter):
    rows = [(t.replace(" ", "\n\x85\u2028\x0c"[n % 4], 2), y) for n, (t, y) in enumerate(ROWS)]
    assert read_corpus(write_file("a.csv", make_csv(rows, delimiter=delimiter))).train == rows


@pytest.mark.parametrize(
    ("encoding", "texts", "labels"),
    [
        ("gb18030", ["我的包裹还没有到，请帮我查一下", "这个月的账单金额不对"], ["物流", "账单"]),  # noqa: RUF001
        ("shift_jis", ["荷物がまだ届いていません", "今月の請求額が違います"], ["配送", "請求"]),
        ("cp1251", ["посылка ещё не пришла", "мне выставили лишний счёт"], ["доставка", "оплата"]),
        ("cp1252", ["das Päckchen ist zu spät", "die Gebühr ist zu groß"], ["Versand", "Gebühr"]),
    ],
)
def test_legacy_encodings_are_detected(encoding, texts, labels):
    rows = [(f"{texts[n % 2]} {n}", labels[n % 2]) for n in range(40)]
    assert read_corpus(write_file("a.csv", make_csv(rows).encode(encoding))).train == rows


def test_quoting_is_parsed_after_the_detection_sample():
    rows = [(f"plain text number {n}", "ab"[n % 2]) for n in range(500)] + [('a, "b"\nc', "a")]
    assert read_corpus(write_file("a.csv", make_csv(rows))).train == rows


def test_literal_quotes_in_tsv_do_not_merge_rows():
    rows = [("a", '"so it begins'), ("b", "in the middle"), ("a", 'and so it ends"'), ("b", "x y")]
    assert read_corpus(write_file("a.tsv", make_unquoted_tsv(rows))).train == [
        row[::-1] for row in rows
    ]


def test_notes_count_skipped_rows_and_contain_no_text(tmp_path):
    extra = [("", ""), ("", "NA"), ("no label here", ""), ("nor here",)]
    description = describe_name(
        str(tmp_path / write_file("t.csv", make_csv([HEADER, *ROWS, *extra])))
    )
    assert (description["rows"], description["labels"]) == (62, Counter(label for _, label in ROWS))
    notes = "\n".join(description["notes"])
    for expected in (
        "Read 62 rows with 5 labels from t.csv.",
        "Columns: text from text, label from label.",
        "Skipped (blank): 1 row, first at line 62.",
        "Skipped (no text): 1 row, first at line 63.",
        "Used as unlabelled text: 2 rows, first at line 64.",
        "Padded 1 row with fewer than 2 cells, first at line 65",
    ):
        assert expected in notes
    assert not any(private in notes for private in (*TEXTS, " here", str(tmp_path)))
    assert not read_corpus("t.csv").public


def test_show_prints_notes_for_non_ascii_file_name(capsys):
    show(write_file("Größe 表.csv", PLAIN_CSV))
    assert "Read 60 rows with 5 labels from Größe 表.csv." in capsys.readouterr().out


def test_plugin_type_is_detected_without_executing_the_file():
    classes = "class A:\n def load(s): ...\nclass B(A): ...\nclass C(A):\n def fit(s): ...\n"
    write_file("a.py", classes + "raise SystemExit")
    plugin_types = [
        infer_plugin_type(PluginConfig.from_spec(f"a.py:{name}")) for name in ("B", "C", "pipeline")
    ]
    assert plugin_types == ["dataset", "model", "model"]


def test_similar_labels_stay_distinct_and_are_reported():
    corpus = read_corpus(write_file("a.csv", PLAIN_CSV + "one more,none.\n"))
    assert corpus.train[-1].label == "none."
    assert "treated as distinct: None and none.. If they are one class" in " ".join(corpus.notes)


def test_show_describes_a_file_too_small_to_split():
    description = describe_name(write_file("a.csv", "text,label\ngood,a\nbad,b\n"))
    assert description["labels"] == {"a": 1, "b": 1}
    assert "Insufficient data" in description["notes"][-1]


TWO_LABEL_COLUMNS = make_csv([("Body", "Queue", "Urgency"), *((t, y, len(t) % 2) for t, y in ROWS)])
TWO_TEXT_COLUMNS = make_csv([("Ask", "Reply", "label"), *((t, t.upper(), y) for t, y in ROWS)])
MERGED_ROWS = 'text,label\nfine,a\nwell,b\n"so it begins,a\nand so it ends",b\n'


@pytest.mark.parametrize(
    ("content", "message", "option", "row_count"),
    [
        (TWO_LABEL_COLUMNS, "label column is ambiguous: Queue, Urgency", "label=queue", 60),
        (TWO_TEXT_COLUMNS, "text column is ambiguous: Ask, Reply", "text=1", 60),
        (MERGED_ROWS, "line 4: a quoted cell spans 2 lines", "quote=none", 4),
        (MERGED_ROWS, "line 4: a quoted cell spans 2 lines", "quote=double", 3),
        ('text;label\n"Oh" he said;a\nyes;b\n', "line 2: a cell that starts", "quote=none", 2),
        (make_csv([("What went wrong for you?", "Team"), *ROWS]), "line 1", "header=yes", 60),
        (make_workbook(A=ROWS, B=ROWS[:20]), r"A \(60 rows\), B \(20 rows\)", "sheet=b", 20),
    ],
    ids=lambda value: str(value)[:20],
)
def test_ambiguous_file_error_names_the_resolving_option(content, message, option, row_count):
    with pytest.raises(UsageError, match=rf"(?s){message}.*{option.partition('=')[0]}="):
        read_corpus(write_file("a", content))
    assert len(read_corpus(f"a[{option}]").train) == row_count


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", "", "is empty"),
        ("text,label\n", "", "no texts"),
        (PLAIN_CSV + "one, two,NA\n", "", "line 62: expected 2 cells, got 3"),
        (PLAIN_CSV + '"cut off', "", "line 62: a cell that starts with a quote"),
        (PLAIN_CSV, "text=txt", "Did you mean 'text'"),
        (PLAIN_CSV, "lable=x", "Did you mean 'label'"),
        (PLAIN_CSV, "text=3", "text=3 must be a column index from 1 to 2"),
        (PLAIN_CSV, "sheet=A", "sheet=A requires an xlsx workbook"),
        (PLAIN_CSV, "delimiter=ab", "delimiter must be one character.* got 'ab'"),
        (PLAIN_CSV, "text=1,label=1", "text and label must be different columns, got text"),
        (TWO_LABEL_COLUMNS, "split=Queue", "line 2: split must be train, .* got 'NA'"),
        (PLAIN_CSV, "encoding=ascii", "line 4: invalid ascii"),
        (PLAIN_CSV, "encoding=klingon", "encoding must be a text codec, got 'klingon'"),
        (PLAIN_CSV, "language=germna", "Did you mean 'german'"),
        (make_csv((n, t) for n, (t, _) in enumerate(ROWS)), "", "cannot detect a label column"),
        (make_json_lines(ROWS[:3]) + '{"text": ', "", "line 4: invalid JSON"),
        (make_json_lines(ROWS[:3]) + "[" * 100_000, "", "line 4: invalid JSON"),
        (
            make_json_lines([("a text", ["a", "b"])]),
            "task=single-label",
            "line 1: label must be a scalar",
        ),
        (FILE_VARIANTS["book.xlsx"][:999], "", "not a readable xlsx"),
        (FILE_VARIANTS["table.parquet"][:999], "", "not a readable Parquet"),
        (b"\x1f\x8b\x08\0" + bytes(range(256)), "", "is not text"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_invalid_file_or_option_error_names_the_cause(content, options, message):
    with pytest.raises(UsageError, match=message):
        read_corpus(f"{write_file('a', content)}[{options}]")


def test_unknown_dataset_and_missing_file_raise_different_errors():
    with pytest.raises(UsageError, match="Did you mean 'subjectivity'"):
        read_corpus("subjectivty")
    with pytest.raises(UsageError, match=r"file or directory tickets\.csv does not exist"):
        read_corpus("tickets.csv[text=Body]")


def test_split_column_assigns_rows_to_splits():
    split_names = ["Train", "train", "dev", "TEST"]
    rows = [(*row, split_names[n % 4]) for n, row in enumerate(ROWS)]
    corpus = read_corpus(
        write_file("a.csv", make_csv([("a", "b", "Split"), *rows, ("secret", "", "test")]))
    )
    assert (corpus.validation, corpus.test, corpus.unlabelled) == (ROWS[2::4], ROWS[3::4], [])
    assert len(read_corpus("a.csv[split=none,label=b]").train) == 60


def test_directory_defines_splits_and_overlap_is_counted():
    write_file("d/train.csv", make_csv([HEADER, *ROWS[:40]]))
    write_file("d/test.jsonl", make_json_lines(ROWS[37:40]))
    write_file("d/unlabelled.txt", "one, two\nthree\n")
    assert read_corpus("d").test == ROWS[37:40]
    assert read_corpus("d").unlabelled == ["one, two", "three"]
    write_file("d/validation.tsv", make_unquoted_tsv([HEADER, *ROWS[40:]]))
    assert describe_name("d")["test_texts_in_train"] == 3


def test_train_subdirectory_is_detected_as_split_or_label():
    for directory in ("a/train/x", "a/train/y", "a/test/x", "b/train", "b/bus"):
        write_file(f"{directory}/1.txt", directory)
    assert read_corpus("a").test == [("a/test/x", "x")]
    assert [row.label for row in read_corpus("b").train] == ["bus", "train"]


def test_groups_and_near_duplicates_stay_in_one_split():
    rows = [(f"text {n} of user{n % 20}", "ab"[n % 3 > 0], n % 20) for n in range(200)]
    rows += [(f"user{n} wrote this too", "", n) for n in range(20)]
    write_file("a.csv", make_csv([(*HEADER, "user"), *rows]))
    corpus = DatasetLoader.from_config(PluginConfig.from_spec("a.csv[group=user]")).load().corpus
    splits = (corpus.train, corpus.validation, corpus.test)
    users = [{row.text.split()[-1] for row in split} for split in splits]
    assert sum(map(len, users)) == 20
    assert {text.split()[0] for text in corpus.unlabelled} == users[0]

    duplicates = [(f"{word} {n}", "ab"[n % 2]) for n in range(50) for word in ("text", "TEXT  ")]
    corpus = (
        DatasetLoader.from_config(PluginConfig.from_spec(write_file("b.csv", make_csv(duplicates))))
        .load()
        .corpus
    )
    assert set(Counter(row.text.split()[1] for row in corpus.train).values()) == {2}


def test_merged_label_cell_applies_to_each_row():
    book = make_workbook("B2:B3", Sheet1=[HEADER, ("one", "a"), ("two", None), ("three", "b")])
    assert read_corpus(write_file("a.xlsx", book)).train == [
        ("one", "a"),
        ("two", "a"),
        ("three", "b"),
    ]


def test_suite_resolves_paths_relative_to_its_directory():
    write_file("s/my data.csv", TWO_LABEL_COLUMNS)
    write_file("s/more.csv", "id,note,reply\n1,some more text,other words here\n2,,none at all\n")
    entry = "my data.csv[label=Queue,unlabelled=more.csv[text=note,delimiter=,],language=de]"
    suite = read_suite(write_file("s/suite.toml", f'datasets = ["{entry}"]'))
    corpus = DatasetLoader.from_config(suite.datasets[0]).read_corpus()
    assert (corpus.train, corpus.unlabelled) == (ROWS, ["some more text"])
    assert corpus.language == "german"


def test_corpus_accepts_language_and_private_unlabelled_text_makes_it_private():
    corpus = Corpus([Row(*row) for row in ROWS], public=True)
    for name, language in [("pt-BR", "portuguese"), ("Russian", "russian"), ("ja", "none")]:
        assert create_loader(corpus, {"language": name}).read_corpus().language == language
    assert (
        not create_loader(corpus, {"unlabelled": write_file("a.txt", "mine")}).read_corpus().public
    )


def test_unrecognized_header_is_detected_above_date_and_label_columns():
    header = ("Sent on the day of:", "What went wrong for you?", "Team No.")
    rows = [(f"2026-03-01 10:{n:02}", *row) for n, row in enumerate(ROWS)]
    assert read_corpus(write_file("a.csv", make_csv([header, *rows]))).train == ROWS


def test_dataframe_accepts_reader_options():
    frame = pd.DataFrame({"a": ["x y", "z", None], "b": [1, None, 2], "c": ["p", "q", "q"]})
    corpus = create_loader(frame, {"text": "a", "label": "b"}).read_corpus()
    assert (corpus.train, corpus.unlabelled) == ([("x y", "1")], ["z"])


NEW_TEXTS = ["first, with a comma", "", 'a "second"; or\x85third, one', "last of all, this one"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "\r\n".join(NEW_TEXTS)),
        ("a", "\n".join(NEW_TEXTS) + "\n"),
        ("a.csv", make_csv([("Body",), *zip(NEW_TEXTS)]) + "\n"),
        ("a.csv", "text\n" + "\n".join(NEW_TEXTS)),
        ("a.csv", make_csv(zip(NEW_TEXTS))),
        ("a.csv", make_csv([("id", "Anliegen"), *enumerate(NEW_TEXTS), ()])),
        ("a", make_csv([HEADER, *((text, "a") for text in NEW_TEXTS)])),
        ("a.jsonl", "".join(json.dumps({"body": text or None}) + "\n" for text in NEW_TEXTS)),
        ("a.xlsx", make_workbook(A=[("Body",), *zip(NEW_TEXTS)])),
        ("a.parquet", make_parquet(words=NEW_TEXTS)),
    ],
    ids=lambda value: str(value)[:20],
)
def test_read_texts_returns_one_text_per_row(name, content):
    assert read_texts(write_file(name, content)) == NEW_TEXTS


def test_read_texts_returns_directory_files_in_path_order():
    for n, text in enumerate(NEW_TEXTS):
        write_file(f"new/{n}.txt", text)
    assert read_texts("new") == NEW_TEXTS


@pytest.mark.parametrize("column_step", [1, -1])
def test_very_long_texts_are_read(column_step):
    rows = [(f"{n} " + 'so, "long"; ' * 20_000 + "end", "ab"[n % 2]) for n in range(6)]
    assert (
        read_corpus(write_file("a.csv", make_csv(row[::column_step] for row in rows))).train == rows
    )


@pytest.mark.parametrize("limit", ["BYTES", "ROWS", "CELLS", "CHARACTERS", "LABELS"])
@pytest.mark.parametrize("name", ["no extension", "lines.jsonl", "book.xlsx", "table.parquet"])
def test_every_format_enforces_every_limit(monkeypatch, limit, name):
    monkeypatch.setattr(limits, limit, limits.Limit(4, "units"))
    with pytest.raises(UsageError, match="exceeds the limit of 4 units"):
        read_corpus(write_file(name, FILE_VARIANTS[name]))


def make_raw_workbook(cells, shared_string):
    buffer, source = io.BytesIO(), zipfile.ZipFile(io.BytesIO(make_workbook(A=[HEADER])))
    parts = {name: source.read(name) for name in source.namelist()}
    parts["xl/worksheets/sheet2.xml"] = f"<worksheet><sheetData>{cells}</sheetData></worksheet>"
    parts["xl/sharedStrings.xml"] = f"<sst><si><t>{shared_string}</t></si></sst>"
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def make_dictionary_array():
    return pa.DictionaryArray.from_arrays([0] * 100_000, ["x" * 1_000_000])


CELL_XML = '<row><c r="{}" t="s"><v>0</v></c></row>'
DECOMPRESSION_BOMBS = {
    "distant cell": lambda: make_raw_workbook(
        CELL_XML.format("A1") + CELL_XML.format("XFD1048576"), "x"
    ),
    "shared string": lambda: make_raw_workbook(
        "".join(CELL_XML.format(f"A{n + 1}") for n in range(20_000)), "x" * 1_000_000
    ),
    "dictionary": lambda: make_parquet(text=make_dictionary_array()),
    "run-length rows": lambda: make_parquet(text=pa.nulls(3_000_000, pa.string())),
}


@pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_DATA is enforced only on Linux")
@pytest.mark.parametrize("bomb", DECOMPRESSION_BOMBS)
def test_decompression_bomb_is_rejected_within_memory_limit(bomb):
    content = DECOMPRESSION_BOMBS[bomb]()
    assert len(content) < 1_000_000
    script = (
        "import resource; resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30));"
        "from latentbench.cli import main; main()"
    )
    command = [sys.executable, "-c", script, "show", write_file("bomb", content)]
    process = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (process.returncode, "exceeds the limit" in process.stderr) == (2, True), process.stderr


special_characters = st.text(st.sampled_from([*"ab é中,;\t|\"'\\\n\r\x85\0#="]), max_size=12)


@deterministic
@given(
    st.lists(special_characters, min_size=4, max_size=12), st.sampled_from(",;\t|"), st.booleans()
)
def test_csv_writer_output_round_trips(texts, delimiter, quote_all):
    rows = [(text, "xy"[n % 2]) for n, text in enumerate(texts)] + [("z", "x"), ("w", "y")]
    quoting = csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL
    write_file("a", make_csv([HEADER, *rows], delimiter=delimiter, quoting=quoting))
    try:
        corpus = read_corpus("a[encoding=utf-8]")
    except UsageError:
        corpus = read_corpus("a[encoding=utf-8,quote=double]")
    assert corpus.train == [
        (normalize_cell(text), label) for text, label in rows if normalize_cell(text)
    ]


def insert_bytes(content, inserted, marker):
    """Insert bytes after `marker`, or at offset 200 if the format is compressed."""
    for encoded in (marker.encode(), marker.encode("utf-16-le")):
        if encoded in content:
            return content.replace(encoded, encoded + inserted, 1)
    return content[:200] + inserted + content[200:]


@deterministic
@given(
    st.sampled_from([*FILE_VARIANTS]),
    st.sampled_from([n for n, (text, _) in enumerate(ROWS) if text.startswith("ticket")]),
    st.one_of(special_characters.map(str.encode), st.binary(max_size=40)),
)
@example("no extension", 5, b"\xff")  # Must not select a legacy encoding for all rows.
@example("json without extension", 1, b"\x80")  # Must not ignore the byte order mark.
@example("quoted.tsv", 5, b'"')  # Must not disable quoting for all rows.
@example("quoted.tsv", 3, b"\n")  # Must not select the single quote character.
@example("literal quotes, label first", 5, b"\n")  # Must not select one text per line.
def test_corrupt_file_is_rejected_or_loses_only_the_corrupt_row(name, row_number, inserted):
    content, marker = FILE_VARIANTS[name], f"ticket {row_number}:"
    content = content if isinstance(content, bytes) else content.encode()
    # Any bytes are valid in some single-byte encoding, so detection cannot reject them.
    spec = f"{name}[encoding=cp1252]" if name == "windows.csv" else f"{name}[]"
    write_file(name, content)
    expected = read_texts(spec)
    (index,) = (i for i, text in enumerate(expected) if marker in text)
    write_file(name, insert_bytes(content, inserted, marker))
    try:
        actual = read_texts(spec)
    except UsageError:
        return
    before, after = expected[:index], expected[index + 1 :]
    assert actual[: len(before)] == before
    assert actual[len(actual) - len(after) :] == after


@deterministic
@given(
    st.from_regex(r"[a-z]( ?\[[a-z0-9 ]+\])?(\[a=1\]/b)?(\.csv)?", fullmatch=True),
    st.dictionaries(st.sampled_from(["text", "label"]), st.text("ab [],='", min_size=1)),
)
def test_parse_spec_round_trips_file_names_and_quoted_values(name, options):
    option_string = ",".join(f'{key}="{value}"' for key, value in options.items())
    assert parse_spec(f"{name}[{option_string}]") == (name, options)
