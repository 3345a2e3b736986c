from copy import deepcopy

import numpy as np
import pytest
import torch
from threadpoolctl import threadpool_limits

from latentbench import Request, Row, tokenize
from latentbench_models.guided_lm import GuidedLm
from latentbench_models.lstm_lm import LstmLm
from latentbench_models.sentigan import Sentigan
from latentbench_models.shared.sentences.data import END, TokenVocabulary
from latentbench_models.vae_seqgan import VaeSeqgan

MOST_FREQUENT_ID = END + 1
MODELS = [LstmLm, Sentigan, VaeSeqgan, GuidedLm]


def make_small_model(cls, **overrides):
    sizes = {"embedding": 16, "hidden": 16, "code": 4, "vocabulary": 60, "max_length": 8}
    schedule = {"likelihood_steps": 20, "checkpoints": 1}
    if cls in (Sentigan, VaeSeqgan):
        schedule |= {"rounds": 0, "cnn_steps": 3, "policy_rate": 0.01}
    return cls(**sizes | schedule | overrides)


def make_brief_model(cls):
    return make_small_model(cls, **cls.brief)


def contains_frequent_token(token_ids):
    return (token_ids == MOST_FREQUENT_ID).any(dim=1).float()


def compute_token_probability(model, label):
    """Return the mean probability of MOST_FREQUENT_ID over all positions of the training set."""
    generator, token_ids = model.generators[label], model.training_set.token_ids
    torch.manual_seed(0)
    with torch.no_grad():
        label_embeddings = generator.embed_labels(torch.full([len(token_ids)], label))
        return generator.lstm(token_ids, label_embeddings)[:, MOST_FREQUENT_ID].exp().mean().item()


def has_changed_weights(before, after):
    pairs = zip(before.parameters(), after.parameters(), strict=True)
    return any(not torch.equal(a, b) for a, b in pairs)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("update", ["sentigan", "semantic", "sentiment"])
def test_policy_update_shifts_probability_toward_rewarded_tokens(polarity, update, sign):
    model = polarity.fit(make_small_model(Sentigan if update == "sentigan" else VaeSeqgan))

    def compute_reward(token_ids, *_):
        return sign * contains_frequent_token(token_ids)

    model.compute_real_probability = model.compute_label_log_probability = compute_reward
    model.compute_penalty = lambda token_ids, label: 1 - compute_reward(token_ids)
    before = compute_token_probability(model, 1)
    if update == "sentigan":
        model.update_generator(1, 512)
    else:
        getattr(model, f"run_{update}_update")(torch.ones(512, dtype=torch.long))
    assert sign * (compute_token_probability(model, 1) / before - 1) > 0.02


def test_sentigan_penalty_and_update_are_label_specific(polarity):
    model = polarity.fit(make_small_model(Sentigan, cnn_steps=150, vocabulary=2000))
    token_ids, labels = model.training_set.token_ids, model.training_set.labels
    for label in (0, 1):
        penalties = model.compute_penalty(token_ids, label)
        assert penalties[labels == label].mean() < penalties[labels != label].mean() - 0.2
    other_generator = deepcopy(model.generators[0])
    model.update_generator(1, 8)
    assert not has_changed_weights(other_generator, model.generators[0])


@pytest.mark.parametrize("freeze_generator", [False, True])
def test_vae_seqgan_phases_update_only_their_modules(polarity, freeze_generator):
    model = polarity.fit(make_small_model(VaeSeqgan, freeze_generator=freeze_generator))
    modules = [
        model.generator.label_encoder,
        model.generator.lstm,
        model.real_head,
        model.label_head,
        model.cnn,
    ]

    def get_updated_flags(update):
        before = deepcopy(modules)
        update(model.training_set.sample_balanced_labels(16))
        return [has_changed_weights(*pair) for pair in zip(before, modules, strict=True)]

    assert get_updated_flags(model.run_semantic_update) == [False, True, True, False, False]
    assert get_updated_flags(model.run_sentiment_update) == [
        True,
        not freeze_generator,
        False,
        False,
        False,
    ]


def test_balanced_batch_oversamples_rare_label(polarity):
    polarity.set_train_split(
        [Row(example.text, "ab"[n < 10]) for n, example in enumerate(polarity.train)]
    )
    token_ids, labels = polarity.fit(
        make_small_model(LstmLm, max_length=30)
    ).training_set.sample_balanced_batch(4000)
    assert labels.float().mean().item() == pytest.approx(0.5, abs=0.03)
    assert len(token_ids[labels == 1].unique(dim=0)) == 10


def test_block_schedule_cycles_through_labels(polarity):
    model = polarity.fit(
        make_small_model(VaeSeqgan, schedule="blocks", block_size=2, encoder="vae-per-label")
    )
    labels = [model.select_sentiment_labels(index).unique().item() for index in torch.arange(5)]
    assert labels == [1, 1, 0, 0, 1]
    assert len(model.generator.label_encoder.encoders) == 2


@pytest.mark.parametrize("cls", MODELS)
def test_generate_respects_count_max_length_and_seed(polarity, cls):
    polarity.set_train_split(
        [Row(example.text, "abcde"[n % 5]) for n, example in enumerate(polarity.train)]
    )
    model = polarity.fit(make_brief_model(cls))
    assert "Generates at most 8 tokens" in polarity.notes[0]
    for label in "abcde":
        samples = model.generate(Request(label, 30))
        assert len(samples) == 30
        assert max(len(sample.split()) for sample in samples) <= 8
    assert samples == model.generate(Request("e", 30)) != model.generate(Request("e", 30, seed=1))


@pytest.mark.parametrize("cls", [Sentigan, VaeSeqgan])
def test_gan_encode_is_batch_independent(polarity, cls):
    model = polarity.fit(make_small_model(cls))
    texts = ["a long " * 400, "", "qqqq", *polarity.texts[:3]]
    unbatched = np.vstack([model.encode([text]) for text in texts])
    np.testing.assert_allclose(model.encode(texts), unbatched, atol=1e-5)


@pytest.mark.parametrize("cls", [Sentigan, VaeSeqgan])
def test_gan_cnn_maps_rare_tokens_to_unknown(polarity, cls):
    rare_examples = [Row("zyx", "negative"), Row("wvu", "positive")] * 2
    polarity.set_train_split([*polarity.train[:100], *rare_examples])
    model = polarity.fit(make_small_model(cls, vocabulary=10_000, cnn_steps=20))
    first_rare, second_rare, frequent = model.encode(["zyx", "wvu", "the"])
    assert model.token_vocabulary.contains_all(["zyx", "wvu"])
    assert first_rare == pytest.approx(second_rare)
    assert first_rare != pytest.approx(frequent)


def test_pretraining_uses_in_vocabulary_unlabelled_sentences(polarity):
    unlabelled = ["The film is the film. Qqqq is not known. " * 2] * 50
    model = polarity.fit(
        make_small_model(LstmLm, unlabelled_steps=300, likelihood_steps=1), unlabelled
    )
    texts = model.token_vocabulary.to_texts(model.training_set.unlabelled_ids)
    assert set(texts) == {"the film is the film ."}
    samples = model.generate(Request("positive", 100))
    assert samples.count("the film is the film .") > 20


def test_likelihood_training_stops_at_copy_limit(polarity):
    model = make_small_model(
        LstmLm, vocabulary=2000, embedding=64, hidden=64, max_length=20, dropout=0.0
    )
    model.likelihood_steps, model.checkpoints, model.learning_rate = 1000, 40, 0.01
    polarity.fit(model)
    assert len(polarity.curve) < 40
    assert model.validate_generator()["copy_rate"] < 0.04


@pytest.mark.parametrize("cls", MODELS)
def test_save_and_load_preserve_outputs_and_store_no_training_text(polarity, tmp_path, cls):
    fitted, loaded = polarity.fit(make_brief_model(cls)), make_brief_model(cls)
    fitted.save(tmp_path)
    loaded.load(tmp_path, polarity)
    for label in ("negative", "positive"):
        request = Request(label, 50, temperature=0.9, seed=3)
        assert loaded.generate(request) == fitted.generate(request)
    if hasattr(cls, "encode"):
        np.testing.assert_array_equal(loaded.encode(polarity.texts), fitted.encode(polarity.texts))
    saved_bytes = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert not any(text.encode() in saved_bytes for text in polarity.texts if " " in text)


def test_vocabulary_round_trips_cjk_text():
    texts = [
        "这部电影很好看。",
        "「とても面白い」、iphone 15で見た。",
        "정말 좋은 영화 , good film .",
    ]
    tokens = [tokenize(text) for text in texts]
    vocabulary = TokenVocabulary.from_texts(tokens, 100)
    assert vocabulary.to_texts(vocabulary.to_token_ids(tokens, 20)) == texts


@pytest.mark.parametrize("cls", MODELS)
@pytest.mark.parametrize(
    "labels",
    [[str(n % 100) for n in range(200)], ["rare"] * 2 + ["a", "b"] * 24],
    ids=["100 labels", "50 examples with a rare label"],
)
def test_fit_handles_many_labels_and_rare_labels(polarity, cls, labels):
    polarity.set_train_split(
        [Row(example.text, label) for example, label in zip(polarity.train, labels, strict=False)]
    )
    with threadpool_limits(1):
        model = polarity.fit(make_brief_model(cls))
    assert len(model.generate(Request(labels[0], 7))) == 7


@pytest.mark.parametrize("cls", [Sentigan, VaeSeqgan])
@pytest.mark.parametrize("widths", [(), (2, 0)])
def test_gan_rejects_invalid_cnn_widths(cls, widths):
    with pytest.raises(ValueError, match="cnn_widths must be one or more integers >= 1, got"):
        cls(cnn_widths=widths)
