"""The label-conditioned LSTM language model of all from-scratch sentence generators."""

import math
from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn import functional

from latentbench_models.shared.cuda_graphs import can_skip_padding, get_active_indices
from latentbench_models.shared.sentences.data import END, NO_LABEL, PAD, START

BLOCK_SIZE = 64
"""The output layer is padded to a multiple of this size, for `sample_categorical`."""

type LstmState = tuple[Tensor, Tensor]
"""The hidden state and the cell state."""


class LstmDecoder(nn.Module):
    """A one-layer LSTM with tied embeddings. The label embedding is part of every step's input."""

    logit_mask: Tensor
    """A large negative bias for the IDs that must not be sampled."""

    def __init__(
        self, token_count: int, embedding_dim: int, hidden_dim: int, label_dim: int, dropout: float
    ) -> None:
        super().__init__()
        ids = torch.arange(math.ceil(token_count / BLOCK_SIZE) * BLOCK_SIZE)
        self.embedding = nn.Embedding(len(ids), embedding_dim)
        nn.init.normal_(self.embedding.weight, std=0.1)
        self.rnn = nn.LSTM(embedding_dim + label_dim, hidden_dim, batch_first=True)
        self.projection = nn.Linear(hidden_dim, embedding_dim)
        self.bias = nn.Parameter(torch.zeros(len(ids)))
        self.dropout = nn.Dropout(dropout)
        self.register_buffer("logit_mask", -1e4 * ((ids < END) | (ids >= token_count)))

    def forward(self, token_ids: Tensor, label_embeddings: Tensor) -> Tensor:
        """Return next-token log-probabilities at `get_active_indices(token_ids != PAD)`."""
        if can_skip_padding(token_ids):
            token_ids = token_ids[:, : int((token_ids != PAD).sum(dim=1).max())]
        input_ids = functional.pad(token_ids[:, :-1], (1, 0), value=START)
        embeddings = self.dropout(self.embedding(input_ids))
        with torch.autocast(token_ids.device.type, enabled=False):
            condition = expand_to_steps(label_embeddings.float(), token_ids.shape[1])
            hidden, _ = self.rnn(torch.cat([embeddings, condition], dim=2))
        hidden = hidden.flatten(0, 1)[get_active_indices(token_ids != PAD)]
        projected = self.projection(self.dropout(hidden))
        logits = functional.linear(projected, self.embedding.weight, self.bias + self.logit_mask)
        return logits.log_softmax(1, dtype=torch.float32)

    def step(self, input_ids: Tensor, label_embeddings: Tensor, state: LstmState) -> LstmState:
        """Advance `state` by one token. Equivalent to one step of `forward` without dropout."""
        input_weight, hidden_weight, input_bias, hidden_bias = self.rnn.all_weights[0]
        inputs = torch.cat([self.embedding(input_ids), label_embeddings], dim=1)
        gates = functional.linear(inputs, input_weight, input_bias)
        gates += functional.linear(state[0], hidden_weight, hidden_bias)
        input_gate, forget_gate, cell_gate, output_gate = gates.float().chunk(4, dim=1)
        cell = forget_gate.sigmoid() * state[1] + input_gate.sigmoid() * cell_gate.tanh()
        return output_gate.sigmoid() * cell.tanh(), cell


class ConditionalLanguageModel(nn.Module):
    """An LSTM decoder, and a `label_encoder` that maps label indices to its label embeddings."""

    def __init__(self, label_encoder: nn.Module, lstm: LstmDecoder) -> None:
        super().__init__()
        self.label_encoder, self.lstm = label_encoder, lstm

    def copy_model(self) -> ConditionalLanguageModel:
        copy = deepcopy(self)
        copy.lstm.rnn.flatten_parameters()  # cuDNN requires contiguous weights.
        return copy

    def embed_labels(self, labels: Tensor) -> Tensor:
        """Return the embedding of each label index, and zeros for NO_LABEL.

        The shape is (label, dim), or (label, step, dim) if the embedding varies by time step.
        """
        embeddings: Tensor = self.label_encoder(labels.clamp(min=0)).float()
        return embeddings * (labels != NO_LABEL).view(-1, *[1] * (embeddings.dim() - 1))

    def forward(self, token_ids: Tensor, labels: Tensor) -> Tensor:
        """Return the log-probability of each token, and 0 for PAD and UNKNOWN."""
        return gather_log_probabilities(self.lstm(token_ids, self.embed_labels(labels)), token_ids)


def expand_to_steps(label_embeddings: Tensor, step_count: int) -> Tensor:
    """Return a view of the output of `embed_labels` with the shape (label, step_count, dim)."""
    if label_embeddings.dim() == 2:
        return label_embeddings[:, None].expand(-1, step_count, -1)
    return label_embeddings[:, :step_count]


def gather_log_probabilities(log_probabilities: Tensor, token_ids: Tensor) -> Tensor:
    """Select each token's entry from the output of `LstmDecoder`; 0 for PAD and UNKNOWN."""
    targets = token_ids.flatten()[get_active_indices(token_ids != PAD)]
    selected = log_probabilities.gather(1, targets[:, None])[:, 0]
    return scatter_to_padded(selected, token_ids) * (token_ids >= END)


def scatter_to_padded(values: Tensor, token_ids: Tensor) -> Tensor:
    """Scatter one value per output position of `LstmDecoder` to `token_ids.shape`; 0 for PAD."""
    padded = values.new_zeros(token_ids.numel())
    padded[get_active_indices(token_ids != PAD)] = values
    return padded.view_as(token_ids) * (token_ids != PAD)
