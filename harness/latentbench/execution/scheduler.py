"""Assignment of trials to CPU slots and GPU slots.

Every trial takes a CPU slot, and a GPU trial also takes a slot on one GPU. Trials on the same GPU
fit concurrently, and then take turns to measure their throughput. A trial that waits for its turn
frees its CPU slot.
"""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from enum import Enum, auto
from threading import Condition, Event
from typing import NamedTuple

_MAX_TRIALS_PER_GPU = 8


class _Phase(Enum):
    FIT = auto()
    MEASUREMENT = auto()
    EXCLUSIVE = auto()
    """Fit and measurement, with no other trial in the GPU's memory."""


@dataclass(eq=False)
class Slot:
    """The resources of one running trial. `Slot()` belongs to no scheduler and never waits.

    Attributes:
        gpu: Index among the visible GPUs, or None for a trial on the CPU.
        fit_concurrency: Most trials that ran at once on this GPU, or on the CPU, during the latest
            fit. None without a scheduler.
        has_shared_gpu: Whether another trial was assigned to the GPU at the same time.
    """

    gpu: int | None = None
    fit_concurrency: int | None = None
    has_shared_gpu: bool = False
    _condition: Condition = field(default_factory=Condition)
    _active: list[Slot] = field(default_factory=list)
    _phase: _Phase = _Phase.FIT
    """The current phase or, while `_wait_start` is set, the one that the trial waits for."""
    _wait_start: float | None = None
    _waited_seconds: float = 0.0

    def start_fit(self) -> None:
        """Block while another trial needs the GPU for itself. Call it before a worker starts."""
        if self._phase is _Phase.MEASUREMENT:
            self.fit_concurrency = None
            self._start_phase(_Phase.FIT)
        self._waited_seconds = 0.0

    def start_measurement(self) -> None:
        """Block until no other trial computes on the GPU, and hold it until the next fit."""
        if self._phase is _Phase.FIT:
            self._start_phase(_Phase.MEASUREMENT)

    def acquire_exclusive_gpu(self) -> None:
        """Block until no other trial holds GPU memory, and hold the GPU until `release_gpu`."""
        self.fit_concurrency = None
        self._start_phase(_Phase.EXCLUSIVE)

    def release_gpu(self) -> None:
        with self._condition:
            self.gpu, self._phase = None, _Phase.MEASUREMENT
            self._condition.notify_all()

    def get_waited_seconds(self) -> float:
        """Return the time spent waiting for other trials since `start_fit`."""
        with self._condition:
            current = 0.0 if self._wait_start is None else time.monotonic() - self._wait_start
            return self._waited_seconds + current

    def _start_phase(self, phase: _Phase) -> None:
        with self._condition:
            self._phase, self._wait_start = phase, time.monotonic()
            self._condition.notify_all()
            self._condition.wait_for(self._can_start_phase)
            self._waited_seconds, self._wait_start = self.get_waited_seconds(), None
            self._record_concurrency()
            self._condition.notify_all()

    def _get_gpu_peers(self) -> list[Slot]:
        others = (slot for slot in self._active if slot is not self)
        return [slot for slot in others if self.gpu is not None and slot.gpu == self.gpu]

    def _can_start_phase(self) -> bool:
        peers = self._get_gpu_peers()
        running = {slot._phase for slot in peers if slot._wait_start is None}
        awaited = {slot._phase for slot in peers if slot._wait_start is not None}
        if self._phase is _Phase.MEASUREMENT:
            return not running
        if self._phase is _Phase.EXCLUSIVE:  # A trial that awaits measurement holds memory.
            return not running and _Phase.MEASUREMENT not in awaited
        # A fit joins running fits. On an idle GPU, the trials that await measurement go first.
        is_available = running == {_Phase.FIT} if running else _Phase.MEASUREMENT not in awaited
        return is_available and _Phase.EXCLUSIVE not in awaited

    def _record_concurrency(self) -> None:
        running = [slot for slot in self._active if slot._wait_start is None]
        for slot in (slot for slot in running if slot._phase is not _Phase.MEASUREMENT):
            count = sum(slot.gpu in (None, other.gpu) for other in running)
            slot.fit_concurrency = max(slot.fit_concurrency or 0, count)
            slot.has_shared_gpu |= bool(slot._get_gpu_peers())


class Job[T](NamedTuple):
    function: Callable[[Slot], T]
    needs_gpu: bool = False


class Scheduler:
    """Runs jobs in threads. Each free slot goes to the first job that can use it.

    Args:
        cpu_count: Number of CPU slots.
        gpu_count: Number of GPUs. With 0, `Job.needs_gpu` is ignored.
        max_jobs: Limit of running and waiting jobs. It replaces `cpu_count`.
    """

    def __init__(self, cpu_count: int, gpu_count: int = 0, max_jobs: int | None = None) -> None:
        self.cpu_slot_count, self._gpu_count = max_jobs or cpu_count, gpu_count
        self._slots_per_gpu = (
            math.ceil(max_jobs / (gpu_count or 1))
            if max_jobs
            else min(_MAX_TRIALS_PER_GPU, cpu_count)
        )
        self._max_jobs = max_jobs or cpu_count + gpu_count * self._slots_per_gpu
        self._condition, self._active = Condition(), list[Slot]()
        self.cancelled = Event()
        """Set when `run_jobs` ends or a job raises. Running jobs must then return."""

    def run_jobs[T](self, jobs: Sequence[Job[T]]) -> list[T]:
        """Return the results in the order of `jobs`, or raise the first exception of any job."""
        pending, futures, errors = dict(enumerate(jobs)), dict[int, Future[T]](), []

        def run_job(job: Job[T], slot: Slot) -> T:
            try:
                return job.function(slot)
            except BaseException as error:
                errors.append(error)
                raise
            finally:
                with self._condition:
                    self._active.remove(slot)
                    self._condition.notify_all()

        with ThreadPoolExecutor(self._max_jobs) as pool:
            try:
                with self._condition:
                    while (pending or self._active) and not errors:
                        if assignment := self._assign_slot(pending):
                            index, slot = assignment
                            futures[index] = pool.submit(run_job, pending.pop(index), slot)
                        else:
                            self._condition.wait()
            finally:
                self.cancelled.set()
        if errors:
            raise errors[0]
        return [futures[index].result() for index in range(len(jobs))]

    def _assign_slot[T](self, pending: dict[int, Job[T]]) -> tuple[int, Slot] | None:
        """Activate a slot for the first job that can start, and return it with the job's index."""
        running_count = sum(slot._wait_start is None for slot in self._active)
        if running_count >= self.cpu_slot_count or len(self._active) >= self._max_jobs:
            return None
        gpu_slot = self._find_gpu_slot()
        for index, job in pending.items():
            if slot := gpu_slot if job.needs_gpu and self._gpu_count else self._create_slot(None):
                self._active.append(slot)
                slot._record_concurrency()
                return index, slot
        return None

    def _find_gpu_slot(self) -> Slot | None:
        """Return a slot on the least busy GPU that accepts another fit."""
        slots = map(self._create_slot, range(self._gpu_count))
        loads = {slot: len(slot._get_gpu_peers()) for slot in slots if slot._can_start_phase()}
        free = [slot for slot, load in loads.items() if load < self._slots_per_gpu]
        return min(free, key=loads.__getitem__, default=None)

    def _create_slot(self, gpu: int | None) -> Slot:
        return Slot(gpu, _condition=self._condition, _active=self._active)
