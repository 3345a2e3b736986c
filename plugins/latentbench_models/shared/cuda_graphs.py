"""CUDA graph capture, for models whose step time is dominated by kernel launch overhead."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

_WARM_UP_CALLS = 2


def capture_cuda_graph[T](step: Callable[..., T], device: str) -> Callable[..., T]:
    """Wrap `step` so that on CUDA it is captured once and then replayed as a graph.

    A replay runs no Python: every varying input must be a tensor argument of fixed shape, and
    `step` must not synchronize with the device. Each call overwrites the previous result.
    """
    return _CudaGraphStep(step) if device == "cuda" else step


def get_active_indices(mask: Tensor) -> Tensor | slice:
    """Return an index into the flattened `mask` that includes all of its true elements.

    On a CPU it selects only those. On a GPU it selects every element, because a data-dependent
    shape would force a device synchronization.
    """
    return mask.flatten().nonzero()[:, 0] if can_skip_padding(mask) else slice(None)


def can_skip_padding(tensor: Tensor) -> bool:
    """Return whether the device of `tensor` allows data-dependent shapes."""
    return tensor.is_cpu


@contextmanager
def _select_default_kernels() -> Iterator[None]:
    """Suspend deterministic algorithms, which may synchronize, and so cannot be captured."""
    is_enabled = torch.are_deterministic_algorithms_enabled()
    is_warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
    torch.use_deterministic_algorithms(False)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(is_enabled, warn_only=is_warn_only)


class _CudaGraphStep[T]:
    def __init__(self, step: Callable[..., T]) -> None:
        self._step, self._call_count = step, 0
        self._graph, self._stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()

    def __call__(self, *arguments: Tensor) -> T:
        self._call_count += 1
        if self._call_count <= _WARM_UP_CALLS:
            return self._run_warm_up(*arguments)
        if self._call_count == _WARM_UP_CALLS + 1:
            self._static_inputs = [torch.empty_like(argument) for argument in arguments]
            with _select_default_kernels(), torch.cuda.graph(self._graph, stream=self._stream):
                self._result = self._step(*self._static_inputs)
        for static_input, argument in zip(self._static_inputs, arguments, strict=True):
            static_input.copy_(argument)
        self._graph.replay()
        return self._result

    def _run_warm_up(self, *arguments: Tensor) -> T:
        """Run one eager step, so that optimizers and libraries allocate state before capture."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with _select_default_kernels(), torch.cuda.stream(self._stream):
            result = self._step(*arguments)
        torch.cuda.current_stream().wait_stream(self._stream)
        return result
