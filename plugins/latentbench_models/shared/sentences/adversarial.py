"""The base class of the sentence GANs: rollouts, the policy gradient and the training loop."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from latentbench import Context, TrainingData, Vectors, parameter
from latentbench_models.shared.cuda_graphs import capture_cuda_graph, get_active_indices
from latentbench_models.shared.sentences import sampling
from latentbench_models.shared.sentences.base import SentenceModel
from latentbench_models.shared.sentences.cnn import TextCnn
from latentbench_models.shared.sentences.data import END, PAD
from latentbench_models.shared.sentences.lstm import (
    ConditionalLanguageModel,
    LstmDecoder,
    gather_log_probabilities,
    scatter_to_padded,
)
from latentbench_models.shared.sentences.sampling import SampledBatch
from latentbench_models.shared.training import BestCheckpoint, apply_gradients, is_checkpoint

type Reward = Callable[[Tensor], Tensor]
"""A function from complete sequences to one value each."""
type LoggedValues = dict[str, list[Tensor]]
"""For each logged metric, one scalar per update. NaN marks a missing value."""

_PRETRAINING_FRACTION = 0.3
"""The fraction of a GAN's reported progress that maximum-likelihood training takes."""
_PRETRAINING_FAKE_COUNT = 4096
_MIN_DIVERSITY_RATIO, _MAX_COPY_RATE_INCREASE, _MAX_PERPLEXITY_RATIO = 0.92, 0.03, 1.5


@dataclass
class SentenceGan(SentenceModel, ABC):
    """An LSTM generator with a CNN discriminator. Subclasses define the heads and the updates."""

    rounds: int = parameter(120, "Number of adversarial rounds.", ge=0)
    rollouts: int = parameter(4, "Completions per prefix, to estimate its value.", ge=1)
    policy_rate: float = parameter(0.00015, "Adam learning rate for the policy gradient.", gt=0)
    kl_weight: float = parameter(0.01, "Weight of the KL penalty to the pretrained LSTM.", ge=0)
    cnn_embedding: int = parameter(64, "Dimension of the CNN's token embeddings.", ge=1)
    cnn_widths: tuple[int, ...] = parameter((1, 2, 3), "Widths of the CNN's filters.")
    cnn_filters: int = parameter(64, "Number of filters per width.", ge=1)
    cnn_dropout: float = parameter(0.5, "CNN feature dropout; token dropout is half.", ge=0, lt=1)
    cnn_min_count: int = parameter(3, "The CNN masks tokens with a lower training count.", ge=1)
    cnn_rate: float = parameter(0.002, "Adam learning rate for the discriminator.", gt=0)
    cnn_steps: int = parameter(300, "Pretraining updates of the discriminator.", ge=0)

    brief: ClassVar = SentenceModel.brief | {"rounds": 1, "rollouts": 1, "cnn_steps": 5}

    def __post_init__(self) -> None:
        if not (widths := list(self.cnn_widths)) or min(widths) < 1:
            raise ValueError(f"cnn_widths must be one or more integers >= 1, got {widths}.")

    @abstractmethod
    def run_round(self, round_index: Tensor) -> LoggedValues:
        """Run the generator and discriminator updates of one adversarial round."""

    def get_phases(self) -> Sequence[Callable[[Tensor], LoggedValues]]:
        """Return the round function of each phase of adversarial training, in order."""
        return [self.run_round]

    def encode(self, texts: Sequence[str]) -> Vectors:
        return self.cnn.encode_texts(texts, self.token_vocabulary)

    def build_auxiliary_modules(self) -> None:
        options = self.cnn_embedding, self.cnn_widths, self.cnn_filters, self.cnn_dropout
        self.cnn = TextCnn(len(self.token_vocabulary), *options).to(self.context.device)

    def start_training(self, data: TrainingData, context: Context) -> None:
        """Pretrain `generator`, copy it as `reference_generator`, and create the untrained CNN."""
        self.pretrain_generator(data, context, _PRETRAINING_FRACTION)
        self.reference_generator = self.generator.copy_model()
        self.build_auxiliary_modules()
        self.cnn.vocabulary_mask = self.training_set.get_frequent_token_mask(self.cnn_min_count)

    def pretrain_discriminator(self, update: Callable[[Tensor], object]) -> None:
        """Call `update` on `cnn_steps` batches of label-balanced samples from `generator`."""
        with torch.no_grad(), self.autocast():
            labels = self.training_set.sample_balanced_labels(_PRETRAINING_FAKE_COUNT)
            lstm, embeddings = self.generator.lstm, self.generator.embed_labels(labels)
            fakes = sampling.sample_sequences(lstm, embeddings, self.max_length).token_ids
        self.train_discriminator(update, fakes, self.cnn_steps)

    def train_adversarially(self, trained: nn.Module) -> None:
        """Run `rounds` rounds of each phase, then restore the best weights of `trained`.

        The best checkpoint has the highest minimum per-label validation conformance among those
        that pass the quality thresholds. The initial weights are a candidate too. Each checkpoint
        also logs the means of the rounds' values since the previous one.
        """
        context, best, baseline = self.context, BestCheckpoint(trained), self.validate_generator()
        best.update(_get_min_conformance(baseline))
        phases = [capture_cuda_graph(phase, context.device) for phase in self.get_phases()]
        round_indices = torch.arange(self.rounds, device=context.device)
        history: LoggedValues = defaultdict(list)
        for step, (run_round, round_index) in enumerate(product(phases, round_indices), start=1):
            for name, values in run_round(round_index).items():
                history[name] += map(torch.clone, values)  # A graph replay overwrites its outputs.
            metrics = {}
            if is_checkpoint(step, self.rounds, self.checkpoints):
                scores = self.validate_generator()
                metrics = {name: scores[name] for name in ("conformance", "diversity", "copy_rate")}
                metrics |= {k: float(torch.stack(v).nanmean()) for k, v in history.items() if v}
                history.clear()
                if _passes_quality_thresholds(scores, baseline):
                    best.update(_get_min_conformance(scores))
            progress = (1 - _PRETRAINING_FRACTION) * step / (self.rounds * len(phases))
            context.progress(_PRETRAINING_FRACTION + progress, **metrics)
        best.restore()
        if self.rounds and best.score == _get_min_conformance(baseline):
            context.note("No adversarial round improved on pretraining; its weights were restored.")

    def run_rollout_update(
        self, model: ConditionalLanguageModel, optimizer: Optimizer, labels: Tensor, reward: Reward
    ) -> Tensor:
        """Take one policy-gradient step on a sample per label, and return their token IDs."""
        lstm, embeddings = model.lstm, model.embed_labels(labels)
        with self.autocast():
            batch = sampling.sample_sequences(lstm, embeddings, self.max_length)
            values = estimate_prefix_values(lstm, batch, reward, self.rollouts)
        advantages = compute_advantages(values, batch.token_ids, labels)
        apply_gradients(optimizer, self.compute_policy_loss(lstm, batch, labels, advantages))
        return batch.token_ids

    def compute_policy_loss(
        self, lstm: LstmDecoder, batch: SampledBatch, labels: Tensor, advantages: Tensor
    ) -> Tensor:
        """Return the REINFORCE loss plus `kl_weight` times the KL from `reference_generator`.

        The log-ratio in the KL term is detached: its gradient sums to 0 over the vocabulary.
        """
        token_ids, reference = batch.token_ids, self.reference_generator
        with self.autocast():
            with torch.no_grad():
                log_reference = reference.lstm(token_ids, reference.embed_labels(labels))
            log_policy = lstm(token_ids, batch.label_embeddings)
            divergences = (log_policy.exp() * (log_policy.detach() - log_reference)).sum(dim=1)
            divergence = scatter_to_padded(divergences, token_ids).sum()
            objective = (advantages * gather_log_probabilities(log_policy, token_ids)).sum()
            return (self.kl_weight * divergence - objective) / len(token_ids)


@torch.no_grad()
def estimate_prefix_values(
    lstm: LstmDecoder, batch: SampledBatch, reward: Reward, rollout_count: int
) -> Tensor:
    """Return, for each token, the mean reward of `rollout_count` completions of its prefix.

    The value is exact at END and 0 at PAD. All completions are sampled as one batch, from the
    states in `batch`, so no prefix is recomputed.
    """
    assert batch.states is not None
    token_ids, (hidden, cell) = batch.token_ids, batch.states
    count, length, device = len(token_ids), token_ids.shape[1] - 1, token_ids.device
    active = get_active_indices(token_ids[:, :length] > END)
    prefixes = torch.arange(count * length, device=device)[active]
    prefix_indices = prefixes // length, prefixes % length
    sources, positions = (indices.repeat_interleave(rollout_count) for indices in prefix_indices)
    is_suffix = torch.arange(length + 1, device=device) > positions[:, None]
    completions = token_ids[sources].masked_fill(is_suffix, PAD)
    rollouts = SampledBatch(completions, batch.label_embeddings[sources])
    state = hidden[sources, positions], cell[sources, positions]
    sampling.complete_sequences(lstm, rollouts, positions + 1, state, temperature=1.0)

    rewards = reward(torch.cat([token_ids, completions]))
    values = rewards[:count, None].repeat(1, length + 1)
    values[prefix_indices] = rewards[count:].view(-1, rollout_count).mean(dim=1)
    return values * (token_ids != PAD)


def compute_advantages(values: Tensor, token_ids: Tensor, labels: Tensor) -> Tensor:
    """Return each token's prefix value minus the previous one, or minus the baseline if first."""
    previous = torch.cat([compute_baselines(values[:, 0], labels)[:, None], values[:, :-1]], dim=1)
    return (values - previous) * (token_ids != PAD)


def compute_baselines(values: Tensor, labels: Tensor) -> Tensor:
    """Return the leave-one-out mean of `values` within each label, or overall for a singleton."""
    is_other = ~torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    mask = is_other & (labels[:, None] == labels)
    mask = torch.where(mask.any(dim=1, keepdim=True), mask, is_other)
    return (mask * values).sum(dim=1) / mask.sum(dim=1)


def _get_min_conformance(scores: Mapping[str, float]) -> float:
    return min(value for name, value in scores.items() if name.startswith("conformance["))


def _passes_quality_thresholds(scores: Mapping[str, float], baseline: Mapping[str, float]) -> bool:
    """Return False on mode collapse, memorization or disfluency, relative to `baseline`."""
    return (
        scores["diversity"] >= _MIN_DIVERSITY_RATIO * baseline["diversity"]
        and scores["copy_rate"] <= baseline["copy_rate"] + _MAX_COPY_RATE_INCREASE
        and scores["perplexity"] <= _MAX_PERPLEXITY_RATIO * baseline["perplexity"]
    )
