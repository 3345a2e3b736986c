"""TensorFlow and torch must not be loaded in one process, so these tests use subprocesses."""

import subprocess
import sys
from importlib.util import find_spec

import pytest

pytestmark = pytest.mark.skipif(not find_spec("tensorflow"), reason="TensorFlow is not installed")

SCRIPT = """
import sys
from pathlib import Path
from types import SimpleNamespace

# As in `load_framework`, a model that sets variables is imported before its adapter.
from latentbench_models.nvdm import Nvdm
from latentbench_models.shared.tensorflow_framework import TensorFlowFramework

import numpy as np
import pytest
import tensorflow as tf

from latentbench import TrainingData, UsageError
from latentbench.utils.arrays import check_vectors

framework = TensorFlowFramework()
framework.prepare(framework.place("cpu"), threads=1)
assert tf.config.threading.get_intra_op_parallelism_threads() == 1
if not tf.config.list_physical_devices("GPU"):
    with pytest.raises(UsageError, match="finds no CUDA device"):
        framework.place("cuda")


def fit_model():
    scores, history = iter([0.5, 0.9, 0.6]), []
    context = SimpleNamespace(
        seed=0,
        progress=lambda done, **logged_metrics: None,
        validate_vectors=lambda _, vectors: history.append(vectors) or next(scores),
    )
    framework.seed(0)
    model = Nvdm(steps=6, checkpoints=3)
    model.fit(TrainingData(["red cats", "blue dogs", "red dogs"], validation_texts=texts), context)
    return model, history


texts = ["", "qqqq", "red cats", "dogs"]
model, history = fit_model()
vectors = model.encode(texts)
assert np.isfinite(vectors).all()
assert [np.array_equal(vectors, checkpoint) for checkpoint in history] == [False, True, False]
assert np.allclose(np.vstack([model.encode([text]) for text in texts]), vectors, atol=1e-6)
assert np.array_equal(fit_model()[0].encode(texts), vectors)

model.save(Path())
loaded = Nvdm()
loaded.load(Path(), None)
assert np.array_equal(loaded.encode(texts), vectors)

matrix = np.array([[1.0, 0.0, 0.5], [0.0, -2.0, 0.0]], dtype=np.float32)
dense = check_vectors(tf.constant(matrix, tf.bfloat16), 2)
np.testing.assert_array_equal(dense, matrix, strict=True)
np.testing.assert_array_equal(check_vectors(tf.sparse.from_dense(matrix), 2).toarray(), matrix)
assert "torch" not in sys.modules
"""


@pytest.mark.real_processes
def test_nvdm_trains_in_same_run_as_torch_model(cli):
    cli("run -d subjectivity -m nvdm[steps=300,checkpoints=1] -m dae[steps=1] --seeds 1 --out out")
    precision = {
        model.partition("[")[0]: value
        for (model, _, metric), value in cli.read_scores().items()
        if metric == "precision@0.01"
    }
    assert precision["nvdm"] > max(0.7, precision["dae"])


def test_nvdm_is_reproducible_and_serializable_and_tensors_convert_without_torch(cli):
    cli.write_text("script.py", SCRIPT)
    environment = {**cli.env, "KERAS_BACKEND": "torch"}
    subprocess.run([sys.executable, "script.py"], cwd=cli.path, env=environment, check=True)
