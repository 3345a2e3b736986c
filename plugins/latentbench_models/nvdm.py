import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

os.environ["KERAS_BACKEND"] = "tensorflow"

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops
from scipy import sparse

from latentbench import Context, TrainingData, Vectors, parameter
from latentbench_models.shared.bag_of_words import BagOfWords, StopWords
from latentbench_models.shared.serialization import load_state, save_state

_ROWS_PER_BLOCK = 512


@dataclass
class Nvdm:
    """Neural variational document model (Miao, Yu and Blunsom 2016), in Keras on TensorFlow.

    A variational autoencoder of word counts. A text's vector is the mean of its posterior.
    """

    dimensions: int = parameter(50, "Number of dimensions of the output vectors.", ge=1)
    vocabulary: int = parameter(4000, "Maximum number of stems, by document frequency.", ge=1)
    stop_words: StopWords = parameter("drop", "Whether to drop or keep stop words.")
    hidden: int = parameter(128, "Size of the encoder's hidden layer.", ge=1)
    kl_weight: float = parameter(0.3, "Weight of the KL divergence in the loss.", ge=0)
    steps: int = parameter(2000, "Number of optimizer steps.", ge=1)
    batch_size: int = parameter(64, "Number of texts per step.", ge=1)
    learning_rate: float = parameter(0.002, "Learning rate of Adam.", gt=0)
    checkpoints: int = parameter(10, "Number of validations; the best weights are restored.", ge=1)

    brief: ClassVar = {"steps": 50, "checkpoints": 2}

    def fit(self, data: TrainingData, context: Context) -> None:
        self._vectorizer = BagOfWords(self.vocabulary, self.stop_words, data.language)
        train = self._vectorizer.fit_transform(data.texts)
        validation = self._vectorizer.transform(data.validation_texts)
        self._encoder = self._build_encoder()
        network = _Autoencoder(self._encoder, train.log1p().sum(axis=0), self.kl_weight)
        network.compile(keras.optimizers.Adam(self.learning_rate), jit_compile=False)

        rng = np.random.default_rng(context.seed)
        best_score, best_weights = -math.inf, self._encoder.get_weights()
        for steps in np.array_split(range(1, self.steps + 1), min(self.checkpoints, self.steps)):
            # Every batch has the same shape, so the training step is traced once.
            batches = (train[rng.integers(train.shape[0], size=self.batch_size)] for _ in steps)
            losses = [network.train_on_batch(_to_log_counts(batch)) for batch in batches]
            score = context.validate_vectors(*map(self._encode_counts, (train, validation)))
            if score > best_score:
                best_score, best_weights = score, self._encoder.get_weights()
            context.progress(int(steps[-1]) / self.steps, validation=score, loss=np.mean(losses))
        self._encoder.set_weights(best_weights)

    def encode(self, texts: Sequence[str]) -> Vectors:
        return self._encode_counts(self._vectorizer.transform(texts))

    def save(self, folder: Path) -> None:
        weights = {str(index): weight for index, weight in enumerate(self._encoder.get_weights())}
        save_state(folder, weights, bag_of_words=self._vectorizer.to_metadata())

    def load(self, folder: Path, context: Context) -> None:
        weights, metadata = load_state(folder)
        self._vectorizer = BagOfWords.from_metadata(metadata["bag_of_words"])
        self._encoder = self._build_encoder()
        self._encoder.set_weights([weights[str(index)] for index in range(len(weights))])

    def _build_encoder(self) -> keras.Model:
        """Build the network from log counts to the posterior's mean and log-variance."""
        inputs = keras.Input([len(self._vectorizer.columns)])
        hidden = layers.Dense(self.hidden, "relu")(inputs)
        mean = layers.Dense(self.dimensions)(hidden)
        log_variance = layers.Dense(self.dimensions, kernel_initializer="zeros")(hidden)
        return keras.Model(inputs, [mean, log_variance])

    def _encode_counts(self, counts: sparse.csr_array) -> Vectors:
        means = np.empty((counts.shape[0], self.dimensions), np.float32)
        for start in range(0, len(means), _ROWS_PER_BLOCK):
            block = slice(start, start + _ROWS_PER_BLOCK)
            means[block], _ = self._encoder(tf.constant(_to_log_counts(counts[block])))
        return means


class _Autoencoder(keras.Model):  # type: ignore[misc]
    """A VAE whose loss is the negative ELBO, estimated from one sample of each posterior."""

    def __init__(self, encoder: keras.Model, totals: np.ndarray, kl_weight: float) -> None:
        super().__init__(name="nvdm")
        self._encoder, self._kl_weight = encoder, kl_weight
        # Initialize the bias to log stem frequencies, so the latent vector need not encode them.
        self._decoder = layers.Dense(len(totals), bias_initializer=lambda *_, **__: np.log(totals))
        self._seeds = keras.random.SeedGenerator()

    def call(self, bags: tf.Tensor) -> tf.Tensor:
        mean, log_variance = self._encoder(bags)
        noise = keras.random.normal(ops.shape(mean), seed=self._seeds)
        log_probabilities = ops.log_softmax(self._decoder(mean + noise * ops.exp(log_variance / 2)))
        log_likelihood = ops.sum(bags * log_probabilities, axis=1)
        kl_divergence = ops.sum(mean**2 + ops.exp(log_variance) - log_variance - 1, axis=1) / 2
        self.add_loss(ops.mean(self._kl_weight * kl_divergence - log_likelihood))
        return log_probabilities


def _to_log_counts(counts: sparse.csr_array) -> np.ndarray:
    return np.asarray(counts.log1p().toarray(), np.float32)
