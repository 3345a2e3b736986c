"""Third-party models behave as in plain Python, and their costs cover their process tree."""

import json
import subprocess
import sys
from importlib.metadata import version
from importlib.util import find_spec

import numpy as np
import pytest
import torch
from scipy import sparse

from latentbench.execution.preloading import has_environment_writes
from latentbench.registry.import_spec import ImportSpec
from latentbench.registry.plugin_errors import get_install_command
from latentbench.registry.spec_parser import parse_spec
from latentbench.storage.outputs import DEPENDENCIES_FILE
from latentbench.utils.arrays import check_vectors

pytestmark = [pytest.mark.real_processes, pytest.mark.new_interpreters]

requires_keras = pytest.mark.skipif(not find_spec("keras"), reason="requires Keras")
requires_transformers = pytest.mark.skipif(
    not find_spec("transformers"), reason="requires transformers"
)

MATRIX = np.array([[1.0, 0.0, 0.5], [0.0, -2.0, 0.0]], dtype=np.float32)

MODEL_TEMPLATE = """
{header}

class Model:
    def fit(self, data, context):
        context.note(__import__("json").dumps({expression}))

    def encode(self, texts):
        return [[len(text), 1] for text in texts]
"""

POOL_HEADER = """
import multiprocessing, time
from concurrent.futures import ProcessPoolExecutor

def use_resources(value):
    memory, start = b"x" * 2**28, time.process_time()
    while time.process_time() - start < 0.5:
        pass
    return value + 1

def run_pool(method):
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        return pool.submit(use_resources, 1).result()
"""

LOADER_HEADER = """
from torch.utils.data import DataLoader

class Squares:
    def __len__(self):
        return 3

    def __getitem__(self, index):
        return index**2
"""

KERAS_HEADER = "import os\nos.environ['KERAS_BACKEND'] = 'torch'\nimport keras"
START_METHODS = ["fork", "forkserver", "spawn"]
THREAD_VARIABLES = [
    "RAYON_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "PJRT_NPROC",
]

MODELS = {
    **{f"pool_{method}": (POOL_HEADER, f"run_pool({method!r})") for method in START_METHODS},
    "loader": (LOADER_HEADER, "[int(x) for x in DataLoader(Squares(), num_workers=1)]"),
    "environment": ("import os", f"[os.getenv(name) for name in {THREAD_VARIABLES}]"),
    "devices": ("import os", "os.getenv('CUDA_VISIBLE_DEVICES')"),
    "shell_backend": ("import keras", "keras.backend.backend()"),
    "file_backend": (KERAS_HEADER, "keras.backend.backend()"),
    "import_order": (
        "import os, sys\nos.environ['A'] = '1'\nIS_LOADED = 'torch' in sys.modules\nimport torch",
        "IS_LOADED",
    ),
    "preloaded": ("import psutil, torch", "psutil.Process().cmdline()[-1]"),
    "indirect_torch": ("import transformers", "__import__('torch').initial_seed()"),
}


def run_models(workspace, names, options=""):
    """Run the named `MODELS`, and return each one's training information."""
    for name in names:
        header, expression = MODELS[name]
        workspace.write_text(
            f"{name}.py", MODEL_TEMPLATE.format(header=header, expression=expression)
        )
    models = [f"{name}.py:Model" for name in names]
    workspace.write_text("suite.toml", f"seeds = 1\nmetrics = []\nmodels = {json.dumps(models)}")
    workspace(f"run suite.toml -d data.py:ToyDataset --out out {options}")
    records = workspace.read_records()
    return {r["config"]["model"].partition(".")[0]: r["training"] for r in records}


def get_result(training):
    return json.loads(training["notes"][0])


@pytest.fixture(scope="module")
def trainings(shared_cli):
    shared_cli.env |= {"CUDA_VISIBLE_DEVICES": "0", "KERAS_BACKEND": "tensorflow"}
    names = [f"pool_{method}" for method in START_METHODS]
    names += ["loader", "environment", "devices", "import_order", "preloaded"]
    names += ["file_backend"] if find_spec("keras") else []
    names += ["indirect_torch"] if find_spec("transformers") else []
    return run_models(shared_cli, names, "--device cpu")


@pytest.mark.parametrize("method", START_METHODS)
def test_process_pool_runs_functions_of_model_file_and_counts_in_costs(trainings, method):
    training = trainings[f"pool_{method}"]
    costs, baseline = training["costs"], trainings["devices"]["costs"]
    assert get_result(training) == 2
    assert costs["fit_cpu_seconds"]["value"] >= 0.48
    assert costs["peak_memory_mb"]["value"] > baseline["peak_memory_mb"]["value"] + 200


def test_data_loader_workers_import_dataset_from_model_file(trainings):
    assert get_result(trainings["loader"]) == [0, 1, 4]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks workers")
def test_torch_model_is_forked_from_server(trainings):
    assert "run_fork_server" in get_result(trainings["preloaded"])


def test_all_thread_pools_are_limited(trainings):
    assert get_result(trainings["environment"]) == ["1"] * len(THREAD_VARIABLES)


def test_device_cpu_hides_gpus_from_model_without_framework(trainings):
    assert get_result(trainings["devices"]) == ""


def test_model_sets_environment_before_its_framework_is_imported(trainings):
    assert get_result(trainings["import_order"]) is False


@requires_transformers
def test_model_that_imports_only_transformers_has_torch_seeded(trainings):
    assert get_result(trainings["indirect_torch"]) == 0


@requires_keras
def test_model_file_selects_keras_backend(trainings):
    assert get_result(trainings["file_backend"]) == "torch"


@requires_keras
def test_shell_selects_keras_backend(cli):
    cli.env["KERAS_BACKEND"] = "torch"
    assert get_result(run_models(cli, ["shell_backend"])["shell_backend"]) == "torch"
    command = "run suite.toml -d data.py:ToyDataset --out out --dry-run"
    assert cli(command).stdout.startswith("cached")
    cli.env["KERAS_BACKEND"] = "tensorflow"
    assert cli(command).stdout.startswith("train")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("import os\nos.environ['A'] = '1'", True),
        ("from os import environ\nenviron.setdefault('A', '1')", True),
        ("import os\ndef configure():\n    os.environ |= {'A': '1'}", True),
        ("import local_settings", True),
        ("import os\nA = os.environ['A'] + os.environ.get('B')", False),
        ("import latentbench_models.shared.torch_framework", False),
    ],
)
def test_environment_writes_are_detected(tmp_path, source, expected):
    (tmp_path / "local_settings.py").write_text("import dotenv\ndotenv.load_dotenv()")
    (tmp_path / "model.py").write_text(source)
    assert has_environment_writes(ImportSpec(str(tmp_path / "model.py"), "Model")) == expected


@pytest.mark.filterwarnings("ignore:Sparse CSR tensor support")
@pytest.mark.parametrize(
    ("convert", "is_sparse"),
    [
        (lambda tensor: tensor.bfloat16(), False),
        (lambda tensor: tensor.requires_grad_() * 1, False),
        (lambda tensor: list(tensor.bfloat16().requires_grad_()), False),
        (lambda tensor: tensor.half().to_sparse(), True),
        (lambda tensor: tensor.to_sparse_csr(), True),
    ],
)
def test_check_vectors_converts_torch_tensors(convert, is_sparse):
    vectors = check_vectors(convert(torch.tensor(MATRIX)), 2)
    assert sparse.issparse(vectors) == is_sparse
    np.testing.assert_array_equal(vectors.toarray() if is_sparse else vectors, MATRIX, strict=True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("m[prompt=query: ]", {"prompt": "query: "}),
        ("m[prompt=query: , a=1, ]", {"prompt": "query: ", "a": "1"}),
        ("m[ a = x , b = y ]", {"a": "x", "b": "y"}),
    ],
)
def test_option_value_keeps_trailing_space_unless_padded(text, expected):
    assert parse_spec(text) == ("m", expected)


def test_install_command_names_missing_packages():
    command = get_install_command("sentence_transformers.models")
    assert command.startswith("pip install ")
    assert "sentence-transformers>=" in command
    assert "latentbench" not in command


def test_import_on_windows_names_supported_platforms():
    script = "import sys; sys.platform = 'win32'; import latentbench"
    stderr = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "ImportError: latentbench requires Linux or macOS" in stderr


@requires_transformers
def test_record_of_model_that_imports_only_transformers_depends_on_torch(trainings, shared_cli):
    (record,) = [r for r in shared_cli.read_records() if "indirect" in r["config"]["model"]]
    path = shared_cli.path / "out/outputs" / record["config"]["id"] / DEPENDENCIES_FILE
    assert f'"torch":"{version("torch")}"' in "".join(path.read_text().split())
