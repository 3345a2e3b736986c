"""The framework adapter for models that import Keras, but not its backend."""

import keras

from latentbench import Framework, Placement, UsageError


class KerasFramework:
    """Delegates to the adapter of the backend that the model or the shell selected."""

    def __init__(self) -> None:
        self._backend = _create_backend_adapter()

    def place(self, device: str) -> Placement:
        if self._backend:
            return self._backend.place(device)
        if device == "cuda":
            backend = keras.backend.backend()
            raise UsageError(f"--device cuda: the Keras backend {backend!r} has no GPU adapter.")
        return Placement()

    def prepare(self, placement: Placement, threads: int) -> None:
        if self._backend:
            self._backend.prepare(placement, threads)

    def seed(self, seed: int) -> None:
        keras.utils.set_random_seed(seed)

    def synchronize(self, placement: Placement) -> None:
        if self._backend:
            self._backend.synchronize(placement)

    def accelerator(self, placement: Placement) -> str | None:
        return self._backend.accelerator(placement) if self._backend else None

    def peak_memory_mb(self, placement: Placement) -> float | None:
        return self._backend.peak_memory_mb(placement) if self._backend else None


def _create_backend_adapter() -> Framework | None:
    if keras.backend.backend() == "torch":
        from latentbench_models.shared.torch_framework import TorchFramework

        return TorchFramework()
    if keras.backend.backend() == "tensorflow":
        from latentbench_models.shared.tensorflow_framework import TensorFlowFramework

        return TensorFlowFramework()
    return None
