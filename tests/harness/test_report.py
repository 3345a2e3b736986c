"""Reports of real runs, and the `score` and `show` commands."""

import io
import json
import os
import pty
import re
import shutil
from contextlib import suppress
from statistics import fmean

import numpy as np
import pytest
from rich.console import Console

from latentbench.report.formats.terminal import print_report
from latentbench.report.loader import load_results
from latentbench.storage.run_directory import RunDirectory
from latentbench.storage.schema import FORMAT_VERSION

SUITE = """
rank_by = "macro_f_measure"
seeds = 2
datasets = [{ name = "toy", dataset = "data.py:ToyDataset[public=true]" }]
models = [
    { name = "letters", model = "models.py:LetterCountEncoder" },
    { name = "=a|<b>[red]", model = "tfidf" },
    { name = "constant", model = "models.py:ConstantGenerator", seeds = 1 },
    { name = "copy", seeds = 1 },
]
"""


@pytest.fixture(scope="module")
def completed_run(shared_cli):
    shared_cli.renders_figures = True
    shared_cli.write_text("suite.toml", SUITE)
    shared_cli.output = shared_cli("run suite.toml --out out")
    return shared_cli


def find_row(model, text):
    return next(line for line in text.splitlines() if line.strip("| ").startswith(model))


def test_summary_fits_100_columns_without_wrapping_or_splitting(completed_run):
    file = io.StringIO()
    print_report(
        load_results([RunDirectory(completed_run.path / "out")]), Console(file=file, width=100)
    )
    top, bottom, _, *rows = file.getvalue().split("\n\n")[1].splitlines()
    headers = "Model Rank Retrieval macro F Retrieval F P@0.0001 P@0.2 Conforms Fit Enc. Gen. Peak"
    assert sorted(f"{top} {bottom}".split()) == sorted(
        f"{headers} k=1 k=14 by label s /s /s MB".split()
    )
    names = {row.split()[0] for row in rows}
    assert (names, len(rows)) == ({"letters", "=a|<b>[red]", "constant", "copy", "(chance)"}, 5)
    assert "…" not in "".join(rows)
    assert "±" in find_row("letters", "\n".join(rows))


def test_summary_shows_means_dashes_and_chance(completed_run):
    stdout = completed_run.output.stdout
    mean = fmean(completed_run.read_scores()["letters", seed, "macro_f_measure"] for seed in "01")
    assert f"{mean:.3f}" in find_row("letters", stdout)
    assert find_row("constant", stdout).split()[:3] == ["constant", "†", "–"]
    assert "0.500" in find_row("(chance)", stdout)
    assert stdout.endswith("Report: out/report.html\n")


def test_suite_without_primary_metric_prints_ranked_scores(cli):
    cli.write_text("suite.toml", 'metrics = ["probe"]\nseeds = 1\nmodels = ["tfidf", "random"]')
    stdout = cli("run suite.toml -d data.py:ToyDataset --out out").stdout
    scores = cli.read_scores()
    for model, rank in (("tfidf", "1"), ("random", "2")):
        macro_f1 = f"{scores[model, '0', 'probe_macro_f1']:.3f}"
        assert find_row(model, stdout).split()[:3] == [model, rank, macro_f1]
    assert "accuracy" in stdout
    assert "is tfidf, with probe macro-F1" in stdout


def test_precision_table_omits_fractions_with_duplicate_cutoffs(completed_run):
    precision = (
        completed_run.read_text("out/report.md").partition("### Precision")[2].splitlines()[2]
    )
    assert re.findall(r"P@\S+ k=\d+", precision) == ["P@0.0001 k=1", "P@0.05 k=4", "P@0.2 k=14"]


def test_collapsed_and_copying_generators_are_flagged(completed_run):
    assert completed_run.read_scores()["constant", "0", "conformance"] == 1
    flagged = find_row("- **Flagged, and not ranked", completed_run.read_text("out/report.md"))
    assert re.search(r"constant \([^)]*collapsed", flagged)
    assert re.search(r"copy \([^)]*copying", flagged)
    assert "!1.00 1.00" in find_row("constant", completed_run.output.stdout)


def test_samples_are_quoted_only_from_public_data(completed_run, cli):
    assert "a bird on the moon" in completed_run.read_text("out/report.md")
    cli("run -m copy -d data.py:ToyDataset --seeds 1 --out out")

    def find_quoting_files(directory):
        files = (f for f in (cli.path / directory).rglob("*.*") if f.is_file())
        shared = (f for f in files if {"outputs", "refit_data"}.isdisjoint(f.parts))
        return {file.name for file in shared if b"intrain" in file.read_bytes()}

    assert find_quoting_files("out") == set()
    assert "--quote adds them" in cli.read_text("out/report.md")
    cli("report out --quote --out copied")
    assert find_quoting_files("copied") == {"report.md", "report.html"}
    cli("report copied")
    assert find_quoting_files("copied") == set()


def test_names_are_escaped_in_every_format(completed_run):
    assert "=a|<b>[red]" in completed_run.output.stdout
    assert r"=a\|\<b\>\[red\]" in completed_run.read_text("out/report.md")
    assert "'=a|<b>[red]" in {row["model"] for row in completed_run.read_results()}


def test_csv_and_records_have_documented_fields(completed_run):
    columns = list(completed_run.read_results()[0])
    assert columns[:6] == ["dataset", "model", "seed", "status", "metric", "value"]
    assert {row["metric"] for row in completed_run.read_results()} >= {
        *("precision@0.0001", "f_measure", "f_measure[label-sea]", "macro_f_measure"),
        *("probe_macro_f1", "v_measure", "conformance", "conformance[label-sky]", "novelty"),
        *("diversity", "copy_rate", "perplexity", "fit_seconds", "encode_per_second"),
        *("generate_per_second", "peak_memory_mb"),
    }
    record = next(r for r in completed_run.read_records() if r["config"]["model"] == "tfidf")
    assert record["format"] == FORMAT_VERSION
    stored = RunDirectory(completed_run.path / "out").load_record(record["config"]["id"])
    scores = {name: s for metric in stored.metrics.values() for name, s in metric.items()}
    assert len(scores["f_measure"].items) == 20
    assert "scikit-learn" in record["config"]["libraries"]
    assert record["training"]["machine"]["threads"] == 1
    assert str(completed_run.path) not in json.dumps(completed_run.read_records())


def test_progress_is_plain_in_pipe_and_animated_in_terminal(completed_run, cli):
    assert "trained letters on toy, seed 1" in completed_run.output.stderr
    assert "\x1b" not in completed_run.output.stderr
    controller, terminal = pty.openpty()
    cli.env["TERM"] = "xterm"
    process = cli.start_process(
        "run -m random -d data.py:ToyDataset --seeds 1", stdout=terminal, stderr=terminal
    )
    os.close(terminal)
    screen = b""
    with suppress(OSError):
        while chunk := os.read(controller, 4096):
            screen += chunk
    assert process.wait() == 0
    assert re.search("random on data.py:ToyDataset, seed 0 [^\n]*━", screen.decode())


def test_report_is_rebuilt_from_records_alone(completed_run, cli):
    shutil.copytree(completed_run.path / "out/records", cli.path / "minimal/records")
    shutil.copy(completed_run.path / "out/run.json", cli.path / "minimal")
    cli("report minimal")
    assert cli.read_text("minimal/report.md") == completed_run.read_text("out/report.md")
    assert cli.read_results("minimal") == completed_run.read_results()
    record = next(cli.path.glob("minimal/records/*"))
    record.write_text(record.read_text().replace(f'"format":{FORMAT_VERSION}', '"format":99'))
    assert "Upgrade latentbench" in cli("report minimal", exit_code=2).stderr


def test_merge_combines_seeds_and_renames_different_models(cli):
    cli("run -m models.py:LetterCountEncoder -d data.py:ToyDataset --seeds 1 --out a")
    cli("run -m models.py:LetterCountEncoder -d data.py:ToyDataset --seeds 2 --out b")
    cli.write_text("models.py", cli.read_text("models.py") + "EDITED = True\n")
    cli("run -m models.py:LetterCountEncoder -d data.py:ToyDataset --seeds 1 --out c")
    cli("report a b c --out out")
    trials = [(r["model"], r["seed"]) for r in cli.read_results() if r["metric"] == "f_measure"]
    assert trials == [
        ("models.py:LetterCountEncoder", "0"),
        ("models.py:LetterCountEncoder", "1"),
        ("models.py:LetterCountEncoder (c)", "0"),
    ]
    assert (
        "LetterCountEncoder (c) differs from models.py:LetterCountEncoder in source code"
        in cli.read_text("out/report.md")
    )
    cli("report out --out again")
    assert cli.read_text("again/report.md") == cli.read_text("out/report.md")


@pytest.mark.parametrize("model", ["letters", "'=a|<b>[red]"])
def test_score_command_reproduces_scores_from_stored_vectors(completed_run, model):
    trial = next(
        r["trial"] for r in completed_run.read_results() if (r["model"], r["seed"]) == (model, "0")
    )
    files = f"out/outputs/{trial}/train.npz out/outputs/{trial}/test.npz"
    expected = {
        key[2]: value
        for key, value in completed_run.read_scores().items()
        if key[:2] == (model, "0")
    }
    assert json.loads(completed_run(f"score {files} --json").stdout) == expected


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"vectors": np.eye(2)}, "needs the arrays"),
        ({"vectors": np.eye(3), "labels": [0, 1]}, "expected a (2, >= 1) matrix"),
        ({"vectors": np.ones((2, 3)), "labels": [0, 1]}, "dimensions"),
        ({"vectors": np.eye(2) * np.nan, "labels": [0, 1]}, "NaN"),
        ({"vectors": np.eye(2), "labels": np.array([0, 1], object)}, "Python objects"),
        ({"vectors": np.eye(2), "labels": ["a", "b"]}, "share no label"),
    ],
)
def test_score_command_rejects_invalid_file(cli, arrays, message):
    np.savez(cli.path / "train.npz", vectors=np.eye(2), labels=[0, 1])
    np.savez(cli.path / "test.npz", **arrays)
    assert message in cli("score train.npz test.npz", exit_code=2).stderr


def test_show_describes_dataset_model_metric_suite_and_run(completed_run):
    data = json.loads(completed_run("show subjectivity --json").stdout)
    assert (data["rows"], data["labels"]) == (10_000, {"objective": 5000, "subjective": 5000})
    assert re.search(r"leak +0.75 +float >= 0, <= 1 ", completed_run("show gan").stdout)
    assert "fractions" in completed_run("show retrieval").stdout
    assert "dae-ebgan" in completed_run("show quick").stdout
    assert len(json.loads(completed_run("show out --json").stdout)["trials"]) == 5
