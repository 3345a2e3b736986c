"""Generation metrics against reference implementations and known inputs."""

from random import Random
from statistics import fmean

import pytest
from nltk.translate.bleu_score import SmoothingFunction, sentence_bleu

from latentbench import Corpus, Row, Sampled, sentences, summarize_conformance, tokenize
from latentbench.data.splits import complete_splits
from latentbench.metrics.bleu import Bleu
from latentbench.metrics.conformance import Conformance
from latentbench.metrics.diversity import Diversity
from latentbench.metrics.judge import get_held_out_rows
from latentbench.metrics.perplexity import OPEN_VOCABULARY_SIZE, KneserNey, Perplexity
from latentbench.metrics.realism import Realism
from latentbench_datasets.polarity import ShortPolarity


@pytest.fixture(scope="module")
def polarity():
    return complete_splits(ShortPolarity().load())


def make_random_texts(rng, count):
    return [" ".join(rng.choices("abcd", k=rng.randint(0, 9))) for _ in range(count)]


def get_real_samples(corpus, count=400):
    labels = ("negative", "positive")
    return {label: [r.text for r in corpus.train if r.label == label][:count] for label in labels}


def compute_scores(metric, samples, corpus):
    scores = metric.score_samples(Sampled(samples, corpus))
    return {name: score.value for name, score in scores.items()}


@pytest.mark.parametrize("seed", range(4))
def test_bleu_and_self_bleu_equal_nltk(seed):
    rng = Random(seed)
    references = make_random_texts(rng, 8)
    samples = {"x": make_random_texts(rng, 12), "y": [*make_random_texts(rng, 5), "z"]}
    scores = compute_scores(
        Bleu(), samples, Corpus([], test=[Row(text, "x") for text in references])
    )

    def compute_nltk_bleu(text, others, n):
        smoothing = SmoothingFunction().method1
        return sentence_bleu([o.split() for o in others], text.split(), [1 / n] * n, smoothing)

    for n in (2, 3, 4, 5):
        expected_bleu = [
            fmean(compute_nltk_bleu(t, references, n) for t in texts) for texts in samples.values()
        ]
        expected_self_bleu = [
            fmean(compute_nltk_bleu(t, texts[:i] + texts[i + 1 :], n) for i, t in enumerate(texts))
            for texts in samples.values()
        ]
        assert scores[f"bleu_{n}"] == pytest.approx(fmean(expected_bleu))
        assert scores[f"self_bleu_{n}"] == pytest.approx(fmean(expected_self_bleu))


def test_novelty_and_diversity_equal_brute_force_jaccard_distance(monkeypatch):
    monkeypatch.setattr("latentbench.metrics.diversity._CELLS_PER_BLOCK", 50)
    rng = Random(0)
    train, texts = (
        [" ".join(rng.sample("abcdefghij", rng.randint(1, 5))) for _ in range(20)] for _ in "ab"
    )

    def compute_min_distance(text, others):
        words = set(text.split())
        return 1 - max(len(words & set(o.split())) / len(words | set(o.split())) for o in others)

    scores = compute_scores(Diversity(), {"x": texts}, Corpus([Row(text, "x") for text in train]))
    assert scores["novelty"] == pytest.approx(
        fmean(compute_min_distance(text, train) for text in texts)
    )
    distances = [
        compute_min_distance(text, texts[:n] + texts[n + 1 :]) for n, text in enumerate(texts)
    ]
    assert scores["diversity"] == pytest.approx(fmean(distances))


@pytest.mark.parametrize(
    ("sample", "expected"),
    [
        ("it does n't work .", 1),
        ("nobody saw it .", 1),
        ("one two three four five six seven eight nine ten eleven twelve", 1),
        ("one two three", 0),
        ("it does work .", 0),
        ("", 0),
    ],
)
def test_copy_rate_counts_texts_sentences_and_long_prefixes(sample, expected):
    long_text = "One two three four five six seven eight nine ten eleven twelve thirteen"
    corpus = Corpus(
        [Row("It doesn't work!", "x"), Row(long_text, "x")], unlabelled=["A flop. Nobody saw it."]
    )
    assert compute_scores(Diversity(), {"x": [sample, sample]}, corpus)["copy_rate"] == expected


def test_repetition_is_fraction_of_repeated_bigrams():
    corpus = Corpus([Row("fine", "x")])
    scores = compute_scores(Diversity(), {"x": ["do n't do n't do n't"] * 2}, corpus)
    assert scores["repetition"] == 0.6


@pytest.mark.parametrize("context", [("<s>", "<s>"), ("a", "b"), ("z", "a"), ("y", "z")])
def test_kneser_ney_probabilities_sum_to_one(context):
    model = KneserNey(text.split() for text in make_random_texts(Random(0), 30))
    vocabulary = [*"abcd", "</s>"]
    unseen = (OPEN_VOCABULARY_SIZE - len(vocabulary)) * model.compute_probability(
        (*context, "unseen")
    )
    seen = sum(model.compute_probability((*context, token)) for token in vocabulary)
    assert seen + unseen == pytest.approx(1)


def test_perplexity_and_realism_penalize_corrupted_text(polarity):
    def score_transformed(transform):
        samples = {
            label: [" ".join(transform(tokenize(text))) for text in texts]
            for label, texts in get_real_samples(polarity).items()
        }
        return compute_scores(Perplexity(), samples, polarity) | compute_scores(
            Realism(), samples, polarity
        )

    original = score_transformed(lambda tokens: tokens)
    unknown = score_transformed(lambda tokens: ["<unk>" if len(t) > 6 else t for t in tokens])
    shuffled = score_transformed(lambda tokens: Random(len(tokens)).sample(tokens, len(tokens)))
    assert original["perplexity"] < min(unknown["perplexity"], shuffled["perplexity"]) / 2
    assert original["realism"] > 0.85
    assert shuffled["realism"] < 0.3


def test_conformance_is_high_for_real_text_and_inverts_with_swapped_labels(polarity):
    samples = get_real_samples(polarity)
    scores = compute_scores(Conformance(), samples, polarity)
    swapped = {"negative": samples["positive"], "positive": samples["negative"]}
    assert min(scores["conformance[negative]"], scores["conformance[positive]"]) > 0.7
    assert scores["utility"] > 0.6
    assert compute_scores(Conformance(), swapped, polarity)["conformance"] == pytest.approx(
        1 - scores["conformance"]
    )


def test_conformance_is_zero_for_samples_without_letters_or_digits(polarity):
    blank = {"negative": ["", " ."], "positive": ["", " ."]}
    assert compute_scores(Conformance(), blank, polarity)["conformance"] == 0


def test_summarize_conformance_weights_labels_equally():
    scores = summarize_conformance(
        {"a": [True], "b": [True, False, False, False]}, name="x", note="N"
    )
    assert {name: s.value for name, s in scores.items()} == {"x": 0.625, "x[a]": 1, "x[b]": 0.25}
    assert scores["x"].strata == [0, 1, 1, 1, 1]
    assert {(score.paired, score.note) for score in scores.values()} == {(False, "N")}


def test_held_out_rows_exclude_near_duplicates_of_training_texts():
    test = [Row("seen , it !", "a"), Row("new", "b")]
    corpus = Corpus([Row("Seen it.", "a")], test, reserve=[Row("long", "a")])
    assert [row.text for row in get_held_out_rows(corpus)] == ["new", "long"]


def test_tokenize_gives_same_tokens_for_raw_and_tokenized_text():
    tokens = tokenize("It’s a well-made café, but I can't stay... 好き")
    assert " ".join(tokens) == "it 's a well-made café , but i ca n't stay ... 好 き"
    assert tokenize(" ".join(tokens)) == tokens


def test_sentences_splits_at_boundaries_but_not_abbreviations():
    assert sentences("Mr. Bean met J. Doe. Why? no\n\nidea") == [
        "Mr. Bean met J. Doe.",
        "Why? no",
        "idea",
    ]
