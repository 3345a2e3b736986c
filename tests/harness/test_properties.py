"""Property-based tests of metrics, tokenization, option parsing and trial IDs."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nltk.translate.bleu_score import SmoothingFunction, sentence_bleu

from latentbench import Encoded, LabelledVectors, UsageError, detokenize, tokenize
from latentbench.execution.model_inspection import inspect_model
from latentbench.metrics.bleu import BleuReferences, NgramCounts
from latentbench.metrics.diversity import compute_diversity
from latentbench.metrics.retrieval import Retrieval
from latentbench.planning.config import PluginConfig
from latentbench.planning.datasets import DatasetLoader
from latentbench.planning.trials import create_trial
from latentbench.registry.spec_parser import parse_spec

deterministic = settings(max_examples=100, derandomize=True, deadline=None, database=None)
labelled_vectors = st.lists(
    st.tuples(st.tuples(*[st.integers(-2, 2)] * 3), st.sampled_from("abc")), min_size=1, max_size=12
)
token_lists = st.lists(st.sampled_from("abcd"), min_size=1, max_size=8)


def score_retrieval(train, test, scale=1.0):
    splits = (
        LabelledVectors(np.array([v for v, _ in split]) * scale, [label for _, label in split])
        for split in (train, test)
    )
    scores = Retrieval((0.1, 0.5, 1.0)).score_vectors(Encoded(*splits))
    return {name: score.value for name, score in scores.items()}


@deterministic
@given(
    labelled_vectors,
    labelled_vectors,
    st.randoms(use_true_random=False),
    st.sampled_from([1e-6, -3.0, 1e6]),
)
def test_retrieval_is_bounded_and_invariant_to_order_and_scale(train, test, rng, scale):
    scores = score_retrieval(train, test)
    assert all(0 <= value <= 1 + 1e-9 for value in scores.values())
    assert scores["recall@0.1"] <= scores["recall@0.5"] + 1e-9
    shuffled = (rng.sample(split, len(split)) for split in (train, test))
    assert score_retrieval(*shuffled, scale) == pytest.approx(scores)


@deterministic
@given(st.lists(token_lists, min_size=2, max_size=6))
def test_self_bleu_matches_nltk_leave_one_out(texts):
    ngram_counts = [NgramCounts(" ".join(text)) for text in texts]
    scores = BleuReferences(ngram_counts).compute_bleu(ngram_counts[0], leave_one_out=True)
    for n, value in scores.items():
        expected = sentence_bleu(texts[1:], texts[0], [1 / n] * n, SmoothingFunction().method1)
        assert value == pytest.approx(expected)


@deterministic
@given(st.lists(token_lists.map(" ".join), min_size=2, max_size=6))
def test_diversity_is_bounded_and_zero_for_duplicated_texts(texts):
    assert 0 <= compute_diversity({"a": texts}) <= 1
    assert compute_diversity({"a": texts * 2}) == 0


@deterministic
@given(st.text("ab é中。,.-!\n"))
def test_tokenize_and_detokenize_preserve_characters(text):
    assert "".join(tokenize(detokenize(tokenize(text)))) == "".join(text.split())


@deterministic
@given(st.dictionaries(st.text("abc_", min_size=1), st.text("ab ,=[]'é"), max_size=4))
def test_parse_spec_round_trips_quoted_options(options):
    option_string = ",".join(f'{key}="{value}"' for key, value in options.items())
    assert parse_spec(f"name[{option_string}]") == ("name", options)


@deterministic
@given(st.text("a ,=[]'\"", max_size=14))
def test_parse_spec_parses_or_raises_usage_error(text):
    with suppress(UsageError):
        name, options = parse_spec(text)
        assert name in text
        assert all(key in text for key in options)


@pytest.fixture(scope="module")
def compute_id():
    model = inspect_model(PluginConfig.from_spec("random"))
    dataset = DatasetLoader.from_config(PluginConfig.from_spec("polarity-short")).load()
    (template, *_) = model.parameters

    def compute_trial_id(values, seed, name="a name"):
        parameters = [replace(template, name=key, value=value) for key, value in values]
        configured_model = replace(model, parameters=parameters)
        return create_trial(name, configured_model, dataset, [], seed).config.id

    return compute_trial_id


parameter_values = st.one_of(
    st.none(), st.integers(0, 2), st.sampled_from(["0", "1", "None", 0.5, [0], []])
)
trial_configs = st.tuples(
    st.dictionaries(st.sampled_from("ab"), parameter_values), st.integers(0, 1)
)


@deterministic
@given(trial_configs, trial_configs)
def test_trial_id_depends_only_on_parameters_and_seed(compute_id, config, other_config):
    trial_id = compute_id(config[0].items(), config[1])
    assert trial_id == compute_id(reversed(config[0].items()), config[1], "another name")
    assert (trial_id == compute_id(other_config[0].items(), other_config[1])) == (
        config == other_config
    )
