from collections import Counter

import pytest

from latentbench.planning.config import PluginConfig
from latentbench.planning.datasets import DatasetLoader
from latentbench_datasets.newsgroups import strip_metadata


def load_corpus(name):
    return DatasetLoader.from_config(PluginConfig.from_spec(name)).load().corpus


def get_split_sizes(corpus):
    return len(corpus.train), len(corpus.validation), len(corpus.test)


def count_labels(corpus):
    return Counter(example.label for example in (*corpus.train, *corpus.validation, *corpus.test))


def test_subjectivity_has_balanced_splits():
    corpus = load_corpus("subjectivity")
    assert get_split_sizes(corpus) == (6750, 750, 2500)
    assert Counter(example.label for example in corpus.test) == {
        "objective": 1250,
        "subjective": 1250,
    }


def test_polarity_short_reserves_long_snippets():
    corpus = load_corpus("polarity-short")
    assert sum(get_split_sizes(corpus)) + len(corpus.reserve) == 10_662
    assert max(len(example.text.split()) for example in corpus.train) == 15
    assert min(len(example.text.split()) for example in corpus.reserve) == 16


def test_20newsgroups_has_expected_splits_and_labels(corpora):
    corpus = load_corpus("20newsgroups")
    assert get_split_sizes(corpus) == (10_183, 1131, 7532)
    assert (len(count_labels(corpus)), count_labels(corpus)["sci.space"]) == (20, 593 + 394)


def test_20newsgroups_clean_drops_headers_and_empty_posts(corpora):
    corpus = load_corpus("20newsgroups-clean")
    assert 18_000 < sum(get_split_sizes(corpus)) < 18_846
    assert all(example.text for example in corpus.train)
    assert sum("\nOrganization:" in example.text for example in corpus.train) < 50


@pytest.mark.parametrize("signature", ["-- \nAnn\n\nann@example.org", "=====\nAnn", "\nAnn"])
def test_strip_metadata_removes_headers_quotes_and_signature(signature):
    post = f"From: ann\nSubject: x\n\nBob writes:\n> old\n\nMine.\n\nAlso mine.\n{signature}\n"
    assert strip_metadata(post) == "Mine.\n\nAlso mine."


def test_finegrained_has_expected_splits_and_labels(corpora):
    corpus = load_corpus("finegrained")
    assert count_labels(corpus) == {"pos": 923, "neg": 1320, "neu": 272, "mix": 174, "nr": 1147}
    assert get_split_sizes(corpus) == (2589, 288, 959)


def test_imdb_unlabelled_texts_exclude_test_texts(corpora):
    corpus = load_corpus("imdb")
    assert get_split_sizes(corpus) == (22_500, 2500, 25_000)
    assert 49_000 < len(corpus.unlabelled) <= 50_000 - 266
    assert {example.text for example in corpus.test}.isdisjoint(corpus.unlabelled)


def test_sst_short_has_expected_labels_and_unescaped_tokens(corpora):
    corpus = load_corpus("sst-short")
    assert count_labels(corpus) == {"positive": 1862, "negative": 1763}
    assert not any("-LRB-" in example.text or "\\" in example.text for example in corpus.reserve)


def test_mr15_has_expected_labels_and_test_size(corpora):
    corpus = load_corpus("mr15")
    assert count_labels(corpus) == {"negative": 2133, "positive": 2370}
    assert len(corpus.test) == 1350


def test_clinc150_has_official_splits(corpora):
    corpus = load_corpus("clinc150")
    assert (get_split_sizes(corpus), len(count_labels(corpus))) == ((15_000, 2500, 4500), 150)
    loader = DatasetLoader.from_config(PluginConfig.from_spec("clinc150[out_of_scope=true]"))
    # Splitting would subsample the validation rows.
    assert count_labels(loader.read_corpus())["oos"] == 100 + 1000 + 100


def test_goemotions_has_named_labels_and_unquoted_texts(corpora):
    corpus = load_corpus("goemotions")
    assert get_split_sizes(corpus) == (43_410, 2500, 5427)
    assert len({label for row in corpus.test for label in row.labels}) == 28
    text = 'Three words, no subtlety. "Dude. Stop. Seriously." '
    assert (text, ("annoyance",)) in corpus.train


def test_stsb_has_official_test_split(corpora):
    corpus = load_corpus("stsb")
    assert get_split_sizes(corpus) == (5732, 1497, 1379)
    assert {min(p.score for p in corpus.test), max(p.score for p in corpus.test)} == {0, 5}


def test_extra_unlabelled_corpus_excludes_held_out_texts():
    """These two corpora have thousands of review snippets in common."""
    corpus = load_corpus("polarity-short[unlabelled=subjectivity]")
    assert 5000 < len(corpus.unlabelled) < 7000
    assert {example.text for example in (*corpus.test, *corpus.reserve)}.isdisjoint(
        corpus.unlabelled
    )
