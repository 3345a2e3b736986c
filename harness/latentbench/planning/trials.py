"""A trial: one model on one dataset with one seed."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from latentbench.interfaces.dataset import Corpus
from latentbench.planning.datasets import LoadedDataset
from latentbench.planning.metrics import ResolvedMetric
from latentbench.planning.models import ResolvedModel
from latentbench.registry.parameters import fingerprint_parameters, redact_paths
from latentbench.registry.source_fingerprint import fingerprint_source
from latentbench.storage.schema import TrialConfig
from latentbench.utils.hashing import hash_json

PROTOCOL_VERSION = 1
"""Increment when a change to the harness can change a model's inputs or validation scores.

`tests/harness/test_versions.py` holds the golden outputs of this version.
"""


@dataclass(frozen=True, eq=False)
class Trial:
    name: str
    model: ResolvedModel
    dataset: LoadedDataset
    config: TrialConfig
    metrics: list[ResolvedMetric]
    is_search: bool = False
    """Whether it evaluates a grid point on the validation split."""

    @property
    def title(self) -> str:
        suffix = "search" if self.is_search else f"seed {self.config.seed}"
        return f"{self.name} on {self.dataset.name}, {suffix}"

    @property
    def folds(self) -> Sequence[Corpus]:
        """A model that only generates is not cross-validated, and runs on the first fold."""
        return self.dataset.folds if "vectors" in self.model.outputs else self.dataset.folds[:1]

    @property
    def secrets(self) -> list[str]:
        return [*self.model.secrets, *(s for metric in self.metrics for s in metric.secrets)]

    @property
    def has_plot_data(self) -> bool:
        return self.config.seed == 0 and not self.is_search


def create_trial(
    name: str,
    model: ResolvedModel,
    dataset: LoadedDataset,
    metrics: Sequence[ResolvedMetric],
    seed: int = 0,
    is_search: bool = False,
) -> Trial:
    """Create a trial with those of `metrics` that apply to the model's outputs on this task."""
    methods = {dataset.task.metric_methods.get(kind) for kind in model.outputs}
    applicable = [metric for metric in metrics if metric.methods & methods]
    return Trial(name, model, dataset, _create_config(model, dataset, seed), applicable, is_search)


def _create_config(model: ResolvedModel, dataset: LoadedDataset, seed: int) -> TrialConfig:
    """The fingerprint covers all that can change the outputs, and no name, path or order."""
    adapter = model.spec.framework and fingerprint_source(model.spec.framework)
    inputs = [
        *(PROTOCOL_VERSION, dataset.summary.checksum, fingerprint_parameters(model.parameters)),
        *(model.source.digest, model.source.libraries, model.revision),
        *(model.placement.device, model.placement.precision),
        adapter and [adapter.digest, model.spec.keras_backend],
    ]
    fingerprint = hash_json(inputs)[:16]
    return TrialConfig(
        id=hash_json([fingerprint, seed])[:16],
        config_fingerprint=fingerprint,
        model=Path(model.spec.name).name,
        parameters=redact_paths(model.parameters),
        seed=seed,
        deterministic=model.deterministic,
        uses_labels=getattr(model, dataset.task.supervision),
        pretrained=model.pretrained,
        revision=model.revision,
        dataset=Path(dataset.plugin).name,
        data=dataset.summary,
        source_fingerprint=model.source.digest,
        libraries=model.source.libraries,
        device=model.placement.device,
        precision=model.placement.precision,
    )
