"""End-to-end tests of the built-in models through the CLI."""

import pytest

from latentbench.planning.suite_loader import read_suite
from latentbench.registry.discovery import get_registrations

SENTENCE_PARAMETERS = "likelihood_steps=3,unlabelled_steps=2,checkpoints=1"
MODELS = [
    "gan[steps=20,checkpoints=2]",
    "dae-ebgan[steps=20,checkpoints=2,pull_away=0.1]",
    f"vae-seqgan[{SENTENCE_PARAMETERS},rounds=1,cnn_steps=2]",
    f"sentigan[{SENTENCE_PARAMETERS},rounds=1,cnn_steps=2]",
    "lsa",
]


@pytest.mark.real_processes
def test_scores_are_independent_of_job_count(cli):
    command = f"run -m {' -m '.join(MODELS)} -d data.py:ToyDataset --device cpu --seeds 1"
    cli(f"{command} --out a --jobs 1")
    cli(f"{command} --out b --jobs 2")
    assert cli.read_scores("a") == cli.read_scores("b")
    assert {model for model, _, _ in cli.read_scores("a")} == set(MODELS)


@pytest.mark.real_processes
def test_different_seeds_give_different_vectors_on_same_data(cli):
    cli("run -m dae[steps=5] -m random -d data.py:ToyDataset --seeds 2 --out out")
    assert len({file.read_bytes() for file in cli.path.glob("out/outputs/*/test.npz")}) == 4
    assert len({record["config"]["data"]["checksum"] for record in cli.read_records()}) == 1


def test_quick_suite_includes_every_from_scratch_model_without_downloads(cli):
    expected = {
        name
        for name, plugin in get_registrations("model").items()
        if plugin.package == "latentbench"
    }
    expected -= {"sentence-transformer", "gpt2", "hybrid", "fine-tuned", "model2vec"}
    expected -= {"guided-gpt2", "openai", "precomputed"}
    assert {entry.plugin for entry in read_suite("quick").get_models("polarity-short")} == expected
    cli.env |= {"LATENTBENCH_DATA": "", "XDG_CACHE_HOME": str(cli.path / "cache")}
    assert "train" in cli("run quick --dry-run").stdout
    assert not (cli.path / "cache/latentbench").exists()
    assert not (cli.path / "runs").exists()
