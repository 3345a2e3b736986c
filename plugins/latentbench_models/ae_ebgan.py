from dataclasses import dataclass, field

from latentbench_models.dae_ebgan import DaeEbgan


@dataclass
class AeEbgan(DaeEbgan):
    """Energy GAN whose discriminator is a plain autoencoder.

    It equals `dae-ebgan` with `noise=0`, and is the ablation of the denoising.
    """

    noise: float = field(default=0.0, init=False)
