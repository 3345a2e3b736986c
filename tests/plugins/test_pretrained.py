import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from latentbench import Corpus, Request, Row, Sampled, UsageError

pytest.importorskip("sentence_transformers")

from golden import check_metric_golden
from huggingface_hub import constants

from latentbench_models.gpt2 import Gpt2
from latentbench_models.sentence_transformer import SentenceTransformer
from latentbench_models.shared.pretrained import scoring
from latentbench_models.shared.pretrained.hub import fetch_model, get_revision
from latentbench_models.transformer_judge import TransformerJudge

POSITIVE_TEXT, NEGATIVE_TEXT = "a wonderful , moving film .", "a dull , stupid mess ."


def score_samples(judge, **samples):
    return judge.score_samples(Sampled(samples, Corpus([])))


@pytest.fixture
def set_offline(monkeypatch):
    return lambda: monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)


def test_fetch_model_uses_resolved_revision_online_and_offline(set_offline):
    name = SentenceTransformer().model
    commit = SentenceTransformer().revision()
    assert fetch_model(name).name == commit
    set_offline()
    assert get_revision(name) == get_revision(f"{name}@{commit}") == commit
    assert fetch_model(name) == fetch_model(f"{name}@{commit}")
    assert (fetch_model(name) / "model.safetensors").is_file()


@pytest.mark.parametrize("cls", [SentenceTransformer, Gpt2, TransformerJudge])
@pytest.mark.parametrize("name", ["nobody/nothing", "./no/such/directory"])
def test_unknown_model_name_raises_usage_error(set_offline, cls, name):
    set_offline()
    with pytest.raises(UsageError, match=f"Hub name, got '{name}'"):
        cls(model=name).revision()


@pytest.mark.parametrize("cls", [SentenceTransformer, Gpt2])
def test_empty_model_directory_raises_usage_error(polarity, tmp_path, cls):
    with pytest.raises(UsageError, match="Cannot load model"):
        polarity.fit(cls(model=str(tmp_path)))


def test_custom_model_code_is_not_executed(polarity, tmp_path):
    auto_map = {"AutoConfig": "custom.Config", "AutoModelForCausalLM": "custom.Model"}
    (tmp_path / "config.json").write_text(
        json.dumps({"model_type": "custom", "auto_map": auto_map})
    )
    (tmp_path / "custom.py").write_text("raise SystemExit('model code was executed')")
    with pytest.raises(UsageError, match="custom code"):
        polarity.fit(Gpt2(model=str(tmp_path)))


def test_sentence_transformer_encodes_saves_and_loads(polarity, tmp_path):
    texts = ["The film was superb.", "An excellent movie.", "Tax returns are due.", "", "a " * 999]
    fitted = polarity.fit(SentenceTransformer())
    vectors = fitted.encode(texts)
    assert vectors.shape == (5, 384)
    assert vectors[0] @ vectors[1] > vectors[0] @ vectors[2] + 0.4
    fitted.save(tmp_path)
    loaded = SentenceTransformer()
    loaded.load(tmp_path, polarity)
    np.testing.assert_array_equal(loaded.encode(texts), vectors)

    from_directory = polarity.fit(SentenceTransformer(str(tmp_path), prompt="An ", max_length=5))
    np.testing.assert_allclose(
        from_directory.encode(["excellent movie, and more"]),
        fitted.encode(["An excellent movie"]),
        atol=1e-5,
    )


def test_gpt2_learns_labels_saves_and_loads(polarity, tmp_path):
    texts_by_label = {"x": "The sea is calm", "y": "Seven red apples"}
    polarity.set_train_split([Row(text, label) for label, text in texts_by_label.items()] * 2)
    fitted = polarity.fit(Gpt2(epochs=10, max_length=6, learning_rate=0.0005))
    for label, text in texts_by_label.items():
        assert fitted.generate(Request(label, 10, temperature=0.5)).count(text) >= 8
    fitted.save(tmp_path)
    loaded = Gpt2(max_length=6)
    loaded.load(tmp_path, polarity)
    request = Request("x", 10, temperature=3.0)
    assert loaded.generate(request) == fitted.generate(request)
    assert fitted.generate(request) != fitted.generate(Request("x", 10, temperature=3.0, seed=1))
    loaded.top_k = 1
    assert set(loaded.generate(request)) == {texts_by_label["x"]}
    loaded.top_k = 0
    assert loaded.generate(Request("y", 10, temperature=0.5)).count(texts_by_label["y"]) >= 8


def test_gpt2_notes_unused_and_truncated_texts(polarity):
    polarity.fit(Gpt2(steps=1, batch_tokens=32, max_length=4))
    assert "of the 200 training texts" in polarity.notes[0]
    assert "Generates at most 4 tokens" in polarity.notes[1]


def test_judge_weights_labels_equally_and_scores_empty_samples_zero():
    judge = TransformerJudge()
    scores = score_samples(
        judge,
        Positive=[POSITIVE_TEXT, POSITIVE_TEXT, NEGATIVE_TEXT, "", " !"],
        negative=[NEGATIVE_TEXT * 200],
    )
    assert scores["transformer_conformance[Positive]"].items == [1, 1, 0, 0, 0]
    overall = scores["transformer_conformance"]
    assert overall.value == pytest.approx((2 / 5 + 1) / 2)
    assert not overall.paired
    assert judge.model in overall.note
    assert judge.revision()[:12] in overall.note


def test_judge_maps_labels_and_rejects_unknown_ones():
    judge = TransformerJudge(labels=("0=negative", "POS = Positive"))
    assert (
        score_samples(judge, **{"0": [NEGATIVE_TEXT], "pos": [POSITIVE_TEXT]})[
            "transformer_conformance"
        ].value
        == 1
    )
    with pytest.raises(UsageError, match=r"no label 'sport'\. Its labels: NEGATIVE, POSITIVE"):
        score_samples(judge, sport=[POSITIVE_TEXT])
    with pytest.raises(ValueError, match="DATASET=JUDGE, got 'pos'"):
        TransformerJudge(labels=("pos",))


def test_judge_rejects_model_without_classifier_weights():
    with pytest.raises(UsageError, match="no weights for classifier"):
        score_samples(TransformerJudge(SentenceTransformer().model), LABEL_0=[POSITIVE_TEXT])


def test_judge_is_thread_safe():
    def score_items(count):
        scores = score_samples(
            TransformerJudge(), positive=[POSITIVE_TEXT] * count + [NEGATIVE_TEXT]
        )
        return scores["transformer_conformance"].items

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(score_items, range(8))) == [[1] * n + [0] for n in range(8)]


def test_judge_names_missing_extra(monkeypatch):
    monkeypatch.setattr(scoring, "find_spec", lambda name: None)
    with pytest.raises(UsageError, match=r"transformer-judge requires the extra `pretrained`"):
        score_samples(TransformerJudge(), positive=[POSITIVE_TEXT])


def test_judge_import_does_not_import_torch():
    code = "import sys, latentbench_models.transformer_judge; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_judge_scores_match_its_version():
    check_metric_golden("transformer-judge", TransformerJudge())
