"""The executor for Dask distributed. Workers share no file system with the client."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.metadata import version
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from distributed import Client, KilledWorker, get_worker
from distributed.client import ClosedClientError
from distributed.comm.core import CommClosedError

from latentbench.execution.model_inspection import InspectionOptions, inspect_models
from latentbench.execution.scheduler import Scheduler, Slot
from latentbench.execution.trial_protocol import TrialJob, execute_trial
from latentbench.interfaces.errors import Failure, UsageError
from latentbench.interfaces.hooks import PROJECT
from latentbench.metrics.thread_limits import limit_threads
from latentbench.planning.config import PluginConfig
from latentbench.planning.models import InspectedModel, ResolvedModel
from latentbench.planning.trials import PROTOCOL_VERSION, Trial
from latentbench.registry.discovery import resolve_import_spec
from latentbench.registry.import_spec import ImportSpec
from latentbench.registry.parameters import map_paths
from latentbench.registry.source_fingerprint import find_imports
from latentbench.utils.atomic_files import read_directory, write_directory
from latentbench.utils.child_process import CancelledError, ProcessOptions

type Files = dict[str, bytes]
"""File contents by relative path. Inputs use the client's absolute path without its root."""

_CONNECT_TIMEOUT_SECONDS = 30
_POLL_INTERVAL_SECONDS = 0.5
_REPLACEMENT_TIMEOUT_SECONDS = 600
"""Time to wait for a new worker after the last one is lost, unless the run has a timeout."""
_RESUME_ADVICE = "Finished trials are kept, and the same command resumes."
_EXTRA_QUEUED_TRIALS = 32
"""Trials submitted beyond the thread count, so that workers that join later have work."""

_inspection_lock = threading.Lock()
logger = logging.getLogger(__name__)


@contextmanager
def connect_to_cluster(
    address: str, inspection: InspectionOptions, timeout_seconds: float | None
) -> Iterator[DaskExecutor]:
    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot connect to a Dask scheduler at {address}: {error}") from None
    try:
        yield DaskExecutor(client, inspection, _ClusterMonitor(client, address, timeout_seconds))
    finally:
        # Closing a client that is reconnecting logs a traceback.
        client_logger = logging.getLogger("distributed.client")
        was_disabled, client_logger.disabled = client_logger.disabled, True
        try:
            client.close()
        finally:
            client_logger.disabled = was_disabled


class _ClusterMonitor:
    """Detects a cluster that can no longer run tasks."""

    def __init__(self, client: Any, address: str, timeout_seconds: float | None) -> None:
        self._client, self._address, self._timeout_seconds = client, address, timeout_seconds
        self._last_check_time, self._has_had_workers = -math.inf, False
        self._wait_start: float | None = None
        self._lock = threading.Lock()

    @contextmanager
    def wrap_connection_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ClosedClientError, futures.CancelledError) as error:
            # A request can fail before the client notices that its own stream is closed.
            is_open = self._client.status == "running" and not self._client.scheduler_comm.closed()
            if is_open and not isinstance(error, ConnectionError | CommClosedError):
                raise
            raise UsageError(
                f"Lost the connection to the Dask scheduler at {self._address}. {_RESUME_ADVICE}"
            ) from None

    def count_threads(self) -> int:
        """Return the total thread count of the workers."""
        with self.wrap_connection_errors():
            if self._client.status != "running":
                raise ConnectionError
            try:
                return int(sum(self._client.nthreads().values()))
            except OSError as error:
                raise ConnectionError from error

    def check_workers(self) -> None:
        """Raise `UsageError` if the scheduler has had no worker for longer than the timeout."""
        with self._lock:
            if (now := time.monotonic()) - self._last_check_time < _POLL_INTERVAL_SECONDS:
                return
            self._last_check_time = now
            if self.count_threads():
                self._wait_start, self._has_had_workers = None, True
                return
            # The first workers may be in a batch queue for hours.
            default = _REPLACEMENT_TIMEOUT_SECONDS if self._has_had_workers else math.inf
            limit = self._timeout_seconds or default
            if self._wait_start is None:
                self._wait_start = now
                duration = f" for up to {limit:g} seconds" if limit < math.inf else ""
                message = "The Dask scheduler at %s has no worker. Waiting for one%s."
                logger.warning(message, self._address, duration)
            if now - self._wait_start > limit:
                raise UsageError(
                    f"The Dask scheduler at {self._address} has had no worker for {limit:g} "
                    f"seconds. {_RESUME_ADVICE}"
                )


@dataclass(frozen=True)
class DaskExecutor:
    client: Any
    inspection: InspectionOptions
    monitor: _ClusterMonitor

    def inspect_models(self, configs: Sequence[PluginConfig]) -> list[InspectedModel]:
        specs = [resolve_import_spec("model", c.plugin, c.base_directory) for c in configs]
        files = {name: data for spec in specs for name, data in _read_sources(spec).items()}
        configs = [replace(c, base_directory=c.base_directory.resolve()) for c in configs]
        arguments = configs, specs, files, self.inspection, (version(PROJECT), PROTOCOL_VERSION)
        try:
            return self._run_task(_inspect_remotely, *arguments)
        except KilledWorker:
            raise UsageError("Every cluster worker that loaded the models died.") from None

    def create_scheduler(self, trials: Sequence[Trial], jobs: int | None) -> Scheduler:
        return Scheduler(self.monitor.count_threads() + _EXTRA_QUEUED_TRIALS, max_jobs=jobs)

    def execute_trial(self, job: TrialJob) -> None:
        trial, directory, log, _, options, _ = job
        model = trial.model
        files = _read_sources(model.spec.import_spec)

        def pack_path(path: Path) -> str:
            contents = read_directory(path) if path.is_dir() else {".": path.read_bytes()}
            files.update({str(Path(_strip_root(path), n)): data for n, data in contents.items()})
            return _strip_root(path)

        values = map_paths(model.parameters, pack_path)
        moved = {p.name: values[p.name] for p in model.parameters if values[p.name] != p.value}
        model = _replace_spec(model, overrides=model.spec.overrides | moved, base_directory=Path())
        arguments = (
            replace(trial, model=model),
            files,
            ProcessOptions(options.timeout_seconds, options.memory_gb),
        )
        try:
            result, output = self._run_task(
                _execute_remotely, *arguments, is_cancelled=options.is_cancelled
            )
        except KilledWorker:
            raise Failure("crashed", "every cluster worker that ran this trial died") from None
        log.write(output)
        if isinstance(result, Failure):
            raise result
        write_directory(directory, result)

    def _run_task[T](
        self,
        function: Callable[..., T],
        *arguments: object,
        is_cancelled: Callable[[], bool] = bool,
    ) -> T:
        """Run `function` on a worker. The scheduler reassigns it if that worker dies."""
        with self.monitor.wrap_connection_errors():
            future = self.client.submit(_OpaqueCall(function, arguments), pure=False)
            while not is_cancelled():
                self.monitor.check_workers()
                try:
                    return future.result(timeout=_POLL_INTERVAL_SECONDS)  # type: ignore[no-any-return]
                except TimeoutError:
                    continue
        future.release()  # The scheduler cancels a task that no client refers to.
        raise CancelledError


@dataclass(frozen=True, repr=False)
class _OpaqueCall:
    """Prevents Dask from traversing a corpus in search of its own collections."""

    function: Callable[..., Any]
    arguments: tuple[object, ...]

    def __call__(self) -> Any:
        return self.function(*self.arguments)


def _inspect_remotely(
    configs: Sequence[PluginConfig],
    specs: Sequence[ImportSpec],
    files: Files,
    options: InspectionOptions,
    client_version: tuple[str, int],
) -> list[InspectedModel]:
    if client_version != (version(PROJECT), PROTOCOL_VERSION):
        raise UsageError(f"The cluster's workers must have latentbench {client_version[0]}.")
    with _inspection_lock, _unpack_files(files) as root:
        relocated = [
            replace(config, plugin=f"{root}{spec.location}:{spec.attribute}")
            if spec.is_file
            else config
            for config, spec in zip(configs, specs, strict=True)
        ]
        models = inspect_models(relocated, options)
    return [
        _replace_spec(model, import_spec=spec) if isinstance(model, ResolvedModel) else model
        for model, spec in zip(models, specs, strict=True)
    ]


def _execute_remotely(
    trial: Trial, files: Files, options: ProcessOptions
) -> tuple[Files | Failure, bytes]:
    worker, log = get_worker(), BytesIO()
    task = worker.state.tasks[worker.get_current_task()]
    with _unpack_files(files) as root, _unpack_files({}) as directory, limit_threads():
        if (spec := trial.model.spec.import_spec).is_file:
            spec = replace(spec, location=f"{root}{spec.location}")
        trial = replace(trial, model=_replace_spec(trial.model, import_spec=spec))
        options = replace(
            options, working_directory=root, is_cancelled=lambda: task.state == "cancelled"
        )
        try:
            execute_trial(TrialJob(trial, directory, log, lambda *_: None, options, Slot()))
            return read_directory(directory), log.getvalue()
        except Failure as failure:
            return failure, log.getvalue()
        except CancelledError:
            return Failure("crashed", "the cluster cancelled this trial"), log.getvalue()


@contextmanager
def _unpack_files(files: Files) -> Iterator[Path]:
    with TemporaryDirectory(dir=get_worker().local_directory) as directory:
        write_directory(Path(directory), files)
        yield Path(directory)


def _read_sources(spec: ImportSpec) -> Files:
    """Read a single-file plugin and the local files that it imports. Packages must be installed."""
    paths = find_imports(spec)[0] if spec.is_file else ()
    return {_strip_root(path): path.read_bytes() for path in paths}


def _replace_spec(model: ResolvedModel, **changes: Any) -> ResolvedModel:
    return replace(model, spec=replace(model.spec, **changes))


def _strip_root(path: Path) -> str:
    return str(path.resolve()).lstrip("/")
