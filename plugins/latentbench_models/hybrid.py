from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from latentbench import Context, TrainingData, parameter
from latentbench_models.contrastive import Contrastive, compute_info_nce
from latentbench_models.sentence_transformer import SentenceTransformer
from latentbench_models.shared.contrastive import pair_sampling as pairs
from latentbench_models.shared.pretrained.prompts import Role, get_training_role
from latentbench_models.shared.serialization import load_state, save_state
from latentbench_models.shared.training import apply_gradients

_BATCH_SIZE = 512
_MIN_NEIGHBORS = 3
_TEXTS_PER_NEIGHBOR = 1000
_MATCHING_TASKS = ("pair-similarity", "query-retrieval")


@dataclass
class Hybrid(SentenceTransformer):
    """A pretrained encoder joined with `contrastive`, and adapted to the corpus without labels.

    The joined vector is concatenated with a linear projection of itself, which is trained to match
    each text with its neighbors. The pretrained weights are frozen.
    """

    model: str = "auto"
    corpus_weight: float = parameter(0.6, "Weight of the `contrastive` vector.", ge=0)
    adapted_weight: float = parameter(1.3, "Weight of the projection in the output.", ge=0)
    matching_scale: float = parameter(
        0.3, "Factor on both weights for pair similarity and query retrieval.", ge=0
    )
    adapted_dimensions: int = parameter(128, "Number of dimensions of the projection.", ge=1)
    pool: int = parameter(16_000, "Maximum number of texts that train the projection.", ge=2)
    rounds: int = parameter(3, "Number of rounds; each runs one neighbor search.", ge=1)
    steps: int = parameter(100, "Number of optimizer steps per round.", ge=1)
    learning_rate: float = parameter(0.002, "Learning rate of the projection.", gt=0)
    temperature: float = parameter(0.3, "InfoNCE temperature; lower separates texts more.", gt=0)
    neighbours: int = parameter(12, "Maximum neighbors per text in the random walk graph.", ge=1)
    dropout: float = parameter(0.1, "Dropout probability of the joined vector.", ge=0, lt=1)

    deterministic = False
    brief: ClassVar = {"rounds": 1, "steps": 5, "pool": 64}

    def fit(self, data: TrainingData, context: Context) -> None:
        super().fit(data, context)
        rng, role = np.random.default_rng(context.seed), get_training_role(data)
        self._corpus_encoder = Contrastive(steps=self.steps)
        self._corpus_encoder.fit(data, context)
        shuffled = (t[i] for t in (data.texts, data.unlabelled) for i in rng.permutation(len(t)))
        texts = list(dict.fromkeys(shuffled))[: self.pool]
        pretrained = super()._encode_texts(texts, role)
        # The training texts are usually encoded next, which would double the cost.
        self._fit_vectors = {(role, t): vector for t, vector in zip(texts, pretrained, strict=True)}
        self._mean = functional.normalize(torch.tensor(pretrained, device=context.device)).mean(0)
        self._scale = self.matching_scale if data.task in _MATCHING_TASKS else 1.0
        self._projection = self._train_projection(self._join_vectors(texts, pretrained), rng)

    def save(self, folder: Path) -> None:
        super().save(folder / "pretrained")
        (folder / "contrastive").mkdir()
        self._corpus_encoder.save(folder / "contrastive")
        arrays = {"mean": self._mean.cpu(), "projection": self._projection.cpu()}
        save_state(folder, arrays, scale=self._scale)

    def load(self, folder: Path, context: Context) -> None:
        super().load(folder / "pretrained", context)
        self._corpus_encoder, self._fit_vectors = Contrastive(), {}
        self._corpus_encoder.load(folder / "contrastive", context)
        arrays, metadata = load_state(folder)
        self._mean = torch.tensor(arrays["mean"], device=context.device)
        self._projection = torch.tensor(arrays["projection"], device=context.device)
        self._scale = metadata["scale"]

    def _encode_texts(self, texts: Sequence[str], role: Role) -> NDArray[Any]:
        known, self._fit_vectors = self._fit_vectors, {}
        if new_texts := [text for text in texts if (role, text) not in known]:
            vectors = super()._encode_texts(new_texts, role)
            known |= {(role, t): vector for t, vector in zip(new_texts, vectors, strict=True)}
        joined = self._join_vectors(texts, np.array([known[role, text] for text in texts]))
        adapted = functional.normalize(joined @ self._projection) * self.adapted_weight
        return functional.normalize(torch.cat([adapted * self._scale, joined], 1)).cpu().numpy()

    def _join_vectors(self, texts: Sequence[str], pretrained: NDArray[Any]) -> Tensor:
        """Concatenate the centered `pretrained` vectors and the `contrastive` vectors."""
        general, specific = (
            functional.normalize(torch.tensor(vectors, device=self._context.device))
            for vectors in (pretrained, self._corpus_encoder.encode(texts))
        )
        centered = functional.normalize(general - self._mean)
        weighted = specific * self.corpus_weight * self._scale
        return functional.normalize(torch.cat([centered, weighted], 1))

    def _train_projection(self, joined: Tensor, rng: Generator) -> Tensor:
        """Train a linear map, initialized by SVD, to match texts with ends of random walks."""
        components = torch.linalg.eigh(joined.T @ joined).eigenvectors.flip(1)
        projection: Tensor = components[:, : self.adapted_dimensions].contiguous().requires_grad_()
        optimizer = torch.optim.Adam([projection], self.learning_rate, fused=True)
        batch_size, vectors = pairs.limit_batch_size(_BATCH_SIZE, len(joined)), joined
        # In a small corpus, a text has few others on its topic.
        k = min(self.neighbours, max(_MIN_NEIGHBORS, len(joined) // _TEXTS_PER_NEIGHBOR))
        for _ in range(self.rounds):
            neighbors = pairs.find_dense_neighbors(vectors, k)
            for _ in range(self.steps):
                anchors = rng.choice(len(joined), batch_size, replace=False)
                partners = pairs.sample_random_walks(neighbors, anchors, rng)
                inputs = functional.dropout(joined[np.append(anchors, partners)], self.dropout)
                first, second = functional.normalize(inputs @ projection).chunk(2)
                apply_gradients(optimizer, compute_info_nce(first, second, self.temperature))
            vectors = functional.normalize(joined @ projection.detach())
        return projection.detach()
