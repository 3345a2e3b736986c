"""Entry points of the processes that a `ChildProcess` starts.

A fork server imports libraries once, and forks a supervisor for each request. A supervisor starts
one worker, enforces its memory limit, and kills its process tree when the parent asks or exits. It
is a process and not a thread, because a worker that hangs in native code can hold the GIL.
"""

import faulthandler
import gc
import importlib
import os
import signal
import socket
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, NoReturn

import psutil

from latentbench.utils import hardware, process_tree
from latentbench.utils.rpc import RpcEndpoint

CAN_FORK = sys.platform == "linux"
"""The system libraries of macOS are not usable after `fork` without `exec`."""

_SAMPLE_INTERVAL_SECONDS = 0.1


class Descriptors(NamedTuple):
    """The file descriptors that the parent passes to a supervisor."""

    control: int
    """Carries a `WorkerRequest` in, then the worker's PID and its `WorkerExit` out."""
    rpc: int
    output: int


class WorkerRequest(NamedTuple):
    environment: Mapping[str, str]
    memory_limit_bytes: float


class WorkerExit(NamedTuple):
    exit_code: int
    exceeded_memory: bool = False


def create_command(entry_point: Callable[..., object], *arguments: object) -> list[str]:
    """Return the command that calls a function of this module with literal `arguments`."""
    script = f"import {__name__} as module; module.{entry_point.__name__}(*{arguments!r})"
    return [sys.executable, "-P", "-u", "-c", script]


def run_fork_server(descriptor: int, modules: Iterable[str]) -> NoReturn:
    """Import `modules`, then fork a supervisor for each `Descriptors` received, until EOF."""
    try:
        _import_modules(modules)
        can_fork = _is_fork_safe()
    except Exception:  # A new interpreter repeats the import, and reports the error.
        can_fork = False
    shared_bytes = process_tree.get_shared_bytes() if can_fork else 0
    gc.freeze()  # A collection in a worker would otherwise copy every page that holds an object.
    signal.signal(signal.SIGCHLD, lambda *_: _wait_for_children())
    with socket.socket(fileno=descriptor) as requests:
        while descriptors := socket.recv_fds(requests, 1, len(Descriptors._fields))[1]:
            if not os.fork():
                requests.close()
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                _run_and_exit(
                    _run_supervised_worker, Descriptors(*descriptors), can_fork, shared_bytes
                )
            for received in descriptors:
                os.close(received)
    os._exit(0)


def run_supervisor(*descriptors: int) -> NoReturn:
    """Supervise one worker without a fork server."""
    _run_and_exit(_run_supervised_worker, Descriptors(*descriptors), _is_fork_safe(), 0)


def run_worker(descriptor: int) -> None:
    """Serve RPC requests on the file `descriptor`."""
    os.set_inheritable(descriptor, False)
    faulthandler.enable()
    RpcEndpoint(Connection(descriptor), None, SystemExit).serve_forever()


def _import_modules(names: Iterable[str]) -> None:
    """Import each module, and the lazy imports that it lists in `PRELOADED_MODULES`."""
    for name in names:
        _import_modules(vars(importlib.import_module(name)).get("PRELOADED_MODULES", ()))


def _is_fork_safe() -> bool:
    """Return whether this process has no second thread and no CUDA state, which a fork loses."""
    return CAN_FORK and psutil.Process().num_threads() == 1 and not hardware.has_open_gpu()


def _wait_for_children() -> None:
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _run_and_exit[**P](function: Callable[P, None], *args: P.args, **kwargs: P.kwargs) -> NoReturn:
    """Call `function` in a fork, which must never return to the code of its parent."""
    try:
        function(*args, **kwargs)
        os._exit(0)
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(1)


def _run_supervised_worker(descriptors: Descriptors, can_fork: bool, shared_bytes: int) -> None:
    for stream in (1, 2):
        os.dup2(descriptors.output, stream)
    os.close(descriptors.output)
    control = Connection(descriptors.control)
    request: WorkerRequest = control.recv()
    process_tree.set_child_subreaper()
    with TemporaryDirectory(prefix="latentbench-", ignore_cleanup_errors=True) as directory:
        monitor = process_tree.MemoryMonitor(Path(directory))
        monitor.record_shared_bytes(shared_bytes)
        if not (pid := os.fork()):
            control.close()
            environment = {**request.environment, process_tree.TREE_DIRECTORY_ENV: directory}
            _run_and_exit(_start_worker, descriptors.rpc, environment, can_fork)
        os.close(descriptors.rpc)
        try:
            control.send(pid)
            result = _wait_for_worker(pid, control, monitor, request.memory_limit_bytes)
        finally:
            process_tree.kill_process_group(pid)
            process_tree.kill_descendants(Path(directory))
    control.send(result)


def _start_worker(descriptor: int, environment: Mapping[str, str], can_fork: bool) -> None:
    os.setsid()
    os.environ.update(environment)
    if not can_fork:
        os.set_inheritable(descriptor, True)
        os.execv(sys.executable, create_command(run_worker, descriptor))
    importlib.invalidate_caches()
    run_worker(descriptor)


def _wait_for_worker(
    pid: int, control: Connection, monitor: process_tree.MemoryMonitor, limit_bytes: float
) -> WorkerExit:
    """Return when the worker exits or exceeds `limit_bytes`, or `control` reaches EOF."""
    while not control.poll(_SAMPLE_INTERVAL_SECONDS):
        exited_pid, status = os.waitpid(pid, os.WNOHANG)
        if exited_pid:
            return WorkerExit(os.waitstatus_to_exitcode(status))
        if monitor.sample_bytes(pid) > limit_bytes:
            return WorkerExit(-signal.SIGKILL, exceeded_memory=True)
    return WorkerExit(-signal.SIGKILL)
