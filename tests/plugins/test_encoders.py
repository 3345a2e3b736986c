import numpy as np
import pytest
import torch
from scipy import sparse

from latentbench_models.ae_ebgan import AeEbgan
from latentbench_models.dae import Dae
from latentbench_models.dae_ebgan import DaeEbgan, compute_pull_away_loss
from latentbench_models.gan import Gan
from latentbench_models.lsa import Lsa
from latentbench_models.random import Random
from latentbench_models.shared.bag_of_words import BagOfWords
from latentbench_models.shared.documents.base import iter_dense_batches
from latentbench_models.shared.documents.networks import NoiseMaskSampler, compute_energy
from latentbench_models.tfidf import Tfidf

NEURAL_MODELS = [Gan, DaeEbgan, AeEbgan, Dae]


def make_small_model(cls, steps=5, checkpoints=1):
    return (
        cls(steps=steps, vocabulary=300, checkpoints=checkpoints) if cls in NEURAL_MODELS else cls()
    )


def to_dense(vectors):
    return vectors.toarray() if sparse.issparse(vectors) else vectors


@pytest.mark.parametrize("cls", [*NEURAL_MODELS, Lsa, Tfidf, Random])
def test_vectors_are_finite_and_independent_of_batch(subjectivity, cls):
    model = subjectivity.fit(make_small_model(cls))
    texts = ["", "qqqq zzzz", *subjectivity.validation_texts[:5], ""]
    batched = to_dense(model.encode(texts))
    assert np.isfinite(batched).all()
    unbatched = np.vstack([to_dense(model.encode([text])) for text in texts])
    np.testing.assert_allclose(batched, unbatched, atol=1e-5)


@pytest.mark.parametrize("cls", [DaeEbgan, AeEbgan, Dae])
def test_training_improves_score_and_restores_best_checkpoint(subjectivity, cls):
    untrained_score = subjectivity.score_encoder(subjectivity.fit(make_small_model(cls, steps=1)))
    model = subjectivity.fit(make_small_model(cls, steps=1200, checkpoints=6))
    best_score = max(point["validation"] for point in subjectivity.curve[1:])
    assert subjectivity.score_encoder(model) == best_score > untrained_score + 0.02


def test_later_checkpoint_with_lower_score_is_discarded(subjectivity):
    scores, history = iter([0.5, 0.9, 0.6]), []
    subjectivity.validate_vectors = lambda _, vectors: history.append(vectors) or next(scores)
    model = subjectivity.fit(make_small_model(Dae, steps=30, checkpoints=3))
    restored = model.encode(subjectivity.validation_texts)
    assert [np.array_equal(restored, vectors) for vectors in history] == [False, True, False]


@pytest.mark.parametrize("margin", [0.0, 5.0])
def test_energy_gan_losses_match_published_formula(margin):
    model = AeEbgan(margin=margin)
    encoder, generator = model.build_networks(torch.full([40], 0.1))
    real = (torch.rand(8, 40) < 0.1).float()
    torch.manual_seed(0)
    losses = [loss.item() for loss in model.compute_losses(real)]
    torch.manual_seed(0)
    real_energy, fake_energy = (
        ((encoder(x)[0] - x) ** 2).sum(dim=1).mean().item() for x in (real, generator(8))
    )
    assert losses == pytest.approx([real_energy + max(0, margin * 40 - fake_energy), fake_energy])


def test_gan_losses_are_logistic():
    model = Gan()
    encoder, generator = model.build_networks(torch.full([40], 0.1))
    encoder.head.bias.data += 1
    real = (torch.rand(8, 40) < 0.1).float()
    torch.manual_seed(0)
    losses = [loss.item() for loss in model.compute_losses(real)]
    torch.manual_seed(0)
    real_probability, fake_probability = (encoder(x)[0].sigmoid() for x in (real, generator(8)))
    expected = [
        -(real_probability.log() + (1 - fake_probability).log()).mean(),
        -fake_probability.log().mean(),
    ]
    assert losses == pytest.approx([loss.item() for loss in expected], rel=1e-5)


def test_pull_away_loss_is_mean_squared_cosine():
    latents = torch.tensor([[1.0, 0], [2, 0], [0, 3]])
    assert compute_pull_away_loss(latents).item() == pytest.approx(1 / 3)


def test_noise_mask_zeroes_requested_fraction_of_each_column():
    zero_fractions = 1 - NoiseMaskSampler(0.4).sample_mask(torch.ones(20_001, 7)).mean(dim=0)
    assert zero_fractions.tolist() == pytest.approx([0.4] * 7, abs=0.02)


def test_consecutive_noise_masks_are_independent():
    torch.manual_seed(0)
    sampler, bags = NoiseMaskSampler(0.4), torch.ones(100, 1000)
    assert (sampler.sample_mask(bags) * sampler.sample_mask(bags)).mean().item() == pytest.approx(
        0.36, abs=0.01
    )


def test_energy_gradient_matches_autograd():
    reconstruction, bags = torch.randn(3, 5, requires_grad=True), torch.randn(3, 5)
    energy, _ = compute_energy(lambda _: (reconstruction, None), bags, None)
    (actual,) = torch.autograd.grad(7 * energy, reconstruction)
    (expected,) = torch.autograd.grad(
        7 * ((reconstruction - bags) ** 2).sum(dim=1).mean(), reconstruction
    )
    torch.testing.assert_close(actual, expected)


def test_dense_batches_cover_each_row_once_per_epoch_without_device_sync():
    bags = np.random.default_rng(0).random((24, 30)) < np.linspace(0, 0.5, 24)[:, None]
    batches = iter_dense_batches(sparse.csr_array(bags), 4, "cpu", torch.float32)
    assert sorted(torch.cat([next(batches) for _ in range(6)]).tolist()) == sorted(bags.tolist())
    assert next(iter_dense_batches(sparse.csr_array(bags), 4, "meta", torch.float32)).is_meta


@pytest.mark.parametrize("cls", NEURAL_MODELS)
def test_losses_are_computed_on_model_device(cls):
    """Like CUDA, the meta device raises on an operation that includes a CPU tensor."""
    model = cls()
    for network in model.build_networks(torch.full([40], 0.1)):
        network.to("meta")
    losses = model.compute_losses(torch.ones(8, 40, device="meta"))
    assert {loss.device.type for loss in losses} == {"meta"}


def test_bag_of_words_counts_most_frequent_training_stems():
    vectorizer = BagOfWords(2, "drop")
    counts = vectorizer.fit_transform(["The cats ran; a cat runs", "Running cats", "the the zebra"])
    assert list(vectorizer.columns) == ["cat", "run"]
    assert counts.toarray().tolist() == [[2, 1], [1, 1], [0, 0]]
    assert vectorizer.transform(["zebra CAT", ""]).toarray().tolist() == [[1, 0], [0, 0]]


def test_tfidf_is_sparse_and_tfidf_and_lsa_exceed_chance(subjectivity):
    tfidf, lsa = subjectivity.fit(Tfidf()), subjectivity.fit(Lsa())
    assert sparse.issparse(tfidf.encode(["a film"]))
    assert min(subjectivity.score_encoder(tfidf), subjectivity.score_encoder(lsa)) > 0.6
