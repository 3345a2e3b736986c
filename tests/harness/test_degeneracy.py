"""The degeneracy flags: cheats are flagged, and honest text is not."""

from functools import cache
from random import Random

import pytest
from degenerate_generators import EXPECTED_FLAGS, generate_samples, sample_chain

from latentbench import Corpus, Row, Sampled
from latentbench.data.splits import complete_splits
from latentbench.metrics.degeneracy import Degeneracy
from latentbench.metrics.diversity import Diversity
from latentbench_datasets.polarity import ShortPolarity

METRICS = (Degeneracy(), Diversity())


@cache
def load_polarity(size=None):
    corpus = complete_splits(ShortPolarity().load())
    if size:
        return Corpus(corpus.train[:size], corpus.test[: size // 4], corpus.validation[: size // 9])
    return Corpus(corpus.train, corpus.test, corpus.validation, reserve=corpus.reserve[:1500])


def create_flag_checker(corpus, count):
    """Return a function that lists the flags of `count` samples per label."""
    sampled, infos = Sampled(generate_samples(sample_chain, corpus.train, count), corpus), {}
    for metric in METRICS:
        infos |= metric.calibrate_scores(metric.describe_scores(None), sampled)

    def get_flags(samples):
        return {
            flag[0]
            for metric in METRICS
            for name, score in metric.score_samples(Sampled(samples, corpus)).items()
            if (flag := infos[name].degeneracy_flag)
            if (score.value < flag[1] if score.higher_is_better else score.value > flag[1])
        }

    return get_flags


@pytest.fixture(scope="module")
def get_flags():
    return create_flag_checker(load_polarity(), 200)


@pytest.mark.parametrize("cheat", EXPECTED_FLAGS, ids=lambda cheat: cheat.__name__)
def test_cheat_is_flagged(get_flags, cheat):
    assert EXPECTED_FLAGS[cheat] in get_flags(generate_samples(cheat, load_polarity().train, 200))


def test_unseen_real_text_is_not_flagged(get_flags):
    rows = complete_splits(ShortPolarity().load()).reserve[1500:1900]
    samples = {x: [row.text for row in rows if row.label == x] for x in ("negative", "positive")}
    assert get_flags(samples) == set()


@pytest.mark.parametrize("size", [None, 300, 60])
def test_bigram_chain_is_not_flagged_and_copies_are(size):
    corpus = load_polarity(size)
    get_flags = create_flag_checker(corpus, 400)
    assert get_flags(generate_samples(sample_chain, corpus.train, 400)) == set()
    assert "copying" in get_flags(generate_samples(lambda s: s.sample_text(), corpus.train, 400))
    assert "collapsed" in get_flags(generate_samples(lambda _: ["so", "dull"], corpus.train, 400))


def test_word_order_is_not_required_if_real_text_has_none():
    rng = Random(0)
    rows = [
        Row(" ".join(f"{label}{rng.randrange(150)}" for _ in range(10)), label)
        for label in "ab" * 150
    ]
    corpus = Corpus(rows[:220], rows[220:])
    samples = generate_samples(lambda source: source.sample_words(10), corpus.train, 200)
    assert create_flag_checker(corpus, 200)(samples) == set()


def test_blank_samples_are_scored_and_flagged(get_flags):
    assert "disfluent" in get_flags({"negative": ["", " "], "positive": ["", "."]})


def test_distinct_n_is_fraction_of_distinct_ngrams():
    sampled = Sampled({"x": ["a b c d", "a b c"], "y": ["a b", ""]}, Corpus([Row("e", "x")]))
    scores = Diversity().score_samples(sampled)
    assert (scores["distinct_2"].value, scores["distinct_3"].value) == (3 / 6, 2 / 3)
