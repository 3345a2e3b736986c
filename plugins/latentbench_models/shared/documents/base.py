"""The training loop of the document models. Subclasses define the networks and the losses."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import ClassVar, Literal

import torch
from scipy import sparse
from torch import Tensor, nn

from latentbench import Context, TrainingData, Vectors, parameter
from latentbench_models.shared import training
from latentbench_models.shared.bag_of_words import BagOfWords, StopWords
from latentbench_models.shared.cuda_graphs import capture_cuda_graph
from latentbench_models.shared.documents.networks import BagOfWordsEncoder, BagOfWordsGenerator
from latentbench_models.shared.serialization import load_state, save_state
from latentbench_models.shared.torch_framework import autocast, get_weights, set_weights

_BATCHES_PER_CHUNK = 8


@dataclass
class DocumentModel(ABC):
    """Base class of the torch encoders that train on binary bags of words."""

    dimensions: int = parameter(50, "Number of dimensions of the output vectors.", ge=1)
    vocabulary: int = parameter(2000, "Maximum number of stems, by document frequency.", ge=1)
    stop_words: StopWords = parameter("drop", "Whether to drop or keep stop words.")
    depth: int = parameter(1, "Number of encoder layers. The last is the output vector.", ge=1)
    hidden: int = parameter(50, "Size of each encoder layer before the last.", ge=1)
    activation: Literal["leaky_relu", "tanh"] = parameter("leaky_relu", "Encoder nonlinearity.")
    leak: float = parameter(0.4, "Negative slope of the leaky ReLU.", ge=0, le=1)
    steps: int = parameter(15_000, "Number of optimizer steps.", ge=1)
    batch_size: int = parameter(64, "Number of texts per step.", ge=2)
    learning_rate: float = parameter(0.0005, "Learning rate of Adam.", gt=0)
    momentum: float = parameter(0.0, "The beta1 coefficient of Adam.", ge=0, lt=1)
    checkpoints: int = parameter(20, "Number of validations; the best weights are restored.", ge=1)

    mixed_precision = True
    brief: ClassVar = {"steps": 50, "checkpoints": 2}

    @abstractmethod
    def build_networks(self, frequencies: Tensor) -> Sequence[nn.Module]:
        """Call `build_encoder` and return every trainable network, the encoder first.

        `frequencies` holds, for each stem, the fraction of training texts that contain it.
        """

    @abstractmethod
    def compute_losses(self, real: Tensor) -> Sequence[Tensor]:
        """Return one loss per network for `real`, a batch of binary bags of words."""

    def fit(self, data: TrainingData, context: Context) -> None:
        self._vectorizer = BagOfWords(self.vocabulary, self.stop_words, data.language)
        train = self._vectorizer.fit_transform(data.texts).astype(bool)
        validation = self._vectorizer.transform(data.validation_texts)
        updates = self.iter_updates(train, context)
        best = training.BestCheckpoint(self.encoder)
        for step, loss in enumerate(islice(updates, self.steps), start=1):
            logged_metrics = {}
            if training.is_checkpoint(step, self.steps, self.checkpoints):
                score = context.validate_vectors(*map(self.encoder.embed_bags, (train, validation)))
                best.update(score)
                logged_metrics = {"validation": score, "loss": loss.item()}
            context.progress(step / self.steps, **logged_metrics)
        best.restore()

    def iter_updates(self, bags: sparse.csr_array, context: Context) -> Iterator[Tensor]:
        """Build the networks, and return an iterator that trains one step per encoder loss."""
        networks = self.build_networks(torch.as_tensor(bags.mean(axis=0), dtype=torch.float32))
        weights = [list(network.to(context.device).parameters()) for network in networks]
        optimizer = training.create_adam(chain(*weights), self.learning_rate, self.momentum)

        def train_step(real: Tensor) -> Tensor:
            with autocast(context):
                losses = self.compute_losses(real)
            optimizer.zero_grad()
            # The networks share one forward pass, but each gets the gradient of its own loss only.
            for loss, network_weights in zip(losses, weights, strict=True):
                loss.backward(inputs=network_weights, retain_graph=True)
            optimizer.step()
            return losses[0].detach()

        dtype = getattr(torch, context.precision)
        batches = iter_dense_batches(bags, self.batch_size, context.device, dtype)
        return map(capture_cuda_graph(train_step, context.device), batches)

    def encode(self, texts: Sequence[str]) -> Vectors:
        return self.encoder.embed_bags(self._vectorizer.transform(texts))

    def save(self, folder: Path) -> None:
        save_state(folder, get_weights(self.encoder), bag_of_words=self._vectorizer.to_metadata())

    def load(self, folder: Path, context: Context) -> None:
        weights, metadata = load_state(folder)
        self._vectorizer = BagOfWords.from_metadata(metadata["bag_of_words"])
        self.build_networks(torch.zeros(len(self._vectorizer.columns)))
        set_weights(self.encoder.to(context.device), weights)

    def build_encoder(self, stem_count: int, output_size: int) -> BagOfWordsEncoder:
        """Set and return `encoder`, with a linear head of `output_size`."""
        sizes = [stem_count, *[self.hidden] * (self.depth - 1), self.dimensions]
        activation = nn.Tanh() if self.activation == "tanh" else nn.LeakyReLU(self.leak)
        self.encoder = BagOfWordsEncoder(sizes, activation, output_size)
        return self.encoder


@dataclass
class DocumentGan(DocumentModel):
    """Base class of the document models whose encoder is the discriminator of a GAN."""

    generator_noise: int = parameter(50, "Size of the generator's noise input.", ge=1)
    generator_hidden: int = parameter(300, "Size of the generator's hidden layers.", ge=1)
    generator_depth: int = parameter(2, "Number of the generator's hidden layers.", ge=1)

    def build_generator(self, stem_count: int) -> BagOfWordsGenerator:
        """Set and return `generator`."""
        sizes = [self.generator_noise, *[self.generator_hidden] * self.generator_depth]
        self.generator = BagOfWordsGenerator(sizes, stem_count)
        return self.generator


def iter_dense_batches(
    bags: sparse.csr_array, batch_size: int, device: str, dtype: torch.dtype
) -> Iterator[Tensor]:
    """Yield dense binary batches of `bags` indefinitely.

    The corpus stays sparse on `device`. Shapes are computed on the host, to avoid synchronization.
    """
    indices, width = torch.as_tensor(bags.indices, device=device), bags.shape[1]
    indptr = torch.as_tensor(bags.indptr, dtype=torch.long)
    for rows in training.iter_batch_indices(bags.shape[0], batch_size * _BATCHES_PER_CHUNK, "cpu"):
        lengths = indptr[rows + 1] - indptr[rows]
        entry_count, offsets = int(lengths.sum()), indptr[rows + 1] - lengths.cumsum(0)
        lengths, offsets = torch.stack([lengths, offsets]).to(device, non_blocking=True)
        entry_rows = torch.repeat_interleave(lengths, output_size=entry_count)
        columns = indices[offsets[entry_rows] + torch.arange(entry_count, device=device)]
        chunk = torch.zeros(len(rows) * width, dtype=dtype, device=device)
        yield from chunk.index_fill_(0, entry_rows * width + columns, 1).view(-1, batch_size, width)
