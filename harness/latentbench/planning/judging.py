"""The check, before any training, that the generators of a run can be judged."""

from collections.abc import Sequence

from latentbench.interfaces.errors import UsageError
from latentbench.metrics.judge_validation import validate_judge
from latentbench.planning.trials import Trial


def check_judges(trials: Sequence[Trial]) -> dict[str, str]:
    """Return what the judge cannot evaluate, by dataset name.

    Raises:
        UsageError: If every trial only generates, on a dataset where no judge can be fitted.
    """
    datasets = {
        trial.dataset.name: trial.dataset
        for trial in trials
        if "samples" in trial.model.outputs and "samples" in trial.dataset.task.metric_methods
        if any(m.is_builtin and m.import_spec.attribute == "Conformance" for m in trial.metrics)
    }
    validations = {name: validate_judge(dataset.corpus) for name, dataset in datasets.items()}
    unfitted = [name for name, validation in validations.items() if validation.judge is None]
    if unfitted and all(
        t.dataset.name in unfitted and "vectors" not in t.model.outputs for t in trials
    ):
        raise UsageError(
            f"Insufficient data to score generators on {unfitted[0]}. "
            f"{validations[unfitted[0]].note} Add texts with the rarer labels."
        )
    return {name: validation.note for name, validation in validations.items() if validation.note}
