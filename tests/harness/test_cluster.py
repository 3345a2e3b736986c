"""`--cluster`, with a Dask scheduler and two workers on loopback, each in an empty directory."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from importlib.util import find_spec

import psutil
import pytest
from polling import has_exited, wait_until

pytestmark = [
    pytest.mark.real_processes,
    pytest.mark.skipif(not find_spec("distributed"), reason="requires the extra `cluster`"),
]

LOOPBACK_OPTIONS = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]

POWER_ENCODER = """
class PowerEncoder(BlockingEncoder):
    def encode(self, texts):
        return super().encode(texts) ** int(self.input_file.read_text())
"""


@pytest.fixture
def cluster(cli, tmp_path_factory):
    """Yield the scheduler's address, the worker processes and the scheduler process."""
    with ExitStack() as stack:

        def start_node(role, *arguments):
            module = f"distributed.cli.dask_{role}"
            process = subprocess.Popen(
                [sys.executable, "-m", module, *LOOPBACK_OPTIONS, *arguments],
                cwd=tmp_path_factory.mktemp(role),
                env=cli.env,
                stderr=subprocess.DEVNULL,
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        scheduler_file = cli.path / "scheduler.json"
        scheduler = start_node("scheduler", "--port", "0", "--scheduler-file", scheduler_file)
        wait_until(lambda: scheduler_file.exists() and scheduler_file.read_text().endswith("}"))
        address = json.loads(scheduler_file.read_text())["address"]
        workers = [start_node("worker", address, "--nthreads", "1", "--no-nanny") for _ in range(2)]
        yield address, workers, scheduler


def test_cluster_runs_every_task(cli, cluster):
    datasets = "-d tasks.py:MultiLabel -d tasks.py:Pairs -d tasks.py:Queries"
    cli(f"run -m tasks.py:ScaledDot {datasets} --cluster {cluster[0]} --out out")
    cli.in_process = True
    cli(f"run -m tasks.py:ScaledDot {datasets} --out local")
    assert cli.read_scores() == cli.read_scores("local")
    assert {"probe_micro_f1", "spearman", "ndcg_at_10"} <= {key[2] for key in cli.read_scores()}


def test_cluster_scores_equal_local_scores_after_worker_is_killed(cli, cluster):
    address, workers, _ = cluster
    cli.append_text("models.py", POWER_ENCODER)
    cli.write_text("power.txt", "2")
    cli.write_text("hold", "")
    model = "models.py:PowerEncoder[input_file=power.txt]"
    command = f"run -m {model} -m lsa -d data.py:ToyDataset --seeds 2"
    run = cli.start_process(f"{command} --cluster {address} --out out", stdout=subprocess.DEVNULL)
    trial_process = psutil.Process(cli.wait_for_trial_pid(run))
    assert os.fspath(cli.path) not in trial_process.cwd()
    ancestor_pids = {process.pid for process in trial_process.parents()}
    next(worker for worker in workers if worker.pid in ancestor_pids).kill()
    wait_until(lambda: has_exited(trial_process.pid))
    (cli.path / "hold").unlink()
    assert run.wait(120) == 0
    assert cli(f"{command} --out out --dry-run").stdout.count("cached") == 3
    cli(f"{command} --out local")
    assert cli.read_scores() == cli.read_scores("local")


def test_killed_run_terminates_its_trials_on_cluster(cli, cluster):
    address, *_ = cluster
    cli.write_text("hold", "")
    command = "run -m models.py:BlockingEncoder -d data.py:ToyDataset --seeds 2"
    run = cli.start_process(f"{command} --cluster {address}")
    trial_pid = cli.wait_for_trial_pid(run)
    run.kill()
    run.wait()
    wait_until(lambda: has_exited(trial_pid))


@pytest.mark.parametrize(
    ("role", "message"),
    [("worker", "has had no worker for 15 seconds"), ("scheduler", "Lost the connection")],
)
def test_run_ends_with_message_when_cluster_is_lost(cli, cluster, role, message):
    address, workers, scheduler = cluster
    cli.write_text("hold", "")
    command = "run -m models.py:BlockingEncoder -d data.py:ToyDataset --seeds 2 --timeout 15"
    run = cli.start_process(f"{command} --cluster {address}", stderr=subprocess.PIPE)
    cli.wait_for_trial_pid(run)
    for process in workers if role == "worker" else [scheduler]:
        process.kill()
    _, stderr = run.communicate(timeout=120)
    assert (run.returncode, "Traceback" in stderr) == (2, False), stderr
    assert message in stderr
