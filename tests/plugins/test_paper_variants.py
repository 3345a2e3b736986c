"""The parameters and curves that reproduce the papers' secondary experiments."""

import math

import numpy as np
import pytest
import torch
from fake_gpu import GPU, FakeGpuMode
from torch import nn

from latentbench import Request, Row
from latentbench_models.dae_ebgan import DaeEbgan
from latentbench_models.gan import Gan
from latentbench_models.sentigan import Sentigan
from latentbench_models.shared.sentences.data import NO_LABEL, PAD, START
from latentbench_models.shared.sentences.sampling import sample_sequences
from latentbench_models.vae_seqgan import VaeSeqgan, estimate_mutual_information

LABEL_CURVES = {"mutual_information[negative]", "mutual_information[positive]"}


def make_sentence_gan(cls=VaeSeqgan, **overrides):
    sizes = {"embedding": 16, "hidden": 16, "code": 4, "vocabulary": 60, "max_length": 8}
    return cls(**sizes | cls.brief | {"batch_size": 8} | overrides)


def list_layer_sizes(network):
    return [layer.out_features for layer in network.modules() if isinstance(layer, nn.Linear)]


def record_calls(model, method_name, calls):
    """Append the name, the first argument and the result of each call of a method to `calls`."""
    method = getattr(model, method_name)

    def record_call(argument):
        calls.append((method_name, argument, result := method(argument)))
        return result

    setattr(model, method_name, record_call)


@pytest.mark.parametrize(("depth", "generator_depth"), [(1, 4), (3, 1)])
def test_depths_set_layer_counts(depth, generator_depth):
    sizes = {"dimensions": 5, "hidden": 7, "generator_hidden": 9}
    model = DaeEbgan(depth=depth, generator_depth=generator_depth, **sizes)
    encoder, generator = model.build_networks(torch.full([40], 0.1))
    assert list_layer_sizes(encoder) == [*[7] * (depth - 1), 5, 40]
    assert list_layer_sizes(generator) == [*[9] * generator_depth, 40]


@pytest.mark.parametrize("cls", [Gan, DaeEbgan])
def test_deep_encoder_round_trips_through_save_and_load(polarity, tmp_path, cls):
    fitted, loaded = (cls(depth=4, steps=2, checkpoints=1) for _ in range(2))
    polarity.fit(fitted).save(tmp_path)
    loaded.load(tmp_path, polarity)
    np.testing.assert_array_equal(loaded.encode(polarity.texts), fitted.encode(polarity.texts))


def test_step_noise_is_independent_across_steps_and_zero_without_label(polarity):
    generator = polarity.fit(make_sentence_gan(latent_noise="step")).generator
    labelled, unlabelled = generator.embed_labels(torch.tensor([0, NO_LABEL]))
    assert len(labelled.unique(dim=0)) == 9
    assert not unlabelled.any()


def test_sampling_and_scoring_use_same_embedding_at_each_step(polarity):
    lstm = polarity.fit(make_sentence_gan(latent_noise="step")).generator.lstm
    embeddings, outputs = 5 * torch.randn(6, 9, 4), []
    token_ids, _, (hidden, _) = sample_sequences(lstm, embeddings, 8)
    lstm.rnn.register_forward_hook(lambda _, __, output: outputs.append(output[0]))
    lstm(token_ids, embeddings)
    length = min(8, outputs[0].shape[1])
    is_sampled = token_ids[:, :length] != PAD
    torch.testing.assert_close(outputs[0][:, :length][is_sampled], hidden[:, :length][is_sampled])
    first_state = lstm.step(torch.full([6], START), embeddings[:, 0], tuple(torch.zeros(2, 6, 16)))
    torch.testing.assert_close(first_state[0], hidden[:, 0])


def test_step_noise_requires_vae():
    with pytest.raises(ValueError, match="latent_noise=step requires a VAE, got encoder=embedding"):
        VaeSeqgan(latent_noise="step", encoder="embedding")


def test_sequential_phases_run_semantic_updates_then_label_blocks(polarity):
    schedule = {"phases": "sequential", "schedule": "blocks", "block_size": 2}
    model, calls = make_sentence_gan(rounds=2, sentiment_steps=2, **schedule), []
    record_calls(model, "run_semantic_update", calls)
    record_calls(model, "run_sentiment_update", calls)
    polarity.fit(model)
    assert [(name, {model.label_names[i] for i in labels}) for name, labels, _ in calls] == [
        *[("run_semantic_update", {"negative", "positive"})] * 2,
        *[("run_sentiment_update", {"positive"})] * 2,
        *[("run_sentiment_update", {"negative"})] * 2,
    ]
    curves = {"discriminator_loss", *LABEL_CURVES}
    assert [curves & set(point) for point in polarity.curve[1:]] == [
        {"discriminator_loss"},
        LABEL_CURVES,
    ]
    assert math.isfinite(polarity.curve[-1]["mutual_information[negative]"])


@pytest.mark.parametrize(
    ("cls", "method_name"), [(VaeSeqgan, "run_semantic_update"), (Sentigan, "update_discriminator")]
)
def test_discriminator_loss_is_mean_since_previous_checkpoint(polarity, cls, method_name):
    model, calls = make_sentence_gan(cls, rounds=4, checkpoints=2, cnn_steps=0), []
    record_calls(model, method_name, calls)
    polarity.fit(model)
    expected = torch.stack([loss for _, _, loss in calls]).view(2, 2).mean(dim=1).tolist()
    assert [point["discriminator_loss"] for point in polarity.curve[-2:]] == pytest.approx(expected)


def test_mutual_information_is_zero_at_chance_and_log_label_count_at_certainty():
    rewards = torch.tensor([1 / 3, 1, 1 / 3]).log()
    bounds = estimate_mutual_information(rewards, torch.tensor([0, 1, 0]), 3)
    assert bounds.tolist() == pytest.approx([0, math.log(3), math.nan], abs=1e-6, nan_ok=True)


def test_many_labels_have_one_mutual_information_curve(polarity):
    polarity.set_train_split([Row(row.text, "abc"[n % 3]) for n, row in enumerate(polarity.train)])
    polarity.fit(make_sentence_gan())
    assert [name for name in polarity.curve[-1] if "mutual" in name] == ["mutual_information"]


def test_paper_schedule_runs_on_fake_gpu(polarity):
    polarity.device = GPU
    model = make_sentence_gan(latent_noise="step", phases="sequential", schedule="blocks")
    with FakeGpuMode():
        polarity.fit(model, unlabelled=polarity.texts[:50])
        assert len(model.generate(Request("positive", 3))) == 3
