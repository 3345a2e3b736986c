"""Batching, losses, optimization and checkpoint selection for the torch training loops."""

import math
from collections.abc import Iterable, Iterator
from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim import Adam, Optimizer


def iter_batch_indices(example_count: int, batch_size: int, device: str) -> Iterator[Tensor]:
    """Yield full batches of indices indefinitely, reshuffling for each epoch."""
    queue = torch.empty(0, dtype=torch.long, device=device)
    while True:
        while len(queue) < batch_size:
            queue = torch.cat([queue, torch.randperm(example_count, device=device)])
        yield queue[:batch_size]
        queue = queue[batch_size:]


def is_checkpoint(step: int, step_count: int, checkpoint_count: int) -> bool:
    """Return whether the 1-based `step` is an evenly spaced checkpoint. The last always is."""
    return step * checkpoint_count // step_count > (step - 1) * checkpoint_count // step_count


class BestCheckpoint:
    """A copy of the weights with which a network reached its highest score."""

    def __init__(self, network: nn.Module) -> None:
        self._network, self.score = network, -math.inf
        self._weights = deepcopy(network.state_dict())

    def update(self, score: float) -> None:
        """Copy the current weights if `score` exceeds the best score so far."""
        if score > self.score:
            self.score, self._weights = score, deepcopy(self._network.state_dict())

    def restore(self) -> None:
        """Load the best weights into the network."""
        self._network.load_state_dict(self._weights)


def create_adam(weights: Iterable[Tensor], learning_rate: float, beta1: float = 0.9) -> Optimizer:
    """Create a fused Adam optimizer that a CUDA graph can capture."""
    tensors = list(weights)
    return Adam(tensors, learning_rate, (beta1, 0.999), fused=True, capturable=tensors[0].is_cuda)


def apply_gradients(optimizer: Optimizer, loss: Tensor, max_norm: float | None = None) -> None:
    """Backpropagate `loss` to the weights of `optimizer` only, clip to `max_norm`, and step."""
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]
    optimizer.zero_grad()
    loss.backward(inputs=weights)
    if max_norm:
        nn.utils.clip_grad_norm_(weights, max_norm)
    optimizer.step()


def compute_logistic_loss(real_logits: Tensor, fake_logits: Tensor) -> Tensor:
    """Return the binary cross-entropy of a discriminator whose positive class is real text."""
    return functional.softplus(-real_logits).mean() + functional.softplus(fake_logits).mean()
