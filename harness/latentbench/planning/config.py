"""A suite: which models run on which datasets, and with which metrics."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from latentbench.interfaces.errors import UsageError, make_unknown_name_error
from latentbench.registry.display_names import assign_display_names
from latentbench.registry.secrets import redact_secrets
from latentbench.registry.spec_parser import parse_spec
from latentbench.storage.schema import Claim, PublishedScore

_MAX_VALUES = {"seeds": 1000, "budget": 1000, "folds": 100}


@dataclass(frozen=True)
class PluginConfig:
    """A plugin with its parameters, under the name that the report shows."""

    name: str
    plugin: str
    parameters: dict[str, object] = field(default_factory=dict)
    base_directory: Path = Path()
    """Directory that relative paths start from."""
    instance: object | None = field(default=None, compare=False)
    """Datasets only: a DataFrame, `Corpus` or dataset object passed from Python."""
    is_object: bool = False
    """Models and metrics only: whether `plugin` is a file written from a Python object."""
    datasets: tuple[str, ...] | None = None
    """Models only: names of the datasets to run on. None means all."""
    max_seeds: int | None = None
    grid: dict[str, list[object]] = field(default_factory=dict)
    is_optional: bool = False
    """Models only: whether the run continues if the model's extra is not installed."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", redact_secrets(self.name))

    @classmethod
    def from_spec(cls, spec: str, base_directory: Path = Path()) -> PluginConfig:
        """Parse `name[key=value,...]`."""
        return cls(spec, *parse_spec(spec), base_directory)

    @property
    def is_named_by_spec(self) -> bool:
        """Whether the name is the spec itself, and not one that the user chose."""
        pattern = rf"\s*{re.escape(redact_secrets(self.plugin))}\s*(\[|\d*$)"
        return self.instance is None and bool(re.match(pattern, self.name))


@dataclass(frozen=True)
class Suite:
    name: str
    description: str
    models: tuple[PluginConfig, ...]
    datasets: tuple[PluginConfig, ...]
    metrics: tuple[PluginConfig, ...] | None
    """None means the default metrics."""
    extra_metrics: tuple[PluginConfig, ...]
    seeds: int
    budget: int
    """Maximum number of grid points that a model may try."""
    published_scores: tuple[PublishedScore, ...]
    claims: tuple[Claim, ...]
    title: str | None = None
    rank_by: str | None = None
    """Score that ranks the models on every dataset that has it, instead of the task's."""
    folds: int | None = None

    def __post_init__(self) -> None:
        for key, maximum in _MAX_VALUES.items():
            if (value := getattr(self, key)) is not None and not 1 <= value <= maximum:
                raise UsageError(f"{key} must be from 1 to {maximum}, got {value}.")
        names = [dataset.name for dataset in self.datasets]
        for model in self.models:
            if unknown := set(model.datasets or ()).difference(names):
                raise make_unknown_name_error(f"dataset for {model.name}:", min(unknown), names)
        _check_unique_names("dataset", names)
        for name in names:
            _check_unique_names("model", [model.name for model in self.get_models(name)])

    def get_models(self, dataset: str) -> list[PluginConfig]:
        return [m for m in self.models if m.datasets is None or dataset in m.datasets]

    def apply_display_names(self) -> Suite:
        """Return the suite with display names in place of the names that are specs."""
        models, datasets = _map_display_names(self.models), _map_display_names(self.datasets)

        def rename_model(model: PluginConfig) -> PluginConfig:
            names = model.datasets and tuple(datasets[name] for name in model.datasets)
            return replace(model, name=models[model.name], datasets=names)

        return replace(
            self,
            models=tuple(map(rename_model, self.models)),
            datasets=tuple(replace(d, name=datasets[d.name]) for d in self.datasets),
            published_scores=tuple(
                s.replace_names(datasets, models) for s in self.published_scores
            ),
            claims=tuple(claim.replace_names(datasets, models) for claim in self.claims),
        )


def _map_display_names(configs: Sequence[PluginConfig]) -> dict[str, str]:
    """Map each name to a unique display name."""
    specs = [config for config in configs if config.is_named_by_spec]
    names = {config.name: config.name for config in configs if not config.is_named_by_spec}
    for config in (config for config in specs if config.name not in names):
        name = assign_display_names((c.name for c in specs), config.base_directory)[config.name]
        candidates = (name, *(f"{name} {number}" for number in range(2, len(configs) + 1)))
        names[config.name] = next(c for c in candidates if c not in names.values())
    return names


def _check_unique_names(plugin_type: str, names: list[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise UsageError(f"Two {plugin_type}s are named {name!r}. Give each a unique `name`.")
