"""The TensorFlow framework adapter."""

import os
from contextlib import suppress

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")  # read at import time

import keras
import tensorflow as tf

from latentbench import Placement, UsageError


class TensorFlowFramework:
    """Device selection, seeding and memory statistics for any model that uses TensorFlow."""

    def place(self, device: str) -> Placement:
        if device != "cpu" and (gpus := tf.config.list_physical_devices("GPU")):
            return Placement("cuda", "float32", len(gpus))
        if device == "cuda":
            raise UsageError(f"--device cuda: TensorFlow {tf.__version__} finds no CUDA device.")
        return Placement("cpu", "float32")

    def prepare(self, placement: Placement, threads: int) -> None:
        # TensorFlow runs every operation on the first visible GPU, so models set no device.
        gpus = tf.config.list_physical_devices("GPU")[:1] if placement.device == "cuda" else []
        # These settings are frozen if the model's module has already run an operation.
        with suppress(RuntimeError):
            tf.config.set_visible_devices(gpus, "GPU")
            for gpu in gpus:
                tf.config.experimental.set_memory_growth(gpu, True)  # the default takes all memory
            tf.config.threading.set_intra_op_parallelism_threads(threads)
            tf.config.threading.set_inter_op_parallelism_threads(threads)
        tf.config.experimental.enable_op_determinism()
        # Trigger TensorFlow's lazy imports and device initialization before the fit is timed.
        tf.function(tf.matmul)(tf.ones((2, 2)), tf.ones((2, 2)))

    def seed(self, seed: int) -> None:
        keras.utils.set_random_seed(seed)

    def synchronize(self, placement: Placement) -> None:
        if placement.device == "cuda":
            tf.test.experimental.sync_devices()

    def accelerator(self, placement: Placement) -> str | None:
        if placement.device != "cuda":
            return None
        [gpu] = tf.config.get_visible_devices("GPU")
        return str(tf.config.experimental.get_device_details(gpu).get("device_name", gpu.name))

    def peak_memory_mb(self, placement: Placement) -> float | None:
        if placement.device != "cuda":
            return None
        return float(tf.config.experimental.get_memory_info("GPU:0")["peak"]) / 2**20
