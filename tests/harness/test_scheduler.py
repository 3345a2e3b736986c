"""CPU slots and GPU slots, with fake devices."""

import random
import threading
import time
from collections import Counter

import pytest
from polling import wait_until

from latentbench.execution.scheduler import Job, Scheduler

TIMEOUT_SECONDS = 30

FAKE_FRAMEWORK = """
from latentbench import Placement, hookimpl

@hookimpl
def register_frameworks():
    return {"fake_cuda": "fake_cuda:FakeFramework"}

class FakeFramework:
    def place(self, device):
        return Placement("cuda", gpus=1)

    def accelerator(self, placement):
        return "Fake GPU"

    prepare = seed = synchronize = peak_memory_mb = lambda *_: None
"""

LARGE_MODEL = """
import os, time
from pathlib import Path

import fake_cuda
from models import LetterCountEncoder

class Model(LetterCountEncoder):
    def fit(self, data, context):
        super().fit(data, context)
        context.note(os.environ["CUDA_VISIBLE_DEVICES"])
        while len(seeds := Path("fits.log").read_text().split()) < 2:
            time.sleep(0.05)
        if context.seed == 1 and seeds.count("1") == 1:
            raise RuntimeError("CUDA out of memory")
"""


def test_cpu_jobs_use_cores_while_gpu_jobs_share_one_gpu():
    barrier = threading.Barrier(12, timeout=TIMEOUT_SECONDS)

    def fit(slot):
        if not barrier.broken and not finished.is_set():
            barrier.wait()
            finished.set()
            return slot.gpu, slot.fit_concurrency
        return None

    finished = threading.Event()
    results = Scheduler(12, 1).run_jobs([Job(fit, True)] * 10 + [Job(fit)] * 4)
    assert Counter(results) == {(0, 8): 8, (None, 12): 4, None: 2}


def test_jobs_are_spread_evenly_over_gpus():
    barrier = threading.Barrier(4, timeout=TIMEOUT_SECONDS)
    job = Job(lambda slot: (barrier.wait(), slot.gpu)[1], needs_gpu=True)
    assert sorted(Scheduler(16, 2).run_jobs([job] * 4)) == [0, 0, 1, 1]


def test_job_that_awaits_measurement_frees_its_core_and_pauses_its_timeout():
    cpu_job_finished = threading.Event()

    def measure_throughput(slot):
        wait_until(lambda: slot.has_shared_gpu)
        slot.start_measurement()
        return cpu_job_finished.is_set() and slot.get_waited_seconds() >= 0.1

    def run_on_cpu(slot):
        time.sleep(0.1)
        cpu_job_finished.set()

    fit = Job(lambda _: cpu_job_finished.wait(TIMEOUT_SECONDS), needs_gpu=True)
    assert Scheduler(2, 1).run_jobs([Job(measure_throughput, True), fit, Job(run_on_cpu)])[:2] == [
        True,
        True,
    ]


@pytest.mark.parametrize("max_jobs", [None, 1, 5])
def test_measurements_and_reserved_fits_never_overlap_other_work_on_their_gpu(max_jobs):
    computing, resident, running, rng = [], [], [], random.Random(0)

    def run_kernel(slot, is_alone):
        computing.append(slot.gpu)
        time.sleep(rng.random() / 300)
        assert not is_alone or computing.count(slot.gpu) == 1
        computing.remove(slot.gpu)

    def run_trial(slot):
        running.append(slot)
        assert len(running) <= (max_jobs or 60)
        if is_reserved := rng.random() < 0.2:
            slot.acquire_exclusive_gpu()
        for _fold in range(2):
            slot.start_fit()
            resident.append(slot.gpu)
            run_kernel(slot, is_reserved)
            assert not is_reserved or resident.count(slot.gpu) == 1
            slot.start_measurement()
            run_kernel(slot, is_alone=True)
            resident.remove(slot.gpu)
        slot.release_gpu()
        running.remove(slot)
        return slot.fit_concurrency

    concurrency = Scheduler(6, 2, max_jobs).run_jobs([Job(run_trial, True)] * 60)
    assert (max(concurrency) > 1) == (max_jobs != 1)


def test_exception_cancels_running_jobs_and_skips_pending_ones():
    scheduler, calls = Scheduler(2), []
    jobs = [
        Job(lambda _: calls.append(scheduler.cancelled.wait(TIMEOUT_SECONDS))),
        Job(lambda _: 1 / 0),
        Job(calls.append),
    ]
    with pytest.raises(ZeroDivisionError):
        scheduler.run_jobs(jobs)
    assert calls == [True]


@pytest.mark.real_processes
def test_trial_that_runs_out_of_shared_gpu_memory_is_rerun_alone(cli):
    cli.install_distribution("fake_cuda", source=FAKE_FRAMEWORK, entry_point="fake_cuda")
    cli.write_text("large.py", LARGE_MODEL)
    cli.write_text("suite.toml", "metrics = []")
    cli.env["CUDA_VISIBLE_DEVICES"] = "3"
    cli("run suite.toml -m large.py:Model -d data.py:ToyDataset --seeds 2 --jobs 2 --out out")
    trainings = {record["config"]["seed"]: record["training"] for record in cli.read_records()}
    assert [trainings[seed]["fit_concurrency"] for seed in (0, 1)] == [2, 1]
    assert trainings[1]["notes"] == ["3"]
    assert cli.count_fits() == 3
