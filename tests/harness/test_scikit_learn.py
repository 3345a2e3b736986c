"""scikit-learn estimators as models."""

import json

import numpy as np
import pytest


def test_transformer_pipeline_and_factory_run_without_adaptation(cli):
    names = [
        "supervised_pipeline",
        "make_character_vectorizer[ngram_range=[1,2],lowercase=false]",
        "LengthTransformer",
    ]
    models = " ".join(f"-m pipelines.py:{name}" for name in names)
    cli(f"run {models} -d data.py:ToyDataset --seeds 1 --out out")
    records = {record["config"]["model"].partition(":")[2]: record for record in cli.read_records()}
    assert {name: record["training"]["label_usage"] for name, record in records.items()} == {
        "supervised_pipeline": "trained",
        "make_character_vectorizer": "unused",
        "LengthTransformer": "unused",
    }
    parameters = records["make_character_vectorizer"]["config"]["parameters"]
    assert (parameters["ngram_range"], parameters["lowercase"]) == ([1, 2], False)


@pytest.mark.real_processes
def test_pipeline_accepts_step_parameter_and_trial_seed_overrides_module_seed(cli):
    model = "pipelines.py:svd_pipeline"
    cli(f"run -m {model}[truncatedsvd__n_components=2] -d data.py:ToyDataset --seeds 2")
    paths = cli.path.glob("runs/*/outputs/*/test.npz")
    first_vectors, second_vectors = (np.load(path)["vectors"] for path in paths)
    assert first_vectors.shape == (20, 2)
    assert not np.allclose(first_vectors, second_vectors)
    cli.write_text("new.txt", "a wave\n")
    cli(f"embed runs/default -m {model} new.txt")
    assert np.load(cli.path / "vectors.npy").shape == (1, 2)
    parameters = json.loads(cli(f"show {model} --json").stdout)["parameters"]
    assert "tfidfvectorizer__min_df" in [parameter["name"] for parameter in parameters]


def test_pipeline_ending_in_classifier_is_rejected(cli):
    result = cli("run -m pipelines.py:classifier_pipeline", exit_code=2)
    assert "end in a transformer" in result.stderr
