"""Inference of the plugin type that a name refers to."""

import ast

from latentbench.interfaces.errors import make_unknown_name_error
from latentbench.planning.config import PluginConfig
from latentbench.planning.datasets import find_data_path
from latentbench.planning.metrics import METRIC_METHODS
from latentbench.registry.discovery import (
    LISTED_PLUGIN_TYPES,
    PluginType,
    get_registrations,
    resolve_import_spec,
)
from latentbench.registry.import_spec import ImportSpec


def infer_plugin_type(config: PluginConfig) -> PluginType:
    name = config.plugin
    registered = {n: t for t in reversed(LISTED_PLUGIN_TYPES) for n in get_registrations(t)}
    if name in registered:
        return registered[name]
    if name.endswith(".toml"):
        return "suite"
    if find_data_path(config):
        return "dataset"
    if ".py" not in name:
        raise make_unknown_name_error("name", name, registered)
    methods = _find_methods(resolve_import_spec("model", name, config.base_directory))
    if methods & {"fit", "encode", "generate", "transform"}:
        return "model"
    if methods.intersection(METRIC_METHODS):
        return "metric"
    return "dataset" if "load" in methods else "model"


def _find_methods(spec: ImportSpec) -> set[str]:
    """Return the methods of a class and of its base classes in the same file."""
    try:
        classes = spec.parse_classes()
    except SyntaxError, ValueError:  # reported when the file is executed
        return set()
    methods: dict[str, set[str]] = {}
    for name, node in classes.items():
        defined = {item.name for item in node.body if isinstance(item, ast.FunctionDef)}
        methods[name] = defined.union(*(methods.get(ast.unparse(b), ()) for b in node.bases))
    return methods.get(spec.attribute, set())
