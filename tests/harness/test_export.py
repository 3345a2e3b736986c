"""`export`, `predict`, in-process models and the scikit-learn adapter."""

import copy
import csv
import pickle
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import latentbench
from latentbench import Failure, TextEncoder, UsageError
from latentbench.storage.matrix_writer import write_matrix

WORDS = {"sea": "wave fish salt boat tide reef", "sky": "cloud bird wind star moon rain"}
NEW_TEXTS = ["a fish on a boat", "=moon and star"]


def make_frame(row_count=40, seed=0):
    rng = Random(seed)
    rows = [
        (" ".join([*rng.sample(words.split(), 3), "".join(rng.choices("qxzjk", k=9))]), label)
        for label, words in WORDS.items()
        for _ in range(row_count)
    ]
    return pd.DataFrame(rows, columns=["Body", "label"])


@pytest.fixture(scope="module")
def workspace(shared_cli):
    make_frame().to_csv(shared_cli.path / "train.csv", index=False)
    pd.DataFrame({"id": [1, 2], "Body": NEW_TEXTS}).to_csv(shared_cli.path / "new.csv", index=False)
    models = "-m tfidf -m copy -m models.py:StorableEncoder -m pipelines.py:svd_pipeline"
    shared_cli(f"run -d train.csv {models} --seeds 1 --folds 1 --out out")
    shared_cli("export out -m tfidf --out tfidf-model")
    return shared_cli


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_export_trains_on_all_rows(workspace):
    frame = make_frame()
    unique_words = [text.split()[-1] for text in frame["Body"]]
    with latentbench.load(workspace.path / "out", "tfidf") as scored:
        scored_dimensions = scored.encode(["wave"]).shape[1]
    exported = latentbench.load(workspace.path / "tfidf-model")
    assert exported.encode(["wave"]).shape[1] - scored_dimensions > 0.3 * len(set(unique_words))
    assert (exported.encode(unique_words).sum(axis=1) > 0).all()


@pytest.mark.parametrize(
    "model", ["tfidf", "models.py:StorableEncoder", "pipelines.py:svd_pipeline"]
)
def test_export_predicts_without_run_directory_data_or_source(workspace, cli, model):
    workspace(["export", "out", "-m", model, "--out", str(cli.path / "model")])
    shutil.copy(workspace.path / "new.csv", cli.path)
    for path in cli.path.glob("*.py"):
        path.unlink()
    cli("predict model new.csv --out labels.csv")
    rows = read_csv(cli.path / "labels.csv")
    assert [row["text"] for row in rows] == [NEW_TEXTS[0], f"'{NEW_TEXTS[1]}"]
    assert [row["label"] for row in rows] == ["sea", "sky"]
    assert all(0.5 < float(row["confidence"]) <= 1 for row in rows)
    card = cli.read_text("model/README.md")
    assert ("loading RUNS" in card) == (cli.path / "model/code").exists() == (model != "tfidf")
    assert ("is not built in" in card) == (model != "tfidf")
    assert str(workspace.path) not in card + cli.read_text("model/model.json")


def test_export_selects_dataset_by_name_in_report(workspace, cli):
    arguments = ["export", str(workspace.path / "out"), "-m", "tfidf", "--out", "model", "-d"]
    assert "does not exist" in cli([*arguments, "moved/train.csv"], exit_code=2).stderr
    cli([*arguments, "train.csv"])
    assert "80 texts, 2 labels" in cli.read_text("model/README.md")


def test_model_card_says_whether_files_contain_training_text(workspace):
    workspace("export out -m copy --out copy-model")
    assert "CONTAIN training texts" in workspace.read_text("copy-model/README.md")
    card = workspace.read_text("tfidf-model/README.md")
    assert "features of the training texts" in card
    assert "80 texts, 2 labels" in card
    assert "probe macro-F1" in card


def test_precomputed_export_declares_its_vectors_and_is_readable_like_its_directory(cli):
    (frame := make_frame()).to_csv(cli.path / "train.csv", index=False)
    vectors = np.random.default_rng(0).normal(size=(len(frame), 4))
    np.savez(cli.path / "vectors.npz", texts=frame["Body"].tolist(), vectors=vectors)
    cli("run -d train.csv -m precomputed[path=vectors.npz] --seeds 1 --folds 1 --out out")
    cli("export out -m precomputed --out model")
    card = cli.read_text("model/README.md")
    assert "hash of all 80 texts of vectors.npz" in card
    assert "none found" not in card
    paths = [cli.path / "model", *(cli.path / "model").rglob("*")]
    assert len({path.stat().st_mode & 0o444 for path in paths}) == 1


def test_load_preserves_global_random_state(tmp_path):
    torch = pytest.importorskip("torch")
    directory = shutil.copytree(Path(__file__).parents[1] / "fixtures/format-1", tmp_path / "run")
    expected = torch.get_rng_state()
    latentbench.load(directory, "gan").close()
    assert torch.equal(torch.get_rng_state(), expected)


def test_run_directory_classifier_reproduces_scored_accuracy(workspace):
    (trial,) = {
        r["trial"] for r in workspace.read_results() if r["model"] == "pipelines.py:svd_pipeline"
    }
    test = np.load(workspace.path / "out/outputs" / trial / "test.npz")
    model = latentbench.load(workspace.path / "out", f"{workspace.path}/pipelines.py:svd_pipeline")
    accuracy = np.mean(model.classifier.predict(test["vectors"]) == test["labels"])
    assert accuracy == workspace.read_scores()["pipelines.py:svd_pipeline", "0", "probe_accuracy"]


def test_generate_writes_labelled_file_for_all_labels(workspace):
    workspace("generate out -m copy -n 3 --out samples.csv")
    rows = read_csv(workspace.path / "samples.csv")
    assert [row["label"] for row in rows] == ["sea"] * 3 + ["sky"] * 3
    assert all(row["text"].split()[0] in WORDS[row["label"]] for row in rows)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("predict tfidf-model new.csv --out new.csv", "must not be an input file"),
        ("predict tfidf-model new.csv[text=Body] --out ./new.csv", "must not be an input file"),
        ("export out -m tfidf --out out", "is not an exported model"),
        ("export out -m tfidf --out new.csv", "is not an exported model"),
        ("predict out new.csv", "model is required"),
        ("predict out -m copy new.csv", "has no classifier"),
    ],
)
def test_invalid_command_is_rejected_and_changes_nothing(workspace, command, message):
    content = workspace.read_text("new.csv")
    assert message in workspace(command, exit_code=2).stderr
    assert workspace.read_text("new.csv") == content


def test_changed_data_is_rejected_by_export_and_by_models_of_old_content(cli):
    make_frame().to_csv(cli.path / "data.csv", index=False)
    cli("run -d data.csv -m tfidf --folds 1 --out out")
    make_frame(seed=1).to_csv(cli.path / "data.csv", index=False)
    assert "differs from the data" in cli("export out -m tfidf --out model", exit_code=2).stderr
    cli("run -d data.csv -m random --seeds 1 --folds 1 --out out")
    stderr = cli("embed out -m tfidf data.csv", exit_code=2).stderr
    assert "earlier version of its dataset" in stderr
    cli(["embed", "out", "-m", stderr.splitlines()[-1].split()[0], "data.csv"])


def test_load_matches_object_parameters_exactly(tmp_path):
    for size in (5, 9):
        latentbench.run(
            make_frame(), CountVectorizer(max_features=size), seeds=1, folds=1, out=tmp_path / "run"
        )
    model = latentbench.load(tmp_path / "run", CountVectorizer(max_features=5))
    assert model.encode(["wave"]).shape == (1, 5)
    with pytest.raises(UsageError, match="No trained model has the code and parameters"):
        latentbench.load(tmp_path / "run", CountVectorizer(max_features=7))
    path = latentbench.export(
        tmp_path / "run", CountVectorizer(max_features=9), tmp_path / "model", data=make_frame()
    )
    assert latentbench.load(path).encode(["wave"]).shape == (1, 9)


def test_unpicklable_model_serves_threads_and_survives_failed_copy(tmp_path):
    class LockingEncoder:
        def fit(self, data, context):
            self.lock = threading.Lock()

        def encode(self, texts):
            return np.array([[len(text), 1] for text in texts])

    latentbench.run(make_frame(), LockingEncoder, seeds=1, folds=1, out=tmp_path)
    with latentbench.load(tmp_path, LockingEncoder) as model, ThreadPoolExecutor(8) as pool:
        with pytest.raises(UsageError, match="cannot be pickled"):
            copy.deepcopy(model)
        lengths = pool.map(lambda length: model.encode(["x" * length])[0, 0], range(200))
        assert list(lengths) == list(range(200))


def test_loaded_model_is_picklable_and_thread_safe(workspace, tmp_path):
    shutil.copytree(workspace.path / "tfidf-model", tmp_path / "model")
    content = pickle.dumps(latentbench.load(tmp_path / "model"))
    shutil.rmtree(tmp_path / "model")
    model, texts = pickle.loads(content), list(make_frame()["Body"])
    with ThreadPoolExecutor(8) as pool:
        probabilities = np.vstack(list(pool.map(lambda text: model.predict_proba([text]), texts)))
    assert probabilities == pytest.approx(model.predict_proba(texts))
    assert [model.labels[index] for index in probabilities.argmax(axis=1)] == model.predict(texts)
    pipeline = clone(make_pipeline(model, LogisticRegression())).fit(texts, make_frame()["label"])
    assert list(pipeline.predict(NEW_TEXTS)) == ["sea", "sky"]


@pytest.mark.parametrize("has_labels", [True, False])
def test_text_encoder_is_cloned_fitted_and_pickled(has_labels):
    frame, encoder = make_frame(), clone(TextEncoder("lsa", seed=1).set_params(dimensions=3))
    vectors = encoder.fit_transform(frame["Body"], frame["label"] if has_labels else None)
    assert vectors.shape == (80, 3)
    assert np.array_equal(pickle.loads(pickle.dumps(encoder)).transform(frame["Body"]), vectors)


@pytest.mark.parametrize(
    ("encoder", "message"),
    [
        (TextEncoder("copy"), "must be an encoder"),
        (TextEncoder("lsa", dimension=3), "'dimensions'"),
    ],
)
def test_text_encoder_rejects_invalid_model(encoder, message):
    with pytest.raises(UsageError, match=message):
        encoder.fit(make_frame()["Body"])


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_batches_are_written_as_one_matrix(tmp_path, convert):
    matrix = np.random.default_rng(0).integers(0, 2, (1234, 7)).astype(np.float32)
    for name in ("dense.npy", "sparse.npz"):
        batches = map(convert, np.split(matrix, [1, 600]))
        assert write_matrix(tmp_path / name, batches) == matrix.shape
    assert np.array_equal(np.load(tmp_path / "dense.npy"), matrix)
    assert np.array_equal(sparse.load_npz(tmp_path / "sparse.npz").toarray(), matrix)
    with pytest.raises(Failure, match="same dimensions"):
        write_matrix(tmp_path / "dense.npy", [matrix, matrix[:, :3]])
    assert np.array_equal(np.load(tmp_path / "dense.npy"), matrix)
