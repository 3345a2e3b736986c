"""Loading suites from TOML, and merging command-line options into them."""

import tomllib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, get_args

from pydantic import BaseModel, Field, StrictInt, ValidationError, model_validator

from latentbench.interfaces.errors import UsageError, make_unknown_name_error
from latentbench.planning.config import PluginConfig, Suite
from latentbench.registry.discovery import get_registrations
from latentbench.storage.schema import Claim, PublishedScore

type _Count = Annotated[StrictInt, Field(gt=0)]


class _PluginTable(BaseModel, extra="forbid"):
    name: str | None = None
    plugin: str | None = None
    parameters: dict[str, Any] = {}

    @model_validator(mode="before")
    @classmethod
    def expand_string(cls, value: object) -> object:
        return {"name": value} if isinstance(value, str) else value

    def to_config(self, base_directory: Path) -> PluginConfig:
        if not (spec := self.plugin or self.name):
            raise UsageError("Each model, dataset and metric table needs a `name`.")
        config = PluginConfig.from_spec(spec, base_directory)
        return replace(
            config, name=self.name or spec, parameters=config.parameters | self.parameters
        )


class _DatasetTable(_PluginTable):
    plugin: str | None = Field(None, alias="dataset")


class _MetricTable(_PluginTable):
    plugin: str | None = Field(None, alias="metric")


class _ModelTable(_PluginTable):
    plugin: str | None = Field(None, alias="model")
    datasets: tuple[str, ...] | None = None
    seeds: _Count | None = None
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}

    def to_config(self, base_directory: Path) -> PluginConfig:
        config = super().to_config(base_directory)
        if keys := self.grid.keys() & config.parameters:
            raise UsageError(f"{config.name}: {min(keys)} is in both `grid` and `parameters`.")
        return replace(config, datasets=self.datasets, max_seeds=self.seeds, grid=self.grid)


class _SuiteFile(BaseModel, extra="forbid"):
    description: str = ""
    title: str | None = None
    rank_by: str | None = None
    folds: _Count | None = None
    seeds: _Count = 3
    budget: _Count = 16
    models: list[_ModelTable] = []
    datasets: list[_DatasetTable] = []
    metrics: list[_MetricTable] = []
    extra_metrics: list[_MetricTable] = []
    published: list[PublishedScore] = []
    claims: list[Claim] = []


def build_suite(
    name: str | None,
    models: Sequence[PluginConfig] = (),
    datasets: Sequence[PluginConfig] = (),
    metrics: Sequence[PluginConfig] = (),
    **settings: Any,
) -> Suite:
    """Load a suite, add `models` and `metrics` to it, and replace its datasets with `datasets`.

    Each of `settings` that is not None replaces the suite's value of that key.
    """
    if not (name or models or datasets):
        raise UsageError("Name a suite, as in `latentbench run quick`, or pass -m or -d.")
    suite = read_suite(name or "default")
    inherited = () if models and not name else suite.models
    if datasets:
        inherited = tuple({m.name: replace(m, datasets=None) for m in inherited}.values())
        suite = replace(suite, published_scores=(), claims=())
    # Naming a model of the suite keeps its parameters, and runs it on every dataset.
    by_name = {m.name: replace(m, datasets=None, is_optional=False) for m in inherited}
    added = {m.name: by_name.get(m.name, m) if m == m.from_spec(m.name) else m for m in models}
    suite = replace(
        suite,
        models=(*(model for model in inherited if model.name not in added), *added.values()),
        datasets=tuple({d.name: d for d in datasets}.values()) or suite.datasets,
        extra_metrics=(*suite.extra_metrics, *metrics),
        **{key: value for key, value in settings.items() if value is not None},
    )
    if not (suite.models and suite.datasets):
        raise UsageError(f"The suite {suite.name} needs at least one model and one dataset.")
    return suite.apply_display_names()


def read_suite(name: str) -> Suite:
    """Read a registered suite, or the TOML file at the path `name`."""
    suites = get_registrations("suite")
    path = Path(suites[name].location if name in suites else name)
    if not path.is_file():
        missing_file = UsageError(f"The suite file {path} does not exist.")
        raise missing_file if path.suffix else make_unknown_name_error("suite", name, suites)

    def to_configs(tables: Sequence[_PluginTable]) -> tuple[PluginConfig, ...]:
        return tuple(table.to_config(path.parent) for table in tables)

    try:
        file = _SuiteFile.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
        return Suite(
            name=name if name in suites else path.stem,
            description=file.description,
            models=tuple(replace(m, is_optional=name in suites) for m in to_configs(file.models)),
            datasets=to_configs(file.datasets),
            metrics=to_configs(file.metrics) if "metrics" in file.model_fields_set else None,
            extra_metrics=to_configs(file.extra_metrics),
            seeds=file.seeds,
            budget=file.budget,
            published_scores=tuple(file.published),
            claims=tuple(file.claims),
            title=file.title or (None if name == "default" else path.stem),
            rank_by=file.rank_by,
            folds=file.folds,
        )
    except ValidationError as error:
        raise UsageError(f"{path}: {_format_validation_error(error)}") from None
    except (tomllib.TOMLDecodeError, RecursionError, UnicodeError, UsageError) as error:
        raise UsageError(f"{path}: {error}") from None


def _format_validation_error(error: ValidationError) -> str:
    details = error.errors()[0]
    location = [str(part) for part in details["loc"]]
    if details["type"] != "extra_forbidden":
        return f"{'.'.join(location)}: {details['msg']}, got {details['input']!r}."
    table = _SuiteFile
    if len(location) > 1:
        (table,) = get_args(table.model_fields[location[0]].annotation)
    keys = [field.alias or key for key, field in table.model_fields.items()]
    return str(make_unknown_name_error("key", location[-1], keys))
