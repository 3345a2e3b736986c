from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from latentbench import Context, TrainingData, parameter
from latentbench_models.shared.sentences.adversarial import LoggedValues, SentenceGan
from latentbench_models.shared.training import apply_gradients, create_adam


@dataclass
class Sentigan(SentenceGan):
    """SentiGAN: one LSTM generator per label, and one multi-class discriminator.

    The discriminator D is a CNN over k + 1 classes: the k labels, and generated text. Generator i
    minimizes the expected penalty 1 - D_i, which rollouts estimate for every token. A text's vector
    is the discriminator's pooled features. Wang and Wan 2018.
    """

    fake_weight: float = parameter(0.2, "Weight of the discriminator's loss on fakes.", ge=0)
    discriminator_steps: int = parameter(1, "Discriminator updates per round.", ge=0)

    def fit(self, data: TrainingData, context: Context) -> None:
        """Pretrain one generator and copy it per label, pretrain D, then train adversarially."""
        self.start_training(data, context)
        self.head = nn.Linear(self.cnn.output_dim, len(self.generators) + 1).to(context.device)
        discriminator = nn.ModuleList([self.cnn, self.head])
        self._discriminator_optimizer = create_adam(discriminator.parameters(), self.cnn_rate)
        self.pretrain_discriminator(self.update_discriminator)
        self._optimizers = [create_adam(g.parameters(), self.policy_rate) for g in self.generators]
        self.train_adversarially(nn.ModuleList([*self.generators, discriminator]))

    def run_round(self, round_index: Tensor) -> LoggedValues:
        count = max(2, self.batch_size // len(self.generators))
        fakes = torch.cat([self.update_generator(i, count) for i in range(len(self.generators))])
        losses = [self.update_discriminator(fakes) for _ in range(self.discriminator_steps)]
        return {"discriminator_loss": losses}

    def update_generator(self, label: int, count: int) -> Tensor:
        """Take one step on the expected penalty of `count` samples, and return their token IDs."""
        labels = self.training_set.labels.new_full([count], label)
        generator, optimizer = self.generators[label], self._optimizers[label]
        return self.run_rollout_update(
            generator, optimizer, labels, lambda token_ids: -self.compute_penalty(token_ids, label)
        )

    def compute_penalty(self, token_ids: Tensor, label: int) -> Tensor:
        """Return 1 - D_label for each sequence."""
        return 1 - self.head(self.cnn.extract_features(token_ids)).float().softmax(dim=1)[:, label]  # type: ignore[no-any-return]

    def update_discriminator(self, fakes: Tensor) -> Tensor:
        """Take one step and return its loss. Real sentences have their label, `fakes` class k."""
        real, labels = self.training_set.sample_balanced_batch(self.batch_size)
        with self.autocast():
            logits = self.head(self.cnn(torch.cat([real, fakes]))).float()
        fake_labels = labels.new_full([len(fakes)], len(self.generators))
        real_loss = functional.cross_entropy(logits[: len(real)], labels)
        fake_loss = functional.cross_entropy(logits[len(real) :], fake_labels)
        loss = real_loss + self.fake_weight * fake_loss
        apply_gradients(self._discriminator_optimizer, loss)
        return loss.detach()

    def build_auxiliary_modules(self) -> None:
        self.generators = [self.generator.copy_model() for _ in self.label_names]
        super().build_auxiliary_modules()

    def get_saved_modules(self) -> nn.Module:
        return nn.ModuleList([*self.generators, self.cnn])
