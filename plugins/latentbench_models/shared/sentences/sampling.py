"""Autoregressive sampling from the LSTM, from the start token or from a prefix."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from latentbench_models.shared.cuda_graphs import get_active_indices
from latentbench_models.shared.sentences.data import END, PAD, START
from latentbench_models.shared.sentences.lstm import (
    BLOCK_SIZE,
    LstmDecoder,
    LstmState,
    expand_to_steps,
)
from latentbench_models.shared.torch_framework import cast_for_autocast

_CPU_LOGITS_PER_CHUNK, _GPU_LOGITS_PER_CHUNK = 2**20, 2**26
_MAX_EXPONENT = 80  # Base 2. The limit of float32 is 126.


class SampledBatch(NamedTuple):
    """Sequences, their label embeddings and, if recorded, the state at each position."""

    token_ids: Tensor
    label_embeddings: Tensor
    states: LstmState | None = None


@contextmanager
def fork_rng(seed: int, device: str) -> Iterator[None]:
    """Seed the RNG and disable gradients within the block, then restore the RNG state."""
    gpus = [torch.cuda.current_device()] if device == "cuda" else []
    with torch.random.fork_rng(gpus), torch.no_grad():
        torch.manual_seed(seed)
        yield


@torch.no_grad()
def sample_sequences(
    lstm: LstmDecoder, label_embeddings: Tensor, max_length: int, temperature: float = 1.0
) -> SampledBatch:
    """Sample one sequence of at most `max_length` tokens for each label embedding."""
    token_ids = label_embeddings.new_zeros(len(label_embeddings), max_length + 1, dtype=torch.long)
    hidden, cell = lstm.bias.new_zeros(2, *token_ids.shape, lstm.rnn.hidden_size)
    positions, zeros = torch.zeros_like(token_ids[:, 0]), torch.zeros_like(hidden[:, 0])
    batch = SampledBatch(token_ids, label_embeddings, (hidden, cell))
    complete_sequences(lstm, batch, positions, (zeros, zeros), temperature)
    return batch


@torch.no_grad()
def complete_sequences(
    lstm: LstmDecoder, batch: SampledBatch, positions: Tensor, state: LstmState, temperature: float
) -> None:
    """Sample the rest of each sequence of `batch` in place, starting at its position.

    `state` is the LSTM state before the input of the token at `positions - 1`. If `batch` has
    `states`, the state at each position is stored in them. A finished sequence is dropped from the
    batch on a CPU. On a GPU it stays and emits PAD, so that shapes are static.
    """
    token_ids, label_embeddings, history = batch
    indices, last = torch.arange(len(token_ids), device=token_ids.device), token_ids.shape[1] - 1
    tokens = torch.where(positions > 0, token_ids[indices, positions - 1], START)
    step_embeddings = expand_to_steps(label_embeddings, token_ids.shape[1])
    sample_tokens = _TokenSampler(lstm, temperature)
    for _ in range(last):
        is_unfinished = (tokens != END) & (tokens != PAD) & (positions < last)
        active = get_active_indices(is_unfinished)
        indices, positions = indices[active], positions[active]
        embeddings, is_unfinished = step_embeddings[indices, positions], is_unfinished[active]
        if not len(indices):
            break
        state = lstm.step(tokens[active], embeddings, (state[0][active], state[1][active]))
        token_ids[indices, positions] = tokens = sample_tokens(state[0]).where(is_unfinished, PAD)
        if history:
            history[0][indices, positions], history[1][indices, positions] = state
        positions = positions + is_unfinished
    token_ids[:, last].masked_fill_(token_ids[:, last - 1] > END, END)


def sample_categorical(weights: Tensor, block_sums: Tensor | None = None) -> Tensor:
    """Sample a column index for each row of `weights`: first a block, then an index within it.

    This takes two short draws, whereas `torch.multinomial` generates a random number per element.
    The column count must be a multiple of BLOCK_SIZE. `block_sums` is computed if it is not given.
    """
    blocks = weights.view(len(weights), -1, BLOCK_SIZE)
    block_indices = _sample_indices(blocks.sum(dim=2) if block_sums is None else block_sums)
    selected = blocks[torch.arange(len(blocks), device=blocks.device), block_indices]
    return block_indices * BLOCK_SIZE + _sample_indices(selected)


def _sample_indices(weights: Tensor) -> Tensor:
    """Sample a column index for each row, and never one of weight 0.

    A GPU uses the exponential race, because rounding in a parallel cumulative sum can make it
    increase at a weight of 0. A CPU inverts the CDF at a quantile in (0, 1].
    """
    if not weights.is_cpu:
        return (weights / torch.empty_like(weights).exponential_()).argmax(dim=1)
    cumulative = weights.cumsum(dim=1)
    total = cumulative[:, -1:]
    return torch.searchsorted(cumulative, total * (1 - torch.rand_like(total)))[:, 0]


class _TokenSampler:
    """Samples next tokens from hidden states, with base-2 logits in chunks that fit the cache."""

    def __init__(self, lstm: LstmDecoder, temperature: float) -> None:
        self._projection, self._scale = lstm.projection, math.log2(math.e) / temperature
        self._weight = cast_for_autocast(lstm.embedding.weight)
        bias = lstm.bias * self._scale + lstm.logit_mask * max(1, self._scale)
        self._bias = cast_for_autocast(bias)

    def __call__(self, hidden: Tensor) -> Tensor:
        logit_count = _CPU_LOGITS_PER_CHUNK if hidden.is_cpu else _GPU_LOGITS_PER_CHUNK
        projected = self._projection(hidden) * self._scale
        chunks = projected.split(max(1, logit_count // len(self._bias)))
        return torch.cat([self._sample_chunk(chunk) for chunk in chunks])

    def _sample_chunk(self, projected: Tensor) -> Tensor:
        """On a CPU, subtract the maximum logit only near overflow: it doubles the softmax time."""
        logits = functional.linear(projected, self._weight, self._bias)
        if logits.is_cpu:
            weights = logits.to(torch.float32, copy=True).exp2_()
            block_sums = weights.view(len(weights), -1, BLOCK_SIZE).sum(dim=2)
            if block_sums.sum(dim=1).log2().abs().max() < _MAX_EXPONENT:
                return sample_categorical(weights, block_sums)
        return sample_categorical(logits.float().sub_(logits.amax(1, keepdim=True)).exp2_())
