import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from latentbench import Context, TrainingData, Vectors, parameter
from latentbench_models.shared.serialization import load_state, save_state


@dataclass
class Random:
    """A random vector for each text: the chance baseline, with its sampling noise."""

    dimensions: int = parameter(50, "Number of dimensions of the output vectors.", ge=1)

    def fit(self, data: TrainingData, context: Context) -> None:
        self._seed = context.seed

    def encode(self, texts: Sequence[str]) -> Vectors:
        """Derive each vector from a hash of the seed and the text, independently of the batch."""
        keys = (f"{self._seed}:{text}".encode(errors="surrogatepass") for text in texts)
        digests = b"".join(hashlib.shake_128(key).digest(2 * self.dimensions) for key in keys)
        return np.frombuffer(digests, "<i2").reshape(-1, self.dimensions) / np.float32(2**15)

    def save(self, folder: Path) -> None:
        save_state(folder, {}, seed=self._seed)

    def load(self, folder: Path, context: Context) -> None:
        self._seed = load_state(folder)[1]["seed"]
