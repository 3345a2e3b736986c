"""The `embed` and `generate` commands."""

import shutil

import numpy as np
import pytest
from scipy import sparse

from latentbench.planning.config import PluginConfig
from latentbench.planning.datasets import DatasetLoader

SUITE = """
seeds = 2
datasets = [{ name = "toy", dataset = "data.py:ToyDataset" }]
models = [
    { name = "storable", model = "models.py:StorableEncoder" },
    "models.py:ValidatingEncoder",
    "tfidf",
    { name = "copy", seeds = 1 },
]
"""


@pytest.fixture(scope="module")
def completed_run(shared_cli):
    shared_cli.write_text("suite.toml", SUITE)
    shared_cli("run suite.toml --out first")
    (shared_cli.path / "first").rename(shared_cli.path / "out")
    corpus = (
        DatasetLoader.from_config(PluginConfig.from_spec("data.py:ToyDataset", shared_cli.path))
        .load()
        .corpus
    )
    shared_cli.write_text("new.txt", "\n".join(row.text for row in corpus.test))
    return shared_cli


def load_stored_vectors(cli, model, seed):
    trial_ids = {(row["model"], row["seed"]): row["trial"] for row in cli.read_results()}
    return np.load(cli.path / f"out/outputs/{trial_ids[model, seed]}/test.npz")["vectors"]


def test_embed_reproduces_trial_vectors_without_training(completed_run):
    fit_count = completed_run.count_fits()
    completed_run("embed out -m models.py:StorableEncoder new.txt --seed 1 --out v.npy")
    assert np.array_equal(
        np.load(completed_run.path / "v.npy"), load_stored_vectors(completed_run, "storable", "1")
    )
    assert completed_run.count_fits() == fit_count


def test_embed_refits_model_without_save_and_warns(completed_run):
    stderr = completed_run("embed out -m models.py:ValidatingEncoder new.txt --out v.npy").stderr
    assert "fitted again" in stderr
    expected = load_stored_vectors(completed_run, "models.py:ValidatingEncoder", "0")
    assert np.array_equal(np.load(completed_run.path / "v.npy"), expected)


def test_embed_writes_sparse_vectors_as_npy_or_npz(completed_run):
    completed_run("embed out -m tfidf new.txt --out v.npy")
    completed_run("embed out -m tfidf new.txt --out v.npz")
    dense = np.load(completed_run.path / "v.npy")
    assert np.array_equal(dense, sparse.load_npz(completed_run.path / "v.npz").toarray())
    assert np.linalg.norm(dense, axis=1) == pytest.approx([1] * 20)


def test_embed_reports_detected_text_column(completed_run):
    completed_run.write_text(
        "two.csv", "id,Said,Comment\n1,a wave,call back\n2,a cloud,\n3,a moon,done\n"
    )
    stderr = completed_run("embed out -m models.py:StorableEncoder two.csv --out v.npy").stderr
    assert "text from Comment; not used: id, Said." in stderr
    assert "keep their index: 1." in stderr


def test_embed_prefers_text_column_of_training_data(cli):
    rows = (f"a {label} {i},call back,{label}" for label in ("wave", "cloud") for i in range(30))
    cli.write_text("old.csv", "\n".join(["Said,Comment,label", *rows]))
    cli.write_text("new.csv", "id,Comment,said\n1,call back,a wave\n2,all done,a cloud\n")
    cli("run -d old.csv[text=Said] -m tfidf --out out")
    assert "text from said;" in cli("embed out -m tfidf new.csv").stderr
    assert "text from Comment;" in cli("embed out -m tfidf new.csv[text=Comment]").stderr


def test_generate_prints_one_sample_per_line(completed_run):
    lines = completed_run("generate out -m copy --label label-sea -n 7").stdout.splitlines()
    assert len(lines) == 7
    assert not any("cloud" in line or "moon" in line for line in lines)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("generate out -m copy --label label-see", "Did you mean 'label-sea'"),
        ("generate out -m tfidf --label label-sea", "is not a generator"),
        ("embed out -m copy new.txt", "is not an encoder"),
        ("embed out -m tfdif new.txt", "Did you mean 'tfidf'"),
        ("embed out -m tfidf new.txt --seed 4", "seed must be one of [0] for tfidf, got 4"),
        ("embed out -m tfidf new.txt --out new.txt", "must end in .npy"),
        ("embed out -m tfidf new.txt[language=de]", "language is fixed at training time"),
        ("embed out -m storable new.txt", "name its file"),
        ("embed absent -m tfidf new.txt", "not a run directory"),
    ],
)
def test_invalid_arguments_are_rejected(completed_run, command, message):
    assert message in completed_run(command, exit_code=2).stderr


def test_embed_finds_model_of_earlier_run_and_requires_dataset_if_ambiguous(completed_run, cli):
    shutil.copytree(completed_run.path / "out", cli.path / "out")
    datasets = "-d data.py:ToyDataset -d data.py:ToyDataset[row_count=30]"
    cli(f"run -m random {datasets} --seeds 1 --out out")
    cli.write_text("new.txt", "a wave\na cloud\n")
    cli("embed out -m tfidf new.txt")
    assert "several datasets" in cli("embed out -m random new.txt", exit_code=2).stderr
    cli("embed out -m random new.txt -d data.py:ToyDataset")
    assert np.load(cli.path / "vectors.npy").shape == (2, 50)
