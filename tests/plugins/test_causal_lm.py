"""`gpt2` and `guided-gpt2`, on a tiny random network."""

from dataclasses import replace
from random import Random
from statistics import fmean

import pytest
import torch
from fake_context import FakeContext

from latentbench import Corpus, Request, Row

pytest.importorskip("transformers")

from tiny_causal_lm import write_tiny_causal_lm

from latentbench_models.gpt2 import Gpt2
from latentbench_models.guided_gpt2 import GuidedGpt2

ALPHABETS = {"x": "abcd", "longer label": "mnop"}


def create_context(texts_by_label, precision="float32"):
    rows = [Row(text, label) for label, texts in texts_by_label.items() for text in texts]
    context = FakeContext(Corpus(rows, validation=rows))
    context.precision = precision
    return context


def create_noisy_context(precision="float32"):
    """Return a context in which 65% of a text's letters are from its label's alphabet."""
    rng, letters = Random(0), "".join(ALPHABETS.values())

    def create_text(alphabet):
        return "".join(rng.choice(alphabet if rng.random() < 0.3 else letters) for _ in range(6))

    texts = {label: [create_text(a) for _ in range(300)] for label, a in ALPHABETS.items()}
    return create_context(texts, precision)


def compute_letter_fraction(model, label):
    texts = model.generate(Request(label, 60))
    return fmean(letter in ALPHABETS[label] for text in texts for letter in text)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return write_tiny_causal_lm(tmp_path_factory.mktemp("causal-lm"))


@pytest.fixture(scope="module")
def fitted(directory):
    torch.set_num_threads(1)
    model = GuidedGpt2(directory, max_length=10, learning_rate=0.01)
    return create_noisy_context().fit(model)


@pytest.mark.parametrize("cls", [Gpt2, GuidedGpt2])
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_reloaded_rotary_model_equals_fitted_model(directory, tmp_path, cls, precision):
    context = create_noisy_context(precision)
    model = context.fit(cls(directory, steps=2, max_length=12))
    model.save(tmp_path)
    loaded = replace(model)
    loaded.load(tmp_path, context)
    buffers = dict(model._network.named_buffers())
    assert {buffer.dtype for buffer in buffers.values()} == {torch.float32}
    torch.testing.assert_close(dict(loaded._network.named_buffers()), buffers, rtol=0, atol=0)
    assert loaded._network.dtype == getattr(torch, precision)
    assert loaded.generate(Request("x", 40)) == model.generate(Request("x", 40))


@pytest.mark.parametrize("label", ALPHABETS)
@pytest.mark.parametrize("steering", [{"guidance": 10.0}, {"candidates": 6}])
def test_guidance_and_selection_each_steer_to_label(fitted, monkeypatch, label, steering):
    for name, value in {"guidance": 0.0, "candidates": 1, "fluency_weight": 0.0}.items():
        monkeypatch.setattr(fitted, name, value)
    baseline = compute_letter_fraction(fitted, label)
    for name, value in steering.items():
        monkeypatch.setattr(fitted, name, value)
    assert compute_letter_fraction(fitted, label) > baseline + 0.1


def test_samples_depend_on_request_seed_only(fitted):
    samples = fitted.generate(Request("x", 5))
    assert len(samples) == 5
    assert fitted.generate(Request("x", 5, seed=1)) != samples
    assert fitted.generate(Request("x", 5)) == samples


def test_padded_prompt_gives_same_distribution(fitted, monkeypatch):
    monkeypatch.setattr(fitted, "top_k", 1)
    with torch.no_grad():
        unpadded, padded = (fitted._sample_candidates(1, torch.tensor([i]), 1.0) for i in (1, 0))
    assert padded.token_ids.tolist() == unpadded.token_ids.tolist()


def test_training_texts_and_duplicates_are_not_selected(directory):
    texts = {"x": ["ab", "ba", "aab", "abb"] * 5, "y": ["mn", "nm", "mmn", "mnn"] * 5}
    model = GuidedGpt2(directory, max_length=6, epochs=10, learning_rate=0.01, min_p=0.0)
    create_context(texts).fit(model)
    model.candidates, model.guidance, model.repetition_penalty = 1, 0.0, 0.0
    request = Request("x", 10, temperature=1.5)
    assert set(model.generate(request)) & set(texts["x"])
    model.candidates = 30
    samples = model.generate(request)
    assert not set(samples) & {"", *texts["x"]}
    assert len(set(samples)) > 8


@pytest.mark.parametrize("text", ["ab, cd", "Ab cd!"])
def test_samples_use_only_case_and_punctuation_of_corpus(directory, text):
    context = create_context({"x": [text], "y": [text[::-1]]})
    model = context.fit(GuidedGpt2(directory, steps=1, max_length=10, top_k=0, min_p=0.0))
    characters = set("".join(model.generate(Request("x", 60))))
    assert {c for c in characters if not c.isalnum()} == {c for c in text if not c.isalnum()}
    assert any(map(str.isupper, characters)) == any(map(str.isupper, text))


@pytest.mark.parametrize("label_count", [1, 150])
def test_any_label_count_is_supported(directory, label_count):
    context = create_context({str(i): [f"a {i}", f"b {i}"] for i in range(label_count)})
    model = context.fit(GuidedGpt2(directory, max_length=8, epochs=1, min_steps=1))
    assert all(model.generate(Request("0", 3)))


def test_small_corpus_gets_smaller_batches(directory):
    context = create_context({label: [*map(str, range(12))] for label in "xy"})
    progress = []
    context.progress = lambda done, **metrics: progress.append(done)
    context.fit(GuidedGpt2(directory, max_length=4, epochs=2, min_steps=12))
    assert 10 <= len(progress) <= 14
