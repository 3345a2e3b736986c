"""Validation, help and fingerprints of a plugin's parameters, which are its dataclass fields."""

import dataclasses
import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError
from pydantic_core import to_json

from latentbench.interfaces.errors import UsageError, make_unknown_name_error
from latentbench.registry import secrets
from latentbench.utils.hashing import hash_path

_BOUND_OPERATORS = {"ge": ">=", "gt": ">", "le": "<=", "lt": "<"}
_WRITTEN_AS_PATH = re.compile(r"\w.*[/\\]|[/\\].*\w|\.[A-Za-z]\w*$")
"""Matches a string with a name and a directory separator, or with a file extension."""

type PathUsage = Literal["always", "if-written-as-path", "never"]


@dataclasses.dataclass(frozen=True)
class ParameterInfo:
    name: str
    value: Any
    """The value as JSON data, with its secrets redacted."""
    constraint: str
    doc: str
    path_usage: PathUsage
    """Whether the value is a path. Authors often annotate a path as `str`."""


def instantiate_plugin(
    cls: type, overrides: Mapping[str, object], name: str, base_directory: Path = Path()
) -> Any:
    """Instantiate `cls` with validated parameters. Paths are relative to `base_directory`."""
    field_names = get_field_names(cls)
    hints = get_type_hints(cls, include_extras=True) if overrides else {}
    values = {}
    for key, value in overrides.items():
        if key not in field_names:
            raise make_unknown_name_error(f"parameter of {name}:", key, field_names)
        bounded: Any = Annotated[hints[key], Field(**_get_metadata(cls, key).get("bounds", {}))]
        try:
            adapter = TypeAdapter(bounded, config=ConfigDict(allow_inf_nan=False))
            values[key] = _resolve_paths(adapter.validate_python(value), base_directory)
        except ValidationError as error:
            shown = secrets.redact_parameter(key, value)
            raise UsageError(f"{name}: {key}={shown!r}: {error.errors()[0]['msg']}.") from None
    try:
        return cls(**values)
    except (TypeError, ValueError) as error:
        message = secrets.remove_secrets(str(error), secrets.find_secrets(overrides))
        raise UsageError(f"{name}: {message}") from None


def get_field_names(cls: type) -> list[str]:
    return [field.name for field in _get_fields(cls)]


def get_parameters(plugin: object) -> list[ParameterInfo]:
    names = get_field_names(type(plugin))
    hints = get_type_hints(type(plugin)) if names else {}
    return [_describe_parameter(plugin, name, hints[name]) for name in names]


def get_secrets(plugin: object) -> list[str]:
    """Return the strings that `get_parameters` redacts."""
    values = {p.name: (p.value, _to_json(getattr(plugin, p.name))) for p in get_parameters(plugin)}
    redacted = {name: value for name, (shown, value) in values.items() if shown != value}
    return list(secrets.find_secrets(redacted))


def get_revision(plugin: Any) -> str | None:
    if not callable(getattr(plugin, "revision", None)):
        return None
    return secrets.remove_secrets(str(plugin.revision()), get_secrets(plugin))


def restore_secrets(
    stored: Mapping[str, Any], given: Mapping[str, object], name: str
) -> dict[str, object]:
    """Return the `stored` parameter values, with each redacted one taken from `given`.

    Raises:
        UsageError: If `given` lacks the value of a redacted parameter.
    """
    keys = [key for key, value in stored.items() if secrets.is_redacted(key, value)]
    for key in keys:
        if key not in given or secrets.is_redacted(key, given[key]):
            raise UsageError(
                f"The parameter {key} of {name} contains a secret, which is not stored. "
                f"Pass it with the model, as in -m '{name}[{key}=VALUE]'."
            )
    return dict(stored) | {key: given[key] for key in keys}


def list_paths(parameters: Sequence[ParameterInfo]) -> list[Path]:
    """Return the absolute paths of the files and directories that the parameters name."""
    paths: list[Path] = []

    def collect_path(path: Path) -> str:
        paths.append(Path(os.path.normpath(path.absolute())))
        return ""

    map_paths(parameters, collect_path)
    return paths


def fingerprint_parameters(parameters: Sequence[ParameterInfo]) -> dict[str, Any]:
    """Return the values with each path replaced by the hash of its content."""
    return map_paths(parameters, hash_path)


def redact_paths(parameters: Sequence[ParameterInfo]) -> dict[str, Any]:
    """Return the values with each path reduced to its last component, for shared files."""
    return map_paths(parameters, lambda path: path.name)


def map_paths(
    parameters: Sequence[ParameterInfo], convert: Callable[[Path], str]
) -> dict[str, Any]:
    """Return the values by name, with `convert` applied to each path in them."""
    return {p.name: _convert_paths(p, p.value, convert) for p in parameters}


def _convert_paths(parameter: ParameterInfo, value: Any, convert: Callable[[Path], str]) -> Any:
    if isinstance(value, list):
        return [_convert_paths(parameter, item, convert) for item in value]
    if isinstance(value, dict):
        return {key: _convert_paths(parameter, item, convert) for key, item in value.items()}
    if parameter.path_usage == "never" or not isinstance(value, str):
        return value
    if parameter.path_usage != "always" and not _WRITTEN_AS_PATH.search(value):
        return value
    if os.path.exists(value):  # noqa: PTH110 (Path.exists raises for a long string)
        return convert(Path(value))
    if parameter.path_usage == "always":
        raise UsageError(f"The parameter {parameter.name} names {value}, which does not exist.")
    return value


def _resolve_paths(value: Any, base_directory: Path) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_resolve_paths(item, base_directory) for item in value)
    return (base_directory / value.expanduser()).resolve() if isinstance(value, Path) else value


def _get_fields(cls: type) -> list[dataclasses.Field[Any]]:
    return [f for f in dataclasses.fields(cls) if f.init] if dataclasses.is_dataclass(cls) else []


def _get_metadata(cls: type, name: str) -> Mapping[str, Any]:
    """Return a field's help and bounds. A subclass that only overrides a default inherits them."""
    fields = (f for parent in cls.__mro__ for f in _get_fields(parent) if f.name == name)
    return next((field.metadata for field in fields if field.metadata), {})


def _describe_parameter(plugin: object, name: str, hint: Any) -> ParameterInfo:
    value, metadata = getattr(plugin, name), _get_metadata(type(plugin), name)
    items = value if isinstance(value, list | tuple) else [value]
    path_usage: PathUsage = "never" if get_origin(hint) is Literal else "if-written-as-path"
    if items and all(isinstance(item, Path) for item in items):
        path_usage = "always"
    if hint is float and isinstance(value, int):
        value = float(value)  # 1 and 1.0 must have the same fingerprint
    json_value = _to_json(value)
    if path_usage == "if-written-as-path":  # A `Path` or a `Literal` is not a secret.
        json_value = secrets.redact_parameter(name, json_value)
    constraint = _format_constraint(hint, metadata.get("bounds", {}))
    return ParameterInfo(name, json_value, constraint, metadata.get("doc", ""), path_usage)


def _to_json(value: object) -> Any:
    return json.loads(to_json(value, inf_nan_mode="strings"))


def _format_constraint(hint: Any, bounds: Mapping[str, float]) -> str:
    if get_origin(hint) is Literal:
        return " | ".join(map(str, get_args(hint)))
    if hint is Any:
        return ""
    limits = ", ".join(f"{_BOUND_OPERATORS[name]} {bound:g}" for name, bound in bounds.items())
    return f"{hint.__name__ if isinstance(hint, type) else hint} {limits}".strip()
