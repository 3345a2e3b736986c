"""Instantiation of models from classes, factories, instances and scikit-learn transformers."""

import dataclasses
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from latentbench.interfaces.errors import UsageError
from latentbench.interfaces.framework import Framework
from latentbench.interfaces.model import TextRole
from latentbench.registry.import_spec import ImportSpec
from latentbench.registry.parameters import instantiate_plugin


@dataclasses.dataclass(frozen=True)
class ModelSpec:
    """What any process needs to instantiate a model."""

    name: str
    """Registered name, or `file.py:Class`."""
    import_spec: ImportSpec
    overrides: dict[str, object]
    """Parameter values that replace the defaults."""
    base_directory: Path = Path()
    framework: ImportSpec | None = None
    sets_environment: bool = False
    """Whether the model's source sets environment variables, which libraries read at import."""
    hides_gpus: bool = False
    is_optional: bool = False
    """Whether the run succeeds even if the model cannot be downloaded."""
    keras_backend: str | None = None
    """The shell's `KERAS_BACKEND`, if the model imports Keras. It can change the outputs."""


def load_framework(spec: ModelSpec) -> Framework | None:
    """Return the model's framework adapter, imported in the environment that the model expects."""
    hidden = {"CUDA_VISIBLE_DEVICES": ""} if spec.hides_gpus else {}
    os.environ.update(hidden)
    if spec.sets_environment:
        spec.import_spec.load()
        os.environ.update(hidden)  # The model may have selected a GPU.
    return spec.framework.load()() if spec.framework else None


def create_model(spec: ModelSpec) -> Any:
    """Instantiate a model or transformer, or the class or function that returns one."""
    plugin, overrides = spec.import_spec.load(), spec.overrides
    is_class = isinstance(plugin, type)
    if is_class and _is_model(plugin):
        return instantiate_plugin(plugin, overrides, spec.name, spec.base_directory)
    if hasattr(plugin, "fit") if is_class else callable(plugin) and not hasattr(plugin, "fit"):
        plugin = plugin()
    if _is_model(plugin):
        if not overrides:
            return plugin
        fields = dataclasses.fields(plugin) if dataclasses.is_dataclass(plugin) else ()
        values = {field.name: getattr(plugin, field.name) for field in fields if field.init}
        return instantiate_plugin(type(plugin), values | overrides, spec.name, spec.base_directory)
    if not (hasattr(plugin, "fit") and hasattr(plugin, "transform")):
        raise UsageError(
            f"{spec.name} is not a model: it needs `fit`, and `encode`, `generate` or `transform`. "
            "A scikit-learn pipeline must end in a transformer, not in a classifier."
        )
    from latentbench.registry.sklearn_adapter import make_model_class

    return instantiate_plugin(make_model_class(plugin), overrides, spec.name, spec.base_directory)


def get_encoder(model: Any, role: TextRole | None) -> Callable[[list[str]], Any]:
    """Return the model's method for texts of `role`, which defaults to `encode`."""
    encode: Callable[[list[str]], Any] = model.encode
    return getattr(model, f"encode_{role}", encode) if role else encode


def _is_model(plugin: object) -> bool:
    return hasattr(plugin, "fit") and (hasattr(plugin, "encode") or hasattr(plugin, "generate"))
