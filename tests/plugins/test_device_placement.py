"""Every torch model places its tensors on the requested device."""

import numpy as np
import pytest
import torch
from fake_gpu import GPU, FakeGpuMode

from latentbench import Request
from latentbench.registry.discovery import resolve_import_spec

ENCODERS = ["gan", "dae-ebgan", "ae-ebgan", "dae", "contrastive"]
GENERATORS = ["vae-seqgan", "sentigan", "lstm-lm", "guided-lm"]


@pytest.mark.parametrize(
    "operation",
    [
        lambda tensor: tensor + torch.ones(2),
        lambda tensor: torch.ones(2)[tensor.long()],
        lambda tensor: torch.nn.Linear(2, 2)(tensor),
        lambda tensor: (2 * tensor).numpy(),
    ],
)
def test_fake_gpu_raises_on_device_mismatch(operation):
    with FakeGpuMode():
        operation(torch.ones(2, device=GPU).cpu())
        with pytest.raises((RuntimeError, TypeError), match="the GPU"):
            operation(torch.ones(2, device=GPU))


@pytest.mark.parametrize("name", ENCODERS + GENERATORS)
def test_model_fits_loads_and_runs_on_fake_gpu(polarity, tmp_path, name):
    cls = resolve_import_spec("model", name).load()
    polarity.set_train_split(polarity.train[:200])
    polarity.device = GPU
    with FakeGpuMode():
        polarity.fit(cls(**cls.brief), unlabelled=polarity.texts[:50]).save(tmp_path)
        model = cls(**cls.brief)
        model.load(tmp_path, polarity)
        if hasattr(model, "encode"):
            assert np.isfinite(model.encode(["a fine film", ""])).all()
        if name in GENERATORS:
            assert len(model.generate(Request("positive", 3))) == 3
