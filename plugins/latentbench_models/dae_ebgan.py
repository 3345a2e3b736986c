from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor, nn
from torch.nn import functional

from latentbench import parameter
from latentbench_models.shared.documents.base import DocumentGan
from latentbench_models.shared.documents.networks import NoiseMaskSampler, compute_energy


@dataclass
class DaeEbgan(DocumentGan):
    """Energy GAN whose discriminator is a denoising autoencoder.

    The energy E of a bag of words is its reconstruction error. The discriminator minimizes
    E(x) + max(0, margin - E(G(z))), and the generator E(G(z)). A text's vector is the encoder's
    output on uncorrupted input. Vlachostergiou et al. 2018, after Glover 2016.
    """

    noise: float = parameter(0.4, "Fraction of the inputs that are set to zero.", ge=0, lt=1)
    margin: float = parameter(0.05, "Hinge margin, as a fraction of the vocabulary size.", ge=0)
    pull_away: float = parameter(0.0, "Weight of the pull-away term in the generator loss.", ge=0)

    def build_networks(self, frequencies: Tensor) -> Sequence[nn.Module]:
        self._mask_sampler, stem_count = NoiseMaskSampler(self.noise), len(frequencies)
        return self.build_encoder(stem_count, stem_count), self.build_generator(stem_count)

    def compute_losses(self, real: Tensor) -> Sequence[Tensor]:
        batch_size, stem_count = real.shape
        mask = self._mask_sampler.sample_mask(real) if self.noise else None
        real_energy, _ = compute_energy(self.encoder, real, mask)
        fake_energy, latents = compute_energy(self.encoder, self.generator(batch_size), mask)
        encoder_loss = real_energy + functional.relu(self.margin * stem_count - fake_energy)
        if self.pull_away:
            return encoder_loss, fake_energy + self.pull_away * compute_pull_away_loss(latents)
        return encoder_loss, fake_energy


def compute_pull_away_loss(latents: Tensor) -> Tensor:
    """Return the mean squared cosine similarity over all pairs of distinct rows."""
    unit = functional.normalize(latents.float())
    return (unit @ unit.T).float().square().triu(1).sum() * 2 / (len(unit) * (len(unit) - 1))
