"""A failure loses no valid result, and its message leaks no text and no secret."""

import pytest

import latentbench

SUITE = 'seeds = 1\nmetrics = ["metrics.py:DimensionMetric"]\ndatasets = ["data.py:ToyDataset"]'
RUN = "run suite.toml --out out"
SECRET = "sk-4f9a7c"

PLUGINS = """
import os
import time
from dataclasses import dataclass
from pathlib import Path

from latentbench import Score, UsageError
from models import LetterCountEncoder, StorableEncoder

class Metric:
    def score_vectors(self, encoded):
        match os.environ.get("METRIC_FAILURE"):
            case "error":
                raise KeyError("private text")
            case "crashed":
                os._exit(3)
            case "memory":
                time.sleep(600 + len(content := b"x" * 2**30))
        return {"extra": Score(1)}

class Model(LetterCountEncoder):
    def fit(self, data, context):
        if name := os.environ.get("MODEL_FAILURE"):
            raise {"ValueError": ValueError, "UsageError": UsageError}[name](data.texts[0])
        super().fit(data, context)

@dataclass
class RemoteModel(StorableEncoder):
    api_key: str = ""
    url: str = ""

    def encode(self, texts):
        Path("received").write_text(self.api_key)
        if os.environ.get("MODEL_FAILURE"):
            raise RuntimeError(f"rejected {self.api_key} at {self.url}")
        return super().encode(texts)
"""


@pytest.fixture
def workspace(cli):
    cli.write_text("suite.toml", SUITE)
    cli.write_text("plugins.py", PLUGINS)
    return cli


def read_files(directory, excluded=()):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return b"".join(p.read_bytes() for p in sorted(paths) if set(p.parts).isdisjoint(excluded))


def list_failed_cells(cli):
    return [(row["metric"], row["status"]) for row in cli.read_results() if row["status"] != "ok"]


@pytest.mark.parametrize(
    "status",
    ["error", *(pytest.param(s, marks=pytest.mark.real_processes) for s in ("crashed", "memory"))],
)
def test_failed_metric_keeps_other_scores_and_is_retried(workspace, status):
    workspace.write_text("suite.toml", SUITE.replace('["metrics', '["plugins.py:Metric", "metrics'))
    command = f"{RUN} -m plugins.py:Model --memory-limit 0.8"
    workspace.env["METRIC_FAILURE"] = status
    workspace(command, exit_code=1)
    assert [key[2] for key in workspace.read_scores()] == ["width"]
    assert list_failed_cells(workspace) == [("plugins.py:Metric", status)]
    assert f"failed ({status})" in workspace.read_text("out/report.md")
    assert b"private text" not in read_files(workspace.path / "out", excluded=["logs"])
    del workspace.env["METRIC_FAILURE"]
    workspace(command)
    assert (workspace.count_fits(), len(workspace.read_scores())) == (1, 2)
    assert not list_failed_cells(workspace)


def test_failed_metric_has_row_in_dataframe(workspace, monkeypatch):
    monkeypatch.chdir(workspace.path)
    monkeypatch.setenv("METRIC_FAILURE", "error")
    frame = latentbench.run(models="random", suite="suite.toml", metrics="plugins.py:Metric")
    statuses = dict(zip(frame["metric"], frame["status"], strict=True))
    assert (statuses["width"], statuses["plugins.py:Metric"]) == ("ok", "error: KeyError")


@pytest.mark.parametrize(
    "variables", [{"MODEL_FAILURE": "ValueError"}, {"METRIC_FAILURE": "error"}], ids=str
)
def test_failed_force_keeps_record_and_outputs(workspace, variables):
    command = f"{RUN} -m plugins.py:Model --metric plugins.py:Metric"
    workspace(command)
    scores, outputs = workspace.read_scores(), read_files(workspace.path / "out/outputs")
    workspace.env |= variables
    workspace(f"{command} --force", exit_code=1)
    assert workspace.read_scores() == scores
    assert read_files(workspace.path / "out/outputs") == outputs
    assert list_failed_cells(workspace) == [("training", "error")]
    assert "cached" in workspace(command).stderr
    assert not list_failed_cells(workspace)


@pytest.mark.parametrize("error_type", ["ValueError", "UsageError"])
def test_error_message_is_quoted_only_on_request_or_for_public_corpus(workspace, error_type):
    workspace.env["MODEL_FAILURE"] = error_type
    assert "intrain" in workspace(f"{RUN} -m plugins.py:Model", exit_code=1).stderr
    assert b"intrain" not in read_files(workspace.path / "out", excluded=["logs"])
    assert f"{error_type}. See logs/" in workspace.read_text("out/report.md")
    workspace("report out --quote")
    assert "intrain" in workspace.read_text("out/report.md")
    workspace(f"{RUN} -m plugins.py:Model -d data.py:ToyDataset[public=true]", exit_code=1)
    assert "intrain" in workspace.read_text("out/report.md")


def test_message_of_harness_is_kept(workspace):
    workspace(f"{RUN} -m models.py:FailingEncoder[mode=nan]", exit_code=1)
    assert "vectors must be finite" in workspace.read_text("out/report.md")


def test_secret_is_never_stored_or_printed(workspace):
    model = f"plugins.py:RemoteModel[api_key={SECRET},url=https://me:{SECRET}@host]"
    results = [workspace(f"{RUN} -m {model}")]
    assert "cached" in workspace(f"{RUN} -m {model.replace(SECRET, 'rotated')}").stderr
    workspace.write_text("new.txt", "a wave")
    embed = "embed out new.txt --out vectors.npy -m"
    workspace(f"{embed} {model.replace(SECRET, 'rotated')}")
    assert workspace.read_text("received") == "rotated"
    assert "api_key=VALUE" in workspace(f"{embed} plugins.py:RemoteModel", exit_code=2).stderr
    workspace.env["MODEL_FAILURE"] = "1"
    results.append(workspace(f"{RUN} -m {model} --force --quote", exit_code=1))
    assert "rejected ***" in results[-1].stderr
    results.append(workspace(f"{embed} {model}", exit_code=1))
    results.append(workspace(f"{RUN} -m {model[:-1]}", exit_code=2))
    for result in results:
        assert SECRET not in result.stdout + result.stderr
    assert SECRET.encode() not in read_files(workspace.path / "out")
