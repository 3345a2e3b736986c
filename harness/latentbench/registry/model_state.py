"""Transfer of a fitted model between processes: through `save` and `load`, or else as a pickle."""

import pickle
import sys
from pathlib import Path
from typing import Any

import cloudpickle

from latentbench.interfaces.errors import UsageError
from latentbench.interfaces.model import Context
from latentbench.registry.model_factory import ModelSpec, create_model

PICKLE_FILE = "model.pickle"


def is_storable(model: object) -> bool:
    return bool(getattr(model, "save", None) and getattr(model, "load", None))


def write_state(model: Any, spec: ModelSpec, context: Context, directory: Path) -> None:
    """Write a fitted model. A pickle refers to `context`, which is not picklable, by an ID."""
    if is_storable(model):
        model.save(directory)
        return

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, value: object) -> str | None:
            return "context" if value is context else None

    # The module of a single-file plugin is named after its path, which differs after an export.
    location = spec.import_spec.location
    modules = [
        m for m in [*sys.modules.values()] if getattr(m, "__dict__", {}).get("__file__") == location
    ]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        with (directory / PICKLE_FILE).open("wb") as file:
            Pickler(file).dump(model)
    except (TypeError, pickle.PicklingError) as error:
        raise UsageError(
            f"{spec.name} has no `save` and `load`, and cannot be pickled: {error}"
        ) from error
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def read_state(spec: ModelSpec, context: Context, directory: Path) -> Any:
    """Return the fitted model. Only a model class without `load` makes this read a pickle."""
    if is_storable(model := create_model(spec)):
        model.load(directory, context)
        return model

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, _: object) -> Context:
            return context

    with (directory / PICKLE_FILE).open("rb") as file:
        return Unpickler(file).load()
