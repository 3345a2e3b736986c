"""CPU time, memory use and termination of a process and all its descendants."""

import ctypes
import os
import resource
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

TREE_DIRECTORY_ENV = "LATENTBENCH_PROCESS_TREE"
"""Environment variable with a temporary directory that exists as long as the process tree."""

_PEAK_FILE = "peak_bytes"
_SHARED_FILE = "shared_bytes"
_PR_SET_CHILD_SUBREAPER = 36  # see prctl(2)


def set_child_subreaper() -> None:
    """On Linux, make this process the parent of each descendant whose own parent exits."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def kill_process_group(group_id: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group_id, signal.SIGKILL)


def kill_descendants(tree_directory: Path) -> None:
    """Kill and reap all descendants, including those that started a new session."""
    if sys.platform != "linux":  # Orphans are not adopted, but they inherit the environment.
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if process.environ().get(TREE_DIRECTORY_ENV) == str(tree_directory):
                    process.kill()
    with suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0]:  # It raises when no child is left.
                continue
            for process in _list_descendants(os.getpid()):
                with suppress(psutil.Error):
                    process.kill()
            time.sleep(0.002)


def measure_cpu_seconds() -> float:
    """Return the CPU time of this process and of its running and finished descendants."""
    seconds = 0.0
    for process in _list_descendants(os.getpid()):
        with suppress(psutil.Error):
            seconds += sum(process.cpu_times()[:4])  # user and system, own and of reaped children
    times = os.times()
    return seconds + time.process_time() + times.children_user + times.children_system


class MemoryMonitor:
    """Samples the memory of this process's descendants, for `get_peak_memory_mb` in the worker."""

    def __init__(self, tree_directory: Path) -> None:
        self._directory, self._peak_bytes = tree_directory, 0

    def record_shared_bytes(self, byte_count: int) -> None:
        """Record the file-backed memory of the fork server, which a fork maps only on access."""
        self._write_count(_SHARED_FILE, byte_count)

    def sample_bytes(self, worker_pid: int) -> int:
        """Return the worker's RSS plus the other descendants' USS, since forks share pages."""
        total_bytes = 0
        for process in _list_descendants(os.getpid()):
            with suppress(psutil.Error):
                is_worker = process.pid == worker_pid
                total_bytes += (
                    process.memory_info().rss if is_worker else process.memory_full_info().uss
                )
        if total_bytes > self._peak_bytes:
            self._peak_bytes = total_bytes
            self._write_count(_PEAK_FILE, total_bytes)
        return total_bytes

    def _write_count(self, name: str, count: int) -> None:
        with suppress(OSError):  # A full disk must not end the supervision.
            (temporary := self._directory / f"{name}.partial").write_text(str(count))
            temporary.replace(self._directory / name)


def get_shared_bytes() -> int:
    """Return the resident file-backed memory of this process, or 0 where it is not reported."""
    return int(getattr(psutil.Process().memory_info(), "shared", 0))


def get_peak_memory_mb() -> float:
    """Return the peak resident memory of this process tree in MiB.

    It includes the library pages that the fork server loaded, as a new interpreter's would.
    """
    if sys.platform == "linux":  # On Linux, ru_maxrss inherits the parent's peak.
        status = Path("/proc/self/status").read_text()
        own_bytes = int(status.partition("VmHWM:")[2].split()[0]) * 2**10
    else:
        own_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    unmapped_bytes = max(0, _read_count(_SHARED_FILE) - get_shared_bytes())
    return (max(own_bytes, _read_count(_PEAK_FILE)) + unmapped_bytes) / 2**20


def _read_count(name: str) -> int:
    with suppress(KeyError, OSError):
        return int(Path(os.environ[TREE_DIRECTORY_ENV], name).read_text())
    return 0


def _list_descendants(pid: int) -> list[psutil.Process]:
    """Use the kernel's child lists where they exist, since psutil reads every process's status."""
    if not Path("/proc/thread-self/children").exists():
        return list(psutil.Process(pid).children(recursive=True))
    descendants = []
    for file in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            for child_pid in map(int, file.read_text().split()):
                with suppress(psutil.Error):
                    descendants += [psutil.Process(child_pid), *_list_descendants(child_pid)]
    return descendants
