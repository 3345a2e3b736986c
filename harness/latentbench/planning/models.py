"""What the planner knows about a model. `execution.model_inspection` produces it."""

from dataclasses import dataclass, field
from typing import Any

from latentbench.interfaces.framework import Placement
from latentbench.interfaces.metric import OutputKind
from latentbench.registry.model_factory import ModelSpec
from latentbench.registry.parameters import ParameterInfo
from latentbench.registry.source_fingerprint import SourceFingerprint
from latentbench.storage.schema import Dependencies


@dataclass(frozen=True, kw_only=True)
class ModelMetadata:
    """The properties that can only be read from an instance of the model."""

    doc: str
    parameters: list[ParameterInfo]
    brief: dict[str, Any]
    outputs: list[OutputKind]
    is_storable: bool
    uses_labels: bool
    uses_pairs: bool
    deterministic: bool
    pretrained: bool
    revision: str | None
    placement: Placement
    secrets: list[str] = field(default_factory=list, repr=False)
    """The values redacted from `parameters`. Metadata with secrets is never stored."""
    dependencies: Dependencies = field(default_factory=Dependencies)
    """What the inspection read. Cached metadata is valid while that is unchanged."""


@dataclass(frozen=True, kw_only=True)
class ResolvedModel(ModelMetadata):
    spec: ModelSpec
    source: SourceFingerprint


@dataclass(frozen=True)
class UnavailableModel:
    """An optional model whose extra is not installed."""

    install_command: str


type InspectedModel = ResolvedModel | UnavailableModel
