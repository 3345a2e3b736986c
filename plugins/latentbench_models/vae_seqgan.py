import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from latentbench import Context, TrainingData, parameter
from latentbench_models.shared.sentences.adversarial import (
    LoggedValues,
    SentenceGan,
    compute_baselines,
)
from latentbench_models.shared.sentences.data import NO_LABEL
from latentbench_models.shared.sentences.sampling import sample_sequences
from latentbench_models.shared.training import apply_gradients, compute_logistic_loss, create_adam

_MAX_LOGGED_LABELS = 2
"""With more labels, the mutual information is logged as one mean instead of one curve per label."""


@dataclass
class VaeSeqgan(SentenceGan):
    """SeqGAN with one LSTM generator, conditioned through a VAE label encoder.

    The discriminator is one CNN with a real-or-fake head and a label head. After both networks are
    pretrained, each round has two phases. Semantic updates reward each token with the real-or-fake
    head, through rollouts. Sentiment updates reward whole sentences with the frozen label head, and
    maximize the mutual-information bound E[log D_label] + H(Z). A text's vector is the CNN's pooled
    features. Xiao and Ma.
    """

    encoder: Literal["vae", "vae-per-label", "embedding"] = parameter(
        "vae", "Label encoder: one VAE for all labels, one VAE per label, or an embedding table."
    )
    latent_noise: Literal["sentence", "step"] = parameter(
        "sentence", "Sample the VAE's latent once per sentence, or at every time step."
    )
    freeze_generator: bool = parameter(False, "Train only the label encoder in sentiment updates.")
    conditioned_pretraining: bool = parameter(True, "Condition pretraining on the labels.")
    phases: Literal["interleaved", "sequential"] = parameter(
        "interleaved", "Run both kinds of update in each round, or all semantic updates first."
    )
    schedule: Literal["mixed", "blocks"] = parameter(
        "mixed", "Labels of a sentiment batch: all of them, or one per block of updates."
    )
    block_size: int = parameter(5, "Sentiment updates per block, with schedule=blocks.", ge=1)
    semantic_steps: int = parameter(1, "Semantic updates per round.", ge=0)
    sentiment_steps: int = parameter(3, "Sentiment updates per round.", ge=0)
    entropy_weight: float = parameter(0.001, "Weight of the entropy H(Z) in the bound.", ge=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.latent_noise == "step" and self.encoder == "embedding":
            raise ValueError("latent_noise=step requires a VAE, got encoder=embedding.")

    def fit(self, data: TrainingData, context: Context) -> None:
        """Pretrain the generator and the discriminator, then train adversarially.

        In the adversarial rounds the CNN and the label head are frozen.
        """
        self.start_training(data, context)
        self._pretrain_cnn_and_heads()
        trainable = self.generator.label_encoder if self.freeze_generator else self.generator
        self._sentiment_optimizer = create_adam(trainable.parameters(), self.policy_rate)
        self._semantic_optimizer = create_adam(self.generator.lstm.parameters(), self.policy_rate)
        self._real_head_optimizer = create_adam(self.real_head.parameters(), self.cnn_rate)
        self.train_adversarially(self.generator)

    def get_phases(self) -> Sequence[Callable[[Tensor], LoggedValues]]:
        if self.phases == "interleaved":
            return super().get_phases()
        return [self.run_semantic_round, self.run_sentiment_round]

    def run_round(self, round_index: Tensor) -> LoggedValues:
        return self.run_semantic_round(round_index) | self.run_sentiment_round(round_index)

    def run_semantic_round(self, round_index: Tensor) -> LoggedValues:
        losses = [
            self.run_semantic_update(self.training_set.sample_balanced_labels(self.batch_size))
            for _ in range(self.semantic_steps)
        ]
        return {"discriminator_loss": losses}

    def run_sentiment_round(self, round_index: Tensor) -> LoggedValues:
        first_update = round_index * self.sentiment_steps
        bounds = [
            self.run_sentiment_update(self.select_sentiment_labels(first_update + step))
            for step in range(self.sentiment_steps)
        ]
        if len(self.label_names) > _MAX_LOGGED_LABELS:
            return {"mutual_information": [bound.nanmean() for bound in bounds]}
        return {
            f"mutual_information[{name}]": [bound[label] for bound in bounds]
            for label, name in enumerate(self.label_names)
        }

    def run_semantic_update(self, labels: Tensor) -> Tensor:
        """Take one SeqGAN step on the LSTM and one on the real-or-fake head; return its loss."""
        reward = self.compute_real_probability
        fakes = self.run_rollout_update(self.generator, self._semantic_optimizer, labels, reward)
        real, _ = self.training_set.sample_balanced_batch(len(labels))
        features = self.cnn.extract_features(torch.cat([real, fakes]))
        loss = compute_logistic_loss(*map(self.real_head, features.chunk(2)))
        apply_gradients(self._real_head_optimizer, loss)
        return loss.detach()

    def run_sentiment_update(self, labels: Tensor) -> Tensor:
        """Take one step on the bound. Its gradient reaches the VAE through the label embeddings.

        Returns:
            The batch's `estimate_mutual_information`.
        """
        lstm, embeddings = self.generator.lstm, self.generator.embed_labels(labels)
        with torch.no_grad(), self.autocast():
            batch = sample_sequences(lstm, embeddings, self.max_length)
            rewards = self.compute_label_log_probability(batch.token_ids, labels)
        advantages = (rewards - compute_baselines(rewards, labels))[:, None]
        loss = self.compute_policy_loss(lstm, batch, labels, advantages)
        if isinstance(vae := self.generator.label_encoder, LabelVae):
            loss = loss - self.entropy_weight * vae.compute_entropy()
        apply_gradients(self._sentiment_optimizer, loss)
        return estimate_mutual_information(rewards, labels, len(self.label_names))

    def select_sentiment_labels(self, update_index: Tensor) -> Tensor:
        """Return a batch's labels. Blocks take the labels in descending order: positive first."""
        if self.schedule == "mixed":
            return self.training_set.sample_balanced_labels(self.batch_size)
        block_index = update_index // self.block_size
        return ((-1 - block_index) % len(self.label_names)).expand(self.batch_size)

    def compute_real_probability(self, token_ids: Tensor) -> Tensor:
        """Return the semantic reward of each sequence: D_real."""
        return self.real_head(self.cnn.extract_features(token_ids)).float().sigmoid()[:, 0]  # type: ignore[no-any-return]

    def compute_label_log_probability(self, token_ids: Tensor, labels: Tensor) -> Tensor:
        """Return the sentiment reward of each sequence: log D_label."""
        logits = self.label_head(self.cnn.extract_features(token_ids)).float()
        return -functional.cross_entropy(logits, labels, reduction="none")

    def compute_likelihood_loss(self, token_ids: Tensor, labels: Tensor) -> Tensor:
        if not self.conditioned_pretraining:
            labels = torch.full_like(labels, NO_LABEL)
        return super().compute_likelihood_loss(token_ids, labels)

    def _pretrain_cnn_and_heads(self) -> None:
        """Train the CNN and both heads on real sentences and the pretrained generator's samples."""
        self.real_head = nn.Linear(self.cnn.output_dim, 1)
        self.label_head = nn.Linear(self.cnn.output_dim, len(self.label_names))
        discriminator = nn.ModuleList([self.cnn, self.real_head, self.label_head])
        optimizer = create_adam(discriminator.to(self.context.device).parameters(), self.cnn_rate)

        def update(fakes: Tensor) -> None:
            real, labels = self.training_set.sample_balanced_batch(self.batch_size)
            with self.autocast():
                features = self.cnn(torch.cat([real, fakes])).chunk(2)
            loss = functional.cross_entropy(self.label_head(features[0]), labels)
            apply_gradients(optimizer, loss + compute_logistic_loss(*map(self.real_head, features)))

        self.pretrain_discriminator(update)

    def build_label_encoder(self, label_count: int) -> nn.Module:
        if self.encoder == "embedding":
            return super().build_label_encoder(label_count)
        step_count = self.max_length + 1 if self.latent_noise == "step" else None
        per_label = self.encoder == "vae-per-label"
        return LabelVae(label_count, self.code, per_label=per_label, step_count=step_count)

    def get_saved_modules(self) -> nn.Module:
        return nn.ModuleList([self.generator, self.cnn])


def estimate_mutual_information(rewards: Tensor, labels: Tensor, label_count: int) -> Tensor:
    """Return each label's mean of `rewards`, log D_label, plus the entropy of a uniform label.

    The mean over labels is a lower bound on the mutual information of label and sentence, in nats.
    A label that is not in `labels` has NaN.
    """
    mask = labels == torch.arange(label_count, device=labels.device)[:, None]
    return (mask * rewards).sum(dim=1) / mask.sum(dim=1) + math.log(label_count)


class LabelVae(nn.Module):
    """Maps a one-hot label to a Gaussian Z, and a reparameterized sample of Z to an embedding.

    With `step_count`, the output has that many independent samples for each label.
    """

    def __init__(
        self, label_count: int, dim: int, *, per_label: bool, step_count: int | None = None
    ) -> None:
        super().__init__()
        self.encoders = nn.ModuleList(
            nn.Sequential(nn.Linear(label_count, 2 * dim), nn.Tanh(), nn.Linear(2 * dim, 2 * dim))
            for _ in range(label_count if per_label else 1)
        )
        self.dense, self.label_count = nn.Linear(dim, dim), label_count
        self.step_count = step_count

    def forward(self, labels: Tensor) -> Tensor:
        if self.step_count:
            labels = labels[:, None].expand(-1, self.step_count)
        mean, log_std = (tensor[labels] for tensor in self.compute_gaussians())
        return self.dense(mean + log_std.exp() * torch.randn_like(mean))  # type: ignore[no-any-return]

    def compute_gaussians(self) -> tuple[Tensor, Tensor]:
        """Return each label's mean and log standard deviation. The deviation is below 1."""
        one_hot = torch.eye(self.label_count, device=self.dense.weight.device)
        outputs = [self.encoders[i % len(self.encoders)](x) for i, x in enumerate(one_hot)]
        mean, std_logit = torch.stack(outputs).float().chunk(2, dim=1)
        return mean, functional.logsigmoid(std_logit - 1)

    def compute_entropy(self) -> Tensor:
        """Return H(Z), averaged over the labels, up to an additive constant."""
        return self.compute_gaussians()[1].sum(dim=1).mean()
