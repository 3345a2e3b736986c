"""The base class of the LSTM generators: maximum-likelihood training, sampling and storage."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import ClassVar

import torch
from torch import Tensor, nn

from latentbench import Context, Request, TrainingData, parameter
from latentbench_models.shared import training
from latentbench_models.shared.cuda_graphs import capture_cuda_graph
from latentbench_models.shared.sentences.data import END, NO_LABEL, TokenVocabulary, TrainingSet
from latentbench_models.shared.sentences.lstm import ConditionalLanguageModel, LstmDecoder
from latentbench_models.shared.sentences.sampling import fork_rng, sample_sequences
from latentbench_models.shared.serialization import load_state, save_state
from latentbench_models.shared.torch_framework import autocast, get_weights, set_weights

_VALIDATION_SAMPLE_COUNT = 1000
_GENERATION_BATCH_SIZE = 1000


@dataclass
class SentenceModel:
    """A label-conditioned LSTM generator. A subclass's `fit` starts with `pretrain_generator`."""

    max_length: int = parameter(20, "Maximum number of tokens in a sample.", ge=1)
    vocabulary: int = parameter(10_000, "Number of most frequent tokens to keep.", ge=1)
    embedding: int = parameter(128, "Dimension of the LSTM's token embeddings.", ge=1)
    hidden: int = parameter(256, "Dimension of the LSTM's hidden state.", ge=1)
    code: int = parameter(32, "Dimension of the label embedding.", ge=1)
    dropout: float = parameter(0.4, "LSTM dropout in maximum-likelihood training.", ge=0, lt=1)
    batch_size: int = parameter(64, "Sentences per update.", ge=2)
    learning_rate: float = parameter(0.003, "Adam learning rate for maximum likelihood.", gt=0)
    unlabelled_steps: int = parameter(2000, "Initial updates on unlabelled text, if any.", ge=0)
    likelihood_steps: int = parameter(1200, "Maximum number of updates on labelled text.", ge=1)
    copy_limit: float = parameter(0.01, "Copy rate above which those updates stop.", ge=0, le=1)
    checkpoints: int = parameter(20, "Number of validations per training phase.", ge=1)

    uses_labels = True
    mixed_precision = True
    brief: ClassVar = {"unlabelled_steps": 5, "likelihood_steps": 10, "checkpoints": 1}

    def generate(self, request: Request) -> Sequence[str]:
        return self.generate_unfiltered(request)

    def save(self, folder: Path) -> None:
        weights, tokens = get_weights(self.get_saved_modules()), self.token_vocabulary.tokens
        language = self.token_vocabulary.language
        save_state(folder, weights, vocabulary=tokens, labels=self.label_names, language=language)

    def load(self, folder: Path, context: Context) -> None:
        weights, metadata = load_state(folder)
        # Format 1 has no language, and lowercases every text as English.
        vocabulary = TokenVocabulary(metadata["vocabulary"], metadata.get("language", "english"))
        self._build_generator(vocabulary, metadata["labels"], context)
        self.build_auxiliary_modules()
        set_weights(self.get_saved_modules(), weights)

    def build_label_encoder(self, label_count: int) -> nn.Module:
        return nn.Embedding(label_count, self.code)

    def build_auxiliary_modules(self) -> None:
        """Create the saved modules other than `generator`. Called after pretraining and on load."""

    def get_saved_modules(self) -> nn.Module:
        """Return the modules that inference needs. Their order determines the stored keys."""
        return self.generator

    def autocast(self) -> torch.autocast:
        return autocast(self.context)

    def generate_unfiltered(self, request: Request) -> Sequence[str]:
        label = self.label_names.index(request.label)
        with fork_rng(request.seed, self.context.device), self.autocast():
            token_ids = self.sample_token_ids(label, request.count, request.temperature)
        return self.token_vocabulary.to_texts(token_ids)

    def sample_token_ids(self, label: int, count: int, temperature: float) -> Tensor:
        generator = self.generators[label]
        labels = torch.full([count], label, device=self.context.device)
        batches = (
            sample_sequences(generator.lstm, embeddings, self.max_length, temperature)
            for embeddings in map(generator.embed_labels, labels.split(_GENERATION_BATCH_SIZE))
        )
        return torch.cat([batch.token_ids for batch in batches])

    def pretrain_generator(self, data: TrainingData, context: Context, fraction: float) -> None:
        """Create `training_set` and `generator`, and train the generator by maximum likelihood.

        On a small corpus, samples are still ungrammatical at the minimum of the validation loss.
        Training therefore continues past it until the copy rate exceeds `copy_limit`, and restores
        the previous checkpoint. Progress is reported from 0 to `fraction`.

        Raises:
            FloatingPointError: If the validation loss is not finite.
        """
        max_unlabelled = self.unlabelled_steps * self.batch_size
        dataset = TrainingSet(data, context, self.max_length, self.vocabulary, max_unlabelled)
        self.training_set = dataset
        self._build_generator(dataset.vocabulary, dataset.label_names, context)
        update = self.make_likelihood_update()
        checkpoint, min_loss = training.BestCheckpoint(self.generator), math.inf
        warm_up_steps = self.unlabelled_steps if len(dataset.unlabelled_ids) else 0
        no_labels = dataset.labels.new_full([len(dataset.unlabelled_ids)], NO_LABEL)
        batches = chain(
            self._iter_batches(warm_up_steps, dataset.unlabelled_ids, no_labels),
            self._iter_batches(self.likelihood_steps, dataset.token_ids, dataset.labels),
        )
        for step, batch in enumerate(batches, start=1 - warm_up_steps):
            update(*batch)
            metrics = {}
            if step > 0 and training.is_checkpoint(step, self.likelihood_steps, self.checkpoints):
                check_loss_finite(loss := self._compute_validation_loss(), self.learning_rate)
                copy_rate = self.validate_generator()["copy_rate"]
                if loss > min_loss and copy_rate > self.copy_limit:
                    break
                min_loss = min(min_loss, loss)
                checkpoint.update(step)
                metrics = {"validation_loss": loss, "copy_rate": copy_rate}
            progress = fraction * (warm_up_steps + step) / (warm_up_steps + self.likelihood_steps)
            context.progress(progress, **metrics)
        checkpoint.restore()
        self.generator.lstm.dropout.p = 0.0

    def make_likelihood_update(self) -> Callable[[Tensor, Tensor], None]:
        """Return a function that takes one maximum-likelihood step on token IDs and labels."""
        optimizer = training.create_adam(self.generator.parameters(), self.learning_rate)

        def update(token_ids: Tensor, labels: Tensor) -> None:
            with self.autocast():
                loss = self.compute_likelihood_loss(token_ids, labels)
            training.apply_gradients(optimizer, loss, max_norm=1.0)

        return capture_cuda_graph(update, self.context.device)

    def compute_likelihood_loss(self, token_ids: Tensor, labels: Tensor) -> Tensor:
        """Return the negative log-likelihood per token."""
        return -self.generator(token_ids, labels).sum() / (token_ids >= END).sum()  # type: ignore[no-any-return]

    def train_discriminator(self, update: Callable[..., object], fakes: Tensor, steps: int) -> None:
        """Call `update` on `steps` shuffled batches of the generated sequences `fakes`."""
        update = capture_cuda_graph(update, self.context.device)
        for batch in self._iter_batches(steps, fakes):
            update(*batch)

    def validate_generator(self) -> Mapping[str, float]:
        """Score unfiltered samples of every label with the validation judge."""
        count = max(20, _VALIDATION_SAMPLE_COUNT // len(self.label_names))
        requests = [Request(n, count, seed=int(torch.randint(2**31, ()))) for n in self.label_names]
        samples = {request.label: self.generate_unfiltered(request) for request in requests}
        return self.context.validate_samples(samples)

    def _build_generator(
        self, tokens: TokenVocabulary, labels: list[str], context: Context
    ) -> None:
        """Create the untrained `generator`. `generators` maps each label index to it."""
        self.token_vocabulary, self.label_names, self.context = tokens, labels, context
        lstm = LstmDecoder(len(tokens), self.embedding, self.hidden, self.code, self.dropout)
        label_encoder = self.build_label_encoder(len(labels))
        self.generator = ConditionalLanguageModel(label_encoder, lstm).to(context.device)
        self.generators = [self.generator] * len(labels)

    def _iter_batches(self, batch_count: int, *tensors: Tensor) -> Iterator[list[Tensor]]:
        batches = training.iter_batch_indices(len(tensors[0]), self.batch_size, self.context.device)
        return ([tensor[indices] for tensor in tensors] for indices in islice(batches, batch_count))

    @torch.no_grad()
    def _compute_validation_loss(self) -> float:
        """Return the loss per token, marginalized over labels: validation texts have none."""
        prior = self.training_set.labels.bincount() / len(self.training_set.labels)
        ids = self.training_set.validation_ids[: max(32, _VALIDATION_SAMPLE_COUNT // len(prior))]
        self.generator.eval()
        with self.autocast():
            by_label = [self.generator(ids, ids.new_full([len(ids)], i)) for i in range(len(prior))]
        self.generator.train()
        log_joint = torch.stack(by_label, dim=1).sum(dim=2) + prior.log()
        return float(-log_joint.logsumexp(dim=1).sum() / (ids >= END).sum())


def check_loss_finite(loss: float, learning_rate: float) -> None:
    if not math.isfinite(loss):
        raise FloatingPointError(f"Training diverged (loss {loss}). Lower {learning_rate=}.")
