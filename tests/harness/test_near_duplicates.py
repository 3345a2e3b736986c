from random import Random
from string import ascii_lowercase

import pytest

from latentbench import Corpus, MultiLabelRow, Query, Row, TextPair
from latentbench.data.near_duplicates import find_near_duplicates
from latentbench.planning.config import PluginConfig
from latentbench.planning.datasets import DatasetLoader


def make_text(seed, word_count=20):
    rng = Random(seed)
    return " ".join("".join(rng.choices(ascii_lowercase, k=5)) for _ in range(word_count))


def find_clusters(texts):
    return sorted(map(sorted, find_near_duplicates(texts, [""] * len(texts))))


def load_dataset(corpus):
    return DatasetLoader(PluginConfig("data", "data"), corpus).load()


VARIANTS = {
    "ticket number": lambda n, copy: f"{make_text(n, 4)} #{n}{copy}7",
    "identifier": lambda n, copy: f"ref A{n}X{copy} {make_text(n, 4)}",
    "date": lambda n, copy: f"{make_text(n, 6)} on 2026-0{copy + 1}-1{copy}",
    "name": lambda n, copy: f"Dear {make_text(f'{n}/{copy}', 2)}, {make_text(n, 14)}",
    "signature": lambda n, copy: f"{make_text(n, 40)}\n-- {make_text(f'{n}/{copy}', 6)}",
    "punctuation": lambda n, copy: make_text(n, 1).title() + "!" * copy,
    "chinese": lambda n, copy: "".join(chr(0x4E00 + 30 * n + i) for i in [*range(19), 20 + copy]),
    "name in a template": lambda n, copy: (
        f"{make_text('header', 80)} {make_text(n)} {make_text(f'{n}/{copy}', 1)}"
    ),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_of_each_text_form_one_cluster(variant):
    expected = sorted(sorted(VARIANTS[variant](n, copy) for copy in range(3)) for n in range(60))
    texts = [text for cluster in expected for text in cluster]
    assert find_clusters(Random(0).sample(texts, len(texts))) == expected


@pytest.mark.parametrize(
    "make_distinct_text",
    [
        lambda n: f"room {n}",
        lambda n: f"the {make_text(n, 1)} works well and is quiet",
        lambda n: f"this is the review with the number {n}",
        lambda n: f"{make_text(n % 8, 60)} {make_text(-n - 100, 8)}",
        lambda n: f"{make_text('footer', 90)} {make_text(n % 8, 30)} {make_text(-n - 100, 8)}",
        lambda n: " ".join(Random(n).choices(make_text(0, 30).split(), k=60)),
    ],
    ids=["short", "one slot", "numbered", "templates", "nested templates", "small vocabulary"],
)
def test_distinct_texts_are_not_merged(make_distinct_text):
    assert find_clusters([make_distinct_text(n) for n in range(400)]) == []


def test_many_copies_with_other_names_form_one_cluster():
    copies = [f"Dear {make_text(n, 2)}, {make_text('body')}" for n in range(50)]
    assert find_clusters([*copies, *map(make_text, range(300))]) == [sorted(copies)]


def test_texts_without_words_are_accepted():
    assert find_clusters([]) == find_clusters([""]) == find_clusters(["", "?", "\ud800", "1"]) == []


def test_near_duplicates_of_a_python_corpus_stay_in_one_split():
    rows = [Row(VARIANTS["name"](n, copy), "ab"[n % 2]) for n in range(80) for copy in range(3)]
    unlabelled = [VARIANTS["name"](n, 3) for n in range(80)]
    corpus = load_dataset(Corpus(rows, unlabelled=unlabelled)).corpus
    train, validation, test = (
        {row.text.split(",")[1] for row in split}
        for split in (corpus.train, corpus.validation, corpus.test)
    )
    assert (len(train), len(validation), len(test)) == (54, 6, 20)
    assert {text.split(",")[1] for text in corpus.unlabelled} == train


@pytest.mark.parametrize(
    "make_example",
    [
        lambda text, n: MultiLabelRow(text, ["a", "bc"[n % 2]]),
        lambda text, n: TextPair(text, make_text(-n - 100, 5), n % 5),
        lambda text, n: Query(text, {n % 2: 1}),
    ],
    ids=["multi-label", "pair-similarity", "query-retrieval"],
)
def test_near_duplicates_stay_in_one_split_in_every_task(make_example):
    examples = [make_example(VARIANTS["name"](n, copy), n) for n in range(80) for copy in range(3)]
    corpus = load_dataset(Corpus(examples, documents=["one", "two"])).corpus
    splits = corpus.train, corpus.validation, corpus.test
    assert [len({e[0].split(",")[1] for e in split}) for split in splits] == [54, 6, 20]


def test_overlap_of_every_two_supplied_splits_is_reported():
    def make_rows(indices, copy):
        return [Row(VARIANTS["name"](n, copy), "ab"[n % 2]) for n in indices]

    train, validation = make_rows(range(20), 0), make_rows([0, 30, 31], 1)
    test = [*make_rows([1], 0), *make_rows([2, 3, 30, 40], 2)]
    dataset = load_dataset(Corpus(train, test, validation))
    assert sorted(dataset.corpus.test) == sorted(test)
    assert [note for note in dataset.summary.notes if "overlap" in note] == [
        "1 of the 3 examples in the supplied validation split overlap with the train split "
        "(near-duplicates: 1).",
        "3 of the 5 examples in the supplied test split overlap with the train split "
        "(exact duplicates: 1, near-duplicates: 2).",
        "1 of the 5 examples in the supplied test split overlap with the validation split "
        "(near-duplicates: 1).",
    ]


@pytest.mark.parametrize(
    "get_shared_texts",
    [lambda n: ["Thanks" + "!" * (n % 3)], lambda n: [f"link {n}", f"link {n + 1}"]],
    ids=["stock phrase", "chain"],
)
def test_shared_texts_do_not_merge_all_groups(get_shared_texts):
    own_texts = [[make_text(f"{author}/{n}") for n in range(4)] for author in range(20)]
    groups = [[*texts, *get_shared_texts(author)] for author, texts in enumerate(own_texts)]
    rows = [Row(text, "ab"[n % 2]) for group in groups for n, text in enumerate(group)]
    corpus = load_dataset(Corpus(rows, groups=groups)).corpus
    test = {row.text for row in corpus.test}
    assert len(test) >= 20
    assert all(test.issuperset(texts) or test.isdisjoint(texts) for texts in own_texts)
    assert set(get_shared_texts(5)) <= {row.text for row in corpus.train}
