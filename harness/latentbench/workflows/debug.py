"""One trial in the current process, for use with a debugger."""

from pathlib import Path
from tempfile import TemporaryDirectory

from latentbench.execution.model_inspection import inspect_model
from latentbench.execution.scheduler import Slot
from latentbench.execution.trial_protocol import run_trial_protocol
from latentbench.execution.worker import Worker, WorkerConfig
from latentbench.execution.worker_client import ValidationCallbacks
from latentbench.interfaces.metric import Score
from latentbench.metrics.thread_limits import limit_threads
from latentbench.planning.config import PluginConfig
from latentbench.planning.datasets import DatasetLoader
from latentbench.planning.metrics import resolve_metrics
from latentbench.planning.objectives import select_search_objective
from latentbench.planning.trials import create_trial
from latentbench.scoring.scorer import Scorer
from latentbench.storage.outputs import read_outputs
from latentbench.utils.child_process import THREAD_COUNT


def debug_trial(
    config: PluginConfig, data: PluginConfig, seed: int, device: str
) -> dict[str, Score]:
    """Return the validation score and costs. The model sees no test text; nothing is stored."""
    loader, model = DatasetLoader.from_config(data), inspect_model(config, device)
    dataset = loader.load().to_validation_only()
    objective = select_search_objective(model, dataset, resolve_metrics(), None)
    trial = create_trial(config.name, model, dataset, objective.metrics, seed, is_search=True)
    with limit_threads(), TemporaryDirectory() as directory:
        worker_config = WorkerConfig(model.spec, model.placement, seed, THREAD_COUNT)
        worker = Worker(worker_config, ValidationCallbacks(dataset.corpus))
        run_trial_protocol(trial, worker, Path(directory), Slot())
        scores = Scorer(trial, Path(directory)).score_metric(trial.metrics[0]).scores
        costs = read_outputs(Path(directory)).training.costs
    return {"validation": scores[objective.score_name]} | costs
