from statistics import fmean
from unittest.mock import Mock

import pytest
import torch

from latentbench import Request, Row
from latentbench_models.guided_lm import GuidedLm
from latentbench_models.shared.sentences.data import END

KEYWORDS = {"a": "apple", "b": "bean", "c": "cherry"}


def make_small_model(**overrides):
    sizes = {"embedding": 16, "hidden": 16, "code": 4, "vocabulary": 60, "max_length": 8}
    return GuidedLm(**sizes | GuidedLm.brief | overrides)


@pytest.fixture
def keyword_context(polarity):
    """Return a context where one keyword determines the label; a brief LSTM fit cannot learn it."""
    labels = [*KEYWORDS] * 60
    prefixes = (" ".join(text.split()[:4]) for text in polarity.texts)
    pairs = zip(prefixes, labels, strict=False)
    polarity.set_train_split([Row(f"{prefix} {KEYWORDS[label]}", label) for prefix, label in pairs])
    return polarity


def compute_keyword_fraction(samples, label):
    return fmean(KEYWORDS[label] in sample.split() for sample in samples)


def test_guides_select_samples_of_requested_label(keyword_context):
    model = keyword_context.fit(make_small_model(candidates=32, guide_steps=60))
    for label in KEYWORDS:
        request = Request(label, 50)
        assert compute_keyword_fraction(model.generate_unfiltered(request), label) < 0.4
        assert compute_keyword_fraction(model.generate(request), label) > 0.9


def test_selection_is_independent_of_validation_judge(keyword_context):
    expected = keyword_context.fit(make_small_model()).generate(Request("a", 30))
    keyword_context.validate_samples = lambda samples: {"copy_rate": 0.0}
    assert keyword_context.fit(make_small_model()).generate(Request("a", 30)) == expected


def test_discriminator_scores_real_sentences_higher(keyword_context):
    model = keyword_context.fit(make_small_model(critic_steps=15, critic_samples=200))
    with torch.no_grad():
        real_logits = model.discriminator(model.training_set.token_ids)
        fake_logits = model.discriminator(model.sample_token_ids(0, 200, 1.0))
    assert real_logits.quantile(0.2) > fake_logits.quantile(0.8)


@pytest.mark.parametrize("count", [1, 1001])
def test_generate_samples_fixed_candidate_count(keyword_context, count):
    model = keyword_context.fit(make_small_model(candidates=3))
    model.sample_token_ids = Mock(wraps=model.sample_token_ids)
    assert len(model.generate(Request("b", count))) == count
    assert sum(call.args[1] for call in model.sample_token_ids.call_args_list) == 3 * count


def test_empty_candidate_ranks_last(keyword_context):
    model = keyword_context.fit(make_small_model())
    token_ids = model.token_vocabulary.to_token_ids([[], ["apple"]], 8)
    with torch.no_grad():
        assert model.select_best(token_ids, torch.tensor([9.0, -9.0]))[0, 0] != END
