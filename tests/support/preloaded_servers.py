"""Fork servers that outlive a run, so that a test session imports each library only once.

The product starts new interpreters for every run. `install_launcher` makes it fork them from these
servers instead. Workers and supervisors remain separate processes that run the product's code.
"""

import fcntl
import gc
import importlib
import os
import select
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Client, Connection
from multiprocessing.reduction import recv_handle, send_handle
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

from latentbench.utils import fork_server, supervisor

DIRECTORY_ENV = "LATENTBENCH_TEST_SERVERS"
"""The directory of the servers' sockets. A process without it starts new interpreters."""

TORCH_MODULES = ["latentbench_models.shared.torch_framework"]
MODULES_BY_KEYWORD = {
    "transformers": [*TORCH_MODULES, "sentence_transformers"],
    "torch": TORCH_MODULES,
    "latentbench": [],
}
"""A command runs in the first server whose keyword it contains."""


@contextmanager
def start_servers():
    """Yield the directory of the sockets. A server imports its modules at its first request."""
    with TemporaryDirectory() as directory, ExitStack() as stack:
        for keyword in MODULES_BY_KEYWORD:
            with socket.create_server(f"{directory}/{keyword}", family=socket.AF_UNIX) as listener:
                arguments = listener.fileno(), keyword, os.getpid()
                script = f"import {__name__}; {__name__}.serve_requests(*{arguments!r})"
                command = [sys.executable, "-P", "-u", "-c", script]
                interpreter = fork_server.Interpreter(thread_count=1, working_directory=None)
                server = interpreter.start_process(command, [listener.fileno()], subprocess.DEVNULL)
            stack.callback(server.wait)
            stack.callback(server.kill)
        yield directory


def install_launcher():
    """Replace `Popen` in the module that starts all of the product's child processes."""
    fork_server.subprocess = SimpleNamespace(**vars(subprocess) | {"Popen": start_process})


def start_process(command, **options):
    is_single_threaded = options["env"]["OMP_NUM_THREADS"] == "1"
    if not (is_single_threaded and (directory := os.environ.get(DIRECTORY_ENV))):
        return subprocess.Popen(command, **options)
    keyword = next(keyword for keyword in MODULES_BY_KEYWORD if keyword in command[-1])
    return ForkedProcess(f"{directory}/{keyword}", command[-1], options)


class ForkedProcess:
    """The part of `Popen` that the product uses."""

    def __init__(self, address, script, options):
        self.connection, self.returncode = Client(address), None
        with Path(os.devnull).open("w") as null:
            output = null.fileno() if options["stdout"] == subprocess.DEVNULL else options["stdout"]
            descriptors = {1: output, 2: output} | {fd: fd for fd in options["pass_fds"]}
            working_directory = Path(options["cwd"] or "").absolute()
            self.connection.send((script, working_directory, options["env"], [*descriptors]))
            for descriptor in descriptors.values():
                send_handle(self.connection, descriptor, None)
        self.pid = self.connection.recv()

    def poll(self, timeout=0):
        if self.returncode is None and self.connection.poll(timeout):
            with self.connection:
                self.returncode = self.connection.recv()
        return self.returncode

    def wait(self, timeout=None):
        if self.poll(timeout) is None:
            raise subprocess.TimeoutExpired(str(self.pid), timeout)
        return self.returncode

    def kill(self):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)


def serve_requests(descriptor, keyword, parent_pid):
    """Fork a process for each connection to the socket `descriptor`, until the parent exits."""
    listener, is_loaded = socket.socket(fileno=descriptor), False
    while os.getppid() == parent_pid:
        supervisor._wait_for_children()
        if not select.select([listener], [], [], 1)[0]:
            continue
        if not is_loaded:
            import_modules(MODULES_BY_KEYWORD[keyword])
            is_loaded = True
        with Connection(listener.accept()[0].detach()) as connection:
            if not os.fork():
                listener.close()
                supervisor._run_and_exit(report_exit_code, connection)


def import_modules(names):
    from latentbench.execution.preloading import SCORER_MODULES

    for name in [*SCORER_MODULES, "latentbench.tasks.plot_data", *names]:
        with suppress(ImportError):  # The forked process repeats the import, and reports the error.
            supervisor._import_modules([name])
    gc.freeze()


def report_exit_code(connection):
    """Run the requested script in a fork, and send its PID and then its exit code."""
    script, working_directory, environment, targets = connection.recv()
    descriptors = {target: recv_handle(connection) for target in targets}
    if not (pid := os.fork()):
        connection.close()
        supervisor._run_and_exit(run_script, script, working_directory, environment, descriptors)
    for descriptor in descriptors.values():
        os.close(descriptor)
    connection.send(pid)
    connection.send(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def run_script(script, working_directory, environment, descriptors):
    """Run `script` as `python -c` would, with each of `descriptors` renumbered to its key."""
    os.setsid()
    first_unused = max(*descriptors, *descriptors.values()) + 1
    copies = {
        target: fcntl.fcntl(descriptor, fcntl.F_DUPFD, first_unused)
        for target, descriptor in descriptors.items()
    }
    for descriptor in descriptors.values():
        os.close(descriptor)
    for target, copy in copies.items():
        os.dup2(copy, target)
        os.close(copy)
    os.chdir(working_directory)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:] = environment["PYTHONPATH"].split(os.pathsep)
    importlib.invalidate_caches()
    exec(script, {"__name__": "__main__"})
