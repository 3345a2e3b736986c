"""Checkpoint validation, prompts, similarity, truncation and model selection."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from latentbench import TrainingData, UsageError

pytest.importorskip("sentence_transformers")

import httpx2
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError
from tiny_bert import MAX_TOKENS

from latentbench_models.sentence_transformer import (
    ENGLISH_MODEL,
    MULTILINGUAL_MODEL,
    SentenceTransformer,
)
from latentbench_models.shared.pretrained import hub


def convert_weights(directory, convert):
    path = Path(directory, "model.safetensors")
    save_file(convert({k: v.clone() for k, v in load_file(path).items()}), path)


@pytest.mark.parametrize(
    ("convert", "message"),
    [
        (lambda weights: {f"wrapper.{k}": v for k, v in weights.items()}, "lacks 21 of"),
        (lambda weights: {k: v for k, v in weights.items() if "key.w" not in k}, "lacks 1 of"),
        (lambda weights: weights | {"embeddings.LayerNorm.bias": torch.ones(3)}, "Cannot load"),
    ],
)
def test_checkpoint_with_other_weights_is_rejected(polarity, tiny_bert, convert, message):
    convert_weights(tiny_bert, convert)
    with pytest.raises(UsageError, match=message) as error:
        polarity.fit(SentenceTransformer(tiny_bert))
    assert tiny_bert not in str(error.value)


def test_checkpoint_without_unused_pooler_is_accepted(polarity, tiny_bert):
    expected = polarity.fit(SentenceTransformer(tiny_bert)).encode(["red cat"])
    convert_weights(tiny_bert, lambda w: {k: v for k, v in w.items() if "pooler" not in k})
    actual = polarity.fit(SentenceTransformer(tiny_bert)).encode(["red cat"])
    np.testing.assert_array_equal(actual, expected)


def test_revision_of_a_directory_follows_its_weights(tiny_bert):
    revision = SentenceTransformer(tiny_bert).revision()
    assert SentenceTransformer(tiny_bert).revision() == revision
    convert_weights(tiny_bert, lambda weights: {k: v + 1 for k, v in weights.items()})
    assert SentenceTransformer(tiny_bert).revision() != revision


def test_directory_without_tokenizer_is_rejected(polarity, tiny_bert):
    for path in Path(tiny_bert).glob("tokenizer*"):
        path.unlink()
    with pytest.raises(UsageError, match="tokenizer"):
        polarity.fit(SentenceTransformer(tiny_bert))


def test_pickled_weights_error_gives_working_conversion(polarity, tiny_bert, monkeypatch):
    expected = polarity.fit(SentenceTransformer(tiny_bert)).encode(["red cat"])
    monkeypatch.chdir(tiny_bert)
    torch.save(load_file("model.safetensors"), "pytorch_model.bin")
    Path("model.safetensors").unlink()
    with pytest.raises(UsageError, match=r"pytorch_model\.bin is not read") as error:
        polarity.fit(SentenceTransformer(tiny_bert))
    exec(re.search(r'python -c "(.*)"', str(error.value))[1], {})
    actual = polarity.fit(SentenceTransformer(tiny_bert)).encode(["red cat"])
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    ("function", "error_class"),
    [("resolve_revision", RepositoryNotFoundError), ("snapshot_download", GatedRepoError)],
)
def test_private_or_gated_model_error_says_to_log_in(monkeypatch, function, error_class):
    def raise_error(*args, **kwargs):
        request = httpx2.Request("GET", "http://127.0.0.1")
        raise error_class("401", response=httpx2.Response(401, request=request))

    monkeypatch.setattr(hub, function, raise_error)
    with pytest.raises(UsageError, match="log in with `hf auth login`"):
        hub.fetch_model(f"owner/model@{'0' * 40}")


def test_configured_prompts_and_similarity_apply_unless_overridden(polarity, tiny_bert, tmp_path):
    plain = polarity.fit(SentenceTransformer(tiny_bert))
    assert plain.similarity == "cosine"
    plain.save(directory := tmp_path / "configured")
    path = directory / "config_sentence_transformers.json"
    settings = {"prompts": {"query": "query ", "passage": "passage "}, "similarity_fn_name": "dot"}
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))

    def assert_inputs(model, expected):
        methods = model.encode, model.encode_queries, model.encode_documents
        actual = np.vstack([method(["cat"]) for method in methods])
        np.testing.assert_allclose(actual, plain.encode(expected), atol=1e-5)

    configured = polarity.fit(SentenceTransformer(str(directory)))
    assert_inputs(configured, ["cat", "query cat", "passage cat"])
    assert configured.similarity == "dot"
    options = {"prompt": "red ", "document_prompt": "blue ", "similarity_function": "euclidean"}
    overridden = polarity.fit(SentenceTransformer(str(directory), **options))
    assert_inputs(overridden, ["red cat", "red cat", "blue cat"])
    assert overridden.similarity == "euclidean"


def test_note_counts_only_texts_above_the_token_limit(polarity, tiny_bert):
    at_limit = "cat " * (MAX_TOKENS - 2)
    SentenceTransformer(tiny_bert).fit(TrainingData(["cat", at_limit]), polarity)
    assert polarity.notes == []
    data = TrainingData(["cat", at_limit, at_limit + "cat"], validation_texts=[at_limit * 9])
    SentenceTransformer(tiny_bert).fit(data, polarity)
    assert polarity.notes == ["Truncated 2 of 4 training and validation texts (50%) to 32 tokens."]


@pytest.mark.parametrize(
    ("language", "expected"),
    [("english", ENGLISH_MODEL), ("german", MULTILINGUAL_MODEL), ("none", MULTILINGUAL_MODEL)],
)
def test_auto_selects_model_by_language(polarity, tiny_bert, monkeypatch, language, expected):
    monkeypatch.setattr(hub, "fetch_model", {expected: Path(tiny_bert)}.__getitem__)
    monkeypatch.setattr(hub, "get_revision", lambda name: f"<{name}>")
    model = SentenceTransformer("auto")
    assert model.revision() == f"<{ENGLISH_MODEL}>+<{MULTILINGUAL_MODEL}>"
    model.prepare_resources(language)
    model.fit(TrainingData(["cat"], language=language), polarity)
    assert model.resolved_model == expected
    assert expected in polarity.notes[0]
