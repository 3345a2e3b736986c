"""The parent's side of the fork servers, which import libraries once for all trials of a run."""

import os
import socket
import subprocess
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from latentbench.utils import plugin_path, supervisor

_THREAD_COUNT_VARIABLES = (
    *(f"{pool}_NUM_THREADS" for pool in ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMEXPR", "NUMBA")),
    "RAYON_NUM_THREADS",  # tokenizers and other Rust libraries
    "POLARS_MAX_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "TF_NUM_INTRAOP_THREADS",
    "TF_NUM_INTEROP_THREADS",
    "PJRT_NPROC",  # XLA
)


class Interpreter(NamedTuple):
    """The settings that are fixed when a Python process starts."""

    thread_count: int
    working_directory: Path | None

    def start_process(
        self, command: Sequence[str], descriptors: Sequence[int], output: int
    ) -> subprocess.Popen[bytes]:
        python_path = (str(Path(entry).absolute()) for entry in plugin_path.get_installed_path())
        return subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            pass_fds=descriptors,
            cwd=self.working_directory,
            env={
                # Importing pyarrow would start a thread, after which a fork is unsafe.
                "JE_ARROW_MALLOC_CONF": "background_thread:false",
                **os.environ,
                **dict.fromkeys(_THREAD_COUNT_VARIABLES, str(self.thread_count)),
                "PYTHONHASHSEED": "0",
                "PYTHONPATH": os.pathsep.join(python_path),
            },
            start_new_session=True,
        )


class _ForkServer:
    def __init__(self, interpreter: Interpreter, modules: tuple[str, ...]) -> None:
        self.requests, child_socket = socket.socketpair()
        with child_socket:
            descriptor = child_socket.fileno()
            command = supervisor.create_command(supervisor.run_fork_server, descriptor, modules)
            self.process = interpreter.start_process(command, [descriptor], subprocess.DEVNULL)

    def close(self) -> None:
        self.requests.close()
        self.process.kill()
        self.process.wait()


class ForkServerPool:
    """Context manager that starts a fork server for each set of preloaded modules, on first use.

    A server keeps the environment, working directory and `sys.path` that it started with, so a
    pool must not be reused for a later run. Servers exit with the pool, or with this process.
    """

    def __init__(self) -> None:
        self._servers: dict[tuple[Interpreter, tuple[str, ...]], _ForkServer] = {}
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._servers:
            self._servers.popitem()[1].close()

    def start_supervisor(
        self,
        interpreter: Interpreter,
        modules: tuple[str, ...],
        descriptors: supervisor.Descriptors,
    ) -> subprocess.Popen[bytes]:
        """Request a supervisor for `descriptors` without waiting, and return its server."""
        key = interpreter, modules
        with self._lock:
            if key in self._servers and self._servers[key].process.poll() is not None:
                self._servers.pop(key).close()
            if key not in self._servers:
                self._servers[key] = _ForkServer(*key)
            server = self._servers[key]
        with suppress(ConnectionError):  # The caller reads EOF from the descriptors' peers.
            socket.send_fds(server.requests, [b"\0"], descriptors)
        return server.process
