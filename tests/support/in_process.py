"""A launcher that runs inspection, training, scoring and inference in the calling process."""

import traceback
from contextlib import contextmanager
from functools import partial

from latentbench import Failure, runner
from latentbench.execution import executor, model_inspection, worker_client
from latentbench.execution.scheduler import Scheduler
from latentbench.utils.error_summary import convert_to_failure


def call_wrapped(log, function, *arguments):
    """Convert exceptions to `Failure`, as a call into a worker process does."""
    try:
        return function(*arguments)
    except Exception as error:
        log.write(traceback.format_exc().encode(errors="replace"))
        raise (error if isinstance(error, Failure) else convert_to_failure(error)) from error


class Proxy:
    def __init__(self, target, log):
        self._target, self._log = target, log

    def __getattr__(self, method):
        return partial(call_wrapped, self._log, getattr(self._target, method))


@contextmanager
def launch_in_process(factory, callbacks, log, options):
    yield Proxy(call_wrapped(log, factory, callbacks), log)


def install_in_process_executor():
    """Patch this process. Trials share its global seeds, so they run one at a time."""
    for module in (model_inspection, worker_client, runner):
        module.ChildProcess = launch_in_process
    executor.LocalExecutor.create_scheduler = lambda *_: Scheduler(cpu_count=1)
