"""Display names: specs without directories and secrets, for files that are shared."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from latentbench.registry.secrets import redact_secrets

_PLUGIN = re.compile(r".+?(?=\[\s*[^\s=,\[\]]+\s*=|$)", re.DOTALL)
_VALUE = re.compile(r"""(?<=[=\[,])\s*(?:"([^"]*)"|'([^']*)'|([^=\[\],]+)(?=[\[\],]))""")
_PATH_PREFIX = re.compile(r"(?:~[\w.-]*|\.\.?)?/|\.\.?$")


def normalize_name(spec: str, base_directory: Path = Path()) -> str:
    """Return `spec` without secrets, and with each path reduced to its last component.

    An option's value is a path if it exists under `base_directory` or starts with `/`, `./`, `../`
    or `~/`. A hub ID such as `owner/model` is therefore kept.
    """
    return assign_display_names([spec], base_directory)[spec]


def normalize_value(value: Any, base_directory: Path = Path()) -> Any:
    """Return an option's value as JSON data, with each path reduced to its last component."""
    if isinstance(value, Mapping):
        return {str(key): normalize_value(item, base_directory) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [normalize_value(item, base_directory) for item in value]
    if isinstance(value, str | os.PathLike):
        text = os.fspath(value)
        return normalize_name(text, base_directory) if _is_path(text, base_directory) else text
    return value if isinstance(value, float | int | None) else type(value).__name__


def assign_display_names(specs: Iterable[str], base_directory: Path = Path()) -> dict[str, str]:
    """Normalize each spec. A path keeps the shortest suffix that distinguishes it from the rest."""
    groups: dict[tuple[str, ...], dict[str, list[list[str]]]] = defaultdict(dict)
    for spec in specs:
        segments = _split_spec(redact_secrets(spec), base_directory)
        groups[tuple(segment[-1] for segment in segments)][spec] = segments
    names: dict[str, str] = {}
    for group in groups.values():
        for spec, segments in group.items():
            columns = zip(segments, zip(*group.values(), strict=True), strict=True)
            names[spec] = "".join(_find_unique_suffix(parts, others) for parts, others in columns)
    return names


def find_matching_names(spec: str, names: Collection[str]) -> list[str]:
    """Return the display names that `spec` may denote. The longest path suffix takes priority."""
    if spec in names:
        return [spec]
    requested, by_length = _split_spec(redact_secrets(spec), Path()), defaultdict(list)
    for name in names:
        # The directories of a display name need not exist, so the request delimits the paths.
        patterns = (_make_suffix_pattern(parts) for parts in requested)
        if re.fullmatch("".join(patterns), name):
            by_length[len(name)].append(name)
    if by_length:
        return by_length[max(by_length)]
    return [name for name in names if normalize_name(name) == normalize_name(spec)]


def _split_spec(spec: str, base_directory: Path) -> list[list[str]]:
    """Split `spec` into segments: the components of a path, or a single piece of other text."""
    plugin = _get_plugin(spec)
    segments, position = [[plugin] if "://" in plugin else _split_path(plugin)], len(plugin)
    for value in _VALUE.finditer(spec, position):
        start, end = value.span(value.lastindex or 0)
        text = spec[start:end]
        if _is_path(text, base_directory):
            segments += [[spec[position:start]], _split_path(text)]
            position = end
    return [*segments, [spec[position:]]]


def _is_path(value: str, base_directory: Path) -> bool:
    if _PATH_PREFIX.match(value):
        return True
    path = base_directory / _get_plugin(value)
    return "/" in value and os.path.exists(path)  # noqa: PTH110 (Path.exists raises for a long string)


def _get_plugin(spec: str) -> str:
    return match[0] if (match := _PLUGIN.match(spec)) else ""


def _split_path(path: str) -> list[str]:
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if path and parts[-1:] in ([], [".."]):
        parts = list(Path(path).resolve().parts[1:])
    return parts or [path]


def _find_unique_suffix(parts: list[str], others: Iterable[list[str]]) -> str:
    different = [other for other in others if other != parts]
    lengths = (n for n in range(1, len(parts)) if all(o[-n:] != parts[-n:] for o in different))
    return "/".join(parts[-next(lengths, len(parts)) :])


def _make_suffix_pattern(parts: list[str]) -> str:
    pattern = ""
    for directory in parts[:-1]:
        pattern = f"(?:{pattern}{re.escape(directory)}/)?"
    return pattern + re.escape(parts[-1])
