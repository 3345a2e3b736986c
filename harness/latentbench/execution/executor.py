"""The executor interface, and the executor for this machine."""

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Protocol

from latentbench.execution.model_inspection import InspectionOptions, inspect_models
from latentbench.execution.scheduler import Scheduler
from latentbench.execution.trial_protocol import TrialJob, execute_trial
from latentbench.interfaces.errors import Failure
from latentbench.planning.config import PluginConfig
from latentbench.planning.models import InspectedModel, ModelMetadata, ResolvedModel
from latentbench.planning.trials import Trial
from latentbench.registry.parameters import list_paths
from latentbench.storage.json_files import write_document
from latentbench.storage.run_directory import RunDirectory
from latentbench.utils import hardware
from latentbench.utils.fork_server import ForkServerPool

_OUT_OF_MEMORY = re.compile(
    r"(?i:out ?of ?memory)|ResourceExhausted|CU(BLAS|DNN|SOLVER|SPARSE)_STATUS"
)
"""CUDA libraries report a failed allocation under several status codes."""


class Executor(Protocol):
    def inspect_models(self, configs: Sequence[PluginConfig]) -> list[InspectedModel]:
        """Resolve models with the library versions and devices of the executor's machines."""

    def create_scheduler(self, trials: Sequence[Trial], jobs: int | None) -> Scheduler:
        """Return a scheduler for the executor's capacity, or for `jobs` concurrent trials."""

    def execute_trial(self, job: TrialJob) -> None:
        """Run the trial and write its outputs. Raises `Failure`."""


@dataclass
class LocalExecutor:
    inspection: InspectionOptions
    run_directory: RunDirectory
    fork_servers: ForkServerPool

    def inspect_models(self, configs: Sequence[PluginConfig]) -> list[InspectedModel]:
        return inspect_models(configs, self.inspection, self.run_directory, self.fork_servers)

    def create_scheduler(self, trials: Sequence[Trial], jobs: int | None) -> Scheduler:
        gpu_count = max(trial.model.placement.gpus for trial in trials)
        return Scheduler(max(hardware.get_core_count(), gpu_count), gpu_count, jobs)

    def execute_trial(self, job: TrialJob) -> None:
        self._cache_metadata(job.trial.model)
        if job.slot.gpu is None:
            execute_trial(job)
        else:
            _execute_on_gpu(job, job.slot.gpu)

    def _cache_metadata(self, model: ResolvedModel) -> None:
        """Save the next run an inspection, unless the model has a revision, secrets or paths."""
        if not (model.revision or model.secrets or list_paths(model.parameters)):
            key = self.inspection.get_cache_key(model.spec, model.source)
            metadata = ModelMetadata(
                **{f.name: getattr(model, f.name) for f in fields(ModelMetadata)}
            )
            write_document(self.run_directory.get_metadata_cache_path(key), metadata)


def _execute_on_gpu(job: TrialJob, gpu: int) -> None:
    """Run the trial with only `gpu` visible. If it lacks memory beside others, rerun it alone."""
    visible, slot = os.environ.get("CUDA_VISIBLE_DEVICES"), job.slot
    environment = {"CUDA_VISIBLE_DEVICES": visible.split(",")[gpu] if visible else str(gpu)}
    options = replace(
        job.options, environment=environment, get_paused_seconds=slot.get_waited_seconds
    )
    job = job._replace(options=options)
    try:
        execute_trial(job)
    except Failure as failure:
        if not (slot.has_shared_gpu and _OUT_OF_MEMORY.search(failure.cause)):
            raise
        job.log.write(b"\nThe shared GPU ran out of memory. The trial restarts alone.\n")
        shutil.rmtree(job.output_directory, ignore_errors=True)
        slot.acquire_exclusive_gpu()
        execute_trial(job)
