import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched, islice
from typing import ClassVar

import numpy as np
import torch
from numpy.random import Generator
from sklearn.preprocessing import MultiLabelBinarizer
from torch import Tensor, nn
from torch.nn import functional

from latentbench import Context, TextPair, TrainingData, UsageError, parameter
from latentbench_models.sentence_transformer import SentenceTransformer
from latentbench_models.shared.pretrained.prompts import Role
from latentbench_models.shared.torch_framework import autocast
from latentbench_models.shared.training import apply_gradients

type _LossFunction = Callable[[Sequence[int]], Tensor]

_BATCHES_PER_BUCKET = 16
_MAX_CENTROID_TEXTS = 16
_PAIR_TEMPERATURE = 0.05
_WARM_UP_FRACTION = 0.1
_MAX_GRADIENT_NORM = 1.0


@dataclass
class FineTuned(SentenceTransformer):
    """A pretrained sentence encoder, fine-tuned on the training labels or pairs.

    Labelled texts are trained toward the centroids of their labels, scored pairs to rank by cosine
    as they do by score, and queries toward their relevant documents.
    """

    model: str = "auto"
    epochs: int = parameter(8, "Maximum number of passes over the training examples.", ge=1)
    steps: int = parameter(400, "Maximum number of optimizer steps.", ge=1)
    learning_rate: float = parameter(1e-4, "Peak learning rate; decays linearly to 0.", gt=0)
    temperature: float = parameter(0.1, "Softmax temperature of the label loss.", gt=0)
    training_length: int = parameter(128, "Maximum tokens per text during training.", ge=4)

    uses_labels = True
    uses_pairs = True
    deterministic = False
    brief: ClassVar = {"steps": 2, "batch_size": 8}

    def fit(self, data: TrainingData, context: Context) -> None:
        if not (data.labels or data.pairs):
            raise UsageError("fine-tuned needs training labels or pairs, and the data has none.")
        super().fit(data, context)
        rng = np.random.default_rng(context.seed)
        if data.pairs:
            lengths = [len(pair.text_a) + len(pair.text_b) for pair in data.pairs]
            is_retrieval = data.task == "query-retrieval"
            create_loss = self._create_retrieval_loss if is_retrieval else self._create_ranking_loss
            compute_loss = create_loss(data.pairs)
        else:
            lengths, compute_loss = [*map(len, data.texts)], self._create_label_loss(data, rng)
        self._train_encoder(compute_loss, lengths, rng)

    def _get_default_similarity(self) -> str:
        return "cosine"

    def _train_encoder(
        self, compute_loss: _LossFunction, lengths: Sequence[int], rng: Generator
    ) -> None:
        batches_per_epoch = math.ceil(len(lengths) / self.batch_size)
        step_count = min(self.steps, self.epochs * batches_per_epoch)
        if step_count < batches_per_epoch:
            self._context.note(
                f"Trained on about {step_count * self.batch_size:,} of {len(lengths):,} examples. "
                f"steps={batches_per_epoch} uses all of them."
            )
        for module in self._encoder.modules():
            if isinstance(module, nn.Embedding):  # half of the weights, and few rows are used
                module.requires_grad_(False)
        weights = [weight for weight in self._encoder.train().parameters() if weight.requires_grad]
        optimizer = torch.optim.AdamW(weights, self.learning_rate, fused=True)
        warm_up_count = math.ceil(_WARM_UP_FRACTION * step_count)
        batches = islice(_iter_batches(lengths, self.batch_size, rng), step_count)
        for step, batch in enumerate(batches):
            factor = min((step + 1) / warm_up_count, 1 - step / step_count)
            optimizer.param_groups[0]["lr"] = self.learning_rate * factor
            apply_gradients(optimizer, loss := compute_loss(batch), _MAX_GRADIENT_NORM)
            self._context.progress((step + 1) / step_count, loss=loss.item())
        self._encoder.eval().zero_grad()

    def _create_label_loss(self, data: TrainingData, rng: Generator) -> _LossFunction:
        """Return the cross-entropy of the cosines with the labels' pretrained centroids."""
        label_sets = data.label_sets or [[label] for label in data.labels or ()]
        targets = MultiLabelBinarizer(sparse_output=True).fit_transform(label_sets)
        samples = [rng.permutation(rows)[:_MAX_CENTROID_TEXTS] for rows in targets.T.tolil().rows]
        vectors = self.encode([data.texts[row] for row in np.concatenate(samples)])
        groups = torch.tensor(vectors, device=self._context.device).split([*map(len, samples)])
        means = torch.stack([functional.normalize(group).mean(0) for group in groups])
        centroids = functional.normalize(means - means.mean(0))

        def compute_loss(batch: Sequence[int]) -> Tensor:
            logits = self._embed_texts([data.texts[row] for row in batch]) @ centroids.T
            expected = logits.new_tensor(targets[list(batch)].toarray())
            probabilities = functional.normalize(expected, p=1)
            return functional.cross_entropy(logits / self.temperature, probabilities)

        return compute_loss

    def _create_ranking_loss(self, pairs: Sequence[TextPair]) -> _LossFunction:
        """Return the CoSENT loss: a pair with a lower score should have a lower cosine."""

        def compute_loss(batch: Sequence[int]) -> Tensor:
            first, second, scores = zip(*(pairs[row] for row in batch), strict=True)
            logits = (self._embed_texts(first) * self._embed_texts(second)).sum(1)
            expected = logits.new_tensor(scores)
            margins = (logits[:, None] - logits)[expected[:, None] < expected] / _PAIR_TEMPERATURE
            return functional.pad(margins, (0, 1)).logsumexp(0)

        return compute_loss

    def _create_retrieval_loss(self, pairs: Sequence[TextPair]) -> _LossFunction:
        """Return the InfoNCE loss of the queries, with the batch's other documents as negatives."""
        grades = {(query, document): grade for query, document, grade in pairs}

        def compute_loss(batch: Sequence[int]) -> Tensor:
            queries, documents, _ = zip(*(pairs[row] for row in batch), strict=True)
            logits = (
                self._embed_texts(queries, "query") @ self._embed_texts(documents, "document").T
            )
            expected = logits.new_tensor(
                [[grades.get((q, d), 0) for d in documents] for q in queries]
            )
            probabilities = functional.normalize(expected, p=1)
            return functional.cross_entropy(logits / _PAIR_TEMPERATURE, probabilities)

        return compute_loss

    def _embed_texts(self, texts: Sequence[str], role: Role = None) -> Tensor:
        """Return unit vectors with gradients."""
        options, length = ({"task": role} if role else {}), self._encoder.max_seq_length
        max_length = min(self.training_length, length or self.training_length)
        features = self._encoder.preprocess(
            list(texts), self._get_prompt(role), max_length=max_length, **options
        )
        for name, value in features.items():
            features[name] = value.to(self._context.device) if torch.is_tensor(value) else value
        with autocast(self._context):
            vectors = self._encoder(features, **options)["sentence_embedding"]
        return functional.normalize(vectors.float())


def _iter_batches(lengths: Sequence[int], size: int, rng: Generator) -> Iterator[Sequence[int]]:
    """Yield shuffled batches of indices indefinitely. Similar `lengths` reduce the padding."""
    while True:
        order = rng.permutation(len(lengths)).tolist()
        for bucket in batched(order, size * _BATCHES_PER_BUCKET, strict=False):
            batches = list(batched(sorted(bucket, key=lengths.__getitem__), size, strict=False))
            yield from (batches[index] for index in rng.permutation(len(batches)))
