"""Protocol through which the harness controls a framework, such as torch, without importing it."""

from dataclasses import dataclass
from typing import Literal, Protocol

Device = Literal["auto", "cpu", "cuda"]
Precision = Literal["auto", "float32", "bfloat16"]


@dataclass(frozen=True)
class Placement:
    """Resolved device and floating-point precision of a model.

    Attributes:
        device: `cpu` or `cuda`.
        precision: `float32` or `bfloat16`.
        gpus: Number of visible GPUs. A trial uses one of them.
    """

    device: str = "cpu"
    precision: str = "float32"
    gpus: int = 0


class Framework(Protocol):
    """Framework adapter, used for every model that imports the module it is registered under."""

    def place(self, device: str) -> Placement:
        """Resolve a requested device.

        Args:
            device: `auto`, `cpu` or `cuda`.

        Returns:
            The device, with the fastest precision that it supports.

        Raises:
            UsageError: If `device` is not available.
        """

    def prepare(self, placement: Placement, threads: int) -> None:
        """Initialize the framework, before the model is imported and before timing starts.

        Args:
            placement: Device and precision of the trial.
            threads: Maximum number of CPU threads.
        """

    def seed(self, seed: int) -> None:
        """Seed all of the framework's random number generators.

        Args:
            seed: Seed of the trial.
        """

    def synchronize(self, placement: Placement) -> None:
        """Block until all queued operations have finished.

        Args:
            placement: Device to wait for.
        """

    def accelerator(self, placement: Placement) -> str | None:
        """Identify the GPU in use.

        Args:
            placement: Device of the trial.

        Returns:
            The name of the GPU, or None on the CPU.
        """

    def peak_memory_mb(self, placement: Placement) -> float | None:
        """Measure the peak GPU memory use of this process.

        Args:
            placement: Device of the trial.

        Returns:
            The peak in MiB, or None on the CPU.
        """
