from contextlib import nullcontext

import pytest
import torch
from scipy.stats import chisquare

from latentbench_models.sentigan import Sentigan
from latentbench_models.shared import cuda_graphs
from latentbench_models.shared.sentences import sampling
from latentbench_models.shared.sentences.adversarial import (
    compute_advantages,
    estimate_prefix_values,
)
from latentbench_models.shared.sentences.cnn import TextCnn
from latentbench_models.shared.sentences.data import END, PAD
from latentbench_models.shared.sentences.lstm import (
    ConditionalLanguageModel,
    LstmDecoder,
    gather_log_probabilities,
)
from latentbench_models.shared.sentences.sampling import (
    SampledBatch,
    sample_categorical,
    sample_sequences,
)

MAX_LENGTH = 4


def configure_static_shapes(monkeypatch):
    """Compute on padding positions too, as on a GPU."""
    monkeypatch.setattr(cuda_graphs, "can_skip_padding", lambda _: False)
    monkeypatch.setattr(
        "latentbench_models.shared.sentences.lstm.can_skip_padding", lambda _: False
    )


@pytest.fixture(params=["skip_padding", "keep_padding"])
def padding_mode(request, monkeypatch):
    if request.param == "keep_padding":
        configure_static_shapes(monkeypatch)


@pytest.fixture
def lstm():
    """Return an LSTM over three tokens, with large weights so that the prefix matters."""
    torch.manual_seed(0)
    lstm = LstmDecoder(END + 4, embedding_dim=6, hidden_dim=8, label_dim=2, dropout=0.5)
    lstm.eval().requires_grad_(False)
    for weight in lstm.parameters():
        weight.normal_(0, 0.7)
    return lstm


def predict_next_token(lstm, prefix, embedding):
    """Return the next-token distribution, computed from the whole prefix by `nn.LSTM`."""
    return lstm(torch.tensor([[*prefix, END]]), embedding[None])[-1].exp()


def list_completions(lstm, prefix, embedding):
    """Return every sequence that starts with `prefix`, with its probability."""
    if END in prefix or len(prefix) == MAX_LENGTH:
        return [([*prefix, END] if END not in prefix else prefix, 1.0)]
    probabilities = predict_next_token(lstm, prefix, embedding)
    return [
        (sentence, probabilities[token].item() * p)
        for token in range(END, END + 4)
        for sentence, p in list_completions(lstm, [*prefix, token], embedding)
    ]


def compute_reward(token_ids):
    """Return a reward that depends on every token and on its position."""
    return torch.sin((token_ids * torch.arange(1, token_ids.shape[1] + 1)).sum(dim=1) / 7)


def test_sample_categorical_matches_distribution():
    torch.manual_seed(0)
    probabilities = torch.rand(192) ** 2 * (torch.arange(192) % 5 > 0) + 0.0
    probabilities[64:128] = 0
    probabilities = (probabilities + 0.05 * (probabilities > 0)).double()
    probabilities /= probabilities.sum()
    counts = sample_categorical(probabilities.float().repeat(50_000, 1)).bincount(minlength=192)
    support = probabilities > 0
    assert counts[~support].sum() == 0
    assert chisquare(counts[support], probabilities[support] * 50_000).pvalue > 0.001


def test_sequence_frequencies_match_lstm_probabilities(lstm, padding_mode):
    embedding = torch.tensor([1.0, -1.0])
    token_ids = sample_sequences(lstm, embedding.repeat(20_000, 1), MAX_LENGTH).token_ids
    total_count = 0
    for sentence, probability in list_completions(lstm, [], embedding):
        padded = torch.tensor(sentence + [PAD] * (MAX_LENGTH + 1 - len(sentence)))
        total_count += (count := (token_ids == padded).all(dim=1).sum().item())
        assert count / 20_000 == pytest.approx(probability, abs=0.012)
    assert total_count == 20_000, "sampled a special token, or a token after END"


def test_low_temperature_sharpens_distribution(lstm):
    embedding = torch.zeros(2)
    first_ids = sample_sequences(
        lstm, embedding.repeat(20_000, 1), MAX_LENGTH, temperature=0.5
    ).token_ids[:, 0]
    expected = predict_next_token(lstm, [], embedding) ** 2
    frequencies = first_ids.bincount(minlength=len(expected)) / 20_000
    assert frequencies.tolist() == pytest.approx((expected / expected.sum()).tolist(), abs=0.012)


def test_prefix_values_match_exact_expectation(lstm, padding_mode):
    embeddings = torch.randn(8, 2)
    batch = sample_sequences(lstm, embeddings, MAX_LENGTH)
    values = estimate_prefix_values(lstm, batch, compute_reward, rollout_count=4000)
    assert len({int((sequence != PAD).sum()) for sequence in batch.token_ids}) > 1
    for sequence, embedding, estimates in zip(
        batch.token_ids.tolist(), embeddings, values, strict=True
    ):
        expected = [
            sum(
                p * compute_reward(torch.tensor([s])).item()
                for s, p in list_completions(lstm, sequence[: n + 1], embedding)
            )
            if token != PAD
            else 0
            for n, token in enumerate(sequence)
        ]
        assert estimates.tolist() == pytest.approx(expected, abs=0.05)
        assert estimates[sequence.index(END)].item() == pytest.approx(
            expected[sequence.index(END)], abs=1e-6
        )


def test_chunked_sampling_preserves_sequence_order(lstm, monkeypatch):
    monkeypatch.setattr(sampling, "_CPU_LOGITS_PER_CHUNK", 3 * 64)
    embeddings = torch.randn(10, 2)
    token_ids = sample_sequences(lstm, embeddings, MAX_LENGTH, temperature=1e-4).token_ids
    greedy_ids = lstm(token_ids, embeddings).argmax(dim=1)
    is_sampled = (torch.arange(MAX_LENGTH + 1) < MAX_LENGTH).expand_as(token_ids)[token_ids != PAD]
    assert torch.equal(greedy_ids[is_sampled], token_ids[token_ids != PAD][is_sampled])
    assert (
        gather_log_probabilities(lstm(token_ids, embeddings), token_ids)[token_ids == PAD] == 0
    ).all()


def test_policy_gradient_ignores_padding(lstm, monkeypatch):
    token_ids = torch.tensor([[5, 6, END, PAD], [4, END, PAD, PAD]])
    embeddings, advantages = torch.randn(2, 2, requires_grad=True), torch.randn(2, 4)
    model = Sentigan(kl_weight=1.0)
    model.reference_generator = ConditionalLanguageModel(torch.nn.Embedding(2, 2), lstm)
    model.autocast = nullcontext
    batch = SampledBatch(token_ids, embeddings, states=None)

    def compute_gradient():
        loss = model.compute_policy_loss(lstm, batch, torch.tensor([0, 1]), advantages)
        return torch.autograd.grad(loss, embeddings)

    expected = compute_gradient()
    configure_static_shapes(monkeypatch)
    torch.testing.assert_close(compute_gradient(), expected)


def test_advantage_is_change_in_prefix_value():
    token_ids = torch.tensor([[5, 6, END], [5, END, PAD], [6, END, PAD]])
    values = torch.tensor([[1.0, 4, 2], [3, 7, 0], [9, 9, 0]])
    assert compute_advantages(values, token_ids, torch.tensor([0, 0, 1])).tolist() == [
        [-2, 3, -2],
        [2, 4, 0],
        [7, 0, 0],
    ]


@pytest.mark.parametrize("sum_pooling", [False, True])
def test_extract_features_disables_dropout_and_ignores_padding(sum_pooling):
    cnn = TextCnn(10, 4, (1, 3), 5, dropout=0.9, sum_pooling=sum_pooling).train()
    short, padded = torch.tensor([[5, 6, END]]), torch.tensor([[5, 6, END, PAD, PAD]])
    torch.testing.assert_close(cnn.extract_features(short), cnn.extract_features(padded))
    assert cnn.training
