"""Perplexity under a pretrained language model."""

import math

import pytest
import torch
from golden import check_metric_golden

from latentbench import Corpus, Row, Sampled, detokenize, tokenize
from latentbench_models.lm_perplexity import LmPerplexity, normalize_spelling
from latentbench_models.shared.pretrained.scoring import load_network

TEXTS = ["It isn't a good film, but it's fun.", "The story (as told here) moves slowly!", "Dull."]


def compute_scores(texts, **parameters):
    sampled = Sampled({"x": texts}, Corpus([], [Row(text, "x") for text in TEXTS]))
    return {n: s.value for n, s in LmPerplexity(**parameters).score_samples(sampled).items()}


def test_batched_perplexity_equals_library_loss_of_each_text():
    tokenizer, network = load_network("AutoModelForCausalLM", LmPerplexity().model)
    loss, token_count = 0, 0
    for text in TEXTS:
        ids = tokenizer.encode(text.lower(), add_special_tokens=False)
        inputs = torch.tensor([[tokenizer.bos_token_id, *ids]])
        loss += network(inputs, labels=inputs).loss.item() * len(ids)
        token_count += len(ids)
    assert compute_scores(TEXTS)["lm_perplexity"] == pytest.approx(
        math.exp(loss / token_count), 1e-3
    )


@pytest.mark.parametrize("text", [*TEXTS, 'He said "no" to $5... Don’t ask'])
def test_raw_and_tokenized_text_have_same_spelling(text):
    assert normalize_spelling(detokenize(tokenize(text))) == normalize_spelling(text)


def test_reversed_and_blank_texts_have_higher_perplexity_than_real_text():
    for texts in ([" ".join(reversed(tokenize(text))) for text in TEXTS], [""]):
        scores = compute_scores(texts)
        assert scores["lm_perplexity"] > 2 * scores["real_lm_perplexity"]


def test_scores_match_version():
    check_metric_golden("lm-perplexity", LmPerplexity(max_texts=4))
