"""`hybrid` and `fine-tuned`, on a tiny transformer."""

from itertools import product

import numpy as np
import pytest
import torch
from fake_gpu import GPU, FakeGpuMode
from sklearn.preprocessing import normalize

from latentbench import TextPair, TrainingData, UsageError

pytest.importorskip("sentence_transformers")

from latentbench_models.fine_tuned import FineTuned
from latentbench_models.hybrid import Hybrid
from latentbench_models.sentence_transformer import SentenceTransformer

COLORS, ANIMALS = ["red", "green", "blue"], ["cat", "dog", "bird"]
TEXTS = [f"{color} {animal} {animal}" for color, animal in product(COLORS, ANIMALS)]
LABELS = [text.split()[0] for text in TEXTS]
IS_SAME_COLOR = np.equal.outer(LABELS, LABELS)
SCORED_PAIRS = [TextPair(a, b, float(a[:3] == b[:3])) for a, b in product(TEXTS, TEXTS) if a < b]
RELEVANT_PAIRS = [pair for pair in SCORED_PAIRS if pair.score]
DATA_BY_TASK = {
    data.task: data
    for data in [
        TrainingData(TEXTS, LABELS),
        TrainingData(TEXTS, LABELS, label_sets=[[x, "all"] for x in LABELS], task="multi-label"),
        TrainingData(TEXTS, pairs=SCORED_PAIRS, task="pair-similarity"),
        TrainingData(TEXTS, pairs=RELEVANT_PAIRS, task="query-retrieval"),
    ]
}


def compute_color_precision(model):
    vectors = normalize(model.encode(TEXTS))
    neighbors = np.argsort(-vectors @ vectors.T)[:, 1:3]
    return np.take_along_axis(IS_SAME_COLOR, neighbors, axis=1).mean()


@pytest.mark.parametrize("task", DATA_BY_TASK)
def test_fine_tuned_learns_the_targets(polarity, tiny_bert, task):
    frozen = SentenceTransformer(tiny_bert)
    model = FineTuned(tiny_bert, epochs=200, steps=200, learning_rate=0.02)
    for encoder in (frozen, model):
        encoder.fit(DATA_BY_TASK[task], polarity)
    assert compute_color_precision(frozen) < 0.5
    assert compute_color_precision(model) == 1


def test_fine_tuned_rejects_data_without_targets(polarity, tiny_bert):
    with pytest.raises(UsageError, match="labels or pairs"):
        FineTuned(tiny_bert).fit(TrainingData(TEXTS, task="query-retrieval"), polarity)


def test_fine_tuned_notes_unused_examples(polarity, tiny_bert):
    FineTuned(tiny_bert, steps=1, batch_size=4).fit(DATA_BY_TASK["single-label"], polarity)
    assert polarity.notes == ["Trained on about 4 of 9 examples. steps=3 uses all of them."]


@pytest.mark.parametrize("task", DATA_BY_TASK)
@pytest.mark.parametrize("cls", [Hybrid, FineTuned])
def test_loaded_model_gives_the_same_vectors(polarity, tiny_bert, tmp_path, cls, task):
    fitted, loaded = (cls(tiny_bert, query_prompt="query ", **cls.brief) for _ in range(2))
    fitted.fit(DATA_BY_TASK[task], polarity)
    (directory := tmp_path / "saved").mkdir()
    fitted.save(directory)
    loaded.load(directory, polarity)
    texts = [*TEXTS, "the film", ""]
    for method in ("encode_queries", "encode_documents", "encode"):
        expected = getattr(loaded, method)(texts)
        np.testing.assert_allclose(getattr(fitted, method)(texts), expected, atol=1e-5)
    assert not np.allclose(loaded.encode_queries(texts), expected, atol=1e-3)


def test_hybrid_encodes_each_training_text_once(polarity, tiny_bert, monkeypatch):
    encode, inputs = SentenceTransformer._encode_texts, []

    def record_inputs(self, texts, role):
        inputs.extend(texts)
        return encode(self, texts, role)

    monkeypatch.setattr(SentenceTransformer, "_encode_texts", record_inputs)
    model = Hybrid(tiny_bert, steps=2, pool=5)
    model.fit(TrainingData(TEXTS), polarity)
    model.encode(TEXTS)
    assert sorted(inputs) == sorted(TEXTS)


def test_hybrid_adaptation_merges_neighboring_texts(polarity, tiny_bert):
    rng, topics = np.random.default_rng(0), np.arange(400) % 4
    texts = [" ".join(f"{'wxyz'[t] * 2}{i}" for i in rng.integers(30, size=4)) for t in topics]

    def compute_topic_margin(adapted_weight):
        model = Hybrid(tiny_bert, steps=30, adapted_weight=adapted_weight)
        model.fit(TrainingData(texts), polarity)
        cosines, is_same = (vectors := model.encode(texts)) @ vectors.T, topics[:, None] == topics
        return cosines[is_same].mean() - cosines[~is_same].mean()

    assert compute_topic_margin(1.0) > compute_topic_margin(0.0) + 0.05


@pytest.mark.parametrize("task", DATA_BY_TASK)
@pytest.mark.parametrize("cls", [Hybrid, FineTuned])
def test_model_keeps_its_tensors_on_the_device(polarity, tiny_bert, monkeypatch, cls, task):
    """The library is replaced, because it converts the fake device to a real one."""

    class Encoder(torch.nn.Module):
        prompts, default_prompt_name, max_seq_length, tokenizer = (), None, None, None

        def preprocess(self, texts, prompt, **options):
            return {"input": torch.tensor([[len(text), 1.0] for text in texts]), "modality": "text"}

        def forward(self, features, **options):
            return {"sentence_embedding": self.layer(features["input"])}

        def encode(self, texts, **options):
            return self.layer(self.preprocess(texts, "")["input"].to(GPU)).detach()

    def load_encoder(self, directory, name, context):
        self._encoder, self._context = Encoder(), context
        self._encoder.layer, self._encoder.prompts = torch.nn.Linear(2, 4, device=GPU), {}

    monkeypatch.setattr(SentenceTransformer, "_load_encoder", load_encoder)
    polarity.device = GPU
    with FakeGpuMode():
        model = cls(tiny_bert, **cls.brief)
        model.fit(DATA_BY_TASK[task], polarity)
        assert np.isfinite(model.encode(["red cat", ""])).all()
