from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor, nn

from latentbench import parameter
from latentbench_models.shared.documents.base import DocumentModel
from latentbench_models.shared.documents.networks import NoiseMaskSampler, compute_energy


@dataclass
class Dae(DocumentModel):
    """Denoising autoencoder: the ablation of `dae-ebgan` without a generator."""

    noise: float = parameter(0.4, "Fraction of the inputs that are set to zero.", ge=0, lt=1)
    leak: float = 0.02
    learning_rate: float = 0.001

    def build_networks(self, frequencies: Tensor) -> Sequence[nn.Module]:
        self._mask_sampler = NoiseMaskSampler(self.noise)
        return [self.build_encoder(len(frequencies), output_size=len(frequencies))]

    def compute_losses(self, real: Tensor) -> Sequence[Tensor]:
        energy, _ = compute_energy(self.encoder, real, self._mask_sampler.sample_mask(real))
        return [energy]
