"""End-to-end benchmarks of CLI commands in new processes, and of the Python API."""

import random
import subprocess
import sys

import pandas as pd
import pytest

import latentbench

MODELS = ["dae-ebgan[steps=1500]", "dae[steps=1500]"]
RUN = f"run -d subjectivity -m {MODELS[0]} -m {MODELS[1]} --seeds 2"


def run_command(cli, command):
    process = cli.start_process(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    assert process.wait() == 0


def make_reviews(polarity, row_count):
    """Return `row_count` texts, each made of three random sentences with the same label."""
    rng = random.Random(0)
    labels = sorted({row.label for row in polarity.train})
    texts = {label: [row.text for row in polarity.train if row.label == label] for label in labels}
    row_labels = rng.choices(labels, k=row_count)
    rows = [(" ".join(rng.choices(texts[label], k=3)), label) for label in row_labels]
    return pd.DataFrame(rows, columns=["text", "label"])


@pytest.fixture(scope="module")
def completed_run(shared_cli):
    run_command(shared_cli, f"{RUN} --out out")
    return shared_cli


@pytest.mark.benchmark(group="CLI startup")
@pytest.mark.parametrize("command", ["--help", "list"])
def test_cli_startup(benchmark, cli, command):
    benchmark.pedantic(run_command, [cli, command], rounds=5, warmup_rounds=1)


@pytest.mark.benchmark(group="a cached run")
@pytest.mark.parametrize("command", [f"{RUN} --out out", "report out"], ids=["run", "report"])
def test_cached_command(benchmark, completed_run, command):
    benchmark.pedantic(run_command, [completed_run, command], rounds=3)


@pytest.mark.benchmark(group="a cached run")
def test_cached_run_from_python(benchmark, completed_run):
    arguments = {"seeds": 2, "out": completed_run.path / "out"}
    benchmark.pedantic(latentbench.run, ["subjectivity", MODELS], arguments, rounds=3)


@pytest.mark.benchmark(group="a cached run")
def test_report_to_new_directory(benchmark, completed_run):
    benchmark.pedantic(run_command, [completed_run, "report out --out copy"])


@pytest.mark.benchmark(group="four trials")
@pytest.mark.parametrize("jobs", [1, 2])
def test_run_with_jobs(benchmark, cli, jobs):
    benchmark.pedantic(run_command, [cli, f"{RUN} --jobs {jobs}"])


@pytest.mark.benchmark(group="trial startup")
def test_torch_import(benchmark):
    code = "import torch; torch.optim.Adam([torch.ones(1, requires_grad=True)]).step()"
    benchmark.pedantic(subprocess.check_call, [[sys.executable, "-c", code]], rounds=3)


@pytest.mark.benchmark(group="trial startup")
def test_24_trivial_torch_trials(benchmark, cli, polarity):
    """Run 24 trials of one optimizer step on 2,500 rows, with retrieval as the only metric."""
    make_reviews(polarity, 2500).to_csv(cli.path / "reviews.csv", index=False)
    cli.write_text("suite.toml", 'seeds = 24\nmetrics = ["retrieval"]')
    command = "run suite.toml -d reviews.csv -m dae[steps=1,checkpoints=1]"
    benchmark.pedantic(run_command, [cli, command])


@pytest.mark.parametrize("row_count", [1000, 100_000])
@pytest.mark.parametrize("interface", ["show", "embed", "encode"])
def test_csv_throughput(benchmark, completed_run, polarity, interface, row_count):
    benchmark.group = f"a CSV of {row_count:,} rows"
    frame = make_reviews(polarity, row_count)
    frame.to_csv(completed_run.path / "reviews.csv", index=False)
    if interface == "encode":
        with latentbench.load(completed_run.path / "out", MODELS[0]) as model:
            benchmark.pedantic(model.encode, [list(frame.text)], rounds=3)
    else:
        arguments = f"out -m {MODELS[0]} --out vectors.npy" if interface == "embed" else ""
        benchmark.pedantic(run_command, [completed_run, f"{interface} {arguments} reviews.csv"])


@pytest.mark.benchmark(group="a run of dae-ebgan on a large CSV")
@pytest.mark.parametrize("row_count", [62_500, 250_000])
def test_run_on_large_csv(benchmark, cli, polarity, row_count):
    make_reviews(polarity, row_count).to_csv(cli.path / "reviews.csv", index=False)
    benchmark.pedantic(run_command, [cli, f"run -d reviews.csv -m {MODELS[0]} --seeds 1"])
