"""A child process that serves one object over RPC, under a timeout and a memory limit."""

import os
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from io import BufferedReader
from multiprocessing.connection import Connection
from pathlib import Path
from typing import IO, Any

from latentbench.interfaces.errors import Failure
from latentbench.utils import hardware, process_tree, supervisor
from latentbench.utils.fork_server import ForkServerPool, Interpreter
from latentbench.utils.rpc import RpcEndpoint
from latentbench.utils.supervisor import Descriptors, WorkerExit, WorkerRequest

THREAD_COUNT = 1
"""Number of threads per trial. It is fixed, so that results do not depend on the number of jobs."""

_POLL_INTERVAL_SECONDS = 0.1
_DEFAULT_MEMORY_FRACTION = 0.9
_LOG_LIMIT_BYTES = 2**19


class CancelledError(BaseException):
    """The child process was killed because the run was cancelled."""


@dataclass(frozen=True)
class ProcessOptions:
    """Limits and environment of a child process.

    Attributes:
        timeout_seconds: Wall-clock limit. None means no limit.
        memory_gb: Resident memory limit of the process tree. None means 90% of the memory.
        is_cancelled: Polled while the process runs. The process is killed when it returns True.
        thread_count: Size of each native thread pool.
        working_directory: Working directory. None means the parent's.
        environment: Additional environment variables. They are set after `preloaded_modules`.
        fork_servers: Servers that fork the process. None starts a new interpreter.
        preloaded_modules: Modules that the fork server imports before it forks.
        get_paused_seconds: Returns the time so far that does not count towards the timeout.
    """

    timeout_seconds: float | None = None
    memory_gb: float | None = None
    is_cancelled: Callable[[], bool] = bool
    thread_count: int = THREAD_COUNT
    working_directory: Path | None = None
    environment: Mapping[str, str] = field(default_factory=dict)
    fork_servers: ForkServerPool | None = None
    preloaded_modules: tuple[str, ...] = ()
    get_paused_seconds: Callable[[], float] = float


class ChildProcess[T]:
    """Context manager that creates an object in a new process and returns a proxy for it.

    Proxy methods raise `Failure` if the remote method raises, or the process dies or exceeds a
    limit. They raise `CancelledError` after cancellation. Exiting kills the whole process tree.

    Args:
        factory: Picklable callable that creates the object from a proxy for `callbacks`.
        callbacks: Object in the parent that the child can call. Its `on_*` methods are
            notifications, which the child does not wait for (see `latentbench.utils.rpc`).
        log: Destination of the child's stdout and stderr.
        options: Limits and environment.
    """

    def __init__(
        self,
        factory: Callable[[Any], T],
        callbacks: object,
        log: IO[bytes],
        options: ProcessOptions,
    ) -> None:
        self._factory, self._options, self._start_time = factory, options, time.monotonic()
        self._memory_gb = options.memory_gb or _DEFAULT_MEMORY_FRACTION * hardware.get_memory_gb()
        self._servers = options.fork_servers if supervisor.CAN_FORK else None
        self._pid: int | None = None
        self._kill_reason: BaseException | None = None
        self._exit: WorkerExit | None = None
        (control, child_control), (rpc, child_rpc) = socket.socketpair(), socket.socketpair()
        self._control, self._rpc = Connection(control.detach()), Connection(rpc.detach())
        self._endpoint = RpcEndpoint(self._rpc, callbacks, self._get_exit_error)
        self._control.send(WorkerRequest(dict(options.environment), self._memory_gb * 2**30))
        reader, writer = os.pipe()
        self._capture = _start_thread(_capture_output, os.fdopen(reader, "rb"), log)
        with child_control, child_rpc, os.fdopen(writer, "wb"):
            descriptors = Descriptors(child_control.fileno(), child_rpc.fileno(), writer)
            self._process = self._start_supervisor(descriptors)
        self._monitor = _start_thread(self._monitor_worker)

    def __enter__(self) -> T:
        try:
            return self._endpoint.create_remote_service(self._factory)
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        self._request_kill(CancelledError())
        self._monitor.join(timeout=60)
        if self._exit:
            self._capture.join(timeout=10)
        self._control.close()
        self._rpc.close()

    def _start_supervisor(self, descriptors: Descriptors) -> subprocess.Popen[bytes]:
        """Return the supervisor's process, or that of the server that forks it."""
        options = self._options
        interpreter = Interpreter(options.thread_count, options.working_directory)
        if self._servers:
            return self._servers.start_supervisor(
                interpreter, options.preloaded_modules, descriptors
            )
        command = supervisor.create_command(supervisor.run_supervisor, *descriptors)
        return interpreter.start_process(command, descriptors, descriptors.output)

    def _request_kill(self, reason: BaseException) -> None:
        self._kill_reason = self._kill_reason or reason
        _send_eof(self._control, socket.SHUT_WR)

    def _monitor_worker(self) -> None:
        """Enforce the timeout and cancellation until the worker exits, then unblock RPC calls."""
        try:
            while not self._exit:
                is_ready = self._control.poll(_POLL_INTERVAL_SECONDS)
                if violation := self._find_limit_violation():
                    self._request_kill(violation)
                if not is_ready:
                    if self._kill_reason and self._servers and not self._pid:
                        return  # The server is still importing. The supervisor will read EOF.
                elif isinstance(message := self._control.recv(), WorkerExit):
                    self._exit = message
                else:
                    self._pid = message
        except EOFError, OSError:  # The supervisor or the fork server died.
            if self._pid:
                process_tree.kill_process_group(self._pid)
            with suppress(subprocess.TimeoutExpired):
                self._exit = WorkerExit(self._process.wait(timeout=1))
        finally:
            _send_eof(self._rpc, socket.SHUT_RDWR)
        if not self._servers:
            self._process.wait()

    def _find_limit_violation(self) -> BaseException | None:
        if self._options.is_cancelled():
            return CancelledError()
        elapsed_seconds = time.monotonic() - self._start_time - self._options.get_paused_seconds()
        if (timeout := self._options.timeout_seconds) and elapsed_seconds > timeout:
            return Failure("timeout", f"exceeded the time limit of {timeout:g} seconds")
        return None

    def _get_exit_error(self) -> BaseException:
        """Wait for the process to exit, and return the exception that describes the reason."""
        self._monitor.join()
        exit_code, exceeded_memory = self._exit or WorkerExit(-signal.SIGKILL)
        if exceeded_memory:
            return Failure("memory", f"exceeded the memory limit of {self._memory_gb:.3g} GB")
        if self._kill_reason:
            return self._kill_reason
        if exit_code >= 0:
            return Failure("crashed", f"the process exited with code {exit_code}")
        hint = " (possibly out of memory)" if exit_code == -signal.SIGKILL else ""
        return Failure("crashed", f"the process died: {signal.strsignal(-exit_code)}{hint}")


def _start_thread(target: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=arguments, daemon=True)
    thread.start()
    return thread


def _send_eof(connection: Connection, direction: int) -> None:
    """Signal EOF, even if another thread is reading or a fork holds a copy of the descriptor."""
    with suppress(OSError), socket.socket(fileno=os.dup(connection.fileno())) as duplicate:
        duplicate.shutdown(direction)


def _capture_output(source: BufferedReader, log: IO[bytes]) -> None:
    """Stream the first `_LOG_LIMIT_BYTES` of `source` to `log`, and append the last ones at EOF."""

    def write(content: bytes) -> None:
        with suppress(OSError, ValueError):  # A full disk must not block the child process.
            log.write(content)
            log.flush()

    head_size, omitted_size, tail = 0, 0, bytearray()
    with source:
        while chunk := source.read1(_LOG_LIMIT_BYTES):
            if head_size < _LOG_LIMIT_BYTES:
                write(chunk)
                head_size += len(chunk)
            else:
                tail += chunk
                omitted_size += max(0, len(tail) - _LOG_LIMIT_BYTES)
                del tail[:-_LOG_LIMIT_BYTES]
    write(b"\n[%d bytes omitted]\n" % omitted_size + tail if omitted_size else bytes(tail))
