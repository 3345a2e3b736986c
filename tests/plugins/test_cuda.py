"""The torch models on a GPU. These tests skip without one."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from latentbench import Request
from latentbench.registry.discovery import resolve_import_spec
from latentbench_models.shared import cuda_graphs

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="this machine has no GPU")

PARAMETERS = {
    **{name: {} for name in ("gan", "dae-ebgan", "ae-ebgan", "dae", "lstm-lm")},
    "sentigan": {"rounds": 6},
    "vae-seqgan": {"rounds": 6, "schedule": "blocks"},
    "guided-lm": {"critic_steps": 5},
}


def fit_on_cuda(name, context):
    cls = resolve_import_spec("model", name).load()
    context.device = "cuda"
    return context.fit(replace(cls(**cls.brief), **PARAMETERS[name]))


@pytest.mark.real_processes
@pytest.mark.parametrize("name", [*PARAMETERS, "contrastive"])
def test_model_passes_checks_on_cuda(cli, name):
    cli(f"check {name} --device cuda")


@pytest.mark.parametrize("name", PARAMETERS)
def test_cuda_graph_training_matches_eager_training(polarity, monkeypatch, name):
    # Compare the final weights, not those of the best checkpoint.
    monkeypatch.setattr("latentbench_models.shared.training.BestCheckpoint.restore", lambda _: None)
    replayed = fit_on_cuda(name, polarity)
    monkeypatch.setattr(cuda_graphs, "_CudaGraphStep", lambda step: step)
    eager = fit_on_cuda(name, polarity)
    if hasattr(eager, "encode"):
        vectors = (model.encode(polarity.texts) for model in (replayed, eager))
        np.testing.assert_allclose(*vectors, atol=1e-4)
    if hasattr(eager, "generate"):
        assert replayed.generate(Request("positive", 20)) == eager.generate(Request("positive", 20))


@pytest.mark.parametrize("name", PARAMETERS)
def test_bfloat16_training_logs_finite_metrics(polarity, name):
    polarity.precision = "bfloat16"
    fit_on_cuda(name, polarity)
    assert np.isfinite([value for point in polarity.curve for value in point.values()]).all()
