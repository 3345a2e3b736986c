import torch
from torch import nn


def iter_reference_updates(bags):
    """Yield the losses of an unoptimized energy GAN: eager, float32, with alternating updates."""
    generator = nn.Sequential(
        *(nn.Linear(50, 300), nn.BatchNorm1d(300), nn.ReLU()),
        *(nn.Linear(300, 300), nn.BatchNorm1d(300), nn.ReLU()),
        *(nn.Linear(300, 2000), nn.Sigmoid()),
    )
    autoencoder = nn.Sequential(nn.Linear(2000, 50), nn.LeakyReLU(0.4), nn.Linear(50, 2000))
    generator_optimizer, autoencoder_optimizer = (
        torch.optim.Adam(network.to(bags.device).parameters(), 0.0005, betas=(0.5, 0.999))
        for network in (generator, autoencoder)
    )

    def compute_energy(batch):
        noisy = batch * (torch.rand_like(batch) >= 0.4)
        return (autoencoder(noisy) - batch).square().sum(dim=1).mean()

    def generate_batch():
        return generator(torch.randn(64, 50, device=bags.device))

    while True:
        real = bags[torch.randint(len(bags), [64], device=bags.device)]
        loss = compute_energy(real) + torch.relu(100 - compute_energy(generate_batch().detach()))
        autoencoder_optimizer.zero_grad()
        loss.backward()
        autoencoder_optimizer.step()
        generator_optimizer.zero_grad()
        compute_energy(generate_batch()).backward()
        generator_optimizer.step()
        yield loss.detach()
