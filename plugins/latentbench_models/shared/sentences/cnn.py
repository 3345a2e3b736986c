"""The sentence CNN of the discriminators and the guide classifiers (Kim 2014)."""

from collections.abc import Sequence
from itertools import batched

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from latentbench import Vectors, tokenize
from latentbench_models.shared.sentences.data import PAD, UNKNOWN, TokenVocabulary
from latentbench_models.shared.torch_framework import cast_for_autocast

_CPU_TOKENS_PER_CHUNK, _GPU_TOKENS_PER_CHUNK = 2**12, 2**17
_SUM_SCALE = 1 / 3  # Gives sum pooling about the magnitude of max pooling.
_MAX_ENCODED_TOKENS, _ENCODING_BATCH_SIZE = 512, 256


class TextCnn(nn.Module):
    """Convolutions of several widths, with max or sum pooling. The output ignores padding.

    In training, `dropout` applies to the features, and half of it to the input tokens.
    """

    vocabulary_mask: Tensor
    """Tokens outside this mask are replaced by UNKNOWN."""

    def __init__(
        self,
        token_count: int,
        embedding_dim: int,
        widths: Sequence[int],
        filter_count: int,
        dropout: float,
        sum_pooling: bool = False,
    ) -> None:
        super().__init__()
        self.embedding = nn.Embedding(token_count, embedding_dim, padding_idx=PAD)
        self.embedding.weight.data *= 0.1
        self.filters = nn.ModuleList(nn.Linear(w * embedding_dim, filter_count) for w in widths)
        self.max_width, self.dropout, self.sum_pooling = max(widths), dropout, sum_pooling
        self.output_dim = len(widths) * filter_count
        self.register_buffer("vocabulary_mask", torch.ones(token_count, dtype=torch.bool))

    def forward(self, token_ids: Tensor) -> Tensor:
        """Return the pooled features. Each convolution is one matrix product on flat windows."""
        is_token = (token_ids != PAD)[:, :, None]
        token_ids = token_ids.where(self.vocabulary_mask[token_ids], UNKNOWN)
        if self.training:
            is_dropped = torch.rand(token_ids.shape, device=token_ids.device) < self.dropout / 2
            token_ids = token_ids.masked_fill(is_dropped & (token_ids != PAD), UNKNOWN)
        padded = functional.pad(token_ids, (0, self.max_width - 1), value=PAD)
        windows = padded.unfold(1, self.max_width, 1)
        # Repeat the first window at padding positions: a duplicate cannot change the maximum.
        windows = torch.where(is_token, windows, windows[:, :1])
        inputs = cast_for_autocast(self.embedding(windows)).flatten(2)
        feature_maps = (layer(inputs[:, :, : layer.in_features]) for layer in self.filters)
        if self.sum_pooling:
            pooled = [(f.relu() * is_token).sum(dim=1) * _SUM_SCALE for f in feature_maps]
        else:
            pooled = [f.amax(dim=1).relu() for f in feature_maps]
        return functional.dropout(torch.cat(pooled, dim=1).float(), self.dropout, self.training)

    @torch.no_grad()
    def extract_features(self, token_ids: Tensor) -> Tensor:
        """Return the pooled features without dropout or gradients, computed in chunks."""
        was_training = self.training
        self.eval()
        token_count = _CPU_TOKENS_PER_CHUNK if token_ids.is_cpu else _GPU_TOKENS_PER_CHUNK
        chunks = token_ids.split(max(1, token_count // token_ids.shape[1]))
        features = torch.cat([self(chunk) for chunk in chunks])
        self.train(was_training)
        return features

    def encode_texts(self, texts: Sequence[str], vocabulary: TokenVocabulary) -> Vectors:
        """Return the pooled features of `texts`. Batches are sorted by length to reduce padding."""
        tokens = [tokenize(text, vocabulary.language)[:_MAX_ENCODED_TOKENS] for text in texts]
        order = sorted(range(len(texts)), key=lambda index: len(tokens[index]))
        vectors = np.empty((len(texts), self.output_dim), np.float32)
        for batch in map(list, batched(order, _ENCODING_BATCH_SIZE, strict=False)):
            ids = vocabulary.to_token_ids([tokens[i] for i in batch], len(tokens[batch[-1]]))
            features = self.extract_features(ids.to(self.vocabulary_mask.device))
            vectors[batch] = features.cpu().numpy()
        return vectors
