from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from latentbench_models.shared.documents.base import DocumentGan
from latentbench_models.shared.training import compute_logistic_loss


@dataclass
class Gan(DocumentGan):
    """Plain three-layer GAN over bags of words, the baseline of the energy GANs.

    The discriminator classifies bags as real or generated with the logistic loss. A text's vector
    is its last hidden layer. Vlachostergiou et al. 2018.
    """

    depth: int = 2
    hidden: int = 300
    leak: float = 0.75
    steps: int = 6000
    learning_rate: float = 0.001
    checkpoints: int = 30

    def build_networks(self, frequencies: Tensor) -> Sequence[nn.Module]:
        encoder = self.build_encoder(len(frequencies), output_size=1)
        generator = self.build_generator(len(frequencies))
        # With a zero bias, generated bags contain half of all stems and are trivial to detect.
        generator.head.bias.data = torch.logit(frequencies, eps=1e-4)
        return encoder, generator

    def compute_losses(self, real: Tensor) -> Sequence[Tensor]:
        real_logits = self.encoder(real)[0].float()
        fake_logits = self.encoder(self.generator(len(real)))[0].float()
        return compute_logistic_loss(real_logits, fake_logits), softplus(-fake_logits).mean()
