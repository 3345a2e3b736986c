"""The torch framework adapter, and helpers for autocast and state dicts."""

import ctypes
import os
import platform
from collections.abc import Mapping
from typing import Any

import torch
from numpy.typing import NDArray

from latentbench import Context, Placement, UsageError

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # see mallopt(3)

PRELOADED_MODULES = ["torch._dynamo", "pyarrow.compute", "pandas"]
"""What the first optimizer step and `BagOfWords` import. A fork server imports it only once."""


class TorchFramework:
    """Device selection, seeding and memory statistics for any model that uses torch."""

    _warm_up_allocation_count = 0

    def place(self, device: str) -> Placement:
        if device != "cpu" and torch.cuda.is_available():
            return Placement("cuda", "float32", torch.cuda.device_count())
        if device == "cuda":
            raise UsageError(f"--device cuda: torch {torch.__version__} finds no CUDA device.")
        # Without native instructions, bfloat16 is slower than float32.
        has_bfloat16 = torch.cpu.get_capabilities().get("avx512_bf16")
        return Placement("cpu", "bfloat16" if has_bfloat16 else "float32")

    def prepare(self, placement: Placement, threads: int) -> None:
        torch.set_num_threads(threads)
        torch.set_flush_denormal(True)  # Adam's moments decay into denormals, which are slow
        torch.backends.cudnn.allow_tf32 = False  # TF32 has a shorter mantissa than float32
        # Sentence batches have many shapes, and caching a kernel for each takes about 1 GB.
        for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
            os.environ.setdefault(cache, "64")
        _raise_malloc_thresholds()
        if placement.device == "cuda":
            _select_deterministic_kernels()
        # Trigger torch's lazy imports and device initialization before the fit is timed.
        weight = torch.ones(2, 2, device=placement.device, requires_grad=True)
        (weight @ weight).sum().backward()
        torch.optim.Adam([weight]).step()
        self._warm_up_allocation_count = _count_cuda_allocations()

    def seed(self, seed: int) -> None:
        torch.manual_seed(seed)

    def synchronize(self, placement: Placement) -> None:
        if placement.device == "cuda":
            torch.cuda.synchronize()

    def accelerator(self, placement: Placement) -> str | None:
        return torch.cuda.get_device_name() if self._has_used_gpu() else None

    def peak_memory_mb(self, placement: Placement) -> float | None:
        return torch.cuda.max_memory_allocated() / 2**20 if self._has_used_gpu() else None

    def _has_used_gpu(self) -> bool:
        """Return whether the model allocated GPU memory. It may have ignored `context.device`."""
        return _count_cuda_allocations() > self._warm_up_allocation_count


def _count_cuda_allocations() -> int:
    statistics = torch.cuda.memory_stats() if torch.cuda.is_initialized() else {}
    return int(statistics.get("allocation.all.allocated", 0))


def _select_deterministic_kernels() -> None:
    """Select deterministic CUDA kernels. An operation that has none logs a warning and runs."""
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True, warn_only=True)
    torch.backends.cudnn.benchmark = False
    # Filling adds a kernel to every `torch.empty`, and changes no result of a correct model.
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]


def _raise_malloc_thresholds() -> None:
    """Stop glibc from releasing pages after every step, which causes repeated page faults."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, 512 * 2**20)
        mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)


def autocast(context: Context) -> torch.autocast:
    """Return an autocast context for `context.precision`. Weights stay in float32."""
    return torch.autocast(context.device, torch.bfloat16, context.precision == "bfloat16")


def cast_for_autocast(tensor: torch.Tensor) -> torch.Tensor:
    """Cast `tensor` to bfloat16 if autocast is enabled, to avoid one cast per matrix product."""
    return tensor.bfloat16() if torch.is_autocast_enabled(tensor.device.type) else tensor


def get_weights(network: torch.nn.Module) -> dict[str, NDArray[Any]]:
    """Return the state dict of `network` as NumPy arrays."""
    return {name: weight.cpu().numpy() for name, weight in network.state_dict().items()}


def set_weights(network: torch.nn.Module, weights: Mapping[str, NDArray[Any]]) -> None:
    """Load the output of `get_weights` into `network`."""
    network.load_state_dict({name: torch.tensor(weight) for name, weight in weights.items()})
