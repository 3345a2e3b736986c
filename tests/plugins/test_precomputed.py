from contextlib import suppress
from unittest import SkipTest

import numpy as np
import pandas as pd
import pytest

from latentbench import UsageError
from latentbench.testing import model_checks
from latentbench_models.precomputed import Precomputed

TEXTS = [" cafe\u0301 open\r\ndaily ", "second", "second"]
VECTORS = np.array([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]])


@pytest.fixture(params=["npz", "parquet"])
def path(request, tmp_path):
    path = tmp_path / f"vectors.{request.param}"
    if request.param == "npz":
        np.savez(path, sentences=TEXTS, matrix=VECTORS)
    else:
        pd.DataFrame({"id": list("abc"), "text": TEXTS, "e5": list(VECTORS)}).to_parquet(path)
    return path


def test_texts_match_as_the_reader_normalizes_them(polarity, path):
    vectors = polarity.fit(Precomputed(path)).encode(["second", "caf\u00e9 open\ndaily"])
    np.testing.assert_array_equal(vectors, [[3, 4], [1, 2]])


def test_error_counts_missing_texts_without_quoting_them(polarity, path):
    with pytest.raises(UsageError, match="no vector for 2 of 3 texts, first at index 1") as error:
        polarity.fit(Precomputed(path)).encode(["second", "private", "Second"])
    assert "private" not in str(error.value)
    vectors = polarity.fit(Precomputed(path, missing="zeros")).encode(["private", "second"])
    np.testing.assert_array_equal(vectors, [[0, 0], [3, 4]])


def test_saved_model_needs_no_file_and_has_no_text(polarity, path, tmp_path):
    (directory := tmp_path / "saved").mkdir()
    polarity.fit(Precomputed(path)).save(directory)
    path.unlink()
    (loaded := Precomputed(path)).load(directory, polarity)
    np.testing.assert_array_equal(loaded.encode(["second"]), [[3, 4]])
    assert not any(b"second" in file.read_bytes() for file in directory.iterdir())


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"texts": np.array(TEXTS, object), "vectors": VECTORS}, "dtype=str"),
        ({"texts": TEXTS, "vectors": VECTORS[:2]}, r"3 texts, and vectors of shape \(2, 2\)"),
        ({"texts": TEXTS, "vectors": VECTORS * [1, np.nan]}, "3 of its vectors have NaN"),
        ({"texts": TEXTS, "a": VECTORS, "b": VECTORS}, "vector must be one of a, b"),
        ({"vectors": VECTORS}, "no array or column of strings"),
    ],
)
def test_invalid_file_raises_usage_error(polarity, tmp_path, arrays, message):
    np.savez(tmp_path / "vectors.npz", **arrays)
    with pytest.raises(UsageError, match=message):
        polarity.fit(Precomputed(tmp_path / "vectors.npz"))


def test_run_ranks_the_vectors_and_reports_no_timings(cli):
    rows = pd.DataFrame({"text": [f"word{i} {('even', 'odd')[i % 2]}" for i in range(64)]})
    rows["label"] = ["even", "odd"] * 32
    rows.to_csv(cli.path / "rows.csv", index=False)
    np.savez(cli.path / "v.npz", texts=list(rows.text), vectors=np.tile(np.eye(2), (32, 1)))
    cli("run -d rows.csv -m precomputed[path=v.npz] -m tfidf --folds 1 --out out")
    results = (row for row in cli.read_results() if row["model"].startswith("precomputed"))
    scores = {row["metric"]: float(row["value"]) for row in results}
    assert (scores["probe_accuracy"], scores["dimensions"]) == (1, 2)
    assert not scores.keys() & {"fit_seconds", "latency_ms", "encode_per_second"}
    assert "cheapest good choice is precomputed" not in cli.read_text("out/report.md")


def test_model_passes_checks(tmp_path):
    np.savez(tmp_path / "vectors.npz", texts=TEXTS, vectors=VECTORS)
    for check in model_checks(f"precomputed[path={tmp_path / 'vectors.npz'}]"):
        with suppress(SkipTest):
            check()
