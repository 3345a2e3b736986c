from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from model2vec import StaticModel
from safetensors import SafetensorError

from latentbench import Context, TrainingData, Vectors, parameter
from latentbench_models.shared.pretrained import hub


@dataclass
class Model2Vec:
    """The mean of pretrained static token embeddings. It needs no neural network at run time.

    It does not train on the dataset, and does not truncate texts.
    """

    model: str = parameter("minishlab/potion-base-8M", "A directory, or a Hub name[@revision].")

    pretrained = True
    deterministic = True

    def revision(self) -> str:
        return hub.get_revision(self.model)

    def prepare_resources(self, language: str) -> None:
        hub.fetch_model(self.model)

    def fit(self, data: TrainingData, context: Context) -> None:
        self.load(hub.fetch_model(self.model), context)

    def encode(self, texts: Sequence[str]) -> Vectors:
        return np.asarray(self._encoder.encode(texts), np.float32)

    def save(self, folder: Path) -> None:
        self._encoder.save_pretrained(folder)

    def load(self, folder: Path, context: Context) -> None:
        with hub.wrap_load_errors(self.model):
            try:
                self._encoder = StaticModel.from_pretrained(folder, max_length=None)
            except SafetensorError as error:
                raise ValueError(f"it is not a Model2Vec model: {error}") from None
        self._encoder.encode([""])  # builds the native tokenizer, which is lazy
