"""The encoder, generator, input noise and energy function of the document models."""

from itertools import pairwise
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional

_MASK_OFFSET_COUNT = 2**22


class BagOfWordsEncoder(nn.Module):
    """Dense layers from a bag of words to a latent vector, followed by a linear head."""

    def __init__(self, sizes: list[int], activation: nn.Module, output_size: int) -> None:
        super().__init__()
        self.input_layer = nn.Linear(sizes[0], sizes[1])
        layers = (layer for pair in pairwise(sizes[1:]) for layer in (nn.Linear(*pair), activation))
        self.hidden_layers = nn.Sequential(activation, *layers)
        self.head = nn.Linear(sizes[-1], output_size)

    def forward(self, bags: Tensor) -> tuple[Tensor, Tensor]:
        """Return the head's output and the latent vectors."""
        latents = self.hidden_layers(self.input_layer(bags))
        return self.head(latents), latents

    @torch.no_grad()
    def embed_bags(self, bags: sparse.csr_array) -> np.ndarray:
        """Return the latent vectors of the binarized `bags`, without making them dense."""
        weight = self.input_layer.weight.T.contiguous()
        indices = torch.as_tensor(bags.indices, dtype=torch.long, device=weight.device)
        offsets = torch.as_tensor(bags.indptr[:-1], dtype=torch.long, device=weight.device)
        sums = functional.embedding_bag(indices, weight, offsets, mode="sum")
        return np.asarray(self.hidden_layers(sums + self.input_layer.bias).cpu())


class BagOfWordsGenerator(nn.Module):
    """Batch-normalized layers from Gaussian noise to a probability for each stem."""

    def __init__(self, sizes: list[int], stem_count: int) -> None:
        super().__init__()
        self.noise_size, self.hidden_layers = sizes[0], nn.Sequential()
        for input_size, hidden_size in pairwise(sizes):
            batch_norm = nn.BatchNorm1d(hidden_size, track_running_stats=False)
            self.hidden_layers.extend([nn.Linear(input_size, hidden_size), batch_norm, nn.ReLU()])
        self.head = nn.Linear(sizes[-1], stem_count)

    def forward(self, batch_size: int) -> Tensor:
        noise = torch.randn(batch_size, self.noise_size, device=self.head.weight.device)
        return torch.sigmoid(self.head(self.hidden_layers(noise)))


class NoiseMaskSampler:
    """A sampler of masks whose elements are 0 with probability `noise`, and 1 otherwise."""

    def __init__(self, noise: float) -> None:
        self._noise, self._buffer = noise, torch.empty(0)

    def sample_mask(self, bags: Tensor) -> Tensor:
        """Return a mask with the shape, dtype and device of `bags`."""
        size = bags.numel()
        if not bags.is_cpu:
            return self._draw_bernoulli(size, bags).view_as(bags)
        # The CPU's RNG is slow, so slice one precomputed buffer at a random offset.
        if len(self._buffer) != _MASK_OFFSET_COUNT + size:
            self._buffer = self._draw_bernoulli(_MASK_OFFSET_COUNT + size, bags)
        offset = int(torch.randint(_MASK_OFFSET_COUNT, ()))
        return self._buffer.narrow(0, offset, size).view_as(bags)

    def _draw_bernoulli(self, size: int, bags: Tensor) -> Tensor:
        return (torch.rand(size, device=bags.device) >= self._noise).to(bags.dtype)


def compute_energy(network: nn.Module, bags: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
    """Return the mean squared norm of the reconstruction error, and the latent vectors."""
    reconstruction, latents = network(bags if mask is None else bags * mask)
    return _MeanSquaredNorm.apply(reconstruction - bags), latents


class _MeanSquaredNorm(torch.autograd.Function):
    """The mean squared norm of the rows. The backward is one pass, where autograd needs five."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor) -> Tensor:
        ctx.save_for_backward(rows)
        return torch.linalg.vector_norm(rows, dtype=torch.float32).square() / len(rows)  # type: ignore[no-any-return]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        rows: Tensor = ctx.saved_tensors[0]
        return rows * (gradient * (2 / len(rows)))
