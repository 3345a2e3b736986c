"""Fork servers: shared imports, fresh processes, and no process or state that outlives a run."""

import os
import signal
import subprocess
import sys
from io import BytesIO

import psutil
import pytest
from polling import has_exited, wait_until

from latentbench import Failure
from latentbench.utils.child_process import ChildProcess, ProcessOptions
from latentbench.utils.fork_server import ForkServerPool

pytestmark = [
    pytest.mark.new_interpreters,
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks workers"),
]

LIBRARY = """
import os, time
from latentbench.utils.process_tree import get_peak_memory_mb

IMPORT_PID, calls = os.getpid(), []

class Service:
    def __init__(self, callbacks):
        calls.append(1)

    def evaluate(self, expression):
        return eval(expression)
"""


class ServiceFactory:
    """Unpickles as `library.Service`, which the test process does not import."""

    def __reduce__(self):
        return eval, ("__import__('library').Service",)


@pytest.fixture
def library(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    (path := tmp_path / "library.py").write_text(LIBRARY)
    return path


def start_service(pool, **options):
    options = ProcessOptions(fork_servers=pool, preloaded_modules=("library",), **options)
    return ChildProcess(ServiceFactory(), None, BytesIO(), options)


def evaluate_expression(pool, expression, **options):
    with start_service(pool, **options) as service:
        return service.evaluate(expression)


def test_workers_share_one_import_and_no_state(library):
    expression = "IMPORT_PID, os.getpid(), len(calls), os.getenv('TRIAL')"
    with ForkServerPool() as pool:
        first = evaluate_expression(pool, expression, environment={"TRIAL": "1"})
        second = evaluate_expression(pool, expression)
    assert first[0] == second[0]
    assert len({first[0], first[1], second[1]}) == 3
    assert (first[2:], second[2:]) == ((1, "1"), (1, None))
    assert has_exited(first[0])


def test_next_pool_has_current_environment_directory_and_code(library, monkeypatch):
    for name in ("first", "second"):
        (directory := library.with_name(name)).mkdir()
        monkeypatch.chdir(directory)
        monkeypatch.setenv("NAME", name)
        library.write_text(f"{LIBRARY}\nNAME = {name!r}")
        with ForkServerPool() as pool:
            result = evaluate_expression(pool, "NAME, os.environ['NAME'], os.getcwd()")
        assert result == (name, name, str(directory))


def test_library_that_starts_thread_is_imported_in_each_worker(library):
    thread = "threading.Thread(target=time.sleep, args=[600], daemon=True)"
    library.write_text(f"{LIBRARY}\nimport threading\n(thread := {thread}).start()")
    with ForkServerPool() as pool:
        assert evaluate_expression(pool, "IMPORT_PID == os.getpid() and thread.is_alive()")


@pytest.mark.parametrize(
    ("statement", "timeout_seconds", "message"),
    [
        ("time.sleep(600)", 1, "time limit"),
        ("os._exit(7)", None, "code 7"),
        ("1 / 0", None, "Zero"),
    ],
)
def test_failed_import_in_server_fails_worker(library, statement, timeout_seconds, message):
    library.write_text(LIBRARY + statement)
    with ForkServerPool() as pool, pytest.raises(Failure, match=message):
        evaluate_expression(pool, "1", timeout_seconds=timeout_seconds)


def test_killed_server_is_replaced(library):
    with ForkServerPool() as pool:
        os.kill(server_pid := evaluate_expression(pool, "IMPORT_PID"), signal.SIGKILL)
        wait_until(lambda: has_exited(server_pid))
        assert evaluate_expression(pool, "IMPORT_PID") != server_pid


def test_forked_descendant_in_new_session_is_killed(library):
    with ForkServerPool() as pool, start_service(pool) as service:
        pid = service.evaluate("os.fork() or (os.setsid(), time.sleep(600))")
        wait_until(lambda: os.getsid(pid) == pid)
    assert has_exited(pid)


def test_peak_memory_of_fork_equals_that_of_new_interpreter(library):
    library.write_text(f"{LIBRARY}\nimport scipy.linalg\nDATA = b'x' * 2**26")
    with ForkServerPool() as pool:
        forked = evaluate_expression(pool, "get_peak_memory_mb()")
    assert forked == pytest.approx(evaluate_expression(None, "get_peak_memory_mb()"), rel=0.1)


def test_killed_run_leaves_no_server(cli):
    command = "run -d data.py:ToyDataset --seeds 1 -m models.py:FailingEncoder[mode=hang]"
    run = cli.start_process(command, stderr=subprocess.DEVNULL)
    cli.wait_for_trial_pid(run)
    descendants = psutil.Process(run.pid).children(recursive=True)
    run.kill()
    run.wait()
    wait_until(lambda: all(has_exited(process.pid) for process in descendants))
