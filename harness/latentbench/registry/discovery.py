"""Discovery of the names that installed plugins register."""

import logging
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Literal, get_args

import pluggy

from latentbench.interfaces.errors import UsageError, make_unknown_name_error
from latentbench.interfaces.hooks import PROJECT, Hooks
from latentbench.registry.import_spec import ImportSpec

PluginType = Literal["model", "dataset", "metric", "suite", "framework"]
LISTED_PLUGIN_TYPES: tuple[PluginType, ...] = ("model", "dataset", "metric", "suite")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Registration:
    location: str
    """An import string, or the path of a suite file."""
    package: str


def get_registrations(plugin_type: PluginType) -> dict[str, Registration]:
    return _discover_plugins()[plugin_type]


def resolve_import_spec(
    plugin_type: PluginType, name: str, base_directory: Path = Path()
) -> ImportSpec:
    """Resolve a registered name, or `file.py:Class` relative to `base_directory`."""
    if registration := get_registrations(plugin_type).get(name):
        return ImportSpec.from_string(registration.location)
    if name.endswith(".py"):
        raise UsageError(f"{name!r} names no class. Write '{name}:ClassName'.")
    if not (spec := ImportSpec.from_string(name)).is_file:
        raise make_unknown_name_error(plugin_type, name, get_registrations(plugin_type))
    path = (base_directory / Path(spec.location).expanduser()).resolve()
    if not path.is_file():
        raise UsageError(f"The {plugin_type} file {path} does not exist.")
    return ImportSpec(str(path), spec.attribute)


@cache
def _discover_plugins() -> dict[PluginType, dict[str, Registration]]:
    """Load each entry point separately, built-ins first, so that a broken one affects no other."""
    registry: dict[PluginType, dict[str, Registration]] = {t: {} for t in get_args(PluginType)}
    points = [(p.dist.name if p.dist else p.name, p) for p in entry_points(group=PROJECT)]
    for package, point in sorted(points, key=lambda pair: (pair[0] != PROJECT, pair[0])):
        try:
            entries = _call_hooks(point.load())
        except Exception as error:
            logger.warning(f"The plugin {package} failed to load: {type(error).__name__}: {error}")
            continue
        for plugin_type, name, location in entries:
            if existing := registry[plugin_type].get(name):
                message = "The %s '%s' of %s is ignored: %s has that name."
                logger.warning(message, plugin_type, name, package, existing.package)
            else:
                registry[plugin_type][name] = Registration(location, package)
    return registry


def _call_hooks(plugin: object) -> list[tuple[PluginType, str, str]]:
    manager = pluggy.PluginManager(PROJECT)
    manager.add_hookspecs(Hooks)
    manager.register(plugin)
    manager.check_pending()
    return [
        (plugin_type, name, str(location))
        for plugin_type in get_args(PluginType)
        for locations in getattr(manager.hook, f"register_{plugin_type}s")()
        for name, location in locations.items()
    ]
