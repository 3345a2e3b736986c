"""Selection of the modules that a fork server imports before a model's own code runs."""

import ast
from functools import cache

from latentbench.registry.discovery import get_registrations
from latentbench.registry.import_spec import ImportSpec
from latentbench.registry.model_factory import ModelSpec
from latentbench.registry.source_fingerprint import SourceFingerprint, find_imports

_WORKER_MODULES = ("latentbench.execution.model_inspection", "latentbench.execution.worker")
SCORER_MODULES = (
    *_WORKER_MODULES,
    "latentbench.scoring.scorer",
    "latentbench.metrics.thread_limits",
)
"""The server with these modules forks the scorers, and the workers that need no framework."""

_MUTATING_METHODS = {"setdefault", "update", "pop"}
_MUTATING_FUNCTIONS = {"putenv", "unsetenv", "load_dotenv"}


def select_preloaded_modules(spec: ModelSpec, source: SourceFingerprint) -> tuple[str, ...]:
    """Return the modules that can be imported before the model without changing its behaviour."""
    if spec.sets_environment:
        return _WORKER_MODULES
    if not spec.framework or spec.framework.is_file:
        return SCORER_MODULES
    libraries = [module for module in get_registrations("framework") if module in source.imports]
    return (spec.framework.location, *libraries, *SCORER_MODULES)


def has_environment_writes(spec: ImportSpec) -> bool:
    """Return whether the local source of `spec` sets environment variables, adapters excepted."""
    locations = (adapter.location for adapter in get_registrations("framework").values())
    adapters = {ImportSpec.from_string(location).find_source_file() for location in locations}
    return any(
        _has_environment_write(path.read_bytes()) for path in find_imports(spec)[0] - adapters
    )


@cache
def _has_environment_write(source: bytes) -> bool:
    return b"env" in source and any(map(_is_environment_write, ast.walk(ast.parse(source))))


def _is_environment_write(node: ast.AST) -> bool:
    match node:
        case (
            ast.Subscript(value=target, ctx=ast.Store() | ast.Del()) | ast.AugAssign(target=target)
        ):
            return _get_identifier(target) == "environ"
        case ast.Call(func=ast.Attribute(value=target, attr=name)) if name in _MUTATING_METHODS:
            return _get_identifier(target) == "environ"
        case ast.Call(func=function):
            return _get_identifier(function) in _MUTATING_FUNCTIONS
    return False


def _get_identifier(node: ast.expr) -> str | None:
    """Return `name` for the expressions `name` and `owner.name`."""
    return getattr(node, "id", None) or getattr(node, "attr", None)
