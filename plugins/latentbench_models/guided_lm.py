import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from latentbench import Context, Request, TrainingData, parameter
from latentbench_models.shared.cuda_graphs import capture_cuda_graph
from latentbench_models.shared.sentences.base import SentenceModel
from latentbench_models.shared.sentences.cnn import TextCnn
from latentbench_models.shared.sentences.data import END
from latentbench_models.shared.sentences.sampling import fork_rng
from latentbench_models.shared.training import apply_gradients, compute_logistic_loss, create_adam

_PRETRAINING_FRACTION, _GUIDE_FRACTION = 0.55, 0.2
_CNN_WIDTHS, _CNN_FILTER_COUNT, _CNN_LEARNING_RATE = (1, 2, 3), 64, 0.002
_GUIDE_EPOCH_COUNT, _MIN_GUIDE_STEPS = 7, 300
_DISCRIMINATOR_ROUND_COUNT = 4
_SAMPLES_PER_SELECTION = 1000


@dataclass
class GuidedLm(SentenceModel):
    """`lstm-lm` with best-of-n selection by its own classifiers.

    The guides, an ensemble of CNNs trained on the training split, score each candidate's log-odds
    of the label. The critic, a discriminator that sees only the most frequent tokens, scores how
    realistic its structure is. Each sample costs `candidates` generated sentences.
    """

    candidates: int = parameter(32, "Candidates generated per returned sample.", ge=1)
    guides: int = parameter(4, "Number of label classifiers, whose logits are averaged.", ge=1)
    guide_steps: int = parameter(1500, "Maximum number of updates per guide.", ge=1)
    guide_min_count: int = parameter(3, "Guides mask tokens with a lower training count.", ge=1)
    critic_weight: float = parameter(0.5, "Weight of the critic's score; guides have 1.", ge=0)
    critic_words: int = parameter(200, "Number of most frequent tokens the critic sees.", ge=1)
    critic_steps: int = parameter(50, "Updates in each of the critic's four rounds.", ge=1)
    critic_samples: int = parameter(2000, "Selected samples added per critic round.", ge=1)

    brief: ClassVar = SentenceModel.brief | {
        "candidates": 2,
        "guides": 2,
        "guide_steps": 5,
        "critic_samples": 20,
        "critic_steps": 2,
    }

    def fit(self, data: TrainingData, context: Context) -> None:
        self.pretrain_generator(data, context, _PRETRAINING_FRACTION)
        self.build_auxiliary_modules()
        for trained_count, guide in enumerate(self.guide_classifiers, start=1):
            self._train_guide(guide)
            context.progress(_PRETRAINING_FRACTION + _GUIDE_FRACTION * trained_count / self.guides)
        if self.critic_weight:
            self._train_against_selected()
        context.progress(1.0)

    def generate(self, request: Request) -> Sequence[str]:
        label, texts = self.label_names.index(request.label), []
        with fork_rng(request.seed, self.context.device), self.autocast():
            for start in range(0, request.count, _SAMPLES_PER_SELECTION):
                count = min(_SAMPLES_PER_SELECTION, request.count - start)
                candidates = self.sample_candidates(label, count, request.temperature)
                texts += self.token_vocabulary.to_texts(self.select_best(*candidates))
        return texts

    def sample_candidates(
        self, label: int, count: int, temperature: float
    ) -> tuple[Tensor, Tensor]:
        """Sample `count * candidates` sequences.

        Returns:
            Their token IDs, and the guides' log-odds of `label` scaled to unit variance.
        """
        token_ids = self.sample_token_ids(label, count * self.candidates, temperature)
        logits = torch.stack([guide(token_ids) for guide in self.guide_classifiers]).mean(dim=0)
        is_other_label = torch.arange(logits.shape[1], device=token_ids.device) != label
        log_odds = logits[:, label] - logits[:, is_other_label].logsumexp(dim=1)
        return token_ids, log_odds / (log_odds.std(correction=0) + 1e-6)

    def select_best(self, token_ids: Tensor, label_log_odds: Tensor) -> Tensor:
        """Return the top 1 / `candidates` of the sequences in their order; empty ones rank last."""
        scores = label_log_odds + self.critic_weight * self.discriminator(token_ids)[:, 0]
        scores[token_ids[:, 0] == END] = -math.inf
        return token_ids[scores.topk(len(token_ids) // self.candidates).indices.sort().values]

    def build_auxiliary_modules(self) -> None:
        """Create the guides and the discriminator, whose output is constant until it is trained.

        The guides alternate between sum pooling, which alone favors long lists of adjectives, and
        max pooling, which alone favors short common phrases.
        """
        token_count, label_count = len(self.token_vocabulary), len(self.label_names)
        self.guide_classifiers = [
            CnnClassifier(token_count, 64, label_count, dropout=0.5, sum_pooling=index % 2 == 0)
            for index in range(self.guides)
        ]
        self.discriminator = CnnClassifier(token_count, 32, 1, dropout=0.2, sum_pooling=False)
        nn.init.zeros_(self.discriminator.head.weight)
        nn.ModuleList([*self.guide_classifiers, self.discriminator]).to(self.context.device).eval()

    def get_saved_modules(self) -> nn.Module:
        return nn.ModuleList([self.generator, self.discriminator, *self.guide_classifiers])

    def _train_guide(self, guide: CnnClassifier) -> None:
        guide.cnn.vocabulary_mask = self.training_set.get_frequent_token_mask(self.guide_min_count)
        step_count = _GUIDE_EPOCH_COUNT * len(self.training_set.labels) // self.batch_size
        optimizer = create_adam(guide.train().parameters(), _CNN_LEARNING_RATE)

        def update() -> None:
            token_ids, labels = self.training_set.sample_balanced_batch(self.batch_size)
            with self.autocast():
                logits = guide(token_ids)
            apply_gradients(optimizer, functional.cross_entropy(logits, labels))

        step = capture_cuda_graph(update, self.context.device)
        for _ in range(min(max(_MIN_GUIDE_STEPS, step_count), self.guide_steps)):
            step()
        guide.eval()

    def _train_against_selected(self) -> None:
        """Train the discriminator against the candidates selected in all rounds so far."""
        self.discriminator.cnn.vocabulary_mask[END + 1 + self.critic_words :] = False
        optimizer = create_adam(self.discriminator.parameters(), _CNN_LEARNING_RATE)

        def update(fakes: Tensor) -> None:
            real, _ = self.training_set.sample_balanced_batch(self.batch_size)
            with self.autocast():
                real_logits, fake_logits = self.discriminator(torch.cat([real, fakes])).chunk(2)
            apply_gradients(optimizer, compute_logistic_loss(real_logits, fake_logits))

        count = math.ceil(self.critic_samples / len(self.label_names))
        with torch.no_grad(), self.autocast():
            pools = [self.sample_candidates(i, count, 1.0) for i in range(len(self.label_names))]
        fakes, start = self.training_set.token_ids[:0], _PRETRAINING_FRACTION + _GUIDE_FRACTION
        for round_number in range(1, _DISCRIMINATOR_ROUND_COUNT + 1):
            with torch.no_grad(), self.autocast():
                fakes = torch.cat([fakes, *(self.select_best(*pool) for pool in pools)])
            self.discriminator.train()
            self.train_discriminator(update, fakes, self.critic_steps)
            self.discriminator.eval()
            self.context.progress(start + (1 - start) * round_number / _DISCRIMINATOR_ROUND_COUNT)


class CnnClassifier(nn.Module):
    """A `TextCnn` with a linear head."""

    def __init__(
        self, token_count: int, dim: int, class_count: int, *, dropout: float, sum_pooling: bool
    ) -> None:
        super().__init__()
        self.cnn = TextCnn(token_count, dim, _CNN_WIDTHS, _CNN_FILTER_COUNT, dropout, sum_pooling)
        self.head = nn.Linear(self.cnn.output_dim, class_count)

    def forward(self, token_ids: Tensor) -> Tensor:
        features = self.cnn(token_ids) if self.training else self.cnn.extract_features(token_ids)
        return self.head(features).float()  # type: ignore[no-any-return]
