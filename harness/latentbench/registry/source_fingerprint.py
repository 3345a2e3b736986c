"""Fingerprints of a plugin's source, computed by static analysis of its imports."""

import ast
import hashlib
import importlib.util
import json
import platform
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path

from latentbench.interfaces.errors import UsageError
from latentbench.interfaces.hooks import PROJECT
from latentbench.registry.import_spec import ImportSpec, find_module_file
from latentbench.utils.hashing import hash_json

FRAMEWORK_MODULES = frozenset(
    {"jax", "jaxlib", "keras", "onnxruntime", "sklearn", "tensorflow", "torch"}
    | {"sentence_transformers", "tokenizers", "transformers"}
)
"""Libraries whose version is a dependency whenever they are loaded, even indirectly."""
OBJECT_FINGERPRINT_PREFIX = "# latentbench object fingerprint: "
"""Starts the first line of a pickled object's plugin file, whose other bytes vary between runs."""

_BUILTIN_PACKAGES = (PROJECT, f"{PROJECT}_models", f"{PROJECT}_datasets")
_IMPLICIT_LIBRARIES = {"numpy", "scipy"}

_get_distributions = cache(metadata.packages_distributions)


@dataclass(frozen=True)
class SourceFingerprint:
    digest: str
    """Hash of the code of the plugin's module, and of the local modules that it imports."""
    user_digest: str
    """Like `digest`, without the modules of latentbench."""
    imports: frozenset[str]
    """Installed top-level modules that the plugin imports."""
    libraries: dict[str, str]
    """Versions of those modules' distributions, and of Python."""
    frameworks: dict[str, str]
    """Versions of all `FRAMEWORK_MODULES` on the plugin's machine, which may be a cluster's."""


def fingerprint_source(spec: ImportSpec) -> SourceFingerprint:
    modules, imports = _find_modules(spec)
    hashes = {name: hash_source(path.read_bytes()) for path, name in modules.items()}
    user_hashes = {n: h for n, h in hashes.items() if n.partition(".")[0] not in _BUILTIN_PACKAGES}
    python = {"python": ".".join(platform.python_version_tuple()[:2])}
    return SourceFingerprint(
        digest=hash_json([spec.attribute, hashes]),
        user_digest=hash_json([spec.attribute, user_hashes]),
        imports=frozenset(imports),
        libraries=python | get_library_versions(imports | _IMPLICIT_LIBRARIES),
        frameworks=get_library_versions(FRAMEWORK_MODULES),
    )


@cache
def hash_source(source: bytes) -> str:
    """Hash Python code without its comments, docstrings and formatting."""
    if source.startswith(OBJECT_FINGERPRINT_PREFIX.encode()):
        return hashlib.sha256(source.partition(b"\n")[0]).hexdigest()
    with suppress(SyntaxError, ValueError):
        source = ast.unparse(_DocstringRemover().visit(ast.parse(source))).encode()
    return hashlib.sha256(source).hexdigest()


def is_builtin(spec: ImportSpec) -> bool:
    return not spec.is_file and spec.location.partition(".")[0] in _BUILTIN_PACKAGES


def is_pickled_object(spec: ImportSpec) -> bool:
    prefix = OBJECT_FINGERPRINT_PREFIX.encode()
    return spec.is_file and Path(spec.location).read_bytes().startswith(prefix)


def find_plugin_directory(spec: ImportSpec) -> Path:
    """Return the directory of a plugin's file, or of its top-level package."""
    if (path := spec.find_source_file()) is None:
        raise UsageError(f"Cannot find the source of the module {spec.location!r}.")
    depth = 0 if spec.is_file else spec.location.count(".") - (path.name != "__init__.py")
    return path.parents[max(depth, 0)]


def find_versioned_paths(libraries: Iterable[str]) -> list[Path]:
    """Return the directories or files of latentbench and `libraries`, which versions identify."""
    files = filter(None, map(find_module_file, [*_BUILTIN_PACKAGES, *libraries]))
    return [file.parent if file.name == "__init__.py" else file for file in files]


def get_library_versions(module_names: Iterable[str]) -> dict[str, str]:
    """Return the version of each distribution that provides one of the top-level modules."""
    names = {name.lower() for top in module_names for name in _get_distributions().get(top, ())}
    return {name: version for name in sorted(names) if (version := get_version(name))}


@cache
def get_version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def find_imported_libraries(file: Path) -> set[str]:
    """Return the installed top-level modules that `file` itself imports."""
    try:
        top_levels = {
            name.partition(".")[0] for name in _parse_imports(file.read_bytes(), file, "")
        }
    except UsageError:
        return set()
    return set(filter(_is_library, top_levels.difference(_BUILTIN_PACKAGES)))


def find_imports(spec: ImportSpec) -> tuple[set[Path], set[str]]:
    """Return the local source files that `spec` reaches, and the libraries that they import."""
    modules, libraries = _find_modules(spec)
    return set(modules), libraries


class _DocstringRemover(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node

    def visit_Pass(self, node: ast.Pass) -> None:
        """Remove `pass`, since a docstring can replace it as a body."""


def _find_modules(spec: ImportSpec) -> tuple[dict[Path, str], set[str]]:
    """Like `find_imports`, with each file's module name. A single-file plugin's name is empty."""
    if (start := spec.find_source_file()) is None:
        raise UsageError(f"Cannot find the source of the module {spec.location!r}.")
    own_package = None if spec.is_file else spec.location.partition(".")[0]
    files: dict[Path, str] = {}
    libraries: set[str] = set()
    pending = [(start, "" if spec.is_file else spec.location)]
    while pending:
        file, module_name = pending.pop()
        if file in files:
            continue
        files[file] = module_name
        package = module_name if file.name == "__init__.py" else module_name.rpartition(".")[0]
        for name in _parse_imports(file.read_bytes(), file, package):
            top_level = name.partition(".")[0]
            is_external = top_level != own_package
            if is_external and (top_level == PROJECT or top_level in sys.stdlib_module_names):
                continue
            if is_external and _is_library(top_level):
                libraries.add(top_level)
            elif path := find_module_file(name, start.parent if spec.is_file else None):
                pending.append((path, name))
    return files, libraries


@cache
def _is_library(module_name: str) -> bool:
    """Return whether a module is installed and not editable, so that its version identifies it."""
    distributions = map(metadata.distribution, _get_distributions().get(module_name, ()))
    origins = [json.loads(d.read_text("direct_url.json") or "{}") for d in distributions]
    return bool(origins) and not any(o.get("dir_info", {}).get("editable") for o in origins)


@cache
def _parse_imports(source: bytes, file: Path, package: str) -> list[str]:
    try:
        tree = ast.parse(source, file)
    except SyntaxError as error:
        raise UsageError(f"{file}, line {error.lineno}: {error.msg}") from None
    names: list[str] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names += [module, *(f"{module}.{alias.name}" for alias in node.names)]
    return names
