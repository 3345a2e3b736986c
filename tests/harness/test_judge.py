"""The judge's validation on real text, realism on small corpora, and the augmentation gain."""

from random import Random

import pytest
from degenerate_generators import generate_samples, sample_chain
from sklearn.metrics import f1_score

from latentbench import Corpus, Row, Sampled, summarize_conformance
from latentbench.data.splits import complete_splits
from latentbench.metrics.augmentation import Augmentation
from latentbench.metrics.conformance import Conformance
from latentbench.metrics.judge import Judge, get_judge_rows
from latentbench.metrics.judge_validation import validate_judge
from latentbench.metrics.realism import Realism
from latentbench.metrics.validation import ValidationScorer
from latentbench_datasets.polarity import ShortPolarity


def make_rows(counts, seed=0, vocabulary_size=12):
    """Return rows with words of their label. The label `noise` has words of any other label."""
    rng, topics = Random(seed), [label for label in counts if label != "noise"]

    def make_text(label):
        topic = rng.choice(topics) if label == "noise" else label
        words = [f"{topic}{rng.randrange(vocabulary_size)}" for _ in range(3)]
        return " ".join([*words, *(f"word{rng.randrange(300)}" for _ in range(5))])

    return [Row(make_text(label), label) for label, count in counts.items() for _ in range(count)]


def group_texts(rows):
    return {x: [r.text for r in rows if r.label == x] for x in sorted({r.label for r in rows})}


def write_rows(cli, rows):
    cli.write_text("data.csv", "text,label\n" + "".join(f"{t},{label}\n" for t, label in rows))


@pytest.fixture(scope="module")
def polarity():
    return complete_splits(ShortPolarity().load())


def test_rare_and_unrecognizable_labels_are_not_evaluated():
    counts = {"sea": 100, "sky": 100, "noise": 40}
    corpus = Corpus([*make_rows(counts), Row("a stone", "rare")], make_rows(counts, 1))
    validation = validate_judge(corpus)
    assert validation.judged_labels == ["sea", "sky"]
    assert validation.note.endswith("(2): noise, rare.")
    samples = validation.select_samples(group_texts(corpus.train))
    assert list(samples) == ["sea", "sky"]
    scores = Conformance().score_samples(Sampled(samples, corpus))
    assert [name for name in scores if "[" in name] == ["conformance[sea]", "conformance[sky]"]


@pytest.mark.parametrize("start", [0, 400, 800, 1200])
def test_judge_near_chance_gives_no_conformance(polarity, start):
    corpus = complete_splits(Corpus(polarity.train[start : start + 400]))
    assert validate_judge(corpus).note.startswith("Conformance is not evaluated")
    scores = Conformance().score_samples(Sampled(group_texts(corpus.train), corpus))
    assert "conformance" not in scores
    assert scores["judged_label_count"].value == 0


def test_judge_uses_validation_rows_only_if_held_out_rows_are_few(polarity):
    validation = [Row("seen!", "a"), Row("validated", "a")]
    corpus = Corpus([Row("Seen", "a")], [Row("tested", "a")], validation)
    assert [row.text for row in get_judge_rows(corpus)] == ["tested", "validated"]
    assert set(get_judge_rows(polarity)).isdisjoint(polarity.validation)
    assert validate_judge(polarity).judged_labels == ["negative", "positive"]


def test_validation_means_omit_rare_labels():
    rows = make_rows({"sea": 30, "sky": 30})
    scorer = ValidationScorer([*rows, Row("a stone", "rare")], rows[::6])
    samples = group_texts(make_rows({"sea": 20, "sky": 20}, 1))
    expected, scores = (scorer.score_samples(samples | x) for x in ({}, {"rare": ["a stone"] * 20}))
    assert {name: scores[name] for name in expected} == expected


def test_blank_sample_never_conforms():
    samples = {"x": ["", " _.", "好", "7"]}
    scores = summarize_conformance({"x": [True] * 4}, samples=samples)
    assert scores["conformance"].items == [0, 0, 1, 1]


@pytest.mark.parametrize("size", [60, 400, 2000])
def test_realism_of_repeated_real_text_is_near_one(polarity, size):
    corpus = complete_splits(Corpus(polarity.train[:size]))
    copies, chain = (
        Realism().score_samples(Sampled(generate_samples(f, corpus.train, 500), corpus))["realism"]
        for f in (lambda source: source.sample_text(), sample_chain)
    )
    assert copies.value > 0.9
    assert copies.value > chain.value


def test_augmentation_gain_is_paired_difference_of_macro_f1():
    train, test, extra = (
        make_rows({"sea": count, "sky": count // 2}, seed, 100)
        for seed, count in enumerate((20, 100, 150))
    )
    corpus, texts, expected = Corpus(train, test), *zip(*test, strict=True)

    def compute_gain(rows):
        return Augmentation().score_samples(Sampled(group_texts(rows), corpus))["augmentation_gain"]

    after, before = (
        f1_score(expected, Judge(rows).predict(texts), average="macro")
        for rows in (train + extra, train)
    )
    gain = compute_gain(extra)
    assert gain.value == pytest.approx(after - before)
    assert gain.value > 0.1
    assert (gain.paired, len(gain.items)) == (True, len(test))
    assert compute_gain([Row(t, "sea" if x == "sky" else "sky") for t, x in extra]).value < -0.1


def test_generator_is_refused_before_training_if_no_judge_can_be_fitted(cli):
    write_rows(cli, make_rows({"sea": 60, "sky": 1}))
    result = cli("run -d data.csv -m copy --seeds 1 --out out", exit_code=2)
    assert "the judge needs 2 labels" in result.stderr
    assert not (cli.path / "out" / "outputs").exists()


def test_run_with_unreliable_judge_warns_before_training_and_names_no_winner(cli):
    rng = Random(0)
    write_rows(cli, [Row(text, rng.choice("ab")) for text, _ in make_rows({"sea": 120})])
    result = cli("run -d data.csv -m copy --seeds 1 --out out")
    assert "Conformance is not evaluated" in result.stderr
    assert "**Conformance is not evaluated" in cli.read_text("out/report.md")
    assert ",true" not in cli.read_text("out/summary.csv")
